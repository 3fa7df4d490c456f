package perf

import (
	"fmt"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"musterdns.io/muster/perf/load"
	"musterdns.io/muster/perf/synth"
)

// This file has the rows of the features scenario for directives, in the forms that public Corefiles have.

const (
	renamedDomain = "apps.example.org."
	exactRules    = 20
	hostLines     = 1000
)

// stockWith is the stock Corefile with more directives. Its cache outlasts the run.
func stockWith(directives string) string {
	return strings.NewReplacer("errors", "errors\n"+directives, "cache 30", "cache 3600").Replace(stockCorefile)
}

func exactRewrites(c *featureCluster) (string, []load.Query, error) {
	var rules strings.Builder
	hosts := c.model.Hosts(exactRules, renamedDomain)
	for _, host := range hosts {
		fmt.Fprintf(&rules, "rewrite name %s %s\n", host.Name, host.Service)
	}
	return stockWith(rules.String()), synth.AddressQueries(hosts, mixSize), nil
}

func suffixRewrite(c *featureCluster) (string, []load.Query, error) {
	return stockWith("rewrite name suffix .apps.example.org .svc.cluster.local answer auto"), c.model.RenamedQueries(mixSize, renamedDomain, true), nil
}

func regexRewrite(c *featureCluster) (string, []load.Query, error) {
	return stockWith(`rewrite stop {
		name regex (.*)\.apps\.example\.org\.$ {1}.svc.cluster.local.
		answer name (.*)\.svc\.cluster\.local\.$ {1}.apps.example.org.
	}`), c.model.RenamedQueries(mixSize, renamedDomain, false), nil
}

func inlineHosts(c *featureCluster) (string, []load.Query, error) {
	var lines strings.Builder
	hosts := c.model.Hosts(hostLines, renamedDomain)
	for _, host := range hosts {
		fmt.Fprintln(&lines, host.Address, host.Name)
	}
	return stockWith("hosts /dev/null {\n" + lines.String() + "fallthrough\n}"), synth.AddressQueries(hosts, mixSize), nil
}

// templateQueries are all for A, since a template for that type would leave the others to the upstream.
func templateQueries(hosts []synth.Host) []load.Query {
	return slices.DeleteFunc(synth.AddressQueries(hosts, mixSize), func(q load.Query) bool { return q.Type != dns.TypeA })
}

func fixedTemplate(c *featureCluster) (string, []load.Query, error) {
	hosts := c.model.Hosts(hostLines, renamedDomain)
	for i := range hosts {
		hosts[i].Address = "192.0.2.1"
	}
	return stockWith(`template IN A apps.example.org {
		answer "{{ .Name }} 60 IN A 192.0.2.1"
	}`), templateQueries(hosts), nil
}

func regexTemplate(c *featureCluster) (string, []load.Query, error) {
	hosts := c.model.Hosts(hostLines, renamedDomain)
	for i := range hosts {
		hosts[i].Name = "ip-" + strings.ReplaceAll(hosts[i].Address, ".", "-") + "." + renamedDomain
	}
	return stockWith(`template IN A apps.example.org {
		match (^|[.])ip-(?P<a>[0-9]*)-(?P<b>[0-9]*)-(?P<c>[0-9]*)-(?P<d>[0-9]*)[.]apps[.]example[.]org[.]$
		answer "{{ .Name }} 60 IN A {{ .Group.a }}.{{ .Group.b }}.{{ .Group.c }}.{{ .Group.d }}"
		fallthrough
	}`), templateQueries(hosts), nil
}

func externalNames(c *featureCluster) (string, []load.Query, error) {
	queries, err := c.model.LoadExternalNames(c.api, outsideQueries())
	return stockWith(""), queries, err
}

func autopathSearches(c *featureCluster) (string, []load.Query, error) {
	tenants, err := c.tenants()
	if err != nil {
		return "", nil, err
	}
	// The check before the load asks the first of them, which must fill the cache.
	outside := outsideQueries()[:verifiedQueries/10]
	return strings.Replace(stockWith("autopath @kubernetes"), "pods insecure", "pods verified", 1), tenants.SearchQueries(outside, mixSize), nil
}
