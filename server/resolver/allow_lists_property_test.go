package resolver_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"
	"pgregory.net/rapid"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testserver"
	"musterdns.io/muster/server"
	"musterdns.io/muster/zone"
)

// The pools are small, so that lists, rules and queries meet often.
var (
	listedNames   = []string{"a.test", "x.a.test", "b.test", "x.b.test", "c.test", "x.corp.test"}
	listedEntries = []string{"a.test", "*.a.test", "x.a.test", "b.test", "*.b.test", "corp.test", "in-addr.arpa"}
	listedQueries = append([]string{
		".", "test", "out.home.svc.cluster.local", "a.test.home.svc.cluster.local", "c.test.home.svc.cluster.local", "data.cluster.local",
		"data.stub.cluster.local", "1.2.0.192.in-addr.arpa", "9.0.96.10.in-addr.arpa", "9.0.244.10.in-addr.arpa", "data.1.0.96.10.in-addr.arpa",
	}, listedNames...)
)

// listedPolicy is a policy, and what the oracle needs of it.
type listedPolicy struct {
	namespace string
	// selects is the value that the label trust must have, if the policy has a selector.
	selects string
	// allowed is nil unless it has a list that is enforced.
	allowed []string
	spec    map[string]any
}

func drawListedPolicy(t *rapid.T, upstream string) listedPolicy {
	p := listedPolicy{namespace: pick(t, "", "", "home", "home", "other"), spec: map[string]any{}}
	if p.namespace == "" {
		if p.selects = pick(t, "", "none", "none", "full"); p.selects != "" {
			p.spec["namespaceSelector"] = map[string]any{"matchLabels": map[string]string{"trust": p.selects}}
		}
	}
	if pick(t, true, true, true, false) {
		p.allowed = append([]string{}, rapid.SliceOfN(rapid.SampledFrom(listedEntries), 0, 3).Draw(t, "")...)
		if p.spec["allowed"] = p.allowed; pick(t, false, false, false, true) {
			p.spec["mode"], p.allowed = "Audit", nil
		}
	}
	switch name := pick(t, listedNames...); pick(t, "none", "cname", "stub", "upstreams", "block") {
	case "cname":
		p.spec["records"] = []any{map[string]any{"name": name, "type": "CNAME", "values": []string{pick(t, listedQueries[1:]...)}}}
	case "stub":
		p.spec["stubDomains"] = []any{map[string]any{"domain": name, "servers": []string{upstream}}}
	case "upstreams":
		p.spec["upstreams"] = []string{upstream}
	case "block":
		p.spec["blocked"] = []string{name}
	}
	return p
}

// mayResolve is the oracle. The namespace is empty for a client that is no pod.
func mayResolve(policies []listedPolicy, namespace, trust, name string) bool {
	someHas := func(applies func(listedPolicy) bool) bool {
		limited := false
		for _, p := range policies {
			if p.allowed == nil || !applies(p) {
				continue
			}
			limited = true
			for _, entry := range p.allowed {
				if domain, wild := strings.CutPrefix(entry, "*."); strings.HasSuffix(name, "."+domain+".") || !wild && name == domain+"." {
					return true
				}
			}
		}
		return !limited
	}
	return someHas(func(p listedPolicy) bool { return p.namespace == "" && (p.selects == "" || p.selects == trust) }) &&
		someHas(func(p listedPolicy) bool { return p.namespace != "" && p.namespace == namespace })
}

func drawListedCorefile(t *rapid.T) string {
	name := func() string { return pick(t, listedNames...) }
	lines := []string{pick(t,
		"kubernetes cluster.local in-addr.arpa {\npods verified\nfallthrough in-addr.arpa\n}",
		"kubernetes cluster.local in-addr.arpa {\npods verified\nfallthrough\n}",
		"kubernetes cluster.local {\npods verified\n}",
	)}
	for _, line := range []string{
		"autopath @kubernetes", "loadbalance", "dns64 {\nallow_ipv4\n}", "k8s_external b.test {\nfallthrough\n}",
		"cache {\nprefetch 1 1m 90%\nserve_stale\n}",
		"rewrite continue edns0 local set 0xffee own",
		"rewrite continue name exact " + name() + " " + name(),
		"rewrite continue name suffix .cluster.local. .c.test.",
		"rewrite continue cname exact cdn.test. " + name() + ".",
		"template IN ANY " + name() + " {\nanswer \"{{ .Name }} 60 IN CNAME " + name() + ".\"\n}",
		"file DIR/b.zone b.test",
	} {
		if pick(t, false, false, true) {
			lines = append(lines, line)
		}
	}
	corefile := ".:0 {\nbind 127.0.0.1\nforward . UPSTREAM\n" + strings.Join(lines, "\n") + "\n}\n"
	for _, block := range []string{
		"corp.test:0 stub.cluster.local:0 {\nbind 127.0.0.1\nforward . UPSTREAM\n}\n",
		"a.test:0 {\nbind 127.0.0.1\nview some {\nexpr type() == 'A'\n}\nforward . UPSTREAM\n}\n",
	} {
		if pick(t, false, true) {
			corefile += block
		}
	}
	return corefile
}

