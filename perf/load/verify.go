package load

import (
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"
)

// replyTimeout is how long a resolver waits for a reply before it asks again.
const replyTimeout = 5 * time.Second

// Verify asks the workload's first count queries one at a time, and checks every answer.
func Verify(ctx context.Context, server netip.AddrPort, w Workload, count int) error {
	for i := range min(count, len(w.queries)) {
		if err := ctx.Err(); err != nil {
			return err
		}
		conn, err := dial(server, w.queries[i].From)
		if err != nil {
			return err
		}
		err = ask(conn, w, i, uint16(i))
		if conn.Close(); err != nil {
			return err
		}
	}
	return nil
}

// Await asks a query again and again until it gets the right answer. If the time passes first, the error is
// context.DeadlineExceeded, with the last answer's fault.
func Await(ctx context.Context, server netip.AddrPort, q Query, interval, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	w, err := NewWorkload([]Query{q})
	if err != nil {
		return err
	}
	conn, err := dial(server, q.From)
	if err != nil {
		return err
	}
	defer conn.Close()
	for id := uint16(0); ; id++ {
		if err = ask(conn, w, 0, id); err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ctx.Err(), err)
		case <-time.After(interval):
		}
	}
}

// ask sends query number i and checks its reply. If none comes, the error is os.ErrDeadlineExceeded.
func ask(conn *net.UDPConn, w Workload, i int, id uint16) error {
	packet := slices.Clone(w.packets[i])
	binary.BigEndian.PutUint16(packet, id)
	_, err := conn.Write(packet)
	if err == nil {
		err = conn.SetReadDeadline(time.Now().Add(replyTimeout))
	}
	reply := make([]byte, ednsSize)
	for err == nil {
		var n int
		if n, err = conn.Read(reply); n >= 2 && binary.BigEndian.Uint16(reply) == id {
			return w.check(i, reply[:n])
		}
	}
	return fmt.Errorf("no answer to %v: %w", w.queries[i], err)
}

// dial connects a new socket to the server. The kernel chooses the source, unless one is given.
func dial(server netip.AddrPort, source netip.Addr) (*net.UDPConn, error) {
	if err := requireLoopback(server); err != nil {
		return nil, err
	}
	return net.DialUDP("udp4", &net.UDPAddr{IP: source.AsSlice()}, net.UDPAddrFromAddrPort(server))
}
