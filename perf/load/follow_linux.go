package load

import (
	"context"
	"encoding/binary"
	"fmt"
	"net/netip"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

const (
	changePause = 10 * time.Millisecond
	// probeInterval is the precision of a delay.
	probeInterval = 100 * time.Microsecond
	// After so many probes the rest come slowly, so as not to bury a server that is held up.
	quickProbes = 100
)

// Follow makes the changes one after another under an open-loop load, as of Offer. For each it returns the time from
// just before Make until the right answer to its query had arrived. One goroutine does all, so that on one
// core the load never holds up a change or a probe.
func Follow(ctx context.Context, server netip.AddrPort, w Workload, perSecond float64, changes []Change) ([]time.Duration, Offered, error) {
	probe, err := openSockets(1, connectStamped, server)
	if err != nil {
		return nil, Offered{}, err
	}
	defer probe.close()
	g, err := newOpenLoop(server, w, perSecond, time.Duration(len(changes))*changePause)
	if err != nil {
		return nil, Offered{}, err
	}
	defer g.sockets.close()
	delays := make([]time.Duration, len(changes))
	for i, change := range changes {
		if err := g.runUntil(ctx, time.Now().Add(changePause)); err != nil {
			return nil, Offered{}, err
		}
		if delays[i], err = g.follow(ctx, probe[0], uint16(i), change); err != nil {
			return nil, Offered{}, err
		}
	}
	offered, err := g.finish(ctx)
	return delays, offered, err
}

func (g *openLoop) follow(ctx context.Context, fd int, id uint16, change Change) (time.Duration, error) {
	packet, err := change.Query.pack()
	if err != nil {
		return 0, err
	}
	start := time.Now()
	change.Make()
	for probes := 0; time.Since(start) < replyTimeout; probes++ {
		// An HTTP/2 server flushes from a goroutine of its own, which this loop would keep from the core for 10 ms or more.
		runtime.Gosched()
		g.out.setQuery(0, packet, id)
		if err := g.out.send(fd, 1); err != nil {
			return 0, err
		}
		if err := g.runUntil(ctx, time.Now().Add(probeInterval*time.Duration(1+probes/quickProbes))); err != nil {
			return 0, err
		}
		for n := batchSize; n == batchSize; {
			if n, err = g.in.receive(fd, unix.MSG_DONTWAIT); err != nil {
				return 0, err
			}
			for i := range n {
				reply := g.in.received(i)
				if len(reply) >= headerSize && binary.BigEndian.Uint16(reply) == id && int(reply[3]&0x0f) == change.Query.Rcode {
					return time.Duration(g.in.arrival(i) - start.UnixNano()), change.Query.Check(reply)
				}
			}
		}
	}
	return 0, fmt.Errorf("%v was not answered within %v of its change", change.Query, replyTimeout)
}
