package traffic

import (
	"net/netip"
	"slices"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/ptr"
	"musterdns.io/muster/zone"
)

// filter is a [config.QueryFilter] at work.
type filter struct {
	*config.QueryFilter
	// A namespace's pods come as hundreds of single addresses, which are too many to try in turn.
	hosts  map[netip.Addr]bool
	ranges ptr.Ranges
}

func newFilter(spec *config.QueryFilter) filter {
	f := filter{QueryFilter: spec, hosts: map[netip.Addr]bool{}}
	for _, clients := range spec.Clients {
		if clients.IsSingleIP() {
			f.hosts[clients.Addr()] = true
		} else {
			f.ranges = append(f.ranges, clients)
		}
	}
	return f
}

// allowed reports whether one key of the filter, which may have no values, lets a value through.
func allowed[T comparable](values []T, value T) bool {
	return len(values) == 0 || slices.Contains(values, value)
}

// allows checks all but the client's Pod, which takes longer to find.
func (f *filter) allows(q *Facts, name []byte) bool {
	return allowed(f.Types, q.Type) && allowed(f.Rcodes, q.Rcode) && allowed(f.Hidden, q.Hidden) &&
		allowed(f.Search, q.miss == zone.SearchMiss) && allowed(f.Failed, q.class() < searched) &&
		(len(f.Clients) == 0 || f.hosts[q.Client] || f.ranges.Contains(q.Client)) &&
		(len(f.Domains) == 0 || len(name) > 0 && wire.Within(f.Domains, name))
}

func (f *filter) allowsPod(namespace, pod string) bool {
	return allowed(f.Namespaces, namespace) && allowed(f.Pods, pod)
}

func (f *filter) matches(cluster *zone.Authority, q *Query) bool {
	return f.allows(&q.Facts, q.Name) && (len(f.Namespaces)+len(f.Pods) == 0 || f.allowsPod(podAt(cluster, q.Client)))
}
