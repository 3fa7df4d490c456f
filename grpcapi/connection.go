package grpcapi

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
)

// listener closes the connections that are over the limit.
type listener struct {
	net.Listener
	server *Server
}

func (l *listener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		from := conn.RemoteAddr().(*net.TCPAddr).AddrPort()
		c := &connection{Conn: conn, server: l.server, client: netip.AddrPortFrom(from.Addr().Unmap().WithZone(""), from.Port())}
		if l.server.connections.take(c.client.Addr(), 1) == nil {
			// gRPC sends no GOAWAY, and does not stop, until every handshake has ended.
			c.spare = context.AfterFunc(l.server.leaving, func() { conn.Close() })
			return c, nil
		}
		conn.Close()
	}
}

// connection is a client's connection, with the sum of its calls' outboxes.
type connection struct {
	net.Conn
	server *Server
	client netip.AddrPort
	// spare keeps the connection from being closed when the server leaves.
	spare func() bool

	mu     sync.Mutex
	unsent int
	closed bool
}

func (c *connection) Close() error {
	c.mu.Lock()
	if !c.closed {
		c.closed = true
		c.server.unsent.release(c.client.Addr(), c.unsent)
		c.server.connections.release(c.client.Addr(), 1)
	}
	c.mu.Unlock()
	return c.Conn.Close()
}

// SetDeadline is how gRPC tells that the handshake is over: it lifts the deadline.
func (c *connection) SetDeadline(t time.Time) error {
	if t.IsZero() {
		c.spare()
	}
	return c.Conn.SetDeadline(t)
}

// hold counts a message, and reports whether its outbox had one already.
func (c *connection) hold(o *outbox, size int) (behind bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return false, status.Error(codes.Unavailable, "the connection is closed")
	}
	if err := c.server.unsent.take(c.client.Addr(), size); err != nil {
		return false, err
	}
	c.unsent += size
	o.unsent += size
	return o.unsent > size, nil
}

// release undoes hold.
func (c *connection) release(o *outbox, size int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		c.unsent -= size
		o.unsent -= size
		c.server.unsent.release(c.client.Addr(), size)
	}
}

// remote is a connection's address, which is all of it that gRPC shows to a call.
type remote struct {
	net.Addr
	conn *connection
}

func (c *connection) RemoteAddr() net.Addr { return remote{c.Conn.RemoteAddr(), c} }

// connectionOf returns the connection of a call.
func connectionOf(ctx context.Context) *connection {
	p, _ := peer.FromContext(ctx)
	return p.Addr.(remote).conn
}
