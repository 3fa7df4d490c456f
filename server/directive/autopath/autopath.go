// Package autopath is the directive that walks a client's search list for it.
package autopath

import (
	"slices"
	"sync"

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
	// successes has no series until the first.
	successes func() prometheus.Counter
}

// Install adds the stage to a block that has the directive.
func Install(b *resolver.Builder) error {
	if s, ok := config.Find[*Settings](b.Block); ok {
		successes, label := b.Counters("coredns_autopath_success_total", "Queries whose search autopath completed.", "server"), b.Label
		b.AddStage(&stage{
			Settings: s, cluster: b.Authority, pastUnanswered: b.Unanswered == dns.RcodeRefused,
			successes: sync.OnceValue(func() prometheus.Counter { return successes.WithLabelValues(label) }),
		})
	}
	return nil
}

// usualDomains is more than most search lists have.
const usualDomains = 8

// Answer takes a client's first try. The target of a CNAME is a whole name, and so is none.
func (s *stage) Answer(q *resolver.Question) resolver.Result {
	if q.Depth > 0 || !wire.Within(s.Zones, q.Name) {
		return resolver.Passed
	}
	var room [usualDomains]wire.Name
	later := s.searchesAfter(q, room[:0])
	if len(later) == 0 {
		return resolver.Passed
	}
	return s.search(q, later)
}

// searchesAfter appends the names that the client goes on to ask for if this one does not exist, or none unless it is a first try.
func (s *stage) searchesAfter(q *resolver.Question, later []wire.Name) []wire.Name {
	var own []wire.Name // the domains that the kubelet puts first
	if s.Kubernetes && s.cluster != nil {
		own = s.cluster.SearchDomains(&q.Request.Identity, q.Name)
	}
	if s.Kubernetes && own == nil {
		return nil
	}
	var room [usualDomains]wire.Name
	search := append(append(append(room[:0], own...), s.Search...), wire.Root)
	labels, ok := search[0].Cut(q.Name)
	if !ok || len(labels) == 0 {
		return nil
	}
	a := q.Arena()
	for _, domain := range search[1:] {
		next := a.Name(append(append(a.Buffer(), labels...), domain...))
		if len(next) <= wire.MaxName && string(next) != string(q.Name) && !slices.Contains(later, next) {
			later = append(later, next)
		}
	}
	return later
}

// search answers the name asked, or else the first of the later ones that exists. As in CoreDNS, each stays
// in this block and meets no rewrite. Only existence decides, so every type of query stops at the same name.
func (s *stage) search(q *resolver.Question, later []wire.Name) resolver.Result {
	req, name := q.Request, q.KeepName()
	isMissing := func(r *resolver.Response, result resolver.Result) bool {
		return result == resolver.Answered && (r.Rcode == dns.RcodeNameError || r.Rcode == dns.RcodeServerFailure && req.Source.Has(resolver.FailsIfMissing))
	}
	goesOn := func(r *resolver.Response, result resolver.Result) bool {
		return isMissing(r, result) || result == resolver.Passed && s.pastUnanswered
	}
	first, firstResult := q.Subquery(name)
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
			cname := wire.Record{Owner: name, Type: dns.TypeCNAME, Class: dns.ClassINET, TTL: answers[0].TTL, Data: string(answers[0].Owner)}
			found.Sections[wire.Answer] = q.Arena().Insert(answers, 0, cname)
		}
	}
	if found.Rcode == dns.RcodeSuccess {
		req.Count(s.successes())
	}
	return q.Respond(found)
}
