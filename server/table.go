package server

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/forward"
	"musterdns.io/muster/internal/wire"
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

	// cluster is the first that the address serves, if any. Its Pods are who asks.
	cluster  *zone.Authority
	policies *livePolicies // nil without a cluster
	// bare stands in where no block takes a name, which a policy may still answer.
	bare     *block
	queryLog *jsonLog
	observed bool // a request may have to be counted for tenancy, or logged as JSON
}

// block is a config.Block at work on one address.
type block struct {
	*config.Block
	table      *table
	cluster    *zone.Authority
	forwards   []forwardRule
	rules      *blockRules
	filterAAAA bool
	series     *series // nil if its queries are not counted
}

// admits reports whether --allow-from lets a client in.
func (t *table) admits(client netip.Addr) bool {
	return len(t.allowFrom) == 0 || t.allowFrom.Contains(client)
}

// match returns the block for a name, or nil.
func (t *table) match(name []byte, qtype uint16) *block {
	var above *block
	for _, b := range t.blocks {
		if !b.Zone.Covers(name) {
			continue
		}
		if qtype != dns.TypeDS {
			return b
		}
		// A DS record lives in the parent of its zone. As in CoreDNS, the highest block takes it, and the root's only if there is no other.
		if above == nil || b.Zone != wire.Root {
			above = b
		}
	}
	return above
}

// routing is one configuration, compiled.
type routing struct {
	tables map[config.Listen]*table
	order  []config.Listen
	// main answers for gRPC and explain. It is the first table that serves a
	// cluster, or else the first of all. A closed server has none.
	main        *table
	authorities []*zone.Authority
	policies    []*livePolicies
	groups      []*forward.Group
	rules       map[*config.Rules]*ruleSet
	readyURL    func(peer netip.Addr) string
}

func (s *Server) compile(c *config.Config, zones map[config.Source]*zone.Zone) (*routing, error) {
	r := &routing{tables: map[config.Listen]*table{}, readyURL: readyURLOf(c.Endpoints)}
	authorities := map[*config.Cluster]*zone.Authority{}
	for _, cluster := range c.Clusters() {
		if authorities[cluster] == nil {
			authority := cluster.Authority
			authority.Zone, authority.NoAAAA = zones[cluster.Source], c.FilterAAAA
			authority.Own = ownAddrs(c)
			authorities[cluster] = &authority
			r.authorities = append(r.authorities, &authority)
		}
	}
	lines := map[*config.Forward]config.Forward{}
	for _, spec := range c.Blocks {
		narrowForwards(spec, lines)
		for _, listen := range spec.Listen {
			label := "dns://" + listen.String()
			t := r.tables[listen]
			if t == nil {
				t = &table{server: s, allowFrom: c.AllowFrom, unmatched: s.metrics.series(label, "dropped")}
				r.tables[listen], r.order = t, append(r.order, listen)
			}
			b := &block{Block: spec, table: t, cluster: authorities[spec.Cluster], filterAAAA: c.FilterAAAA}
			if spec.Metrics {
				b.series = s.metrics.series(label, spec.Zone.String())
			}
			if err := r.compileRules(b, t, listen, label); err != nil {
				r.close()
				return nil, err
			}
			for i := range spec.Forwards {
				group, err := s.forwarder.Group(lines[&spec.Forwards[i]], spec.Cache, forward.Labels{Server: label, Zones: cacheZones(spec)})
				if err != nil {
					r.close()
					return nil, err
				}
				b.forwards, r.groups = append(b.forwards, forwardRule{&spec.Forwards[i], group}), append(r.groups, group)
			}
			t.blocks, t.sockets = append(t.blocks, b), max(t.sockets, spec.Sockets)
		}
	}
	queryLog := newJSONLog(c.QueryLog)
	for _, listen := range r.order {
		t := r.tables[listen]
		for _, b := range t.blocks {
			t.cluster = cmp.Or(t.cluster, b.cluster)
		}
		t.bare = &block{Block: &config.Block{Zone: wire.Root, Unanswered: dns.RcodeRefused}, table: t, filterAAAA: c.FilterAAAA, series: t.unmatched}
		t.queryLog, t.observed = queryLog, queryLog != nil || t.cluster != nil && t.cluster.Tenancy != zone.TenancyOff
		slices.SortStableFunc(t.blocks, func(a, b *block) int { return len(b.Zone) - len(a.Zone) })
		t.tcp = t.blocks[len(t.blocks)-1].TCP
		if r.main == nil || r.main.cluster == nil && t.cluster != nil {
			r.main = t
		}
	}
	s.compilePolicies(r)
	return r, nil
}

// narrowForwards notes each of a block's forward lines with the domain that it really takes. That
// tells the lines of two blocks apart, and is where a loop probe must lie. A line of several zones has its first.
func narrowForwards(b *config.Block, lines map[*config.Forward]config.Forward) {
	for i, line := range b.Forwards {
		if _, noted := lines[&b.Forwards[i]]; noted {
			continue
		}
		if line.From.Covers([]byte(b.Zone)) {
			line.From = b.Zone
		}
		lines[&b.Forwards[i]] = line
	}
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
	for _, p := range r.policies {
		p.stop()
	}
	for _, group := range r.groups {
		group.Close()
	}
}
