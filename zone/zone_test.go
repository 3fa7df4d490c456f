package zone

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/ptr"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func addrs(texts ...string) (all []netip.Addr) {
	for _, text := range texts {
		all = append(all, netip.MustParseAddr(text))
	}
	return all
}

func ranges(texts ...string) (all ptr.Ranges) {
	for _, text := range texts {
		all = append(all, netip.MustParsePrefix(text))
	}
	return all
}

func newAuthority() *Authority {
	reverse := []wire.Name{wire.MustName("in-addr.arpa"), wire.MustName("ip6.arpa")}
	a := &Authority{Zone: New(), Domains: []wire.Name{wire.MustName("cluster.local")}, Reverse: reverse, Fallthrough: reverse, TTL: 30}
	a.Zone.MarkSynced()
	return a
}

func query(name string, qtype uint16) *wire.Query {
	q := &wire.Query{Type: qtype, Class: dns.ClassINET}
	q.SetName([]byte(wire.MustName(name)))
	return q
}

func ask(a *Authority, name string, qtype uint16, limit int) (*dns.Msg, Outcome) {
	var reply wire.Reply
	q := query(name, qtype)
	reply.Reset(make([]byte, 0, 512), q, limit)
	outcome, _ := a.Answer(&reply, q.Name(), wire.Asked, qtype)
	m := new(dns.Msg)
	if err := m.Unpack(reply.Finish()); err != nil {
		panic(err)
	}
	return m, outcome
}

// check takes lines of cases, where PASSED means that the name is not the cluster's.
func check(t testing.TB, a *Authority, lines string) {
	t.Helper()
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		question, want, _ := strings.Cut(strings.TrimSpace(line), " => ")
		q := cases.Query(question).Question[0]
		reply, outcome := ask(a, q.Name, q.Qtype, wire.MaxMessage)
		got := cases.Summary(reply)
		if outcome == Passed {
			got = "PASSED"
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", question, got, want)
		}
	}
}

func addHeadless(z *Zone, namespace, name string) {
	z.SetService(must(NewService(ServiceSpec{Namespace: namespace, Name: name, Headless: true, Selects: true})))
}

// slice makes a slice of the controller's, with the port http, from endpoints written ADDRESS or ADDRESS=HOSTNAME.
func slice(namespace, name, service string, endpoints ...string) *Slice {
	group := Group{Ports: []Port{{"http", "TCP", 80}}}
	for _, m := range endpoints {
		addr, hostname, _ := strings.Cut(m, "=")
		group.Endpoints = append(group.Endpoints, EndpointSpec{Addr: netip.MustParseAddr(addr), Hostname: hostname})
	}
	return must(NewSlice(SliceSpec{Namespace: namespace, Name: name, Service: service, Managed: true, Groups: []Group{group}}))
}

// bigSlice is the nth hundred endpoints of the Service big.
func bigSlice(n, endpoints int) *Slice {
	var all []string
	for i := n * 100; i < min(n*100+100, endpoints); i++ {
		all = append(all, fmt.Sprintf("10.1.%d.%d=w-%d", i/250, i%250+1, i))
	}
	return slice("a", fmt.Sprint("big-", n), "big", all...)
}

func addBig(z *Zone, endpoints int) {
	for n := range (endpoints + 99) / 100 {
		z.SetSlice(bigSlice(n, endpoints))
	}
	addHeadless(z, "a", "big")
}

func TestBigServicesFillTheReply(t *testing.T) {
	for _, c := range []struct{ endpoints, limit, fit int }{{29, 512, 29}, {30, 512, 29}, {5000, wire.MaxMessage, 4093}} {
		a := newAuthority()
		addBig(a.Zone, c.endpoints)
		reply, _ := ask(a, "big.a.svc.cluster.local", dns.TypeA, c.limit)
		if got := len(slices.Compact(cases.Data(reply.Answer))); got != c.fit || reply.Truncated != (c.fit < c.endpoints) {
			t.Errorf("%d endpoints in %d bytes: %d addresses, truncated %v", c.endpoints, c.limit, got, reply.Truncated)
		}
	}
}

