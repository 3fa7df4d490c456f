package synth

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"musterdns.io/muster/perf/load"
	"musterdns.io/muster/perf/stub"
)

// RenamedQueries returns the queries of [Cluster.ForwardQueries] for names under svc, with a domain in place of svc.cluster.local.
// The targets of SRV records are renamed too if targets is set.
func (c *Cluster) RenamedQueries(count int, domain string, targets bool) (queries []load.Query) {
	const old = ".svc." + Domain
	for _, q := range c.ForwardQueries(count) {
		start, ok := strings.CutSuffix(q.Name, old)
		if !ok {
			continue
		}
		q.Name = start + "." + domain
		for i := 0; targets && i < len(q.Answers); i++ {
			q.Answers[i] = strings.Replace(q.Answers[i], old, "."+domain, 1)
		}
		queries = append(queries, q)
	}
	return queries
}

// Host is a name outside the cluster that stands for a ClusterIP Service.
type Host struct{ Name, Service, Address string }

// Hosts returns a Host in a domain for each of the first ClusterIP Services.
func (c *Cluster) Hosts(most int, domain string) (hosts []Host) {
	for _, s := range c.services {
		if !s.headless() && len(hosts) < most {
			hosts = append(hosts, Host{fmt.Sprintf("%s-%d.%s", s.name, len(hosts), domain), s.fqdn(), s.clusterIP.String()})
		}
	}
	return hosts
}

// AddressQueries asks for hosts chosen at random. As in the mix, two queries in three are for A, and the third for AAAA is NODATA.
func AddressQueries(hosts []Host, count int) []load.Query {
	r, queries := rand.New(rand.NewPCG(8, 8)), make([]load.Query, count)
	for i := range queries {
		host := pick(r, hosts)
		if queries[i] = (load.Query{Name: host.Name, Type: dns.TypeAAAA}); r.IntN(3) > 0 {
			queries[i].Type, queries[i].Answers = dns.TypeA, []string{host.Address}
		}
	}
	return queries
}

// LoadExternalNames adds an ExternalName Service to a stub for each outside name that exists, and returns the same queries for those.
func (c *Cluster) LoadExternalNames(api *stub.Server, outside []load.Query) (queries []load.Query, _ error) {
	services := map[string]*service{}
	for _, q := range outside {
		if q.Rcode != dns.RcodeSuccess {
			continue
		}
		s := services[q.Name]
		if s == nil {
			s = &service{name: fmt.Sprint("external-", len(services)), namespace: c.namespaces[len(services)%len(c.namespaces)]}
			services[q.Name] = s
			o := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: s.name, Namespace: s.namespace}}
			stored(o)
			o.Spec = corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: strings.TrimSuffix(q.Name, ".")}
			if err := api.Load(o); err != nil {
				return nil, err
			}
		}
		q.Name, q.Alias = s.fqdn(), q.Name
		queries = append(queries, q)
	}
	return queries, nil
}

// SearchQueries returns the first tries of Pods, chosen at random, for outside names, with the answers of a server that completes their searches.
func (t *Tenants) SearchQueries(outside []load.Query, count int) []load.Query {
	r, queries := rand.New(rand.NewPCG(9, 9)), make([]load.Query, count)
	for i := range queries {
		q, s := pick(r, outside), &t.cluster.services[r.IntN(len(t.cluster.services))]
		if len(q.Answers) > 0 {
			q.Alias = q.Name
		}
		q.Name, q.From = q.Name+s.namespace+".svc."+Domain, pick(r, s.endpoints).clientAddress()
		queries[i] = q
	}
	return queries
}
