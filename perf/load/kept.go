package load

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/sync/errgroup"

	"musterdns.io/muster/internal/sleep"
)

// connectRate is how many connections Keep opens a second.
const connectRate = 2000

// Keep opens TCP connections from one address, and then holds them all for the duration. Each asks at every interval from its
// start, and every answer is checked. A connection that fails is not opened again.
func Keep(ctx context.Context, server netip.AddrPort, w Workload, connections int, interval, duration time.Duration) (Outcome, error) {
	if err := requireLoopback(server); err != nil {
		return Outcome{}, err
	}
	var outcomes recorder
	start := time.Now()
	opening := func(n int) time.Time { return start.Add(time.Duration(n) * time.Second / connectRate) }
	end := opening(connections).Add(duration)
	group, ctx := errgroup.WithContext(ctx)
	for n := range connections {
		group.Go(func() error {
			if !sleep.For(ctx, time.Until(opening(n))) {
				return ctx.Err()
			}
			conn, err := (&net.Dialer{Timeout: replyTimeout}).DialContext(ctx, "tcp4", server.String())
			if err != nil {
				return outcomes.record(time.Now(), fmt.Errorf("%w: %w", errClosed, err))
			}
			defer conn.Close()
			for due, query := opening(n), n; ; due, query = due.Add(interval), query+connections {
				if !sleep.For(ctx, time.Until(due)) {
					return ctx.Err()
				}
				asked, i := time.Now(), query%len(w.queries)
				reply, err := exchange(conn, w.packets[i])
				if err != nil {
					return outcomes.record(asked, fmt.Errorf("%w: %w", errClosed, err))
				}
				// The last query comes after the end, to show that the connection lasted.
				if err := outcomes.record(asked, w.check(i, reply)); err != nil || due.After(end) {
					return err
				}
			}
		})
	}
	err := group.Wait()
	return outcomes.Outcome, err
}

func exchange(conn net.Conn, query []byte) ([]byte, error) {
	if err := conn.SetDeadline(time.Now().Add(replyTimeout)); err != nil {
		return nil, err
	}
	framed := &dns.Conn{Conn: conn}
	if _, err := framed.Write(query); err != nil {
		return nil, err
	}
	return framed.ReadMsgHeader(nil)
}
