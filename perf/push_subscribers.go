package perf

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"musterdns.io/muster/grpcapi/musterv1"
	"musterdns.io/muster/perf/synth"
)

// updateTimeout is how long a subscription may take to get an update, before the run fails.
const updateTimeout = 30 * time.Second

// subscriberSet is Watch streams, each on a connection and an address of its own, as from so many pods.
type subscriberSet struct {
	watched *synth.Watched
	// subscribers counts the streams that watch each name.
	subscribers map[string]int
	conns       []*grpc.ClientConn
	listening   sync.WaitGroup
	broken      chan error

	mu sync.Mutex
	// Of what is awaited: which updates are right, how many are due, and when each came.
	right    func(*musterv1.Update) bool
	due      int
	times    []time.Time
	received chan struct{}
}

func newSubscriberSet(watched *synth.Watched) *subscriberSet {
	return &subscriberSet{watched: watched, subscribers: map[string]int{}, broken: make(chan error, 1), received: make(chan struct{}, 1)}
}

// join opens one more stream, and waits for the whole state of each of its Services.
func (a *subscriberSet) join(ctx context.Context, server netip.AddrPort, services []int) error {
	n := len(a.conns)
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 1, byte(n/250), byte(1+n%250))}}
	conn, err := grpc.NewClient("passthrough:///"+server.String(), grpc.WithTransportCredentials(insecure.NewCredentials()),
		// A thousand clients share a core here. Their buffers are small, and their windows fixed as in our own client.
		grpc.WithReadBufferSize(4<<10), grpc.WithWriteBufferSize(1<<10), grpc.WithStaticStreamWindowSize(1<<16), grpc.WithStaticConnWindowSize(1<<16),
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			return dialer.DialContext(ctx, "tcp", address)
		}))
	if err != nil {
		return err
	}
	a.conns = append(a.conns, conn)
	stream, err := musterv1.NewWatchServiceClient(conn).Watch(ctx)
	if err != nil {
		return err
	}
	a.listening.Go(func() { a.listen(stream) })

	request, endpoints := &musterv1.WatchRequest{}, map[string]int{}
	for _, i := range services {
		name := a.watched.Name(i)
		request.Subscribe, endpoints[name] = append(request.Subscribe, name), a.watched.Endpoints(i)
		a.subscribers[name]++
	}
	_, err = a.await(ctx, len(services), func() error { return stream.Send(request) }, func(u *musterv1.Update) bool {
		return u.GetReplace() && len(u.GetEndpoints()) == endpoints[u.GetName()]
	})
	return err
}

func (a *subscriberSet) listen(stream musterv1.WatchService_WatchClient) {
	for {
		response, err := stream.Recv()
		if err == nil {
			err = a.record(response, time.Now())
		}
		if err != nil {
			select {
			case a.broken <- err:
			default:
			}
			return
		}
	}
}

func (a *subscriberSet) record(response *musterv1.WatchResponse, at time.Time) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, update := range response.GetUpdates() {
		if len(a.times) == a.due || !a.right(update) {
			return fmt.Errorf("a wrong update came: %v", update)
		}
		if a.times = append(a.times, at); len(a.times) == a.due {
			a.received <- struct{}{}
		}
	}
	return nil
}

// await calls cause, and returns when each of so many right updates came.
func (a *subscriberSet) await(ctx context.Context, due int, cause func() error, right func(*musterv1.Update) bool) ([]time.Time, error) {
	a.mu.Lock()
	a.right, a.due, a.times = right, due, make([]time.Time, 0, due)
	a.mu.Unlock()
	if err := cause(); err != nil {
		return nil, err
	}
	select {
	case <-a.received:
		return a.times, nil
	case err := <-a.broken:
		return nil, err
	case <-time.After(updateTimeout):
		return nil, fmt.Errorf("not all of %d updates came within %v", due, updateTimeout)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// change replaces an endpoint of a Service. It returns the milliseconds from just before
// the write is sent to the API server until each subscription has the new endpoint.
func (a *subscriberSet) change(ctx context.Context, service int) (delays []float64, err error) {
	name, added := a.watched.Name(service), a.watched.ReplaceEndpoint(service).String()
	sent := time.Now()
	times, err := a.await(ctx, a.subscribers[name], func() error { return a.watched.Write(ctx, service) }, func(u *musterv1.Update) bool {
		return u.GetName() == name && len(u.GetRemoved()) == 1 && len(u.GetEndpoints()) == 1 && u.GetEndpoints()[0].GetAddress() == added
	})
	for _, at := range times {
		delays = append(delays, 1000*at.Sub(sent).Seconds())
	}
	return delays, err
}

func (a *subscriberSet) close() {
	for _, conn := range a.conns {
		conn.Close()
	}
	a.listening.Wait()
}
