package resolver_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testserver"
)

func alias(name, target string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Service, metadata: {name: %s, namespace: a}, spec: {type: ExternalName, externalName: %s}}\n", name, target)
}

// musl drops a good A answer if the AAAA beside it is an error or NXDOMAIN.
func TestATargetThatFailsForAAAALeavesTheCNAME(t *testing.T) {
	for rcode, behindFile := range map[int]string{
		dns.RcodeServerFailure: "SERVFAIL", dns.RcodeNameError: "NXDOMAIN", dns.RcodeRefused: "NOERROR", dns.RcodeNotImplemented: "NOERROR",
	} {
		s := testserver.StartCorefile(t, testserver.Block("k8s_external ext.test\nfile DIR/zone file.test\nrewrite name exact short.test out.a.svc.cluster.local"),
			"zone", "@ 60 SOA ns admin 1 2 3 4 5\nwww 60 CNAME www.example.test.\nout 60 CNAME out.a.svc.cluster.local.\n")
		s.Upstream.Handle(func(q *testdns.Query) *dns.Msg {
			switch {
			case q.Question[0].Qtype != dns.TypeAAAA:
				return testdns.Zone(testserver.Outside...)(q)
			case rcode == dns.RcodeNameError:
				return q.Deny(rcode, 30)
			}
			return q.Reply(rcode)
		})
		cases.Check(t, s.Addr, `
			out.a.svc.cluster.local A => NOERROR | A 192.0.2.1 | CNAME www.example.test.
			out.a.svc.cluster.local AAAA => NOERROR | CNAME www.example.test.
			short.test AAAA => NOERROR | CNAME www.example.test.
			cloud.a.ext.test AAAA => NOERROR | CNAME www.example.test.
			out.file.test AAAA => NOERROR | CNAME out.a.svc.cluster.local. | CNAME www.example.test.
			www.file.test AAAA => `+behindFile+" | CNAME www.example.test.")
		s.Check("cloud.a.ext.test SRV => NOERROR aa | @ 5 SRV 0 100 80 www.example.test. | extra: www.example.test. 60 A 192.0.2.1")
		if got := testserver.Summary(s.Ask("out.a.svc.cluster.local AAAA edns")); !strings.Contains(got, "option 0 (Other)") {
			t.Errorf("the reply to %s has no extended error: %s", dns.RcodeToString[rcode], got)
		}
	}
}

func TestTheCauseBehindAnAliasIsKept(t *testing.T) {
	s := testserver.StartCorefile(t, testserver.Block("errors\nacl blocked.test {\nblock\n}\ntemplate IN A broken.test {\nmatch ^x\nrcode NOERROR\n}"),
		"cluster.yaml", alias("broken", "broken.test")+alias("blocked", "blocked.test"))
	s.Check(`
		broken.a.svc.cluster.local A => NOERROR aa | @ 5 CNAME broken.test.
		blocked.a.svc.cluster.local A => NOERROR aa | @ 5 CNAME blocked.test.`)
	s.AwaitLog("plugin/errors: 0 broken.a.svc.cluster.local. A: no match of the template")
}

func TestAChainOfElevenAliasesIsFollowed(t *testing.T) {
	objects := "---\n{apiVersion: v1, kind: Service, metadata: {name: n0, namespace: a}, spec: {clusterIP: 10.96.0.1}}\n"
	for i := range 12 {
		objects += alias(fmt.Sprint("n", i+1), fmt.Sprintf("n%d.a.svc.cluster.local", i))
	}
	s := testserver.StartCorefile(t, testserver.Block(""), "cluster.yaml", objects)
	if reply := s.Ask("n11.a.svc.cluster.local A tcp"); len(reply.Answer) != 12 {
		t.Errorf("got %v", reply)
	}
	s.Check("n12.a.svc.cluster.local A tcp => NOERROR aa | ns: cluster.local. 5 SOA")
}

func TestASliceOfNamesGivesCNAMEs(t *testing.T) {
	s := testserver.StartCorefile(t, testserver.Block(""), "cluster.yaml", `
---
{apiVersion: v1, kind: Service, metadata: {name: db, namespace: a}, spec: {clusterIP: None}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: db, namespace: a, labels: {kubernetes.io/service-name: db}}, addressType: FQDN, endpoints: [
    {addresses: [gone.example.test], conditions: {ready: false}}, {addresses: [www.example.test]}, {addresses: [new.example.test], hostname: two}]}
---
{apiVersion: v1, kind: Service, metadata: {name: ip, namespace: a}, spec: {clusterIP: None}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: ip, namespace: a, labels: {kubernetes.io/service-name: ip}}, addressType: FQDN, endpoints: [{addresses: [10.1.0.1]}]}`)
	cases.Check(t, s.Addr, `
		db.a.svc.cluster.local A => NOERROR | A 192.0.2.1 | CNAME www.example.test.
		db.a.svc.cluster.local SRV => NOERROR
		www-example-test.db.a.svc.cluster.local CNAME => NOERROR | CNAME www.example.test.
		two.db.a.svc.cluster.local A => NOERROR | A 192.0.2.2 | CNAME new.example.test.
		gone-example-test.db.a.svc.cluster.local A => NXDOMAIN
		ip.a.svc.cluster.local A => NOERROR | A 10.1.0.1`)
}

func TestHeadlessNamesTheEndpointsOfEveryServiceThatIsNotExposed(t *testing.T) {
	s := testserver.StartCorefile(t, testserver.Block("k8s_external ext.test {\nheadless\n}"), "cluster.yaml", `
---
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: a}, spec: {clusterIP: 10.96.0.1}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: web, namespace: a, labels: {kubernetes.io/service-name: web}}, endpoints: [{addresses: [10.1.0.1], hostname: w}]}`)
	cases.Check(t, s.Addr, "w.web.a.ext.test A => NOERROR | A 10.1.0.1\nweb.a.ext.test A => NXDOMAIN")
}

// Java's JNDI asks for the class ANY when it is given no types.
func TestTheClassANYGetsTheRecordsOfIN(t *testing.T) {
	s := testserver.StartCorefile(t, testserver.Block("k8s_external ext.test\nhosts DIR/hosts hosts.test\nfile DIR/zone file.test"),
		"hosts", "192.0.2.7 www.hosts.test\n", "zone", "@ 60 SOA ns admin 1 2 3 4 5\nwww 60 A 192.0.2.8\n")
	for _, question := range []string{
		"web.a.svc.cluster.local A", "web.a.svc.cluster.local ANY", "nope.a.svc.cluster.local ANY", "10.96.1.1 PTR",
		"out.a.svc.cluster.local A", "shop.a.ext.test A", "www.hosts.test A", "www.file.test A",
	} {
		query := cases.Query(question)
		query.Question[0].Qclass = dns.ClassANY
		reply, err := cases.Exchange("udp", s.Addr, query)
		if err != nil {
			t.Fatal(err)
		}
		if got, want := cases.Summary(reply), cases.Summary(s.Ask(question)); got != want {
			t.Errorf("%s: got %s, want %s", question, got, want)
		}
	}
}
