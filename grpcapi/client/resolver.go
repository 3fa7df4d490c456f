package client

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/grpclog"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/serviceconfig"
	"google.golang.org/grpc/status"

	"musterdns.io/muster/grpcapi/musterv1"
)

const (
	// headStart is how long a new channel waits for push before it asks DNS. A Service drops packets to a port that it lacks.
	headStart = 500 * time.Millisecond
	// grace is how long a lost stream may take to find another replica before DNS is asked.
	grace = 2 * time.Second
	// maxAliases is the longest chain of ExternalName Services.
	maxAliases = 8
)

var logger = grpclog.Component("muster")

// resolution is the resolver of one channel.
type resolution struct {
	options Options
	port    port
	channel resolver.ClientConn
	config  *serviceconfig.ParseResult
	hurry   chan struct{} // the channel has asked for a new lookup
	stop    context.CancelFunc
	running sync.WaitGroup

	mu        sync.Mutex // held to tell the channel
	published bool
	addrs     []string
}

// ResolveNow matters only while DNS stands in.
func (r *resolution) ResolveNow(resolver.ResolveNowOptions) {
	select {
	case r.hurry <- struct{}{}:
	default:
	}
}

func (r *resolution) Close() {
	r.stop()
	r.running.Wait()
}

// start runs a source of addresses, and returns what stops it.
func (r *resolution) start(ctx context.Context, source func(context.Context)) context.CancelFunc {
	ctx, stop := context.WithCancel(ctx)
	r.running.Go(func() { source(ctx) })
	return stop
}

// event is what Watch yields.
type event struct {
	state *State
	err   error
}

// follow keeps the channel on the addresses of a name, which so many aliases have
// led to. While push has no addresses to give, one stand-in does: DNS, or an alias's target.
func (r *resolution) follow(ctx context.Context, name string, aliases int) {
	events := make(chan event)
	stopWatch := r.start(ctx, func(ctx context.Context) {
		for state, err := range Watch(ctx, name, r.options) {
			select {
			case events <- event{state, err}:
			case <-ctx.Done():
			}
		}
	})
	defer stopWatch()

	mayFallBack := r.options.Credentials == nil || r.options.InsecureFallback
	fallback := time.NewTimer(headStart)
	defer fallback.Stop()
	stopStandIn := func() {}
	var last *State // nil while there is no stream
	var target string
	wholeName, polling, everPushed := name, false, false
	for {
		select {
		case <-ctx.Done():
			return
		case <-fallback.C:
			if mayFallBack && !polling {
				stopStandIn()
				asked := wholeName
				stopStandIn, polling, target = r.start(ctx, func(ctx context.Context) { r.poll(ctx, asked) }), true, ""
			}
		case e := <-events:
			switch {
			case e.err != nil && aliases > 0 && status.Code(e.err) == codes.InvalidArgument:
				// The target is outside the cluster, where there is only DNS.
				stopWatch()
				mayFallBack = true
				fallback.Reset(0)
			case e.err != nil:
				logger.Warningf("watching %q: %v", name, e.err)
				if last != nil {
					fallback.Reset(grace)
				} else if !everPushed {
					fallback.Reset(0)
				}
				if !mayFallBack {
					r.fail(ctx, fmt.Errorf("watching %q: %w", name, e.err))
				}
			default:
				fallback.Stop()
				if wholeName, everPushed = e.state.Name, true; target == "" || target != e.state.Target {
					stopStandIn()
					stopStandIn, polling, target = r.adopt(ctx, e.state, aliases), false, e.state.Target
				}
			}
			last = e.state
		}
	}
}

// adopt puts a pushed state in force, and returns what stops any stand-in for it.
func (r *resolution) adopt(ctx context.Context, state *State, aliases int) context.CancelFunc {
	if state.Kind == musterv1.Kind_KIND_ALIAS && aliases < maxAliases {
		return r.start(ctx, func(ctx context.Context) { r.follow(ctx, state.Target, aliases+1) })
	}
	var addrs []string
	for _, e := range state.Endpoints {
		if r.port.name == "" {
			addrs = append(addrs, hostPort(e.GetAddress(), r.port.number))
			continue
		}
		for _, p := range e.GetPorts() {
			if p.GetName() == r.port.name && p.GetProtocol() == "tcp" {
				addrs = append(addrs, hostPort(e.GetAddress(), uint16(p.GetNumber())))
			}
		}
	}
	if len(addrs) == 0 {
		logger.Warningf("%s has no address with the target's port: it is %v, with %d endpoints", state.Name, state.Kind, len(state.Endpoints))
	}
	r.publish(ctx, addrs)
	return func() {}
}

func hostPort(host string, number uint16) string {
	return net.JoinHostPort(host, strconv.Itoa(int(number)))
}

// publish gives the channel new addresses, unless their source has been stopped.
func (r *resolution) publish(ctx context.Context, addrs []string) {
	slices.Sort(addrs)
	addrs = slices.Compact(addrs)
	r.mu.Lock()
	defer r.mu.Unlock()
	if ctx.Err() != nil || r.published && slices.Equal(addrs, r.addrs) {
		return
	}
	r.published, r.addrs = true, addrs
	state := resolver.State{ServiceConfig: r.config}
	for _, addr := range addrs {
		state.Addresses = append(state.Addresses, resolver.Address{Addr: addr})
		state.Endpoints = append(state.Endpoints, resolver.Endpoint{Addresses: []resolver.Address{{Addr: addr}}})
	}
	_ = r.channel.UpdateState(state) // it objects to an empty set, and asking again would not fix that
}

// fail gives calls a reason to fail with, if they have no addresses to go on with.
func (r *resolution) fail(ctx context.Context, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if ctx.Err() == nil && len(r.addrs) == 0 {
		r.published = false // so that an empty set, too, takes the error's place
		r.channel.ReportError(fmt.Errorf("muster: %w", err))
	}
}
