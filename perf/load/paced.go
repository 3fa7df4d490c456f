package load

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/sync/errgroup"
)

// floodClients is how many addresses a flood comes from, so that a limit on each client does not
// hide the want of an overall one.
const floodClients = 64

// pace calls send at a steady rate, whatever becomes of what it sends, and returns the number of
// calls. If it falls behind it catches up, but it never runs past the duration.
func pace(ctx context.Context, perSecond int, duration time.Duration, send func(n int) error) (sent int, err error) {
	start := time.Now()
	for elapsed := time.Duration(0); elapsed < duration; elapsed = time.Since(start) {
		for due := 1 + int(elapsed.Seconds()*float64(perSecond)); sent < due && time.Since(start) < duration; sent++ {
			if err := send(sent); err != nil {
				return sent, err
			}
		}
		select {
		case <-ctx.Done():
			return sent, ctx.Err()
		case <-time.After(time.Millisecond):
		}
	}
	return sent, nil
}

// Flood asks for names under domain that never repeat, ignores the replies, and returns how many it
// sent. Its source addresses lie in 127.0.1.0/24, which only Linux has without being told.
func Flood(ctx context.Context, server netip.AddrPort, domain string, perSecond int, duration time.Duration) (int, error) {
	conns := make([]*net.UDPConn, floodClients)
	for i := range conns {
		conn, err := dial(server, netip.AddrFrom4([4]byte{127, 0, 1, byte(i + 1)}))
		if err != nil {
			return 0, err
		}
		defer conn.Close()
		conns[i] = conn
	}
	return pace(ctx, perSecond, duration, func(n int) error {
		packet, err := Query{Name: fmt.Sprintf("flood-%d.%s", n, domain), Type: dns.TypeA}.pack()
		if err == nil {
			_, err = conns[n%len(conns)].Write(packet)
		}
		return err
	})
}

// Trickle sends queries at a steady rate, each from a new socket as a pod does, and checks
// every answer. No query is sent twice.
func Trickle(ctx context.Context, server netip.AddrPort, w Workload, perSecond int, duration time.Duration) (Outcome, error) {
	var outcomes recorder
	asking, ctx := errgroup.WithContext(ctx)
	_, paceErr := pace(ctx, perSecond, duration, func(n int) error {
		conn, err := dial(server, netip.Addr{})
		if err != nil {
			return err
		}
		asking.Go(func() error {
			defer conn.Close()
			asked := time.Now()
			err := ask(conn, w, (w.first+n)%len(w.queries), uint16(n))
			return outcomes.record(asked, err)
		})
		return nil
	})
	if err := asking.Wait(); err != nil {
		return Outcome{}, err
	}
	return outcomes.Outcome, paceErr
}
