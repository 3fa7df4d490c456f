package server

import (
	"context"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/policy"
	"musterdns.io/muster/internal/wire"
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
	stop      context.CancelFunc
}

// compilePolicies gives each table the policies of its cluster. They follow the zone once they are started.
func (s *Server) compilePolicies(r *routing) {
	for _, listen := range r.order {
		t := r.tables[listen]
		if t.cluster == nil {
			continue
		}
		at := slices.IndexFunc(r.policies, func(p *livePolicies) bool { return p.zone == t.cluster.Zone })
		if at < 0 {
			at, r.policies = len(r.policies), append(r.policies, s.newPolicies(r, t))
		}
		t.policies = r.policies[at]
	}
}

func (s *Server) newPolicies(r *routing, t *table) *livePolicies {
	p := &livePolicies{zone: t.cluster.Zone, stop: func() {}, options: policy.Options{
		Forwarder: s.forwarder, Domains: slices.Clone(t.cluster.Domains), Ranges: slices.Concat(t.cluster.ServiceRanges, t.cluster.PodRanges),
		Cache: t.blocks[len(t.blocks)-1].Cache, // that of the shortest zone, which has the default upstreams
	}}
	for _, a := range r.authorities {
		if a != t.cluster {
			p.options.Domains = append(p.options.Domains, a.Domains...)
		}
	}
	for _, old := range s.routing.Load().policies {
		if old.zone == p.zone {
			p.compiled.Store(old.compiled.Load())
		}
	}
	p.compile(s) // so that a reload leaves no moment without them
	return p
}

// compile returns the set that it has put in force, even if that is empty.
func (p *livePolicies) compile(s *Server) (set *policy.Set) {
	synced, unread := p.zone.Synced(), p.zone.Unread()
	if !synced && unread&^p.unread != 0 {
		p.waitUntil.Store(time.Now().Add(policyPatience).UnixNano())
	}
	p.unread = unread
	defer func() {
		if cause := recover(); cause != nil {
			s.panicked(cause, debug.Stack())
		}
		if set = p.compiled.Load().Lacking(unread); set.Empty() {
			p.inForce.Store(nil)
		} else {
			p.inForce.Store(set)
		}
		p.complete.Store(synced)
	}()
	p.compiled.Store(policy.Compile(p.zone.Policies(), p.options, p.compiled.Load()))
	return set
}

// startPolicies has the policies of the routing in force follow their zones, until it is closed.
func (s *Server) startPolicies(r *routing) {
	for i, p := range r.policies {
		var ctx context.Context
		ctx, p.stop = context.WithCancel(s.ctx)
		changes := zone.Subscribe(zone.PolicyChange|zone.SettingChange, p.zone)
		s.running.Go(func() {
			defer changes.Close()
			for ctx.Err() == nil {
				if set := p.compile(s); i == 0 && ctx.Err() == nil {
					s.policyReport.Report(set)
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

// decide returns the rule for the hop's name, or nil. Unless it returns true, the request has to wait.
func (b *block) decide(h *hop) (*policy.Rule, bool) {
	t, namespace := b.table, ""
	if h.policies == nil || wire.Within(t.policies.options.Domains, h.name) {
		return nil, true
	}
	if h.policies.Namespaced() {
		if namespace = h.who.Namespace(t.cluster.Zone); namespace == "" && t.expectsPod(h) && h.awaitPod(t.server, t.cluster) {
			return nil, false
		}
	}
	var rule *policy.Rule
	if namespace == "" && h.policies.Namespaced() && h.policies.Unread()&zone.UnreadPods != 0 {
		rule = t.decideWithoutPods(h)
	} else {
		rule = h.policies.Decide(namespace, h.name)
	}
	if rule != nil && h.policies.Unread() != 0 && (rule.Action == policy.Unread || rule.Namespace != "" && namespace == "") {
		return rule, !t.awaitPolicies(h.request)
	}
	return rule, true
}

// expectsPod reports whether an unknown client may be about to be known.
func (t *table) expectsPod(h *hop) bool {
	z := t.cluster.Zone
	return !h.who.Waited && z.HasPods() && !z.Restored() && t.mayBeNewPod(h) && !t.server.podWaiters.isStranger(h.who.Addr, h.now)
}

// mayBeNewPod goes by the pod ranges. Without any, an address that no Pod has may be one, but waits only for a name that a namespace lists.
func (t *table) mayBeNewPod(h *hop) bool {
	if len(t.cluster.PodRanges) > 0 {
		return t.cluster.PodRanges.Contains(h.who.Addr)
	}
	if rule := h.policies.DecideForAny(h.name); rule == nil || rule.Namespace == "" {
		return false
	}
	_, known := t.cluster.Zone.LastNamespaceAt(h.who.Addr)
	return !known
}

// overrides reports whether a rule, which may be nil, comes before the configuration's own sources.
func overrides(rule *policy.Rule) bool { return rule != nil && !rule.Fallback }

// answerFromOutside gives a name to a rule, which may be nil, or else to the block's upstreams.
func (b *block) answerFromOutside(h *hop, rule *policy.Rule) step {
	if rule == nil || rule.Fallback && b.hasStubFor(h.name) {
		return b.answerFromUpstreams(h, b.forwards)
	}
	if rule.Namespace != "" && h.who.Namespace(b.table.cluster.Zone) == "" {
		return h.failWithoutPods(rule)
	}
	if h.explaining() {
		h.noteRule(rule)
	}
	if rule.Action == policy.Forward {
		// A group of a policy has cache entries of its own, which no other client's query can find.
		return b.answerFromUpstreams(h, []forwardRule{{&everyName, rule.Group}})
	}
	if h.credit(byPolicy); h.dataClass() != dns.ClassINET {
		h.reply.Fail(dns.RcodeRefused)
	} else if target, aliased := rule.Answer(h.reply, h.name, h.owner, h.Type); aliased {
		return h.follow(target)
	}
	return answered
}

// hasStubFor reports whether the configuration forwards a name to servers of its domain's own.
func (b *block) hasStubFor(name []byte) bool {
	at := slices.IndexFunc(b.forwards, func(f forwardRule) bool { return f.takes(name) })
	return at >= 0 && (b.Zone != wire.Root && b.cluster == nil || len(b.forwards[at].From) > len(b.Zone))
}
