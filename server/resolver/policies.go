package resolver

import (
	"context"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"musterdns.io/muster/internal/policy"
	"musterdns.io/muster/zone"
)

// livePolicies is a zone's policies, compiled for one configuration. A goroutine
// of its own keeps them up to date, so that no query waits for a compiler.
type livePolicies struct {
	zone    *zone.Zone
	options policy.Options
	// inForce is nil while no client has a rule.
	inForce atomic.Pointer[policy.Set]
	// complete is set once the policies of a synced zone have been compiled.
	complete atomic.Bool
	// compiled is what the next compile can reuse.
	compiled atomic.Pointer[policy.Set]
	// waitUntil is when queries cease to wait for what is unread, in Unix nanoseconds.
	waitUntil atomic.Int64
	unread    zone.Unread // at the last compile
}

// compilePolicies gives each handler the policies of its cluster.
func (r *Resolver) compilePolicies(pipeline *Pipeline) {
	for _, h := range pipeline.handlers {
		if h.cluster == nil {
			continue
		}
		at := slices.IndexFunc(pipeline.policies, func(p *livePolicies) bool { return p.zone == h.cluster.Zone })
		if at < 0 {
			at, pipeline.policies = len(pipeline.policies), append(pipeline.policies, r.newPolicies(pipeline, h))
		}
		h.policies, h.listsFrom = pipeline.policies[at], h
	}
	for _, h := range pipeline.handlers {
		if h.cluster == nil {
			h.listsFrom = pipeline.main.listsFrom
		}
	}
}

func (r *Resolver) newPolicies(pipeline *Pipeline, h *Handler) *livePolicies {
	p := &livePolicies{zone: h.cluster.Zone, options: policy.Options{
		Forwarder: r.forwarder, Domains: slices.Clone(h.cluster.Domains), Ranges: slices.Concat(h.cluster.ServiceRanges, h.cluster.PodRanges),
		Labels: h.cluster.Zone.NamespaceLabels,
		Cache:  h.blocks[len(h.blocks)-1].Cache, // that of the shortest zone, which has the default upstreams
	}}
	for _, a := range pipeline.Authorities {
		if a != h.cluster {
			p.options.Domains = append(p.options.Domains, a.Domains...)
		}
	}
	for _, old := range r.Pipeline().policies {
		if old.zone == p.zone {
			p.compiled.Store(old.compiled.Load())
		}
	}
	p.compile(r) // so that a reload leaves no moment without them
	return p
}

// compile returns the set that it has put in force, even if that is empty.
func (p *livePolicies) compile(r *Resolver) (set *policy.Set) {
	synced, unread := p.zone.Synced(), p.zone.Unread()
	if !synced && unread&^p.unread != 0 {
		p.waitUntil.Store(time.Now().Add(policyTimeout).UnixNano())
	}
	p.unread = unread
	defer func() {
		if cause := recover(); cause != nil {
			r.report.Panicked(cause, debug.Stack())
		}
		set = p.compiled.Load().WithHosts(p.zone.IngressHosts()).Lacking(unread)
		if set.Empty() {
			p.inForce.Store(nil)
		} else {
			p.inForce.Store(set)
		}
		p.complete.Store(synced)
	}()
	p.compiled.Store(policy.Compile(p.zone.Policies(), p.options, p.compiled.Load()))
	return set
}

// followPolicies has the policies of a pipeline follow their zones, until it is closed.
func (r *Resolver) followPolicies(pipeline *Pipeline) {
	ctx, stop := context.WithCancel(r.ctx)
	pipeline.closers = append(pipeline.closers, stop)
	for i, p := range pipeline.policies {
		changes := zone.Subscribe(zone.PolicyChange|zone.SettingChange|zone.NamespaceChange|zone.NoKeys, p.zone)
		r.running.Go(func() {
			defer changes.Close()
			for ctx.Err() == nil {
				if set := p.compile(r); i == 0 && ctx.Err() == nil {
					r.policyReport.Report(set)
					if p.complete.Load() {
						r.audit.follow(set, p.zone)
					}
				}
				select {
				case <-changes.Wake():
				case <-ctx.Done():
				}
			}
		})
	}
}

// lagging reports whether the policies of the synced zone have yet to be put in force.
func (p *livePolicies) lagging() bool {
	return !p.complete.Load() && (len(p.zone.Policies()) > 0 || p.inForce.Load() != nil)
}
