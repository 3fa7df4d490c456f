package load

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"
)

// patience is how long a resolver waits for a reply before it asks again.
const patience = 5 * time.Second

// Verify asks the workload's first count queries one at a time, and checks every answer.
func Verify(ctx context.Context, server netip.AddrPort, w Workload, count int) error {
	conn, err := dial(server, netip.Addr{})
	if err != nil {
		return err
	}
	defer conn.Close()
	for i := range min(count, len(w.queries)) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := ask(conn, w, i, uint16(i)); err != nil {
			return err
		}
	}
	return nil
}

// ask sends query number i and checks its reply. If none comes, the error is os.ErrDeadlineExceeded.
func ask(conn *net.UDPConn, w Workload, i int, id uint16) error {
	packet := slices.Clone(w.packets[i])
	binary.BigEndian.PutUint16(packet, id)
	_, err := conn.Write(packet)
	if err == nil {
		err = conn.SetReadDeadline(time.Now().Add(patience))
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

func isLost(err error) bool { return errors.Is(err, os.ErrDeadlineExceeded) }

// dial connects a new socket to the server. The kernel chooses the source, unless one is given.
func dial(server netip.AddrPort, source netip.Addr) (*net.UDPConn, error) {
	if err := requireLoopback(server); err != nil {
		return nil, err
	}
	return net.DialUDP("udp4", &net.UDPAddr{IP: source.AsSlice()}, net.UDPAddrFromAddrPort(server))
}
