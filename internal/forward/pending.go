package forward

import (
	"context"
	"net/netip"
	"time"

	"github.com/miekg/dns"
)

// miss is one client's query that the cache could not answer.
type miss struct {
	client netip.Addr
	at     instant
	caches bool   // the name lies in the cache's zones
	stale  *entry // what to serve if the upstreams fail, or nil
}

// Pending is a client's place in the wait for an upstream.
type Pending struct {
	miss
	group  *Group
	flight *flight
	// staleAt is when the stale answer, if there is one, is served.
	staleAt time.Time
}

// miss starts or joins the flight for key. It does neither, and reports that it
// was overtaken, if the cache no longer holds what the caller found there.
func (g *Group) miss(key []byte, m *miss, found *entry) (_ Result, _ *Pending, overtaken bool) {
	f, r := g.f, g.route
	if err := r.unavailable(); err != nil {
		return g.orStale(m, servFail(err)), nil, false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.ctx.Err() != nil {
		return g.orStale(m, servFail(errClosed)), nil, false
	}
	fl := r.flights[string(key)]
	if fl == nil && m.caches && f.cache.get(key) != found {
		return Result{}, nil, true
	}
	if fl != nil && m.stale != nil && m.at-fl.at >= g.keep.Stale.After {
		return g.serveStale(m.stale), nil, false
	}
	if b := g.admit(fl, m.client); b != admitted {
		f.metrics.shed[b].Add(1)
		f.lastShed = m.client
		return g.orStale(m, Result{Rcode: dns.RcodeRefused, Err: bounds[b].err}), nil, false
	}
	if fl == nil {
		fl = r.launch(string(key), m.client, m.at)
	} else {
		f.metrics.merged.Inc()
	}
	if m.caches {
		fl.keeper = g
	}
	fl.waiters++
	r.waiters.take(m.client)
	p := &Pending{miss: *m, group: g, flight: fl}
	if m.stale != nil {
		p.staleAt = fl.started.Add(g.keep.Stale.After)
	}
	return Result{}, p, false
}

// admit checks the bounds for joining fl, or for starting a flight if that is nil.
func (g *Group) admit(fl *flight, client netip.Addr) bound {
	if fl == nil {
		if b := g.route.lookups.check(client); b != admitted {
			return b
		}
	} else if fl.waiters >= g.f.options.MaxMerged {
		return mergedWaiters
	}
	return g.route.waiters.check(client)
}

func (g *Group) orStale(m *miss, otherwise Result) Result {
	if m.stale != nil {
		return g.serveStale(m.stale)
	}
	return otherwise
}

// Wait returns the answer and gives up the client's place. If ctx ends first, the
// lookup goes on for the other clients and for the cache.
func (p *Pending) Wait(ctx context.Context) Result {
	defer p.release()
	g, fl := p.group, p.flight
	var slow <-chan time.Time
	if p.stale != nil {
		timer := time.NewTimer(time.Until(p.staleAt))
		defer timer.Stop()
		slow = timer.C
	}
	select {
	case <-fl.done:
	case <-slow:
	case <-ctx.Done():
	}
	select {
	case <-fl.done: // an answer that is there beats both
	default:
		return g.orStale(&p.miss, servFail(ctx.Err()))
	}
	if fl.err != nil {
		return g.orStale(&p.miss, servFail(fl.err))
	}
	result := Result{Upstream: fl.from}
	fl.answer.fill(&result)
	if fl.answer.kind == failure {
		return g.orStale(&p.miss, result)
	}
	if p.caches {
		result.TTL, result.SetTTL = seconds(g.keep.lifetime(fl.answer)), true
	}
	return result
}

func (p *Pending) release() {
	f := p.group.f
	f.mu.Lock()
	defer f.mu.Unlock()
	p.flight.waiters--
	p.group.route.waiters.release(p.client)
}
