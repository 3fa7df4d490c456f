package grpcapi

import (
	"context"
	"runtime/debug"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	"musterdns.io/muster/internal/wire"
)

// Limits bound what clients can make a server hold.
type Limits struct {
	// These count over all clients, and one address may have a tenth of each. Every call is a stream.
	Connections, Streams, Subscriptions int
	// UnsentBytes are those of messages that wait for clients to read. One address may have a tenth.
	UnsentBytes            int
	SubscriptionsPerStream int
	// Stall is how long a message may wait for a client to read, before its connection is closed.
	Stall time.Duration
	// Handshake is how long a connection may take to start, and Call how long a call that is no stream may last.
	Handshake, Call time.Duration
}

// DefaultLimits returns the limits that the manual states.
func DefaultLimits() Limits {
	return Limits{
		Connections: 5000, Streams: 10_000, Subscriptions: 100_000, UnsentBytes: 100 << 20, SubscriptionsPerStream: 1000,
		Stall: 30 * time.Second, Handshake: 10 * time.Second, Call: 30 * time.Second,
	}
}

const (
	streamsPerConnection = 256
	// maxRequest is the largest DNS message in its envelope.
	maxRequest = wire.MaxMessage + 4
	// maxNames is the most in a WatchRequest. Decoded, an empty name takes eight times its size.
	maxNames = 4096
	// window is HTTP/2's least. Left to itself, gRPC would let a client send megabytes ahead.
	window = 1 << 16
)

func (s *Server) limitOptions() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.InTapHandle(s.admitStream),
		grpc.UnaryInterceptor(s.superviseCall),
		grpc.StreamInterceptor(s.superviseStream),
		grpc.ForceServerCodecV2(encodedCodec{encoding.GetCodecV2(proto.Name)}),
		grpc.MaxConcurrentStreams(streamsPerConnection),
		grpc.MaxRecvMsgSize(maxRequest),
		grpc.MaxHeaderListSize(16 << 10),
		grpc.StaticStreamWindowSize(window),
		grpc.StaticConnWindowSize(window),
		grpc.ReadBufferSize(2 << 10),  // requests are few and small, and connections many
		grpc.WriteBufferSize(4 << 10), // one change can have every connection hold one
		grpc.ConnectionTimeout(s.limits.Handshake),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute, Timeout: 20 * time.Second, MaxConnectionIdle: 5 * time.Minute}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
	}
}

// admitStream counts a call before it has a goroutine or a message.
func (s *Server) admitStream(ctx context.Context, info *tap.Info) (context.Context, error) {
	client := connectionOf(ctx).client.Addr()
	if err := s.streams.take(client, 1); err != nil {
		return ctx, err
	}
	cancel := func() {}
	if s.unary[info.FullMethodName] { // or else gRPC would wait for the request for ever
		ctx, cancel = context.WithTimeout(ctx, s.limits.Call)
	}
	context.AfterFunc(ctx, func() {
		cancel()
		s.streams.release(client, 1)
	})
	return ctx, nil
}

func (s *Server) superviseCall(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (reply any, err error) {
	defer s.survive(&err)
	if reply, err = handle(ctx, req); err != nil {
		return nil, err
	}
	reply, _, err = newOutbox(ctx).encode(reply)
	return reply, err
}

func (s *Server) superviseStream(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) (err error) {
	defer s.survive(&err)
	// Ending the stream would not do: its unsent messages last as long as the connection.
	stalled := time.AfterFunc(s.limits.Stall, func() {
		s.metrics.refusals.WithLabelValues(refusedStalled).Inc()
		connectionOf(stream.Context()).Close()
	})
	stalled.Stop()
	return handle(service, &timedStream{stream, newOutbox(stream.Context()), stalled, s.limits.Stall})
}

// survive, when deferred, keeps a call's panic from taking DNS down.
func (s *Server) survive(err *error) {
	if cause := recover(); cause != nil {
		s.log.Error("recovered from a panic in a gRPC call; please report it", "cause", cause, "stack", string(debug.Stack()))
		*err = status.Error(codes.Internal, "the server failed, and has logged why")
	}
}

// timedStream counts what it sends, and runs a timer while it waits to.
type timedStream struct {
	grpc.ServerStream
	outbox  *outbox
	stalled *time.Timer
	timeout time.Duration
}

func (t *timedStream) SendMsg(m any) error {
	encoded, behind, err := t.outbox.encode(m)
	if err != nil {
		return err
	}
	if behind { // gRPC always takes a stream's next message when it has written the last
		t.stalled.Reset(t.timeout)
		defer t.stalled.Stop()
	}
	return t.ServerStream.SendMsg(encoded)
}
