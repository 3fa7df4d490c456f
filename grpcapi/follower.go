package grpcapi

import (
	"context"
	"errors"
	"io"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"musterdns.io/muster/zone"
)

// follower is the subscriptions of one stream. Its methods, and those of its
// subscriptions, are for the stream's one goroutine, which runs a loop like this:
//
//	select {
//	case req := <-requests: // follow and drop
//	case <-f.wake:
//	}
//	if err := f.ended(); err != nil { return err }
//	for _, sub := range f.take() { now, err := sub.read() }
//
// The stream's end comes by way of wake, since a broadcast pays for each case of the select in every stream.
type follower struct {
	server *Server
	ctx    context.Context // the stream's
	client netip.Addr
	waited bool // for the Pod watch
	subs   map[*subscription]struct{}
	taken  []*subscription // what take last returned, and will use again
	// wake is ready when there may be something to take, or the stream has ended.
	wake  chan struct{}
	stale atomic.Bool           // the configuration, or the client's view, has changed
	cause atomic.Pointer[error] // of the stream's end
	stay  func() bool           // stops waiting for the server to leave

	mu    sync.Mutex
	dirty []*subscription
	views map[*zone.Authority]zone.View // of the subscriptions, where tenancy is enforced
	pods  map[*zone.Zone]zone.ClientPod // who the client was to the Corefile's views
}

// newFollower returns the follower of a stream, which must be closed, or the status that ends the stream.
func (s *Server) newFollower(ctx context.Context) (*follower, error) {
	f := &follower{server: s, ctx: ctx, client: connectionOf(ctx).client.Addr(), subs: map[*subscription]struct{}{}, wake: make(chan struct{}, 1)}
	if !s.backend.Admits(f.client) {
		return nil, s.metrics.refuse(refusedDenied, codes.PermissionDenied, "%s is not among the clients that this server answers", f.client)
	}
	context.AfterFunc(ctx, func() { f.end(status.FromContextError(ctx.Err()).Err()) })
	f.stay = context.AfterFunc(s.leaving, func() { f.end(errLeaving) })
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	s.hub.followers[f] = struct{}{}
	return f, nil
}

// receive passes a stream's requests on, and closes the channel if the client closes its side.
func receive[R any](f *follower, next func() (R, error)) <-chan R {
	requests := make(chan R)
	go func() {
		for {
			request, err := next()
			if errors.Is(err, io.EOF) {
				close(requests)
				return
			} else if err != nil {
				f.end(err)
				return
			}
			select {
			case requests <- request:
			case <-f.ctx.Done():
				return
			}
		}
	}()
	return requests
}

// end has the stream end with a status. It may be called from any goroutine, and the first call counts.
func (f *follower) end(cause error) {
	f.cause.CompareAndSwap(nil, &cause)
	f.notify()
}

// ended returns the status that the stream must end with, or nil.
func (f *follower) ended() error {
	if cause := f.cause.Load(); cause != nil {
		return *cause
	}
	return nil
}

func (f *follower) close() {
	f.stay()
	for sub := range f.subs {
		f.drop(sub)
	}
	h := f.server.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.followers, f)
}

// follow subscribes to a whole name, service.namespace, or a name that ends in
// .svc. The next take returns the subscription. An error is a status.
func (f *follower) follow(name string) (*subscription, error) {
	sub, err := f.hold(name)
	if err == nil && sub.err != nil {
		f.drop(sub)
		return nil, sub.err
	}
	return sub, err
}

// hold is follow that fails only at a limit. What is wrong with the name is left for read to tell.
func (f *follower) hold(name string) (*subscription, error) {
	s := f.server
	if limit := s.limits.SubscriptionsPerStream; len(f.subs) >= limit {
		return nil, s.metrics.refuse(refusedPerStream, codes.ResourceExhausted, "one stream may have %d subscriptions", limit)
	}
	if err := s.subscriptions.take(f.client, 1); err != nil {
		return nil, err
	}
	sub := &subscription{follower: f, asked: name}
	f.subs[sub] = struct{}{}
	sub.route()
	return sub, nil
}

// drop ends a subscription.
func (f *follower) drop(sub *subscription) {
	if !sub.dropped {
		sub.dropped = true
		delete(f.subs, sub)
		sub.move(nil)
		f.server.subscriptions.release(f.client, 1)
	}
}

// take returns the subscriptions that may have changed since the last call, in a slice that lasts until the next.
func (f *follower) take() []*subscription {
	if f.stale.Swap(false) {
		f.mu.Lock()
		clear(f.views)
		clear(f.pods)
		f.mu.Unlock()
		for sub := range f.subs {
			sub.route()
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, sub := range f.dirty {
		sub.marked = false
	}
	clear(f.taken)
	f.taken, f.dirty = slices.DeleteFunc(f.dirty, func(sub *subscription) bool { return sub.dropped }), f.taken[:0]
	return f.taken
}

func (f *follower) notify() {
	select {
	case f.wake <- struct{}{}:
	default:
	}
}
