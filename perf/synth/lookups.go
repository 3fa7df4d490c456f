package synth

import (
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"musterdns.io/muster/perf/load"
)

// Lookups returns the search list of a pod, and the names that it gives to getaddrinfo. They take turns: a Service of its
// own namespace by its short name, any Service with its namespace, any Service's full name without the last dot, and one of the outside names.
func (c *Cluster) Lookups(count int, outside []load.Query) (search []string, lookups []load.Query) {
	r := rand.New(rand.NewPCG(7, 7))
	all := slices.DeleteFunc(slices.Clone(c.services), func(s service) bool { return s.headless() })
	own := slices.DeleteFunc(slices.Clone(all), func(s service) bool { return s.namespace != all[0].namespace })
	add := func(name string, answers ...string) {
		lookups = append(lookups, load.Query{Name: strings.TrimSuffix(name, "."), Type: dns.TypeA, Answers: answers})
	}
	for len(lookups) < count {
		near, far, other, host := pick(r, own), pick(r, all), pick(r, all), pick(r, outside)
		add(near.name, near.clusterIP.String())
		add(far.name+"."+far.namespace, far.clusterIP.String())
		add(other.fqdn(), other.clusterIP.String())
		add(host.Name, host.Answers...)
	}
	domain := strings.TrimSuffix(Domain, ".")
	return []string{all[0].namespace + ".svc." + domain, "svc." + domain, domain}, lookups[:count]
}
