// Package cache reads the cache directive into a block's Cache, which internal/forward applies to forwarded answers.
//
// Muster never caches a block's own records. But in CoreDNS the cache decides how long clients do, so the stage here caps their TTLs.
package cache

import (
	"slices"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/config/corefile/syntax"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server/resolver"
)

// ttlCap is the stage that lowers the TTLs of a block's own records.
type ttlCap struct {
	zones           []wire.Name
	success, denial uint32
	// clusterFits means that the cluster's TTL is within both caps.
	clusterFits bool
}

func newTTLCap(c *config.Cache) *ttlCap {
	return &ttlCap{zones: c.Zones, success: uint32(c.Success.MaxTTL / time.Second), denial: uint32(c.Denial.MaxTTL / time.Second)}
}

// capClusterTTL settles what holds for the cluster's domains, and for its PTRs too. It then costs a query nothing, and reaches agents and gRPC clients.
func capClusterTTL(b *syntax.ServerBlock) error {
	if b.Block.Cluster == nil {
		return nil
	}
	a, caps := &b.Block.Cluster.Authority, newTTLCap(b.Block.Cache)
	if !slices.ContainsFunc(a.Domains, func(domain wire.Name) bool { return !wire.Within(caps.zones, []byte(domain)) }) {
		a.TTL = min(a.TTL, max(caps.success, caps.denial))
	}
	return nil
}

// Install adds the stage to a block that has the directive.
func Install(b *resolver.Builder) error {
	if b.Cache != nil && b.Cache.CapsOwnRecords {
		caps := newTTLCap(b.Cache)
		caps.clusterFits = b.Authority != nil && b.Authority.TTL <= min(caps.success, caps.denial)
		b.AddStage(caps)
	}
	return nil
}

func (c *ttlCap) Answer(q *resolver.Question) resolver.Result {
	name, before := q.Name, q.Reply.Count(wire.Answer)
	result := q.Next()
	if result != resolver.Answered && result != resolver.Redirected || !q.Source().Has(resolver.OwnRecords) {
		return result
	}
	// Of the cluster's records only dns-version has a TTL of its own.
	fits := c.clusterFits && q.Source() == resolver.FromCluster && result == resolver.Answered && q.Type != dns.TypeTXT && q.Type != dns.TypeANY
	if !fits && wire.Within(c.zones, name) {
		q.Reply.CapTTLs(before, c.success, c.denial)
	}
	return result
}