func TestSRVDetails(t *testing.T) {
	a := newAuthority()
	addBig(a.Zone, 6)
	reply, _ := ask(a, "_http._tcp.big.a.svc.cluster.local", dns.TypeSRV, 512)
	if srv := reply.Answer[0].(*dns.SRV); srv.Priority != 0 || srv.Weight != 16 || len(reply.Extra) != 6 || reply.Truncated {
		t.Errorf("got %v", reply)
	}

	// Past 16,383 bytes a pointer cannot reach a target.
	addBig(a.Zone, 600)
	reply, _ = ask(a, "big.a.svc.cluster.local", dns.TypeSRV, wire.MaxMessage)
	if len(reply.Answer) != 600 || len(reply.Extra) != 600 {
		t.Fatalf("got %d records and %d of glue", len(reply.Answer), len(reply.Extra))
	}
	glued := map[string]bool{}
	for _, rr := range reply.Extra {
		glued[rr.Header().Name] = true
	}
	for _, rr := range reply.Answer {
		if srv := rr.(*dns.SRV); !glued[srv.Target] || srv.Weight != 1 {
			t.Fatalf("%v has no glue, or another weight than 1", rr)
		}
	}
}

// An endpoint is in two slices, moves between them, and is relisted, while others come and go.
func TestReadersNeverSeeAGap(t *testing.T) {
	a := newAuthority()
	z := a.Zone
	addBig(z, 5000)
	addHeadless(z, "a", "h")
	z.SetSlice(slice("a", "h-1", "h", "10.2.0.1=w"))

	var stop atomic.Bool
	var readers sync.WaitGroup
	for range 2 {
		readers.Go(func() {
			for again := true; again; again = !stop.Load() && !t.Failed() {
				check(t, a, `
					w.h.a.svc.cluster.local A => NOERROR | A 10.2.0.1
					w.h.a.svc.cluster.local SRV => NOERROR | SRV 80 w.h.a.svc.cluster.local.
					10.2.0.1 PTR => NOERROR | PTR w.h.a.svc.cluster.local.
					w-4999.big.a.svc.cluster.local A => NOERROR | A 10.1.19.250
					a.svc.cluster.local A => NOERROR`)
			}
		})
	}
	for i := range 40 {
		z.SetSlice(slice("a", "h-2", "h", "10.2.0.1=w", fmt.Sprint("10.2.1.", i)))
		z.DeleteSlice("a", "h-1")
		z.SetSlice(bigSlice(i, 100*i+50))
		z.SetPod(must(NewPod(PodSpec{Namespace: "a", Name: "p", Addrs: addrs(fmt.Sprint("10.2.0.", i))})))
		all := []*Slice{slice("a", "h-1", "h", "10.2.0.1=w")}
		for n := 40; n < 50; n++ {
			all = append(all, bigSlice(n, 5000))
		}
		z.ReplaceSlices(all)
	}
	stop.Store(true)
	readers.Wait()
}

func TestAnUnchangedObjectChangesNothing(t *testing.T) {
	z := New()
	load := func() {
		addHeadless(z, "a", "h")
		z.SetSlice(slice("a", "h-1", "h", "10.2.0.1=w"))
		z.ReplaceSlices([]*Slice{slice("a", "h-1", "h", "10.2.0.1=w")})
		z.ReplacePods([]Pod{must(NewPod(PodSpec{Namespace: "a", Name: "p", Addrs: addrs("10.2.0.1")}))})
		z.ReplaceNamespaces([]Namespace{{Name: "a"}})
		z.ReplaceServiceRanges([]ServiceRange{{"r", ranges("10.96.0.0/12")}})
	}
	load()
	before := z.Revision()
	if load(); z.Revision() != before {
		t.Errorf("the revision went from %d to %d", before, z.Revision())
	}
	if got, want := z.Stats(), (Stats{Services: 1, Slices: 1, Namespaces: 1, Pods: 1, Endpoints: 1, Claims: 2}); got != want {
		t.Errorf("the zone holds %+v, want %+v", got, want)
	}
}

func TestNothingIsDeniedBeforeTheFirstSync(t *testing.T) {
	a := newAuthority()
	a.Zone, a.PodRanges = New(), ranges("10.1.0.0/16")
	addBig(a.Zone, 1)
	check(t, a, `
		big.a.svc.cluster.local A => NOERROR | A 10.1.0.1
		w-1.big.a.svc.cluster.local A => SERVFAIL
		a.svc.cluster.local A => SERVFAIL
		cluster.local SOA => SERVFAIL
		10.1.0.1 PTR => SERVFAIL
		nope.a.svc.cluster.local A => SERVFAIL
		10.1.9.9 PTR => SERVFAIL
		example.test A => PASSED`)
	if _, outcome := ask(a, "1.2.0.192.in-addr.arpa", dns.TypePTR, 512); outcome != NotSynced {
		t.Errorf("an address outside the known ranges: got outcome %d, want NotSynced", outcome)
	}
}

