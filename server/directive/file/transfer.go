package file

import (
	"context"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
)

// Contents are what a zone's file held at one time.
type Contents struct{ data *zoneData }

// Contents fails while the file has never been read.
func (z OpenZone) Contents() (Contents, error) {
	data := z.data.Current()
	if data == nil {
		return Contents{}, z.errUnread()
	}
	return Contents{data}, nil
}

// Changed returns a channel that is closed when the zone has other contents.
func (z OpenZone) Changed() <-chan struct{} { return z.data.Changed() }

// SOA returns the zone's first record.
func (c Contents) SOA() wire.Record {
	z := c.data
	return z.ownedBy(wire.Name(z.origin), z.find(z.apex, dns.TypeSOA).from)
}

// Walk emits the other records that lie in the zone, until emit fails.
func (c Contents) Walk(_ context.Context, emit func(wire.Record) error) error {
	z := c.data
	// The names below the apex follow it.
	for node := z.apex; node.len() > 0; {
		owner := nameOfKey(z.key(node.from))
		if !wire.Name(z.origin).Covers([]byte(owner)) {
			break
		}
		isAlias := node != z.apex && z.find(node, dns.TypeCNAME).len() > 0
		for i := node.from; i < node.to; i++ {
			// No query gets what a CNAME hides, and a secondary would refuse the whole zone for it.
			rrtype := z.typeAt(i)
			if rrtype == dns.TypeSOA || isAlias && rrtype != dns.TypeCNAME && rrtype != dns.TypeRRSIG && rrtype != dns.TypeNSEC {
				continue
			}
			if err := emit(z.ownedBy(owner, i)); err != nil {
				return err
			}
		}
		if node.to == len(z.order) {
			break
		}
		node, _ = z.lookup(z.key(node.to))
	}
	return nil
}
