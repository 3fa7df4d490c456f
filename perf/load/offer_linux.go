package load

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/sys/unix"
)

const (
	// maxLag bounds the burst with which the generator catches up after it lost its core.
	maxLag = 500 * time.Microsecond
	// quiet is how long no reply must come before the rest are lost.
	quiet = 250 * time.Millisecond
	// The kernel starts to stamp datagrams a little after the first socket asks it to.
	stampsOn = 20 * time.Millisecond
)

// asked is a query that was sent. A port's queries are kept in the order of their ids.
type asked struct {
	query int
	at    int64 // Unix nanoseconds, or zero once it is answered.
}

// openLoop sends at random intervals, whatever the server does. It reads a port's replies only when that
// port's turn comes again: the kernel has stamped them, so the generator's own pauses are in no latency.
type openLoop struct {
	workload    Workload
	server      netip.AddrPort
	sockets     sockets
	asked       [][]asked
	turn        int
	out, in     *batch
	random      *rand.Rand
	meanGap     float64
	start, due  time.Time
	skipped     time.Duration
	lastArrival int64
	samples     samples
	result      Offered
}

func newOpenLoop(server netip.AddrPort, w Workload, perSecond float64, expected time.Duration) (*openLoop, error) {
	if !(perSecond >= 1) {
		return nil, fmt.Errorf("cannot send %v queries a second", perSecond)
	}
	ports, err := openSockets(sourcePorts, connectStamped, server)
	if err != nil {
		return nil, err
	}
	g := &openLoop{
		workload: w, server: server, sockets: ports, out: newBatch(false), in: newStampedBatch(),
		random: rand.New(rand.NewPCG(3, 3)), meanGap: float64(time.Second) / perSecond,
	}
	room := int(1.2 * perSecond * expected.Seconds())
	g.result.Micros = make([]float64, 0, room)
	for range ports {
		g.asked = append(g.asked, make([]asked, 0, room/len(ports)))
	}
	time.Sleep(stampsOn)
	g.start = time.Now()
	g.due = g.start
	return g, nil
}

// Offer sends queries as a Poisson process with the given rate, from many ports, and times each. SERVFAIL and
// REFUSED, with which servers shed load, count as lost. It polls, and so takes a whole core.
func Offer(ctx context.Context, server netip.AddrPort, w Workload, perSecond float64, duration time.Duration) (Offered, error) {
	g, err := newOpenLoop(server, w, perSecond, duration)
	if err != nil {
		return Offered{}, err
	}
	defer g.sockets.close()
	if err := g.runUntil(ctx, g.start.Add(duration)); err != nil {
		return Offered{}, err
	}
	return g.finish(ctx)
}

// runUntil sends at least what is due now.
func (g *openLoop) runUntil(ctx context.Context, end time.Time) error {
	for {
		g.workload.upstream.answer()
		now := time.Now()
		if err := errors.Join(ctx.Err(), g.sendDue(now)); err != nil || !now.Before(end) {
			return err
		}
	}
}

func (g *openLoop) sendDue(now time.Time) error {
	if late := now.Sub(g.due) - maxLag; late > 0 {
		g.skipped, g.due = g.skipped+late, g.due.Add(late)
	}
	if g.due.After(now) {
		return nil
	}
	g.turn = (g.turn + 1) % len(g.sockets)
	if _, err := g.collect(g.turn); err != nil {
		return err
	}
	list, count, most := g.asked[g.turn], 0, batchSize
	if g.workload.newSockets {
		if err := g.replaceSocket(g.turn); err != nil {
			return err
		}
		most = 1
	}
	for at := time.Now().UnixNano(); count < most && !g.due.After(now); count++ {
		if len(list) > math.MaxUint16 {
			return errors.New("the load is too long: a port has used every id")
		}
		query := (g.workload.first + g.result.Sent) % len(g.workload.packets)
		g.out.setQuery(count, g.workload.packets[query], uint16(len(list)))
		list = append(list, asked{query, at})
		g.result.Sent++
		g.due = g.due.Add(time.Duration(g.random.ExpFloat64() * g.meanGap))
	}
	g.asked[g.turn] = list
	return g.out.send(g.sockets[g.turn], count)
}

// replaceSocket keeps a socket whose last reply has not come, since that would count as lost.
func (g *openLoop) replaceSocket(port int) error {
	if list := g.asked[port]; len(list) == 0 || list[len(list)-1].at != 0 {
		return nil
	}
	fd, err := openSocket(connectStamped, sockaddr(g.server))
	if err != nil {
		return fmt.Errorf("opening a socket: %w", err)
	}
	unix.Close(g.sockets[port])
	g.sockets[port] = fd
	return nil
}

func (g *openLoop) collect(port int) (replies int, err error) {
	for n := batchSize; n == batchSize; replies += n {
		if n, err = g.in.receive(g.sockets[port], unix.MSG_DONTWAIT); err != nil {
			return 0, fmt.Errorf("receiving: %w", err)
		}
		for i := range n {
			if err := g.accept(g.asked[port], g.in.received(i), g.in.arrival(i)); err != nil {
				return 0, err
			}
		}
	}
	return replies, nil
}

func (g *openLoop) accept(list []asked, reply []byte, arrival int64) error {
	if len(reply) < headerSize {
		return fmt.Errorf("a reply has only %d bytes", len(reply))
	}
	id := int(binary.BigEndian.Uint16(reply))
	if id >= len(list) || list[id].at == 0 {
		return nil // Repeated, or meant for the port's last owner.
	}
	q := &list[id]
	if !g.workload.rightCode(q.query, reply) {
		if code := reply[3] & 0x0f; code == dns.RcodeServerFailure || code == dns.RcodeRefused {
			return nil
		}
		return g.workload.check(q.query, reply)
	}
	g.samples.offer(g.result.Answered, q.query, reply)
	g.result.Answered++
	g.result.Micros = append(g.result.Micros, float64(arrival-q.at)/1e3)
	q.at, g.lastArrival = 0, max(g.lastArrival, arrival)
	return nil
}

// finish waits for the last replies.
func (g *openLoop) finish(ctx context.Context) (Offered, error) {
	sending := time.Since(g.start)
	for heard := time.Now(); g.result.Answered < g.result.Sent && time.Since(heard) < quiet && ctx.Err() == nil; {
		if g.workload.upstream == nil {
			time.Sleep(time.Millisecond)
		}
		for port := range g.sockets {
			g.workload.upstream.answer()
			replies, err := g.collect(port)
			if err != nil {
				return Offered{}, err
			} else if replies > 0 {
				heard = time.Now()
			}
		}
	}
	g.result.Elapsed = max(sending, time.Duration(g.lastArrival-g.start.UnixNano()))
	g.result.Skipped, g.result.Checked = g.skipped.Seconds()/sending.Seconds(), len(g.samples)
	return g.result, errors.Join(ctx.Err(), g.samples.check(g.workload), g.workload.upstream.confirmMisses(g.result.Answered))
}
