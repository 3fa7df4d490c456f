package resolver_test

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testserver"
	"musterdns.io/muster/zone"
)

// These are failures that were reported against other servers.

// A headless Service answered for one family (coredns#4202).
func TestADualStackEndpointHasOneSRVWithBothAddresses(t *testing.T) {
	reply, _ := testserver.StartFlags(t, "").Exchange("udp", cases.Query("db-0.db.shop.svc.cluster.local SRV"))
	if glue := cases.Data(reply.Extra); len(reply.Answer) != 1 || !slices.Equal(glue, []string{"A 10.244.1.20", "AAAA fd00:10:244:1::20"}) {
		t.Errorf("got %v", reply)
	}
}

// A zone in capitals matched nothing (coredns#6915).
func TestADomainMayBeConfiguredInCapitals(t *testing.T) {
	f := testserver.StartFlags(t, "", "--domain", "Cluster.LOCAL")
	for _, name := range []string{"Web.shop.SVC.cluster.Local.", "web.shop.svc.cluster.local."} {
		if reply, _ := f.Exchange("udp", cases.Query(name+" A")); len(reply.Answer) != 1 || reply.Answer[0].Header().Name != name {
			t.Errorf("got %v", reply)
		}
	}
}

// A new name stayed NXDOMAIN for as long as a cache held the denial (kubernetes#92559).
func TestADenialEndsWithTheVeryNextQuery(t *testing.T) {
	f := testserver.StartFlags(t, "", "--upstream", testdns.Start(t, testdns.Zone()).Addr.String())
	f.Check("new.a.svc.cluster.local A => NXDOMAIN\n10.1.7.7 PTR => NXDOMAIN")
	added, err := zone.NewService(zone.ServiceSpec{Namespace: "a", Name: "new", ClusterIPs: []netip.Addr{netip.MustParseAddr("10.1.7.7")}})
	if err != nil {
		t.Fatal(err)
	}
	f.Pipeline().Authorities[0].Zone.SetService(added)
	f.Check("new.a.svc.cluster.local A => NOERROR | A 10.1.7.7\n10.1.7.7 PTR => NOERROR | PTR new.a.svc.cluster.local.")
}

// NXDOMAIN for one type makes musl discard the other's answer (coredns#779).
func TestEveryTypeAgreesOnWhetherANameExists(t *testing.T) {
	f := testserver.StartFlags(t, "")
	for name, want := range map[string]int{
		"web.shop": dns.RcodeSuccess, "shop": dns.RcodeSuccess, "_tcp.web.shop": dns.RcodeSuccess, "nope.shop": dns.RcodeNameError,
	} {
		for _, qtype := range []string{"AAAA", "MX", "HTTPS"} {
			reply, _ := f.Exchange("udp", cases.Query(name+".svc.cluster.local "+qtype))
			if reply.Rcode != want || len(reply.Answer) > 0 || len(reply.Ns) != 1 || reply.Ns[0].Header().Rrtype != dns.TypeSOA {
				t.Errorf("got %v", reply)
			}
		}
	}
}

// The first PTR of a pod behind several Services changed (kubernetes#124418), and one in two slices had its records twice.
func TestAPodInSeveralServicesAndSlicesHasEachRecordOnce(t *testing.T) {
	var text string
	add := func(name, clusterIP string, sliceEndpoints ...string) {
		text += fmt.Sprintf("---\n{apiVersion: v1, kind: Service, metadata: {name: %s, namespace: a}, spec: {clusterIP: %s, selector: {a: b}}}\n", name, clusterIP)
		for i, endpoints := range sliceEndpoints {
			text += fmt.Sprintf(`---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: %[1]s-%[2]d, namespace: a,
  labels: {kubernetes.io/service-name: %[1]s, endpointslice.kubernetes.io/managed-by: endpointslice-controller.k8s.io}},
 ports: [{name: sql, port: 5432}], endpoints: [%[3]s]}
`, name, i, endpoints)
		}
	}
	const named = "{addresses: [10.1.0.1], hostname: db-0}"
	add("client", "10.96.5.1", "{addresses: [10.1.0.1]}")
	add("db", "None", named, named)
	add("web", "10.96.5.2", "{addresses: [10.1.0.2]}, {addresses: [10.1.0.3]}")
	add("www", "10.96.5.3", "{addresses: [10.1.0.3]}")

	f := testserver.StartFlags(t, text)
	reply, _ := f.Exchange("udp", cases.Query("10.1.0.1 PTR"))
	if first := cases.Data(reply.Answer[:1])[0]; first != "PTR db-0.db.a.svc.cluster.local." {
		t.Errorf("the first record is %s", first)
	}
	f.Check(`
		10.1.0.1 PTR => NOERROR | PTR 10-1-0-1.client.a.svc.cluster.local. | PTR db-0.db.a.svc.cluster.local.
		10.1.0.2 PTR => NOERROR | PTR 10-1-0-2.web.a.svc.cluster.local.
		10.1.0.3 PTR => NOERROR | PTR 10-1-0-3.web.a.svc.cluster.local. | PTR 10-1-0-3.www.a.svc.cluster.local.
		db.a.svc.cluster.local A => NOERROR | A 10.1.0.1
		_sql._tcp.db.a.svc.cluster.local SRV => NOERROR | SRV 5432 db-0.db.a.svc.cluster.local.`)
}

// Newer transports skipped the checks of the older ones.
func TestQueryChecksAMessageAsTheSocketsDo(t *testing.T) {
	f := testserver.StartFlags(t, "")
	for _, edit := range []func(*dns.Msg){
		func(m *dns.Msg) { m.Opcode = dns.OpcodeUpdate },
		func(m *dns.Msg) { m.Question = slices.Repeat(m.Question, 50) },
		func(m *dns.Msg) { m.IsEdns0().SetVersion(1) },
		func(m *dns.Msg) { m.IsEdns0().Option = []dns.EDNS0{&dns.EDNS0_PADDING{Padding: make([]byte, 9000)}} },
	} {
		query := testserver.EDNS(web, 1232)
		edit(query)
		reply, want := f.Exchange("tcp", query)
		if got, _ := f.Query(t.Context(), testserver.Pack(t, query), netip.MustParseAddrPort("127.0.0.1:1")); reply.Rcode == dns.RcodeSuccess || !slices.Equal(got, want) {
			t.Errorf("got %q, and over TCP %q", got, want)
		}
	}
}
