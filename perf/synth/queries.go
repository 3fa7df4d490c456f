package synth

import (
	"math/rand/v2"

	"github.com/miekg/dns"

	"musterdns.io/muster/perf/load"
)

// Servers truncate in different ways, and so would do different work. The mix therefore asks for a
// headless Service's whole set only if it fits in one datagram, with its glue and no compression.
const (
	maxAddresses  = 60
	maxSRVTargets = 5
)

// Queries returns count queries about Services chosen uniformly, in the mix that pods send with
// ndots:5: 40% A, 20% AAAA (NODATA), 30% search-path misses (NXDOMAIN), 5% SRV and 5% PTR.
func (c *Cluster) Queries(count int) []load.Query {
	r := rand.New(rand.NewPCG(2, 2))
	queries := make([]load.Query, count)
	for i := range queries {
		queries[i], _ = c.query(r)
	}
	return queries
}

// KubeDNSQueries is the same mix for kube-dns, which has no EDNS, reads v1 Endpoints, and has reverse names only
// for endpoints with a hostname. The queries that it cannot answer, about one in forty, are left out.
func (c *Cluster) KubeDNSQueries(count int) []load.Query {
	r := rand.New(rand.NewPCG(2, 2))
	queries := make([]load.Query, 0, count)
	for len(queries) < count {
		q, s := c.query(r)
		cutShort := s.headless() && len(s.endpoints) > maxV1Endpoints
		unnamed := q.Type == dns.TypePTR && !s.headless() && q.Answers[0] != s.fqdn()
		if q.EDNSOptional = true; !cutShort && !unnamed {
			queries = append(queries, q)
		}
	}
	return queries
}

// query returns the mix's next query, and the Service that it is about.
func (c *Cluster) query(r *rand.Rand) (load.Query, *service) {
	s := &c.services[r.IntN(len(c.services))]
	switch percent := r.IntN(100); {
	case percent < 40:
		return s.addressQuery(r), s
	case percent < 60:
		return load.Query{Name: s.fqdn(), Type: dns.TypeAAAA}, s
	case percent < 90:
		return c.searchMiss(r, s), s
	case percent < 95:
		for s.headless() && len(s.endpoints) > maxSRVTargets {
			s = &c.services[r.IntN(len(c.services))]
		}
		return s.portRecords(pick(r, s.ports)).query(), s
	default:
		return s.reverseQuery(r), s
	}
}

func (s *service) addressQuery(r *rand.Rand) load.Query {
	if s.headless() && (len(s.endpoints) > maxAddresses || r.IntN(2) == 0) {
		return s.endpointRecord(pick(r, s.readyEndpoints())).query()
	}
	return s.addressRecords().query()
}

func (s *service) reverseQuery(r *rand.Rand) load.Query {
	if s.headless() || r.IntN(2) == 0 {
		m := pick(r, s.readyEndpoints())
		return reverseRecord(m.address, s.endpointName(m)).query()
	}
	return reverseRecord(s.clusterIP, s.fqdn()).query()
}

// searchMiss is a name that a pod's resolver tries on its way to an outside host or to a Service.
func (c *Cluster) searchMiss(r *rand.Rand, s *service) load.Query {
	wanted := pick(r, []string{"api.example.com.", s.name + ".storage.example.net.", s.fqdn()})
	search := pick(r, []string{pick(r, c.namespaces) + ".svc." + s.domain(), "svc." + s.domain(), s.domain()})
	return load.Query{Name: wanted + search, Type: pick(r, []uint16{dns.TypeA, dns.TypeAAAA}), Rcode: dns.RcodeNameError}
}

func (set rrset) query() load.Query {
	return load.Query{Name: set.name, Type: set.rrtype, Answers: set.data}
}

func (s *service) endpointQueries() []load.Query {
	var queries []load.Query
	for _, m := range s.readyEndpoints() {
		queries = append(queries, s.endpointRecord(m).query())
	}
	return queries
}
