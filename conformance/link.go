package conformance

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/miekg/dns"
)

type network string

const (
	udp network = "udp"
	tcp network = "tcp"
)

const (
	// exchangeTimeout outlasts the 5 s after which CoreDNS gives up on an upstream.
	exchangeTimeout = 6 * time.Second
	resendInterval  = time.Second
	usualSize       = 1232
	headerSize      = 12
)

var be = binary.BigEndian

// link is one way to reach one server.
type link struct {
	server  netip.AddrPort
	network network
}

// query returns a plain query, without EDNS.
func query(name string, qtype uint16) *dns.Msg { return new(dns.Msg).SetQuestion(name, qtype) }

// ask behaves like a stub resolver: it offers EDNS, and turns to TCP if the reply is truncated.
func (l link) ask(ctx context.Context, name string, qtype uint16) (*dns.Msg, error) {
	r, err := l.exchange(ctx, query(name, qtype).SetEdns0(usualSize, false))
	if err == nil && r.Truncated && l.network == udp {
		return link{l.server, tcp}.ask(ctx, name, qtype)
	}
	return r.Msg, err
}

// reply is a message with the bytes that it came in.
type reply struct {
	*dns.Msg
	raw []byte
}

// exchange sends one message from a new socket, and returns the reply as it is.
func (l link) exchange(ctx context.Context, q *dns.Msg) (r reply, err error) {
	packet, err := q.Pack()
	if err != nil {
		return r, err
	}
	err = l.converse(ctx, func(c *conn) error {
		r, err = c.exchange(packet)
		return err
	})
	if err == nil && (r.Id != q.Id || !r.Response) {
		err = wrong("a message with another ID, or without QR")
	}
	return r, err
}

// converse lends a connection for at most exchangeTimeout.
func (l link) converse(ctx context.Context, talk func(*conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, string(l.network), l.server.String())
	if err == nil {
		defer socket.Close()
		context.AfterFunc(ctx, func() { socket.Close() })
		err = talk(&conn{socket, l.network})
	}
	var failure *net.OpError
	switch {
	case err == nil || errors.As(err, new(wrongReply)):
		return err
	case ctx.Err() != nil:
		return fmt.Errorf("no reply in %s", exchangeTimeout)
	case errors.As(err, &failure):
		err = failure.Err // The rest only repeats the addresses.
	}
	return fmt.Errorf("no reply: %w", err)
}

type conn struct {
	net.Conn
	network network
}

func (c *conn) frame(packet []byte) []byte {
	if c.network == udp {
		return packet
	}
	return append(be.AppendUint16(nil, uint16(len(packet))), packet...)
}

func (c *conn) send(packet []byte) error {
	_, err := c.Write(c.frame(packet))
	return err
}

func (c *conn) exchange(packet []byte) (reply, error) {
	for {
		if err := c.send(packet); err != nil {
			return reply{}, err
		}
		if c.network == udp {
			if err := c.SetReadDeadline(time.Now().Add(resendInterval)); err != nil {
				return reply{}, err
			}
		}
		if r, err := c.receive(); !errors.Is(err, os.ErrDeadlineExceeded) {
			return r, err
		}
	}
}

func (c *conn) receive() (reply, error) {
	raw, err := c.read()
	if err != nil {
		return reply{}, err
	}
	m := new(dns.Msg)
	if err := m.Unpack(raw); err != nil {
		return reply{}, wrong("%d bytes that are no DNS message: %v", len(raw), err)
	}
	// The library forgives counts that promise more than the message holds.
	for i, held := range []int{len(m.Question), len(m.Answer), len(m.Ns), len(m.Extra)} {
		if stated := int(be.Uint16(raw[4+2*i:])); stated != held {
			return reply{}, wrong("a section of %d records whose count says %d", held, stated)
		}
	}
	return reply{m, raw}, nil
}

func (c *conn) read() ([]byte, error) {
	if c.network == udp {
		raw := make([]byte, dns.MaxMsgSize)
		n, err := c.Read(raw)
		return raw[:n], err
	}
	var size [2]byte
	if _, err := io.ReadFull(c, size[:]); err != nil {
		return nil, err
	}
	raw := make([]byte, be.Uint16(size[:]))
	_, err := io.ReadFull(c, raw)
	return raw, err
}
