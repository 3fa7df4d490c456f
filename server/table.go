package server

import (
	"fmt"
	"slices"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/forward"
	"musterdns.io/muster/ptr"
	"musterdns.io/muster/zone"
)

// table is the compiled configuration of one address. It is immutable.
type table struct {
	server    *Server
	blocks    []*block // the longest zone first
	allowFrom ptr.Ranges
	tcp       config.TCP
	sockets   int
	unmatched *series // counts what no block took
}

// block is a config.Block at work on one address.
type block struct {
	*config.Block
	cluster    *zone.Authority
	forwards   []forwardRule
	rules      *blockRules
	filterAAAA bool
	series     *series // nil if its queries are not counted
}

// match returns the block for a name, or nil.
func (t *table) match(name []byte, qtype uint16) *block {
	var apex *block
	for _, b := range t.blocks {
		if !b.Zone.Covers(name) {
			continue
		}
		// A DS record lives in the parent of its zone.
		if qtype != dns.TypeDS || len(name) > len(b.Zone) {
			return b
		}
		apex = b
	}
	return apex
}

// routing is one configuration, compiled.
type routing struct {
	tables      map[config.Listen]*table
	order       []config.Listen
	authorities []*zone.Authority
	groups      []*forward.Group
	rules       map[*config.Rules]*ruleSet
}

func (s *Server) compile(c *config.Config, zones map[config.Source]*zone.Zone) (*routing, error) {
	r := &routing{tables: map[config.Listen]*table{}}
	authorities := map[*config.Cluster]*zone.Authority{}
	for _, cluster := range c.Clusters() {
		if authorities[cluster] == nil {
			authority := cluster.Authority
			authority.Zone, authority.NoAAAA = zones[cluster.Source], c.FilterAAAA
			authorities[cluster] = &authority
			r.authorities = append(r.authorities, &authority)
		}
	}
	for _, spec := range c.Blocks {
		for _, listen := range spec.Listen {
			label := "dns://" + listen.String()
			t := r.tables[listen]
			if t == nil {
				t = &table{server: s, allowFrom: c.AllowFrom, unmatched: s.metrics.series(label, "dropped")}
				r.tables[listen], r.order = t, append(r.order, listen)
			}
			b := &block{Block: spec, cluster: authorities[spec.Cluster], filterAAAA: c.FilterAAAA}
			if spec.Metrics {
				b.series = s.metrics.series(label, spec.Zone.String())
			}
			if err := r.compileRules(b, t, listen, label); err != nil {
				r.close()
				return nil, err
			}
			for i := range spec.Forwards {
				group, err := s.forwarder.Group(spec.Forwards[i], spec.Cache, forward.Labels{Server: label, Zones: cacheZones(spec)})
				if err != nil {
					r.close()
					return nil, fmt.Errorf("forwarding %s: %w", spec.Forwards[i].From, err)
				}
				b.forwards, r.groups = append(b.forwards, forwardRule{&spec.Forwards[i], group}), append(r.groups, group)
			}
			t.blocks, t.sockets = append(t.blocks, b), max(t.sockets, spec.Sockets)
		}
	}
	for _, t := range r.tables {
		slices.SortStableFunc(t.blocks, func(a, b *block) int { return len(b.Zone) - len(a.Zone) })
		t.tcp = t.blocks[len(t.blocks)-1].TCP
	}
	return r, nil
}

// cacheZones returns the zones label of a block's cache metrics.
func cacheZones(b *config.Block) (label string) {
	if b.Cache == nil {
		return ""
	}
	for _, zone := range b.Cache.Zones {
		label += "," + zone.String()
	}
	return label[min(1, len(label)):]
}

func (r *routing) close() {
	r.closeRules()
	for _, group := range r.groups {
		group.Close()
	}
}
