package grpcapi_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"

	"musterdns.io/muster/grpcapi"
	"musterdns.io/muster/grpcapi/musterv1"
	"musterdns.io/muster/internal/grpcapi/corednspb"
	"musterdns.io/muster/internal/test/testmuster"
)

const refusalsMetric = "muster_grpc_refusals_total"

func TestSubscriptionLimits(t *testing.T) {
	r := newRig(t, func(o *grpcapi.Options) { o.Limits.SubscriptionsPerStream, o.Limits.Subscriptions = 2, 3 })
	r.zone.MarkSynced()
	conn := r.dial()
	first := r.watch(conn, "a.shop", "b.shop", "c.shop")
	first.await("c.shop", "ResourceExhausted")
	second := r.watch(conn, "a.shop", "b.shop")
	second.await("b.shop", "ResourceExhausted")
	r.awaitMetric(refusalsMetric, "stream_subscriptions", 1)
	r.awaitMetric(refusalsMetric, "subscriptions", 1)

	r.must(second.stream.Send(&musterv1.WatchRequest{Drop: []string{"a.shop"}, Subscribe: []string{"b.shop"}}))
	r.scale("b", 0, 1)
	first.await("b.shop", oneEndpoint)
	second.await("b.shop", oneEndpoint)
}

func TestStreamConnectionAndMessageLimits(t *testing.T) {
	r := newRig(t, func(o *grpcapi.Options) { o.Limits.Streams, o.Limits.Connections = 2, 1 })
	r.zone.MarkSynced()
	conn := r.dial()
	a, b := r.watch(conn, "a.shop"), r.watch(conn, "a.shop")
	a.next()
	b.next()
	r.wantStatus(r.watch(conn).end(), codes.ResourceExhausted, "limit of 2 streams")

	extra := r.dial()
	_, err := grpc_health_v1.NewHealthClient(extra).Check(t.Context(), nil)
	extra.Close()
	r.wantStatus(err, codes.Unavailable, "")
	r.awaitMetric("muster_grpc_connections", "", 1)

	a.subscribe(strings.Repeat("a", 70_000))
	r.wantStatus(a.end(), codes.ResourceExhausted, "65539")
	r.awaitMetric("muster_grpc_streams", "", 1)
	r.watch(conn, "a.shop").await("a.shop", "MISSING")
}

func TestOneAddressHasATenth(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has a second IPv4 loopback address")
	}
	r := newRig(t, func(o *grpcapi.Options) { o.Limits.Streams = 10 })
	r.zone.MarkSynced()
	pod := r.dial(grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) {
		return (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}).DialContext(ctx, "tcp", addr)
	}))
	r.watch(pod, "a.shop").next()
	r.wantStatus(r.watch(pod).end(), codes.ResourceExhausted, "one address may have 1 streams")
	r.watch(r.dial(), "a.shop").await("a.shop", "MISSING")
}

func TestUnreadMessagesAreBounded(t *testing.T) {
	r := newRig(t, func(o *grpcapi.Options) { o.Limits.UnsentBytes = 256 << 10 })
	r.scale("big", 0, 9000)
	r.scale("db", 0, 2000)
	r.zone.MarkSynced()
	conn := r.dial(smallWindow)
	for range 20 { // far more than the limit, but all of it read
		r.wantReply(conn, "db.shop.svc.cluster.local.", dns.RcodeSuccess, 2000)
	}
	r.watch(conn, "big.shop").awaitSize("big.shop", 9000)
	r.awaitMetric("muster_grpc_unsent_bytes", "", 0)

	var readers []*watchReader
	for range 8 {
		readers = append(readers, r.watch(conn, "big.shop"))
	}
	testmuster.Eventually(t, func() error {
		if refused, _ := r.metric(refusalsMetric, "unsent_bytes"); refused == 0 {
			return errors.New("no stream was refused")
		}
		return nil
	})
	ends := make(chan error, len(readers))
	for _, w := range readers {
		go func() { ends <- w.end() }()
	}
	r.wantStatus(<-ends, codes.ResourceExhausted, "262144 unsent bytes")
}

func TestAReaderThatNeverReadsLosesItsConnection(t *testing.T) {
	r := newRig(t, func(o *grpcapi.Options) { o.Limits.Stall = 200 * time.Millisecond })
	r.scale("big", 0, 9000)
	r.zone.MarkSynced()
	r.watch(r.dial(smallWindow), "big.shop")
	r.awaitMetric(refusalsMetric, "stalled", 1)
	r.awaitMetric("muster_grpc_subscriptions", "", 0)
	r.awaitMetric("muster_grpc_connections", "", 0)
}

func TestRequestLimits(t *testing.T) {
	r := newRig(t, nil)
	r.zone.MarkSynced()
	conn := r.dial()
	w := r.watch(conn, slices.Repeat([]string{"a.shop"}, 4096)...)
	w.await("a.shop", "MISSING")
	w.subscribe(make([]string, 4097)...)
	r.wantStatus(w.end(), codes.ResourceExhausted, "4096 names")

	// The server's settings tell the client, which then sends nothing.
	_, err := queryOver(metadata.AppendToOutgoingContext(t.Context(), "padding", strings.Repeat("a", 17<<10)), conn, "a.")
	r.wantStatus(err, codes.Internal, "16384 bytes")
}

func TestACallWithoutARequestEnds(t *testing.T) {
	r := newRig(t, func(o *grpcapi.Options) { o.Limits.Call = 50 * time.Millisecond })
	r.zone.MarkSynced()
	conn := r.dial()
	w := r.watch(conn, "db.shop")
	w.await("db.shop", "MISSING")
	ctx, cancel := context.WithCancel(t.Context()) // a deadline would reach the server
	defer cancel()
	defer time.AfterFunc(testmuster.Timeout, cancel).Stop()
	call, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true}, corednspb.DnsService_Query_FullMethodName)
	r.must(err)
	r.wantStatus(call.RecvMsg(new(corednspb.DnsPacket)), codes.DeadlineExceeded, "")

	r.scale("db", 0, 1)
	w.await("db.shop", oneEndpoint)
}

// About one reply in two thousand crosses its cancellation, and gRPC then drops it without a word.
func TestCancelledCallsLeaveNothingCounted(t *testing.T) {
	r := newRig(t, nil)
	r.zone.MarkSynced()
	conn := r.dial()
	var callers sync.WaitGroup
	for range 16 {
		callers.Go(func() {
			for i := range 1000 {
				ctx, cancel := context.WithCancel(t.Context())
				time.AfterFunc(time.Duration(i%300)*time.Microsecond, cancel)
				_, _ = queryOver(ctx, conn, "db.shop.svc.cluster.local.") // either outcome will do
			}
		})
	}
	callers.Wait()
	testmuster.Eventually(t, func() error {
		runtime.GC()
		if unsent, _ := r.metric("muster_grpc_unsent_bytes", ""); unsent != 0 {
			return fmt.Errorf("%v bytes are still counted", unsent)
		}
		return nil
	})
}
