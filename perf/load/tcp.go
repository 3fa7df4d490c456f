package load

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/netip"
	"time"

	"golang.org/x/sync/errgroup"
)

// dnsmasq allows 20 connections, and 100 queries on each.
const (
	tcpConnections       = 16
	queriesPerConnection = 100
)

// SaturateTCP asks over several connections at once, one query at a time on each, and checks replies as Saturate does.
func SaturateTCP(ctx context.Context, server netip.AddrPort, w Workload, duration time.Duration) (Tally, error) {
	if err := requireLoopback(server); err != nil {
		return Tally{}, err
	}
	clients := make([]tcpClient, tcpConnections)
	start := time.Now()
	group, ctx := errgroup.WithContext(ctx)
	for i := range clients {
		c := &clients[i]
		c.workload, c.first = w, i*len(w.packets)/len(clients)
		group.Go(func() (err error) {
			for err == nil && (c.answered == 0 || time.Since(start) < duration) {
				err = c.converse(ctx, server, start.Add(duration))
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return Tally{}, fmt.Errorf("over TCP: %w", err)
	}
	tally := Tally{Elapsed: time.Since(start)}
	for _, c := range clients {
		if err := c.samples.check(w); err != nil {
			return Tally{}, fmt.Errorf("over TCP: %w", err)
		}
		tally.Sent, tally.Answered, tally.Checked = tally.Sent+c.answered, tally.Answered+c.answered, tally.Checked+len(c.samples)
	}
	return tally, nil
}

type tcpClient struct {
	workload        Workload
	first, answered int
	samples         samples
}

// converse uses one connection.
func (c *tcpClient) converse(ctx context.Context, server netip.AddrPort, end time.Time) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp4", server.String())
	if err != nil {
		return err
	}
	defer conn.Close()
	in, buffer := bufio.NewReader(conn), make([]byte, 2*ednsSize)
	for range queriesPerConnection {
		query := (c.first + c.answered) % len(c.workload.packets)
		packet := c.workload.packets[query]
		if err := conn.SetDeadline(time.Now().Add(replyTimeout)); err != nil {
			return err
		}
		if _, err := conn.Write(append(binary.BigEndian.AppendUint16(buffer[:0], uint16(len(packet))), packet...)); err != nil {
			return err
		}
		if _, err := io.ReadFull(in, buffer[:2]); err != nil {
			return err
		}
		size := int(binary.BigEndian.Uint16(buffer))
		if size > len(buffer) {
			buffer = make([]byte, size)
		}
		reply := buffer[:size]
		if _, err := io.ReadFull(in, reply); err != nil {
			return err
		}
		if size < headerSize || !c.workload.rightCode(query, reply) {
			return c.workload.check(query, reply)
		}
		c.samples.offer(c.answered, query, reply)
		if c.answered++; time.Now().After(end) {
			break
		}
	}
	return nil
}
