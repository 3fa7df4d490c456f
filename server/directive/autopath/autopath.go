// Package autopath is the directive that walks a client's search list for it.
package autopath

import (
	"slices"

	"github.com/miekg/dns"
	"github.com/prometheus/client_golang/prometheus"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server/resolver"
	"musterdns.io/muster/zone"
)

type stage struct {
	*Settings
	cluster *zone.Authority // nil without one
	// pastUnanswered is set where file is the last source. CoreDNS then also searches on past a name that nothing takes.
	pastUnanswered bool
	label          string
	successes      *prometheus.CounterVec
}

// Install adds the stage to a block that has the directive.
func Install(b *resolver.Builder) error {
	if s, ok := config.Find[*Settings](b.Block); ok {
		b.AddStage(&stage{
			Settings: s, cluster: b.Authority, pastUnanswered: b.Unanswered == dns.RcodeRefused, label: b.Label,
			successes: b.Counters("coredns_autopath_success_total", "Queries whose search autopath completed.", "server"),
		})
	}
	return nil
}

// Answer takes a client's first try. The target of a CNAME is a whole name, and so is none.
func (s *stage) Answer(q *resolver.Question) resolver.Result {
	if q.Depth > 0 || !wire.Within(s.Zones, q.Name) {
		return resolver.Passed
	}
	later := s.searchesAfter(q)
	if len(later) == 0 {
		return resolver.Passed
	}
	return s.search(q, later)
}

// searchesAfter returns the names that the client goes on to ask for if this one does not exist, or none unless it is a first try.
func (s *stage) searchesAfter(q *resolver.Question) (later []wire.Name) {
	var own []wire.Name // the domains that the kubelet puts first
	if s.Kubernetes && s.cluster != nil {
		own = s.cluster.SearchDomains(&q.Request.Identity, q.Name)
	}
	if s.Kubernetes && own == nil {
		return nil
	}
	search := slices.Concat(own, s.Search, []wire.Name{wire.Root})
	labels, ok := search[0].Cut(q.Name)
	if !ok || len(labels) == 0 {
		return nil
	}
	for _, domain := range search[1:] {
		next := wire.Name(labels) + domain
		if len(next) <= wire.MaxName && string(next) != string(q.Name) && !slices.Contains(later, next) {
			later = append(later, next)
		}
	}
	return later
}

// search answers the name asked, or else the first of the later ones that exists. As in CoreDNS, each stays
// in this block and meets no rewrite. Only existence decides, so every type of query stops at the same name.
func (s *stage) search(q *resolver.Question, later []wire.Name) resolver.Result {
	req := q.Request
	isMissing := func(r *resolver.Response, result resolver.Result) bool {
		return result == resolver.Answered && (r.Rcode == dns.RcodeNameError || r.Rcode == dns.RcodeServerFailure && req.Source.Has(resolver.FailsIfMissing))
	}
	goesOn := func(r *resolver.Response, result resolver.Result) bool {
		return isMissing(r, result) || result == resolver.Passed && s.pastUnanswered
	}
	first, firstResult := q.Subquery(wire.Name(q.Name))
	firstSource, firstErr := req.Source, req.Err
	found, result := first, firstResult
	for ; len(later) > 0 && goesOn(found, result); later = later[1:] {
		req.Note(func() string { return "autopath goes on to " + later[0].String() })
		found, result = q.SubqueryForSearch(later[0])
	}
	switch {
	case result == resolver.Passed || isMissing(found, result):
		req.Source, req.Err = firstSource, firstErr
		if firstResult == resolver.Passed {
			return resolver.Passed
		}
		return q.Respond(first) // the client goes on by itself
	case result != resolver.Answered:
		return result
	case found != first:
		found.AD = false
		req.Origin.Bare = len(later) == 0 && found.Rcode == dns.RcodeSuccess
		// With no answers there is no CNAME either: glibc would take one for the end of its search.
		if answers := found.Sections[wire.Answer]; len(answers) > 0 {
			cname := wire.Record{Owner: wire.Name(q.Name), Type: dns.TypeCNAME, Class: dns.ClassINET, TTL: answers[0].TTL, Data: string(answers[0].Owner)}
			found.Sections[wire.Answer] = slices.Insert(answers, 0, cname)
		}
	}
	if found.Rcode == dns.RcodeSuccess {
		req.Count(s.successes.WithLabelValues(s.label))
	}
	return q.Respond(found)
}
