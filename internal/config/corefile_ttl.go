package config

import (
	"time"

	"musterdns.io/muster/internal/wire"
)

// capTTLs lowers the TTLs of a block's own records to its cache's cap. Muster
// never caches them, but in CoreDNS the cap decides how long clients do.
func (b *serverBlock) capTTLs() {
	if c := b.shared.Cluster; c != nil {
		b.capTTL(&c.Authority.TTL, c.Authority.Domains)
	}
	if h := b.shared.Rules.Hosts; h != nil {
		b.capTTL(&h.TTL, h.Zones)
	}
	if e := b.shared.Rules.External; e != nil {
		b.capTTL(&e.TTL, e.Zones)
	}
}

// capTTL caps a TTL if the cache takes the first of its zones.
func (b *serverBlock) capTTL(ttl *uint32, zones []wire.Name) {
	if c := b.shared.Cache; c != nil && anyCovers(c.Zones, zones[0]) {
		*ttl = min(*ttl, uint32(c.Success.MaxTTL/time.Second))
	}
}
