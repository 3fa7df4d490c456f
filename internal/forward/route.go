package forward

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
)

var (
	errNoUpstream = errors.New("there is no upstream to ask: the resolv.conf names none, or no host name has resolved")
	errAllDown    = errors.New("every upstream is down")
)

// route is the live state behind all groups with the same upstream settings.
type route struct {
	f    *Forwarder
	key  string
	spec config.Forward
	tls  *tls.Config
	// owner is set for a policy's route, which is never started or stopped. Its members are fixed.
	owner *Owner

	// ctx ends with the last group. It stops polls and probes, but not flights.
	ctx    context.Context
	stop   context.CancelFunc
	groups int // guarded by the Forwarder's configMu

	members atomic.Pointer[members]
	// sourcesMu guards the sources' addresses, and orders the stores to members.
	sourcesMu sync.Mutex
	sources   []*source

	// The Forwarder's mu guards these.
	flights    map[flightKey]*flight
	account    account
	clients    map[netip.Addr]*account
	sockets    *socketShare
	turn       int
	lastLookup time.Time
	// loopFailures has the time until which each question fails, by its cache key.
	loopFailures map[string]time.Time
}

// init gives a route its empty tables, and its part in the bounds.
func (r *route) init(within *account, sockets *socketShare) {
	r.flights, r.clients = map[flightKey]*flight{}, map[netip.Addr]*account{}
	r.account.parent, r.sockets = within, sockets
}

// newRoute reads the files that spec names. It starts nothing.
func newRoute(f *Forwarder, spec config.Forward) (*route, error) {
	if len(spec.Upstreams) == 0 {
		return nil, fmt.Errorf("forwarding %s: no upstream is given", spec.From)
	}
	// The caller chooses the group for a name, so this does not tell routes apart.
	spec.Except = nil
	spec.From = cmp.Or(spec.From, wire.Root)
	defaults := config.NewForward(spec.From, nil)
	spec.Timeout = cmp.Or(spec.Timeout, defaults.Timeout)
	spec.Health.Interval = cmp.Or(spec.Health.Interval, defaults.Health.Interval)
	spec.Health.Name = cmp.Or(spec.Health.Name, defaults.Health.Name)

	tlsConfig, tlsDigest, err := loadTLS(spec.TLS)
	if err != nil {
		return nil, fmt.Errorf("forwarding %s: %w", spec.From, err)
	}
	r := &route{f: f, key: fmt.Sprintf("%+v %x", spec, tlsDigest), spec: spec, tls: tlsConfig}
	r.init(&f.waiters.own, new(socketShare))
	for _, given := range spec.Upstreams {
		s, err := newSource(given)
		if err != nil {
			return nil, fmt.Errorf("forwarding %s: %w", spec.From, err)
		}
		r.sources = append(r.sources, s)
	}
	return r, nil
}

func (r *route) start() {
	r.ctx, r.stop = context.WithCancel(r.f.ctx)
	r.publish()
	for _, s := range r.sources {
		switch {
		case s.File != "":
			r.reportFile(s)
			r.f.spawn(func() { r.followFile(s) })
		case s.Host != "":
			r.f.spawn(func() { r.resolveHost(s) })
		}
	}
}

// unavailable returns why a lookup would fail at once, or nil.
func (r *route) unavailable() error {
	m := r.members.Load()
	if len(m.list) == 0 {
		if m.resolving {
			return nil
		}
		return errNoUpstream
	}
	if r.spec.FailFast && !slices.ContainsFunc(m.list, member.isUp) {
		r.f.metrics.allDown.Inc()
		return errAllDown
	}
	return nil
}

// choose returns the upstreams to ask, in order. The caller holds the Forwarder's mu.
func (r *route) choose() []member {
	all := r.members.Load().list
	order := make([]member, 0, len(all))
	for _, u := range all {
		if u.isUp() {
			order = append(order, u)
		}
	}
	if len(order) == 0 && len(all) > 0 {
		r.f.metrics.allDown.Inc()
		order = append(order, all...) // the health checks may be what is broken
	}
	if len(order) < 2 || r.spec.Policy == config.Ordered {
		return order
	}
	if r.spec.Policy == config.Random {
		rand.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
	} else {
		first := r.turn % len(order)
		order, r.turn = slices.Concat(order[first:], order[:first]), first+1
	}
	// Any of them will do, so one that is known to loop comes last.
	for i, u := range order {
		if !u.looped.Load() {
			order[0], order[i] = u, order[0]
			break
		}
	}
	return order
}

// awaitMembers gives host names a moment to resolve, if there is nobody else to ask.
func (r *route) awaitMembers() {
	ctx, cancel := context.WithTimeout(r.f.ctx, r.spec.Timeout)
	defer cancel()
	for m := r.members.Load(); len(m.list) == 0 && m.resolving; m = r.members.Load() {
		select {
		case <-m.replaced:
		case <-ctx.Done():
			return
		}
	}
}