func TestNoNameOutsideAClientsListReachesAnUpstream(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "8", "rapid.nofailfile": "true"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			_ = f.Value.Set(value) // a constant of the right type
		}
	}
	s := testserver.NewCorefileServer(t, server.Options{}, "b.zone", "$ORIGIN b.test.\n@ 60 SOA ns admin 1 1 1 1 1\n@ 60 NS ns\nx 60 CNAME c.test.\n")
	s.Flags = []string{"--pod-cidr", "10.244.0.0/16"}
	answer := func(q *testdns.Query) *dns.Msg {
		switch {
		case strings.Count(q.Name(), ".") > 3:
			return q.Deny(dns.RcodeNameError, 0)
		case q.Question[0].Qtype != dns.TypeA:
			return q.Deny(dns.RcodeSuccess, 0)
		}
		return q.Reply(dns.RcodeSuccess, q.Name()+" 0 CNAME cdn.test.", "cdn.test. 0 A 192.0.2.1")
	}
	var underList, refused int
	checkWorld := func(t *rapid.T) {
		// Each world has its own upstream, since a prefetch may arrive after the world has ended.
		s.Upstream = testdns.Start(s.T, answer)
		defer s.Upstream.Close()
		trust := map[string]string{"home": pick(t, "none", "none", "full"), "other": pick(t, "none", "full")}
		policies := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) listedPolicy { return drawListedPolicy(t, s.Upstream.Addr.String()) }), 1, 4).Draw(t, "")
		client, clientIs := netip.MustParseAddr("10.244.9.1"), pick(t, "known", "known", "known", "new", "shared", "unlabelled", "in a snapshot", "node")
		w := world{
			services: []zone.ServiceSpec{{Namespace: "home", Name: "out", ExternalName: pick(t, listedQueries[1:]...)}},
			slices:   []zone.SliceSpec{{Namespace: "home", Name: "out", Service: "out"}},
			policies: []zone.Policy{{Name: "servers", Spec: fmt.Sprintf(`{"allowedServers":[{"cidr":"127.0.0.1/32","ports":[%d]}]}`, s.Upstream.Addr.Port())}},
		}
		for namespace, value := range trust {
			if clientIs != "unlabelled" {
				w.namespaces = append(w.namespaces, zone.Namespace{Name: namespace, Labels: zone.NewNamespaceLabels(map[string]string{"trust": value})})
			}
		}
		for i, p := range policies {
			spec, err := json.Marshal(p.spec)
			if err != nil {
				t.Fatal(err)
			}
			w.policies = append(w.policies, zone.Policy{Namespace: p.namespace, Name: fmt.Sprint("p", i), Spec: string(spec)})
		}
		if clientIs != "new" && clientIs != "in a snapshot" {
			w.pods = []zone.PodSpec{{Namespace: "home", Name: "client", Addrs: []netip.Addr{client}, HostNetwork: clientIs == "node"}}
		}
		if clientIs == "shared" {
			w.pods = append(w.pods, zone.PodSpec{Namespace: "other", Name: "before", Addrs: []netip.Addr{client}})
		}
		z := w.zone(t)
		if clientIs == "in a snapshot" {
			last := zone.LastPolicies{Policies: z.Policies()}
			if err := last.SetAddrOwners(client, []zone.AddrOwner{{Namespace: "home"}}); err != nil {
				t.Fatal(err)
			}
			z.Assume(last)
		}
		corefile := drawListedCorefile(t)
		c, err := s.LoadCorefile(corefile)
		if err == nil {
			err = s.Apply(c, map[config.Source]*zone.Zone{c.Clusters()[0].Source: z})
		}
		if err != nil {
			t.Fatal(err)
		}

		allows := func(name string) bool {
			if clientIs == "node" {
				return mayResolve(policies, "", "", name)
			}
			return mayResolve(policies, "home", trust["home"], name)
		}
		checked := 0
		for _, name := range listedQueries {
			query := new(dns.Msg).SetQuestion(dns.Fqdn(name), pick(t, dns.TypeA, dns.TypeA, dns.TypeAAAA, dns.TypeTXT, dns.TypePTR, dns.TypeDS, dns.TypeANY))
			query.SetEdns0(1232, false).IsEdns0().Option = []dns.EDNS0{&dns.EDNS0_LOCAL{Code: 0xff00, Data: []byte("secret")}}
			msg, err := query.Pack()
			if err != nil {
				t.Fatal(err)
			}
			msg, _ = s.Query(t.Context(), msg, netip.AddrPortFrom(client, 53))
			var reply dns.Msg
			if err := reply.Unpack(msg); err != nil {
				t.Fatal(err)
			}
			got := s.Upstream.Queries()[checked:]
			checked += len(got)
			describe := func() string {
				return fmt.Sprintf("for %v from a client that is %s, in %v with %v and\n%s", query.Question[0], clientIs, trust, w.policies, corefile)
			}
			for _, q := range slices.DeleteFunc(got, (*testdns.Query).IsProbe) {
				hasSecret := q.IsEdns0() != nil && slices.ContainsFunc(q.IsEdns0().Option, func(o dns.EDNS0) bool { return o.Option() == 0xff00 })
				if !allows(q.Name()) || hasSecret && !allows(".") {
					t.Fatalf("the upstream got %v\n%s", q.Msg, describe())
				}
				if !allows(".") {
					underList++
				}
			}
			if clientIs == "known" && slices.Contains(listedNames, name) && !allows(name+".") {
				if refused++; reply.Rcode != dns.RcodeNameError {
					t.Fatalf("got %v\n%s", &reply, describe())
				}
			}
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		for range 5 {
			checkWorld(t)
		}
	})
	if underList < 100 || refused < 100 {
		t.Errorf("%d lookups of clients under a list reached the upstream, and %d were refused: the worlds show too little", underList, refused)
	}
}
