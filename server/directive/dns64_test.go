package directive_test

import (
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testserver"
)

const dns64ForAll = "dns64 {\nallow_ipv4\n}\n"

func TestDNS64(t *testing.T) {
	prefix := func(text, want string) scenario { // the examples of RFC 6052 section 2.4
		return scenario{
			name: text, corefile: testserver.Block("hosts /dev/null {\n192.0.2.33 v4.test\n}\ndns64 " + text + "\n" + dns64ForAll),
			lines: "v4.test AAAA => NOERROR aa | @ 600 AAAA " + want,
		}
	}
	run(t, []scenario{
		prefix("2001:db8::/32", "2001:db8:c000:221::"),
		prefix("2001:db8:100::/40", "2001:db8:1c0:2:21::"),
		prefix("2001:db8:122::/48", "2001:db8:122:c000:2:2100::"),
		prefix("2001:db8:122:300::/56", "2001:db8:122:3c0:0:221::"),
		prefix("2001:db8:122:344::/64", "2001:db8:122:344:c0:2:2100:0"),
		prefix("2001:db8:122:344::/96", "2001:db8:122:344::c000:221"),
		{name: "the cluster and upstreams", corefile: testserver.Block(dns64ForAll), lines: `
			web.a.svc.cluster.local AAAA => NOERROR aa | @ 5 AAAA 64:ff9b::a60:101
			web.a.svc.cluster.local A => NOERROR aa | @ 5 A 10.96.1.1
			nope.a.svc.cluster.local AAAA => NXDOMAIN aa | ns: cluster.local. 5 SOA
			a.svc.cluster.local AAAA => NOERROR aa | ns: cluster.local. 5 SOA
			www.example.test AAAA => NOERROR | @ 60 AAAA 64:ff9b::c000:201
			alias.example.test AAAA => NOERROR | @ 60 CNAME www.example.test. | www.example.test. 60 AAAA 64:ff9b::c000:201
			out.a.svc.cluster.local AAAA => NOERROR aa | @ 5 CNAME www.example.test. | www.example.test. 60 AAAA 64:ff9b::c000:201
			to-db.a.svc.cluster.local AAAA => NOERROR aa | @ 5 CNAME db.b.svc.cluster.local. | db.b.svc.cluster.local. 5 AAAA 64:ff9b::a60:102`},
		{name: "a client on IPv4", corefile: testserver.Block("dns64"), lines: "web.a.svc.cluster.local AAAA => NOERROR aa | ns: cluster.local. 5 SOA"},
		{
			name: "a name with both families", corefile: testserver.Block("hosts /dev/null {\n192.0.2.33 both.test\n2001:db8::1 both.test\n}\n" + dns64ForAll),
			lines: "both.test AAAA => NOERROR aa | @ 3600 AAAA 2001:db8::1\nother.test AAAA => SERVFAIL",
		},
		{
			name: "translate_all", corefile: testserver.Block("hosts /dev/null {\n192.0.2.33 both.test\n2001:db8::1 both.test\n}\ndns64 {\ntranslate_all\nallow_ipv4\n}"),
			lines: "both.test AAAA => NOERROR aa | @ 600 AAAA 64:ff9b::c000:221",
		},
		{
			name: "only in the block of the target", corefile: testserver.Block("") + "example.test:0 {\nbind 127.0.0.1\nforward . UPSTREAM\n" + dns64ForAll + "}\n",
			lines: `out.a.svc.cluster.local AAAA => NOERROR aa | @ 5 CNAME www.example.test. | www.example.test. 60 AAAA 64:ff9b::c000:201
				web.a.svc.cluster.local AAAA => NOERROR aa | ns: cluster.local. 5 SOA`,
		},
		{
			name: "behind autopath", corefile: testserver.Block(dns64ForAll + "autopath @kubernetes"),
			lines: "db.b.a.svc.cluster.local AAAA 127.0.0.2 => NOERROR aa | @ 5 CNAME db.b.svc.cluster.local. | db.b.svc.cluster.local. 5 AAAA 64:ff9b::a60:102",
		},
	})
}

func TestDNS64TranslatesAfterAnUpstreamsFailureAndCountsIt(t *testing.T) {
	s := testserver.StartCorefile(t, testserver.Block(dns64ForAll))
	s.Upstream.Handle(func(q *testdns.Query) *dns.Msg {
		if q.Question[0].Qtype == dns.TypeAAAA {
			return q.Reply(dns.RcodeServerFailure)
		}
		return testdns.Address("192.0.2.1", 3600)(q)
	})
	s.Check("www.example.test AAAA => NOERROR | @ 600 AAAA 64:ff9b::c000:201")
	s.CheckMetric(1, "coredns_dns64_requests_translated_total")
	s.Upstream.Close()
	s.Check("www.example.test AAAA => SERVFAIL")
	s.CheckMetric(1, "coredns_dns64_requests_translated_total")
}

// NODATA would tell an IPv6-only pod that the host does not exist.
func TestDNS64FailsIfNoUpstreamRepliesForA(t *testing.T) {
	s := testserver.StartCorefile(t, testserver.Block(dns64ForAll+"template IN AAAA example.test {\nrcode NOERROR\n}"))
	s.Check("www.example.test AAAA => NOERROR | @ 60 AAAA 64:ff9b::c000:201")
	s.Upstream.Close()
	s.Check("www.example.test AAAA => SERVFAIL")
	s.CheckMetric(1, "coredns_dns64_requests_translated_total")
}
