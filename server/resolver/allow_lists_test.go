package resolver_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/testmuster"
	"musterdns.io/muster/internal/test/testserver"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server"
	"musterdns.io/muster/zone"
)

// leaked returns the names that the upstream was asked for a client.
func (s tenantServer) leaked() (names []string) {
	for _, q := range s.Upstream.Queries() {
		if !q.IsProbe() {
			names = append(names, q.Name())
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (s tenantServer) checkSteps(name, from, want string) {
	s.T.Helper()
	e, err := s.Explain(s.T.Context(), name, "A", from)
	s.must(err)
	if steps := strings.Join(e.Steps, "\n"); !strings.Contains(steps, want) {
		s.T.Errorf("%s from %s: %q is not in\n%s", name, from, want, steps)
	}
}

func (s tenantServer) label(namespace string, labels map[string]string) {
	s.zone().SetNamespace(zone.Namespace{Name: namespace, Labels: zone.NewNamespaceLabels(labels)})
}

const ofRed = `"namespaceSelector":{"matchLabels":{"musterdns.io/tenant":"red"}}`

func TestAnAllowListRefusesEveryOtherOutsideName(t *testing.T) {
	s := tenantStart(t, 0, tenantBlock(`
		cache
		dns64 {
			allow_ipv4
		}
		hosts {
			192.0.2.7 host.test
			fallthrough
		}
		template IN ANY t.ok.test {
			answer "{{ .Name }} 60 IN CNAME new.example.test."
		}
		rewrite name exact r.ok.test new.example.test`))
	for name, target := range map[string]string{"out": "new.example.test", "via": "r.ok.test"} {
		service, err := zone.NewService(zone.ServiceSpec{Namespace: "infra", Name: name, ExternalName: target})
		s.must(err)
		s.zone().SetService(service)
	}
	s.Check("www.example.test A BLUE => NOERROR 192.0.2.1") // which the cache has from now on
	s.setPolicy("", `{`+ofRed+`,"allowed":["alias.example.test","ok.test"],"blocked":["bad.ok.test"]}`)
	s.Await("www.example.test A RED => NXDOMAIN")
	s.Check(`
		alias.example.test A RED => NOERROR www.example.test. 192.0.2.1
		www.example.test TXT RED => NXDOMAIN
		www.example.test A BLUE => NOERROR 192.0.2.1
		www.example.test A NODE => NOERROR 192.0.2.1
		www.example.test A OUTSIDER => NOERROR 192.0.2.1
		. NS RED => NXDOMAIN
		host.test A RED => NXDOMAIN
		bad.ok.test A RED => NXDOMAIN
		r.ok.test A RED => NXDOMAIN
		t.ok.test A RED => NXDOMAIN new.example.test.
		t.ok.test AAAA RED => NXDOMAIN new.example.test.
		out.infra.svc.Z A RED => NXDOMAIN new.example.test.
		out.infra.svc.Z AAAA RED => NXDOMAIN new.example.test.
		via.infra.svc.Z A RED => NXDOMAIN r.ok.test.
		192.0.2.9 PTR RED => NXDOMAIN
		web.red.svc.Z A RED => NOERROR 10.96.1.1
		10.96.1.1 PTR RED => NOERROR web.red.svc.Z`)
	if got := s.leaked(); !slices.Equal(got, []string{"alias.example.test.", "www.example.test."}) {
		t.Errorf("the upstream got %q", got)
	}
	for _, name := range []string{"www.example.test", "t.ok.test", "via.infra.svc.cluster.local"} {
		if got := testserver.Summary(s.Ask(name + " A edns 127.0.1.1")); !strings.Contains(got, " SOA | option 15 (Blocked): (the name is not on the allow-list") {
			t.Errorf("%s: got %s", name, got)
		}
	}
	s.checkSteps("www.example.test", "red/app", "ClusterDNSPolicy default spec.allowed applies, and lacks www.example.test.")
	s.checkSteps("x.ok.test", "red/app", "the name is allowed: ClusterDNSPolicy default spec.allowed has ok.test")

	s.label("blue", map[string]string{"musterdns.io/tenant": "red"})
	s.Await("www.example.test A BLUE => NXDOMAIN")
	s.label("red", nil)
	s.Await("www.example.test A RED => NOERROR 192.0.2.1")
	s.zone().DeleteNamespace("red")
	s.Await("www.example.test A RED => SERVFAIL")
	s.checkSteps("www.example.test", "red/app", "ClusterDNSPolicy default spec.namespaceSelector may select the client's namespace")
}

func TestANewPodDoesNotSlipThroughAnAllowList(t *testing.T) {
	for name, flags := range map[string][]string{"with pod ranges": {"--pod-cidr", "127.0.1.0/24"}, "without": nil} {
		t.Run(name, func(t *testing.T) {
			s := tenantServer{testserver.NewCorefileServer(t, server.Options{PodTimeout: forever}, "cluster.yaml", tenantCluster)}
			s.Flags = flags
			s.Use(tenantBlock(""))
			s.setPolicy("red", `{"allowed":[]}`)
			s.Await("new.example.test A RED => NXDOMAIN") // which reaches the upstream until the policy is compiled
			ofRed, ofBlue := s.send("www.example.test A", "NEW"), s.send("new.example.test A", "127.0.1.10")
			s.awaitParked(2)
			s.Check("web.red.svc.Z A NEW => NOERROR 10.96.1.1\nnew.example.test A NODE => NOERROR 192.0.2.2\nnew.example.test A 127.0.0.1 => NOERROR 192.0.2.2")
			s.addPod("red", "first", "NEW")
			s.addPod("blue", "first", "127.0.1.10")
			if red, blue := ofRed(), ofBlue(); red != "NXDOMAIN" || blue != "NOERROR 192.0.2.2" || !slices.Equal(s.leaked(), []string{"new.example.test."}) {
				t.Errorf("red got %s, blue %s, and the upstream %q", red, blue, s.leaked())
			}
		})
	}
}

func TestAClientThatStaysUnknownGetsOnlyWhatEveryListAllows(t *testing.T) {
	s := tenantServer{testserver.NewCorefileServer(t, server.Options{PodTimeout: time.Millisecond}, "cluster.yaml", tenantCluster)}
	s.Flags = []string{"--pod-cidr", "127.0.1.0/24", "--trusted-cidr", "127.0.1.254/32"}
	s.Use(tenantBlock(""))
	s.setPolicy("", `{"allowed":["example.test"]}`)
	s.setPolicy("red", `{"allowed":["new.example.test"]}`)
	s.Await("www.example.test A RED => NXDOMAIN")
	s.Check(`
		www.example.test A NEW => SERVFAIL
		www.example.test A TWINS => SERVFAIL
		new.example.test A NEW => NOERROR 192.0.2.2
		api.corp.test A NEW => NXDOMAIN
		api.corp.test A NODE => NXDOMAIN
		www.example.test A NODE => NOERROR 192.0.2.1
		www.example.test A HEIR => NOERROR 192.0.2.1
		www.example.test A 127.0.1.254 => NOERROR 192.0.2.1`)
	s.checkSteps("www.example.test", "127.0.1.9", "DNSPolicy red/default spec.allowed may apply, but the client may be a Pod that is not known yet")
}

func TestAllowListsFromASnapshot(t *testing.T) {
	s := tenantStart(t, 0, tenantBlock(""))
	last := zone.LastPolicies{Policies: []zone.Policy{{Name: "p", Spec: `{` + ofRed + `,"allowed":["new.example.test"]}`}}}
	for addr, namespace := range map[string]string{"127.0.1.21": "red", "127.0.1.22": "blue"} {
		s.must(last.SetAddrOwners(netip.MustParseAddr(addr), []zone.AddrOwner{{Namespace: namespace}}))
	}
	s.zone().Assume(last)
	s.Await("www.example.test A 127.0.1.21 => SERVFAIL")
	s.Check(`
		new.example.test A 127.0.1.21 => NOERROR 192.0.2.2
		www.example.test A 127.0.1.22 => NOERROR 192.0.2.1
		www.example.test A NEW => SERVFAIL
		new.example.test A NEW => NOERROR 192.0.2.2`)
}

func TestListsFromASnapshotComeBeforeOwnRecordsAndHosts(t *testing.T) {
	s := tenantStart(t, 0, tenantBlock("hosts {\n192.0.2.7 host.test\nfallthrough\n}"))
	upstreams := fmt.Sprintf(`"upstreams":[%q]`, s.Upstream.Addr)
	last := zone.LastPolicies{Policies: []zone.Policy{
		{Name: "p", Spec: fmt.Sprintf(`{"allowedServers":[{"cidr":"127.0.0.1/32","ports":[%d]}],
			"ingresses":[{"className":"c","service":"logs","serviceNamespace":"infra","domains":["example.test"]}]}`, s.Upstream.Addr.Port())},
		{Namespace: "blue", Name: "p", Spec: `{` + upstreams + `}`},
		{Namespace: "red", Name: "p", Spec: `{` + upstreams + `,"allowed":["ok.example.test"]}`},
	}}
	last.Hosts.Change(zone.ClassParent("c"), []wire.Name{wire.MustName("ok.example.test"), wire.MustName("new.example.test")}, nil)
	for addr, namespace := range map[string]string{"127.0.1.21": "red", "127.0.1.22": "blue"} {
		s.must(last.SetAddrOwners(netip.MustParseAddr(addr), []zone.AddrOwner{{Namespace: namespace}}))
	}
	s.zone().Assume(last)
	s.Await("www.example.test A 127.0.1.22 => SERVFAIL")
	s.Check(`
		host.test A 127.0.1.21 => SERVFAIL
		new.example.test A 127.0.1.21 => SERVFAIL
		ok.example.test A 127.0.1.21 => NOERROR 10.96.3.1
		host.test A 127.0.1.22 => NOERROR 192.0.2.7
		new.example.test A 127.0.1.22 => NOERROR 10.96.3.1`)
}

func TestAnAuditForgetsADeletedNamespace(t *testing.T) {
	s := tenantStart(t, 0, tenantBlock(""))
	s.setPolicy("", `{"mode":"Audit","allowed":[],"blocked":["three.example.test"]}`)
	s.Await("three.example.test A RED => NXDOMAIN")
	s.addPod("undeclared", "app", "NEW")
	s.Check("www.example.test A RED => NOERROR 192.0.2.1\nwww.example.test A BLUE => NOERROR 192.0.2.1\nwww.example.test A NEW => NOERROR 192.0.2.1")
	hasNames := func(namespace string, want int) error {
		audit, err := s.Audit(namespace)
		if err == nil && len(audit.Names) != want {
			return fmt.Errorf("the record of %s has %v, want %d names", namespace, audit.Names, want)
		}
		return err
	}
	s.must(hasNames("red", 1))
	s.zone().DeleteNamespace("red")
	testmuster.Eventually(t, func() error { return hasNames("red", 0) })
	s.must(hasNames("blue", 1))
	s.must(hasNames("undeclared", 1))
}

func TestAnAuditRecordsWhatWouldBeRefused(t *testing.T) {
	s := tenantStart(t, time.Millisecond, tenantBlock("autopath @kubernetes"))
	s.setPolicy("red", `{"mode":"Audit","allowed":["new.example.test"],"blocked":["three.example.test"]}`)
	s.Await("three.example.test A RED => NXDOMAIN")
	s.Check(`
		new.example.test A RED => NOERROR 192.0.2.2
		www.example.test A RED => NOERROR 192.0.2.1
		www.example.test.red.svc.Z A RED => NOERROR www.example.test. 192.0.2.1
		api.corp.test A BLUE => NOERROR 192.0.2.3
		api.corp.test A NEW => NOERROR 192.0.2.3`)
	s.checkSteps("api.corp.test", "red/app", "DNSPolicy red/default spec.allowed lacks api.corp.test., and would refuse it")
	audit, err := s.Audit("red")
	s.must(err)
	if got := fmt.Sprint(audit.Lists, audit.Names, audit.Unidentified, audit.Dropped); got != "[{DNSPolicy red/default [new.example.test]}] "+
		"[{www.example.test. 2 false} {www.example.test.corp.test. 1 true}] 1 0" {
		t.Errorf("got %s", got)
	}
	s.CheckMetric(3, "muster_policy_unlisted_total", "audit")

	s.Use(tenantBlock("template IN A many.test {\nanswer \"{{ .Name }} 60 IN A 192.0.2.1\"\n}"))
	for i := range 1030 {
		query, err := new(dns.Msg).SetQuestion(fmt.Sprint("n", i, ".many.test."), dns.TypeA).Pack()
		s.must(err)
		s.Query(t.Context(), query, netip.MustParseAddrPort("127.0.1.1:53"))
	}
	if audit, _ = s.Audit("red"); len(audit.Names) != 1024 || audit.Dropped != 8 {
		t.Errorf("the record has %d names, and dropped %d", len(audit.Names), audit.Dropped)
	}
}
