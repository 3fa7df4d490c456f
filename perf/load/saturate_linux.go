package load

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	sourcePorts = 256
	// maxFlights batches keep a server busy, and still fit in a receive buffer of the default size.
	maxFlights = 5
	// lostAfter is how long a batch waits for its last replies.
	lostAfter = time.Second
	// pause spaces the polls of an empty socket, which would otherwise slow the server's writes to it.
	pause = 20 * time.Microsecond
)

// flight is a batch of queries, from one socket, that awaits replies.
type flight struct {
	fd         int
	firstQuery int    // The rest follow in the workload,
	firstID    uint16 // and their ids count up.
	unanswered uint32 // A bit for each query.
	deadline   time.Time
}

type generator struct {
	workload Workload
	sockets  sockets
	out, in  *batch
	flights  []flight // Oldest first.
	samples  samples
	tally    Tally
}

// Saturate keeps the server as busy as it can be without overflowing its socket: it sends a batch
// whenever one has been answered, each from the next of many ports. It checks every reply's id and
// code, and a sample of replies in full. It polls, and so takes a whole core.
func Saturate(ctx context.Context, server netip.AddrPort, w Workload, duration time.Duration) (Tally, error) {
	g := &generator{workload: w, out: newBatch(false), in: newBatch(false)}
	attach := unix.Connect
	if w.sources != nil {
		attach = anyLoopback
	}
	var err error
	if g.sockets, err = openSockets(sourcePorts, attach, server); err != nil {
		return Tally{}, err
	}
	defer g.sockets.close()
	if w.sources != nil {
		g.out = newSourcedBatch(server)
	}
	if err := g.run(ctx, duration); err != nil {
		return Tally{}, err
	}
	g.tally.Checked = len(g.samples)
	return g.tally, errors.Join(g.samples.check(w), w.upstream.confirmMisses(g.tally.Answered))
}

func (g *generator) run(ctx context.Context, duration time.Duration) error {
	start := time.Now()
	for now := start; now.Sub(start) < duration || len(g.flights) > 0; now = time.Now() {
		if err := ctx.Err(); err != nil {
			return err
		}
		if len(g.flights) < maxFlights && now.Sub(start) < duration {
			if err := g.launch(now); err != nil {
				return fmt.Errorf("sending: %w", err)
			}
			continue
		}
		g.workload.upstream.answer()
		replies, err := g.collect(now)
		if err != nil {
			return err
		}
		if replies == 0 {
			for time.Since(now) < pause {
				continue // A sleep would be far longer, and the server would pay for the wake-up.
			}
			g.tally.Waited += time.Since(now)
		}
	}
	g.tally.Elapsed = time.Since(start)
	return nil
}

func (g *generator) launch(now time.Time) error {
	f := flight{
		fd:         g.sockets[g.tally.Sent/batchSize%len(g.sockets)],
		firstQuery: g.workload.first + g.tally.Sent,
		// A socket's ids differ from those of its last turns, so a late reply is not mistaken.
		firstID:    uint16(g.tally.Sent / batchSize / len(g.sockets) * batchSize),
		unanswered: 1<<batchSize - 1,
		deadline:   now.Add(lostAfter),
	}
	for i := range batchSize {
		query := (f.firstQuery + i) % len(g.workload.packets)
		g.out.setQuery(i, g.workload.packets[query], f.firstID+uint16(i))
		if g.workload.sources != nil {
			g.out.setSource(i, g.workload.sources[query])
		}
	}
	g.flights = append(g.flights, f)
	g.tally.Sent += batchSize
	return g.out.send(f.fd, batchSize)
}

// collect reads replies until it has ended one flight, and returns how many it read.
func (g *generator) collect(now time.Time) (replies int, err error) {
	for i := range g.flights {
		f := &g.flights[i]
		n, err := g.in.receive(f.fd, unix.MSG_DONTWAIT)
		if err != nil {
			return 0, fmt.Errorf("receiving: %w", err)
		}
		replies += n
		for j := range n {
			if err := g.accept(f, g.in.received(j)); err != nil {
				return 0, err
			}
		}
		if f.unanswered == 0 || now.After(f.deadline) {
			g.flights = slices.Delete(g.flights, i, i+1)
			break
		}
	}
	return replies, nil
}

func (g *generator) accept(f *flight, reply []byte) error {
	if len(reply) < headerSize {
		return fmt.Errorf("a reply has only %d bytes", len(reply))
	}
	slot := binary.BigEndian.Uint16(reply) - f.firstID
	if slot >= batchSize || f.unanswered&(1<<slot) == 0 {
		return nil // Late or repeated.
	}
	f.unanswered &^= 1 << slot
	query := (f.firstQuery + int(slot)) % len(g.workload.queries)
	// A server that sheds load with SERVFAIL must not be credited with answers.
	if !g.workload.rightCode(query, reply) {
		return g.workload.check(query, reply)
	}
	g.samples.offer(g.tally.Answered, query, reply)
	g.tally.Answered++
	return nil
}
