package diff

import (
	"context"
	"net"
	"net/netip"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/zone"
)

// Server is the running one.
type Server struct {
	// Addr is IP:PORT. With a Dial it is only what the report calls the server.
	Addr string
	// TCP never uses UDP.
	TCP bool
	// Dial opens a stream to the server's TCP port, as a port-forward does, and implies TCP. The stream need not support deadlines.
	Dial func(ctx context.Context) (net.Conn, error)
}

// How long a question waits for its reply.
const (
	tries      = 2
	tryTimeout = 3 * time.Second
)

// client asks a Server, from any goroutine. It keeps its streams, which are costly behind a port-forward.
type client struct {
	Server
	idle chan net.Conn
}

func newClient(s Server) *client { return &client{Server: s, idle: make(chan net.Conn, 2*workers)} }

func (c *client) close() {
	for len(c.idle) > 0 {
		(<-c.idle).Close()
	}
}

func (c *client) ask(ctx context.Context, q zone.Question) answer {
	reply, from, err := c.exchange(ctx, new(dns.Msg).SetQuestion(q.Name.String(), q.Type).SetEdns0(1232, false))
	if err != nil {
		return answer{err: err}
	}
	a := newAnswer(reply)
	a.from = from
	return a
}

// exchange asks as a stub resolver does, and also returns the address that it asked from.
func (c *client) exchange(ctx context.Context, query *dns.Msg) (reply *dns.Msg, from netip.Addr, err error) {
	stream := c.TCP || c.Dial != nil
	for try := 0; try < tries; {
		var conn net.Conn
		if conn, err = c.connect(ctx, stream, try == 0); err == nil { // the server may have closed a kept stream
			from = c.localAddr(conn)
			reply, err = c.exchangeOn(ctx, conn, stream, query)
		}
		switch {
		case err == nil && reply.Truncated && !stream:
			stream = true
		case err == nil:
			return reply, from, nil
		default:
			try++
		}
	}
	return nil, from, err
}

func (c *client) connect(ctx context.Context, stream, reuse bool) (net.Conn, error) {
	dialer := net.Dialer{Timeout: tryTimeout}
	if !stream {
		return dialer.DialContext(ctx, "udp", c.Addr)
	}
	if reuse {
		select {
		case conn := <-c.idle:
			return conn, nil
		default:
		}
	}
	if c.Dial != nil {
		return c.Dial(ctx)
	}
	return dialer.DialContext(ctx, "tcp", c.Addr)
}

// exchangeOn closes the connection, or keeps a stream that is still good.
func (c *client) exchangeOn(ctx context.Context, conn net.Conn, stream bool, query *dns.Msg) (reply *dns.Msg, err error) {
	ctx, cancel := context.WithTimeout(ctx, tryTimeout)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	framed := &dns.Conn{Conn: conn, UDPSize: dns.MaxMsgSize}
	for err = framed.WriteMsg(query); err == nil && (reply == nil || reply.Id != query.Id); {
		reply, err = framed.ReadMsg()
	}
	if open := stop(); !open && err != nil {
		return nil, ctx.Err()
	} else if open && stream && err == nil {
		select {
		case c.idle <- conn:
			return reply, nil
		default:
		}
	}
	conn.Close()
	return reply, err
}

func (c *client) localAddr(conn net.Conn) netip.Addr {
	if c.Dial != nil { // a port-forward connects from within the pod
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	own, _ := netip.ParseAddrPort(conn.LocalAddr().String()) // it is one
	return own.Addr().Unmap()
}