func TestReverseZones(t *testing.T) {
	a := newAuthority()
	a.ServiceRanges, a.PodRanges = ranges("10.96.0.64/26"), ranges("10.1.0.0/22")
	a.Zone.SetService(must(NewService(ServiceSpec{Namespace: "kube-system", Name: "kube-dns", ClusterIPs: addrs("10.96.0.74")})))
	check(t, a, `
		10.96.0.74 PTR => NOERROR | PTR kube-dns.kube-system.svc.cluster.local.
		10.96.0.74 TXT => NOERROR
		x.74.0.96.10.in-addr.arpa PTR => NXDOMAIN
		10.96.0.75 PTR => NXDOMAIN
		10.96.0.63 PTR => PASSED
		10.1.3.255 PTR => NXDOMAIN
		10.1.4.0 PTR => PASSED
		0.96.10.in-addr.arpa SOA => NOERROR | SOA ns.dns.0.96.10.in-addr.arpa.
		3.1.10.in-addr.arpa NS => NOERROR | NS ns.dns.cluster.local.
		1.10.in-addr.arpa SOA => PASSED
		in-addr.arpa SOA => NOERROR | SOA ns.dns.in-addr.arpa.
		in-addr.arpa TXT => PASSED
		ns.dns.cluster.local A => NOERROR | A 10.96.0.74`)
	reply, _ := ask(a, "9.2.1.10.in-addr.arpa", dns.TypePTR, 512)
	if got := reply.Ns[0].Header().Name; got != "2.1.10.in-addr.arpa." {
		t.Errorf("the denial's SOA is of %s", got)
	}
	if reply, _ := ask(a, "cluster.local", dns.TypeNS, 512); !slices.Equal(cases.Data(reply.Extra), []string{"A 10.96.0.74"}) {
		t.Errorf("the NS has the glue %v", reply.Extra)
	}
}

func TestOptions(t *testing.T) {
	a := newAuthority()
	addBig(a.Zone, 1)
	addHeadless(a.Zone, "b", "h")
	a.Zone.SetSlice(slice("b", "h", "h", "10.2.0.1"))
	literal, err := NewService(ServiceSpec{Namespace: "a", Name: "ip", ExternalName: "192.0.2.1"})
	if !errors.Is(err, errAddressAlias) {
		t.Errorf("got %v", err)
	}
	a.Zone.SetService(literal)
	check(t, a, `
		ip.a.svc.cluster.local A => NXDOMAIN
		a.pod.cluster.local A => NXDOMAIN
		10-1-0-1.a.pod.cluster.local A => NXDOMAIN`)

	a.AddressAliases, a.Pods, a.Only = true, PodsUnchecked, []string{"a", "none"}
	a.Domains = append(a.Domains, wire.MustName("other.test"))
	check(t, a, `
		ip.a.svc.cluster.local A => NOERROR | A 192.0.2.1
		10-1-0-1.none.pod.cluster.local A => NOERROR | A 10.1.0.1
		x.10-1-0-1.a.pod.cluster.local A => NOERROR | A 10.1.0.1
		h.b.svc.cluster.local A => NXDOMAIN
		10.2.0.1 PTR => PASSED
		big.a.svc.other.test SRV => NOERROR | SRV 80 w-0.big.a.svc.other.test.
		10.1.0.1 PTR => NOERROR | PTR w-0.big.a.svc.cluster.local.`)

	a.Only, a.DeclaredOnly, a.Fallthrough = nil, true, []wire.Name{wire.MustName("other.test")}
	a.Zone.SetNamespace(Namespace{Name: "b"})
	check(t, a, `
		h.b.svc.cluster.local A => NOERROR | A 10.2.0.1
		big.a.svc.cluster.local A => NXDOMAIN
		big.a.svc.other.test A => PASSED
		h.b.svc.other.test AAAA => NOERROR`)
}

