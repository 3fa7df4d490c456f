package forward

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"time"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
)

// policySeries stands for all policies' upstreams and cache entries in the labels of metrics.
const policySeries = "policy"

// Owner is a namespace whose policies forward, or the cluster.
//
// Its groups cost nothing while idle: no goroutine, probe, socket or metric
// series. So they are never closed. They share no cache entry and no lookup with
// another owner's, and those of a namespace have one share of the bounds.
//
// There is no loop probe either. A query that comes back joins its own lookup,
// which times out.
type Owner struct {
	f         *Forwarder
	namespace string
	account   *account
	sockets   socketShare
}

// Owner returns a new owner for a namespace or, given "", for the cluster.
func (f *Forwarder) Owner(namespace string) *Owner {
	if namespace == "" {
		return &Owner{f: f, account: &f.waiters.own}
	}
	return &Owner{f: f, namespace: namespace, account: &account{parent: &f.waiters.namespaces}, sockets: socketShare{ofNamespace: true}}
}

// Group returns a group that asks the servers in order. With a nil cache nothing is kept.
func (o *Owner) Group(domain wire.Name, servers []netip.AddrPort, cache *config.Cache) *Group {
	set := &upstreamSet{f: o.f, ctx: o.f.ctx, spec: config.NewForward(domain, nil), owner: o}
	set.spec.Policy, set.spec.IdleTimeout = config.Ordered, time.Second
	set.init(o.account, &o.sockets)

	digest := sha256.Sum256(fmt.Appendf(nil, "policy %q %s", o.namespace, servers))
	m := &upstreamList{identity: be.Uint64(digest[:])}
	for i, addr := range servers {
		m.list = append(m.list, target{set.newUpstream(endpoint{addr: addr}, policySeries), i > 0})
	}
	set.current.Store(m)

	g := &Group{f: o.f, set: set}
	if cache != nil {
		g.keep, g.stats = newRetention(cache, set.spec.Timeout), o.f.policyStats()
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
