package config

import (
	"slices"
	"time"

	"musterdns.io/muster/internal/wire"
)

// TTLCap is what a block's cache does to the block's own records. Muster never
// caches them, but in CoreDNS the cache decides how long clients do.
type TTLCap struct {
	Zones           []wire.Name
	Success, Denial uint32
	// ClusterFits means that the cluster's TTL is within both caps.
	ClusterFits bool
}

func (b *serverBlock) capTTLs() {
	c, rules, cluster := b.shared.Cache, b.shared.Rules, b.shared.Cluster
	if c == nil || cluster == nil && rules.Hosts == nil && len(rules.Templates)+len(rules.Files) == 0 {
		return
	}
	caps := &TTLCap{Zones: c.Zones, Success: uint32(c.Success.MaxTTL / time.Second), Denial: uint32(c.Denial.MaxTTL / time.Second)}
	rules.TTLCap = caps
	if cluster == nil {
		return
	}
	// What holds for the cluster's domains is settled here, for its PTRs too. It then costs a query nothing, and reaches agents and gRPC clients.
	a := &cluster.Authority
	uncached := func(zone wire.Name) bool { return !anyCovers(c.Zones, zone) }
	if !slices.ContainsFunc(a.Domains, uncached) {
		a.TTL = min(a.TTL, max(caps.Success, caps.Denial))
	}
	caps.ClusterFits = a.TTL <= min(caps.Success, caps.Denial)
}