func TestOddObjects(t *testing.T) {
	for _, spec := range []ServiceSpec{
		{Namespace: "a", Name: "a.b", Headless: true},
		{Namespace: "", Name: "s", Headless: true},
		{Namespace: "a", Name: "s"},
		{Namespace: "a", Name: "s", ClusterIPs: addrs("10.0.0.1", "10.0.0.2")},
		{Namespace: "a", Name: "s", ExternalName: strings.Repeat("x", 64) + ".test"},
	} {
		if s, err := NewService(spec); s != nil || err == nil {
			t.Errorf("%+v is taken", spec)
		}
	}

	a := newAuthority()
	addHeadless(a.Zone, "A", "H")
	s, err := NewSlice(SliceSpec{Namespace: "a", Name: "s", Service: "h", Groups: []Group{{Endpoints: []EndpointSpec{
		{Addr: netip.MustParseAddr("10.1.0.1"), Hostname: "_bad"}, {Addr: netip.MustParseAddr("::ffff:10.1.0.2"), Hostname: "Good"},
	}}}})
	if err == nil || !strings.Contains(err.Error(), "_bad") {
		t.Errorf("got %v", err)
	}
	a.Zone.SetSlice(s)
	check(t, a, "h.a.svc.cluster.local A => NOERROR | A 10.1.0.2\ngood.h.a.svc.cluster.local A => NOERROR | A 10.1.0.2")
}

// Slices of duplicates once made a query, and the audit, cost endpoints times ports, or endpoints squared.
func TestDuplicatesDoNotMultiplyWork(t *testing.T) {
	a := newAuthority()
	addHeadless(a.Zone, "a", "h")
	addHeadless(a.Zone, "b", "h")
	a.Zone.SetSlice(slice("b", "h", "h", "10.1.0.1=owner"))
	var group Group
	for i := range 20_000 {
		group.Ports = append(group.Ports, Port{Name: fmt.Sprint("p", i), Number: 80})
	}
	group.Endpoints = slices.Repeat([]EndpointSpec{{Addr: netip.MustParseAddr("10.1.0.1"), Hostname: "w"}}, 50_000)
	s, err := NewSlice(SliceSpec{Namespace: "a", Name: "h", Service: "h", Groups: []Group{group}})
	if err == nil || !strings.Contains(err.Error(), "only the first 1000") {
		t.Errorf("got %v", err)
	}
	a.Zone.SetSlice(s)

	for question, want := range map[string]string{
		"h.a.svc.cluster.local SRV":           "NOERROR | SRV 80 w.h.a.svc.cluster.local.",
		"w.h.a.svc.cluster.local A":           "NOERROR | A 10.1.0.1",
		"_p1000._tcp.h.a.svc.cluster.local A": "NXDOMAIN",
		"10.1.0.1 PTR":                        "NOERROR | PTR owner.h.b.svc.cluster.local.",
	} {
		check(t, a, question+" => "+want)
	}
	if reply, _ := ask(a, "_p9._tcp.h.a.svc.cluster.local", dns.TypeA, 512); !reply.Truncated {
		t.Errorf("the walk was not cut short: %v", reply)
	}
	if n := len(a.claimsTo(nil, []byte{10, 1, 0, 1})); n != maxClaims+1 {
		t.Errorf("%d claims are heard", n)
	}
	if n := len(slices.Collect(a.Refusals())); n != 50_000 {
		t.Errorf("%d claims are refused", n)
	}
}

func TestExternalAddressesCannotTakeTheClustersPTRs(t *testing.T) {
	a := newAuthority()
	a.PodRanges = ranges("10.2.0.0/16")
	addBig(a.Zone, 1)
	a.Zone.SetService(must(NewService(ServiceSpec{
		Namespace: "b", Name: "evil", ClusterIPs: addrs("10.96.0.2"), ExternalAddrs: addrs("10.1.0.1", "10.2.0.1", "192.0.2.1"),
	})))
	x := &External{Zones: []wire.Name{wire.MustName("ext.test"), wire.MustName("in-addr.arpa")}, Apex: "dns"}
	for addr, want := range map[string]int{"10.1.0.1": 0, "10.2.0.1": 0, "192.0.2.1": 1} {
		var reply wire.Reply
		q := query(must(dns.ReverseAddr(addr)), dns.TypePTR)
		reply.Reset(nil, q, 512)
		if a.AnswerExternal(x, nil, &reply, q.Name(), wire.Asked, q.Type); reply.Count(wire.Answer) != want {
			t.Errorf("%s has %d PTRs", addr, reply.Count(wire.Answer))
		}
	}
}
