package forward

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
)

var (
	errNoUpstream = errors.New("there is no upstream to ask: the resolv.conf names none, or no host name has resolved")
	errAllLoop    = errors.New("every upstream is disabled, because it forwards back to this server")
	errAllDown    = errors.New("every upstream is down")
)

// route is the live state behind all groups with the same upstream settings.
type route struct {
	f    *Forwarder
	key  string
	spec config.Forward
	tls  *tls.Config
	// ofPolicy marks a route that is never started. Its members are fixed and never probed: one that fails rests.
	ofPolicy bool

	// ctx ends with the last group. It stops polls and probes, but not flights.
	ctx    context.Context
	stop   context.CancelFunc
	groups int // guarded by the Forwarder's configMu

	members atomic.Pointer[members]
	turn    atomic.Uint32
	// sourcesMu guards the sources' addresses, and orders the stores to members.
	sourcesMu sync.Mutex
	sources   []*source

	// The Forwarder's mu guards these.
	flights          map[string]*flight
	lookups, waiters share
}

// newRoute reads the files that spec names. It starts nothing.
func newRoute(f *Forwarder, spec config.Forward) (*route, error) {
	if len(spec.Upstreams) == 0 {
		return nil, fmt.Errorf("forwarding %s: no upstream is given", spec.From)
	}
	// The caller chooses the group for a name, so these do not tell routes apart.
	spec.Except, spec.NextOn, spec.NextOnNoData = nil, nil, false
	spec.From = cmp.Or(spec.From, wire.Root)
	defaults := config.NewForward(spec.From, nil)
	spec.Timeout = cmp.Or(spec.Timeout, defaults.Timeout)
	spec.Health.Interval = cmp.Or(spec.Health.Interval, defaults.Health.Interval)
	spec.Health.Name = cmp.Or(spec.Health.Name, defaults.Health.Name)

	tlsConfig, tlsDigest, err := loadTLS(spec.TLS)
	if err != nil {
		return nil, fmt.Errorf("forwarding %s: %w", spec.From, err)
	}
	r := &route{
		f: f, key: fmt.Sprintf("%+v %x", spec, tlsDigest), spec: spec, tls: tlsConfig,
		flights: map[string]*flight{},
	}
	r.drawOn(&f.lookups, &f.waiters)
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
	err := errAllLoop
	for _, u := range m.list {
		if u.looped.Load() {
			continue
		}
		if !r.spec.FailFast || !u.down.Load() {
			return nil
		}
		err = errAllDown
	}
	if errors.Is(err, errAllDown) {
		r.f.metrics.allDown.Inc()
	}
	return err
}

// choose returns the upstreams to ask, in order. There is at least one.
func (r *route) choose(ctx context.Context) ([]member, error) {
	m := r.awaitMembers(ctx)
	if len(m.list) == 0 {
		return nil, errNoUpstream
	}
	if r.ofPolicy {
		return restingLast(m.list), nil
	}
	enabled := slices.DeleteFunc(slices.Clone(m.list), func(u member) bool { return u.looped.Load() })
	if len(enabled) == 0 {
		return nil, errAllLoop
	}
	order := slices.DeleteFunc(slices.Clone(enabled), func(u member) bool { return u.down.Load() })
	if len(order) == 0 {
		r.f.metrics.allDown.Inc()
		order = enabled // the health checks may be what is broken
	}
	switch r.spec.Policy {
	case config.Random:
		rand.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
	case config.RoundRobin:
		first := (r.turn.Add(1) - 1) % uint32(len(order))
		order = slices.Concat(order[first:], order[:first])
	case config.Ordered:
	}
	return order, nil
}

// awaitMembers gives host names a moment to resolve, if there is nobody else to ask.
func (r *route) awaitMembers(ctx context.Context) *members {
	m := r.members.Load()
	for len(m.list) == 0 && m.resolving && ctx.Err() == nil {
		wait, cancel := context.WithTimeout(ctx, r.spec.Timeout)
		select {
		case <-m.replaced:
		case <-wait.Done():
			ctx = wait
		}
		cancel()
		m = r.members.Load()
	}
	return m
}
