package grpcapi

import (
	"context"
	"net"
	"net/netip"
	"runtime/debug"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	"musterdns.io/muster/internal/wire"
)

// Limits bound what clients can make a server hold.
type Limits struct {
	// These count over all clients, and one address may have a tenth of each. Every call is a stream.
	Connections, Streams, Subscriptions int
	SubscriptionsPerStream              int
	// Stall is how long a message may wait for a client to read, before its connection is closed.
	Stall time.Duration
}

// DefaultLimits returns the limits that the manual states.
func DefaultLimits() Limits {
	return Limits{Connections: 5000, Streams: 10_000, Subscriptions: 100_000, SubscriptionsPerStream: 1000, Stall: 30 * time.Second}
}

const (
	streamsPerConnection = 256
	// maxRequest is the largest DNS message in its envelope.
	maxRequest = wire.MaxMessage + 4
	// window is HTTP/2's least. Left to itself, gRPC would let a client send megabytes ahead.
	window = 1 << 16
)

func (s *Server) limitOptions() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.InTapHandle(s.admitStream),
		grpc.StreamInterceptor(s.superviseStream),
		grpc.MaxConcurrentStreams(streamsPerConnection),
		grpc.MaxRecvMsgSize(maxRequest),
		grpc.MaxHeaderListSize(16 << 10),
		grpc.StaticStreamWindowSize(window),
		grpc.StaticConnWindowSize(window),
		grpc.ReadBufferSize(2 << 10), // requests are few and small, and connections many
		grpc.ConnectionTimeout(10 * time.Second),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute, Timeout: 20 * time.Second, MaxConnectionIdle: 5 * time.Minute}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
	}
}

// quota counts one kind of thing that clients hold.
type quota struct {
	what    string
	limit   int
	metrics *metrics

	mu       sync.Mutex
	total    int
	byClient map[netip.Addr]int
}

func newQuota(what string, limit int, m *metrics) *quota {
	return &quota{what: what, limit: limit, metrics: m, byClient: map[netip.Addr]int{}}
}

// take counts one more for a client, or returns the status that refuses it.
func (q *quota) take(client netip.Addr) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	// A proxy in the pod brings all clients from localhost.
	local := client == netip.AddrFrom4([4]byte{127, 0, 0, 1}) || client == netip.IPv6Loopback()
	if share := max(q.limit/10, 1); !local && q.byClient[client] >= share {
		return q.metrics.refuse(q.what, codes.ResourceExhausted, "one address may have %d %s", share, q.what)
	}
	if q.total >= q.limit {
		return q.metrics.refuse(q.what, codes.ResourceExhausted, "this replica has its limit of %d %s", q.limit, q.what)
	}
	q.total++
	q.byClient[client]++
	return nil
}

func (q *quota) release(client netip.Addr) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.total--
	if q.byClient[client]--; q.byClient[client] == 0 {
		delete(q.byClient, client)
	}
}

func (q *quota) inUse() float64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return float64(q.total)
}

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
		c := &connection{Conn: conn, client: netip.AddrPortFrom(from.Addr().Unmap().WithZone(""), from.Port())}
		if l.server.connections.take(c.client.Addr()) == nil {
			c.release = sync.OnceFunc(func() { l.server.connections.release(c.client.Addr()) })
			return c, nil
		}
		conn.Close()
	}
}

type connection struct {
	net.Conn
	client  netip.AddrPort
	release func()
}

func (c *connection) Close() error {
	c.release()
	return c.Conn.Close()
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

// admitStream counts a call before it has a goroutine or a message.
func (s *Server) admitStream(ctx context.Context, _ *tap.Info) (context.Context, error) {
	client := connectionOf(ctx).client.Addr()
	if err := s.streams.take(client); err != nil {
		return ctx, err
	}
	context.AfterFunc(ctx, func() { s.streams.release(client) })
	return ctx, nil
}

func (s *Server) superviseStream(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) (err error) {
	defer s.survive(&err)
	// Ending the stream would not do: its unsent messages last as long as the connection.
	stalled := time.AfterFunc(s.limits.Stall, func() {
		s.metrics.refusals.WithLabelValues(refusedStalled).Inc()
		connectionOf(stream.Context()).Close()
	})
	stalled.Stop()
	return handle(service, &timedStream{stream, stalled, s.limits.Stall})
}

// survive, when deferred, keeps a call's panic from taking DNS down.
func (s *Server) survive(err *error) {
	if cause := recover(); cause != nil {
		s.log.Error("recovered from a panic in a gRPC call; please report it", "cause", cause, "stack", string(debug.Stack()))
		*err = status.Error(codes.Internal, "the server failed, and has logged why")
	}
}

// timedStream runs a timer while it waits to send.
type timedStream struct {
	grpc.ServerStream
	stalled  *time.Timer
	patience time.Duration
}

func (t *timedStream) SendMsg(m any) error {
	t.stalled.Reset(t.patience)
	defer t.stalled.Stop()
	return t.ServerStream.SendMsg(m)
}
