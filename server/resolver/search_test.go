package resolver_test

import (
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testmuster"
)

// These are failures of search lists and autopath that were reported against other servers.

// With ndots:5 one lookup is eight queries (kubernetes#33554, coredns#6203).
func TestASearchListCostsTheUpstreamOneQueryForEachType(t *testing.T) {
	const clients = 500
	s, open := tenantStart(t, 0, tenantBlock("cache"), "--tenancy", "enforce"), make(chan struct{})
	c, err := s.LoadCorefile(tenantBlock("cache"))
	s.must(err)
	c.Blocks[0].Forwards[0].Timeout = testmuster.Timeout // the gate stays shut until all have asked
	s.must(s.Apply(c, s.Zones))
	s.Upstream.Handle(testdns.Gate(open, testdns.Address("192.0.2.1", 3600)))
	ask := func(client netip.Addr, question string) string {
		query, _ := cases.Query(question).Pack()
		msg, _ := s.Query(t.Context(), query, netip.AddrPortFrom(client, 1))
		var reply dns.Msg
		if err := reply.Unpack(msg); err != nil {
			return err.Error()
		}
		return brief(&reply)
	}
	var lookups sync.WaitGroup
	for i := range clients {
		client := netip.AddrFrom4([4]byte{10, 244, byte(i >> 8), byte(i)})
		s.addPod("red", fmt.Sprint("p", i), client.String())
		for qtype, want := range map[string]string{"A": "NOERROR 192.0.2.1", "AAAA": "NOERROR"} {
			lookups.Go(func() {
				for _, suffix := range []string{".red.svc", ".svc", ""} {
					if got := ask(client, "api.example.test"+suffix+".cluster.local "+qtype); got != "NXDOMAIN" {
						t.Errorf("a try under %q gives %s", suffix, got)
					}
				}
				if got := ask(client, "api.example.test "+qtype); got != want {
					t.Errorf("%s gives %s", qtype, got)
				}
			})
		}
	}
	s.awaitParked(2 * clients)
	close(open)
	lookups.Wait()

	// The misses outweigh the whole cache, and evict nothing.
	for i := range 20_000 {
		ask(netip.MustParseAddr("127.0.1.1"), fmt.Sprintf("host-%d.example.test.red.svc.cluster.local A", i))
	}
	s.Check("api.example.test A RED => NOERROR 192.0.2.1")
	// A lookup may try twice, if the machine is slow, but there are only two lookups.
	s.CheckMetric(2*clients-2, "muster_forward_merged_total")
	s.CheckMetric(1, "coredns_cache_hits_total")
	for _, q := range s.Upstream.Queries() {
		if !q.IsProbe() && q.Name() != "api.example.test." {
			t.Fatalf("%s went upstream", q.Name())
		}
	}
}

// One client's answer reached another through the cache, and autopath went round the ACL (coredns#1139, #8289, #8290).
func TestTheCacheCarriesNoAnswerToAnotherClient(t *testing.T) {
	red := testdns.Start(t, testdns.Zone("a.own.test. 60 A 192.0.2.11", "b.own.test. 60 A 192.0.2.12"))
	blue := testdns.Start(t, testdns.Zone("a.own.test. 60 A 192.0.2.21", "c.own.test. 60 A 192.0.2.23"))
	s := tenantStart(t, 0, tenantBlock("cache\nautopath @kubernetes\nacl new.example.test {\nblock net 127.0.1.2\n}"), "--tenancy", "enforce")
	s.allowLoopback(red, blue)
	s.setPolicy("red", fmt.Sprintf(`{"stubDomains":[{"domain":"own.test","servers":[%q]}]}`, red.Addr))
	s.setPolicy("blue", fmt.Sprintf(`{"blocked":["www.example.test"],"stubDomains":[{"domain":"own.test","servers":[%q]}]}`, blue.Addr))
	s.Await("a.own.test A BLUE => NOERROR 192.0.2.21")
	s.Check(strings.Repeat(`
		a.own.test A INFRA => NXDOMAIN
		a.own.test A RED => NOERROR 192.0.2.11
		a.own.test A BLUE => NOERROR 192.0.2.21
		b.own.test A BLUE => NXDOMAIN
		b.own.test A RED => NOERROR 192.0.2.12
		c.own.test A BLUE => NOERROR 192.0.2.23
		c.own.test A RED => NXDOMAIN
		www.example.test A RED => NOERROR 192.0.2.1
		www.example.test A BLUE => NXDOMAIN
		www.example.test.red.svc.Z A RED => NOERROR www.example.test. 192.0.2.1
		www.example.test.blue.svc.Z A BLUE => NXDOMAIN
		new.example.test A RED => NOERROR 192.0.2.2
		new.example.test A BLUE => REFUSED
		new.example.test.blue.svc.Z A BLUE => REFUSED`, 2))
	if s.Metric("coredns_cache_hits_total") == 0 {
		t.Error("the cache had no part in this")
	}
}

// Autopath took the wrong Pod for a reused address or a node's, and replicas disagreed (coredns#2842, #3765, #7179).
func TestAutopathGuessesAtNobody(t *testing.T) {
	s := tenantStart(t, 0, tenantBlock("autopath @kubernetes"), "--tenancy", "enforce")
	s.Check(`
		www.example.test.blue.svc.Z A HEIR => NOERROR www.example.test. 192.0.2.1
		www.example.test.red.svc.Z A HEIR => NXDOMAIN
		web.red.svc.Z A HEIR => NXDOMAIN
		www.example.test.infra.svc.Z A NODE => NXDOMAIN
		www.example.test.infra.svc.Z A FINISHED => NXDOMAIN
		www.example.test.infra.svc.Z A TWINS => NXDOMAIN`)

	// A replica that does not know the Pod yet must not deny what the other answers.
	ahead := tenantStart(t, 0, tenantBlock("autopath @kubernetes"), "--tenancy", "enforce")
	ahead.addPod("red", "first", "NEW")
	ahead.Check("www.example.test.red.svc.Z AAAA NEW => NOERROR")
	s.Check("www.example.test.red.svc.Z A NEW => SERVFAIL\nwww.example.test.red.svc.Z AAAA NEW => SERVFAIL")

	plain := tenantStart(t, 0, tenantBlock(""), "--tenancy", "enforce")
	plain.Check("www.example.test.red.svc.Z A RED => NXDOMAIN")
}
