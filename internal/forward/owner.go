package forward

import (
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net/netip"
	"time"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
)

const (
	// policySeries stands for all policies' upstreams and cache entries in the labels of metrics.
	policySeries = "policy"
	// restPeriod is how long a policy's upstream is asked last, after it has failed to reply.
	restPeriod = 10 * time.Second
)

// policyState is what the groups of all policies share.
type policyState struct {
	// Namespaces together never take the last places from the server's own upstreams.
	lookups, waiters quota
	// log is apart, so that a namespace cannot crowd out the lines about those.
	log *limitedLog
}

func (p *policyState) init(f *Forwarder) {
	p.lookups, p.waiters = quota{within: &f.lookups, twelfths: 9}, quota{within: &f.waiters, twelfths: 9}
	p.log = newLimitedLog(f.options.Log)
}

// Owner is a namespace whose policies forward, or the cluster.
//
// Its groups cost nothing while idle: no goroutine, probe, socket or metric
// series. So they are never closed. They share no cache entry and no lookup with
// another owner's, and those of a namespace together hold at most a third of
// the places that the other namespaces leave.
//
// There is no loop probe either. A query that comes back joins its own lookup,
// which times out.
type Owner struct {
	f                *Forwarder
	namespace        string
	lookups, waiters *quota
}

// Owner returns a new owner for a namespace or, given "", for the cluster.
func (f *Forwarder) Owner(namespace string) *Owner {
	if namespace == "" {
		return &Owner{f: f, lookups: &f.lookups, waiters: &f.waiters}
	}
	return &Owner{
		f: f, namespace: namespace,
		lookups: &quota{within: &f.policies.lookups, twelfths: 4, full: namespaceLookups},
		waiters: &quota{within: &f.policies.waiters, twelfths: 4, full: namespaceWaiters},
	}
}

// Group returns a group that asks the servers in order. With a nil cache nothing is kept.
func (o *Owner) Group(domain wire.Name, servers []netip.AddrPort, cache *config.Cache) *Group {
	r := &route{f: o.f, spec: config.NewForward(domain, nil), ofPolicy: true, flights: map[string]*flight{}}
	r.spec.Policy, r.spec.IdleTimeout = config.Ordered, time.Second
	r.drawOn(o.lookups, o.waiters)

	digest := sha256.Sum256(fmt.Appendf(nil, "policy %q %s", o.namespace, servers))
	m := &members{identity: be.Uint64(digest[:])}
	for i, addr := range servers {
		u := &upstream{endpoint: endpoint{addr: addr}, label: addr.String(), series: policySeries, route: r}
		u.pool, u.suspect = &pool{upstream: u}, func() { o.rest(u) }
		m.list = append(m.list, member{u, i > 0})
	}
	r.members.Store(m)

	g := &Group{f: o.f, route: r}
	if cache != nil {
		g.keep, g.stats = new(retention(*cache)), o.f.policyStats()
	}
	return g
}

// policyStats returns counts that, once there, stay.
func (f *Forwarder) policyStats() *cacheStats {
	f.configMu.Lock()
	defer f.configMu.Unlock()
	labels := Labels{Server: policySeries}
	if f.stats[labels] == nil {
		f.stats[labels] = newCacheStats()
		f.stats[labels].groups = 1
	}
	return f.stats[labels]
}

// rest has an upstream asked last for a while.
func (o *Owner) rest(u *upstream) {
	if u.restUntil.Swap(int64(time.Since(o.f.epoch)+restPeriod)) == 0 {
		o.f.policies.log.print(slog.LevelWarn, "a policy's upstream is slow or does not reply",
			"namespace", o.namespace, "upstream", u.label, "domain", u.route.spec.From.String())
	}
}

func restingLast(all []member) []member {
	var ready, resting []member
	for _, u := range all {
		if time.Since(u.route.f.epoch) < instant(u.restUntil.Load()) {
			resting = append(resting, u)
		} else {
			ready = append(ready, u)
		}
	}
	return append(ready, resting...)
}
