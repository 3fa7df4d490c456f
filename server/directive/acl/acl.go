// Package acl is the directive that refuses, empties or drops queries by their name, type and client.
package acl

import (
	"net/netip"
	"slices"

	"github.com/miekg/dns"
	"github.com/prometheus/client_golang/prometheus"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server/resolver"
)

type stage struct {
	Lists
	label     string
	view      string
	allowed   prometheus.Counter
	stopped   [Drop + 1]*prometheus.CounterVec
	zoneTexts map[wire.Name]string
}

// Install adds the stage to a block that has the directive.
func Install(b *resolver.Builder) error {
	lists, ok := config.Find[Lists](b.Block)
	if !ok {
		return nil
	}
	s := &stage{Lists: lists, label: b.Label, view: b.View, zoneTexts: resolver.ZoneTexts(b, lists, func(l List) []wire.Name { return l.Zones })}
	s.allowed = b.Counters("coredns_acl_allowed_requests_total", "Queries that the ACLs allowed.", "server", "view").WithLabelValues(b.Label, b.View)
	s.stopped[Block] = b.Counters("coredns_acl_blocked_requests_total", "Queries that an ACL refused.", "server", "zone", "view")
	s.stopped[Filter] = b.Counters("coredns_acl_filtered_requests_total", "Queries that an ACL left empty.", "server", "zone", "view")
	s.stopped[Drop] = b.Counters("coredns_acl_dropped_requests_total", "Queries that an ACL dropped.", "server", "zone", "view")
	b.AddStage(s)
	return nil
}

// decide returns what the lists do with a query, and the zone of the one that decided.
func (l Lists) decide(name []byte, qtype uint16, client netip.Addr) (Action, wire.Name) {
	holdsClient := func(net netip.Prefix) bool { return net.Contains(client) }
	for i := range l {
		zone := wire.Closest(l[i].Zones, name)
		if zone == "" {
			continue
		}
		for _, p := range l[i].Rules {
			if (len(p.Types) == 0 || slices.Contains(p.Types, qtype)) && (len(p.Nets) == 0 || slices.ContainsFunc(p.Nets, holdsClient)) {
				return p.Action, zone
			}
		}
	}
	return Allow, ""
}

// Allows makes the stage a [resolver.Filter].
func (s *stage) Allows(name []byte, qtype uint16, client netip.Addr) bool {
	action, _ := s.decide(name, qtype, client)
	return action == Allow
}

var (
	source          = resolver.NewSource("acl", resolver.Unedited)
	explainBlocked  = wire.NewExplanation(dns.ExtendedErrorCodeBlocked, "")
	explainFiltered = wire.NewExplanation(dns.ExtendedErrorCodeFiltered, "")
)

// Answer passes what the lists allow.
func (s *stage) Answer(q *resolver.Question) resolver.Result {
	req := q.Request
	action, zone := s.decide(q.Name, q.Type, req.Client)
	if action == Allow {
		req.Count(s.allowed)
		return resolver.Passed
	}
	req.Uncount(s.allowed)
	req.Count(s.stopped[action].WithLabelValues(s.label, s.zoneTexts[zone], s.view))
	req.Note(func() string { return "an ACL of the zone " + zone.String() + " stops the query" })
	if q.Depth > 0 {
		return resolver.Answered // the client may have the CNAMEs that led here
	}
	q.Attribute(source)
	req.Origin.Cause = "an ACL stops the query"
	switch action {
	case Drop:
		return resolver.Dropped
	case Filter:
		q.Reply.Explain(explainFiltered)
	default:
		q.Reply.Fail(dns.RcodeRefused)
		q.Reply.Explain(explainBlocked)
	}
	return resolver.Answered
}
