package policy

import (
	"fmt"
	"runtime"
	"testing"

	"musterdns.io/muster/internal/forward"
	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

const allowAll = "{allowedServers: [{cidr: 10.20.0.0/24}]}"

func TestPrecedence(t *testing.T) {
	s := compile(t,
		"/allow", allowAll,
		"/all", `{blocked: [bad.test, "*.below.test"], upstreams: [192.0.2.1],
			records: [{name: a.test, type: A, values: [10.0.0.1]}, {name: db.corp.test, type: A, values: [10.0.0.2]}, {name: x.bad.test, type: A, values: [10.0.0.3]}],
			stubDomains: [{domain: other.test, servers: [192.0.2.2]}]}`,
		"a/own", `{blocked: [mine.other.test], upstreams: [10.20.0.1], aliases: [{name: bad.test, service: web}],
			records: [{name: a.test, type: TXT, values: [hi]}, {name: "*.w.corp.test", type: A, values: [10.0.1.1]}, {name: corp.test, type: A, values: [10.0.1.2]}],
			stubDomains: [{domain: corp.test, servers: [10.20.0.2]}, {domain: deep.w.corp.test, servers: [10.20.0.3]}, {domain: y.bad.test, servers: [10.20.0.3]}]}`)
	checkProblems(t, s)
	check(t, s, `
		a bad.test A => NXDOMAIN
		a y.bad.test AAAA => NXDOMAIN
		? x.bad.test A => NXDOMAIN
		? x.y.below.test A => NXDOMAIN
		? below.test A => ClusterDNSPolicy all spec.upstreams
		? notbad.test A => ClusterDNSPolicy all spec.upstreams
		a mine.other.test A => NXDOMAIN
		b mine.other.test A => ClusterDNSPolicy all spec.stubDomains[0]
		a other.test A => ClusterDNSPolicy all spec.stubDomains[0]
		a a.test A => NOERROR
		b A.Test A => NOERROR | A 10.0.0.1
		a db.corp.test A => DNSPolicy a/own spec.stubDomains[0]
		b db.corp.test A => NOERROR | A 10.0.0.2
		a corp.test A => NOERROR | A 10.0.1.2
		a w.corp.test A => DNSPolicy a/own spec.stubDomains[0]
		a x.y.w.corp.test A => NOERROR | A 10.0.1.1
		a x.deep.w.corp.test A => DNSPolicy a/own spec.stubDomains[1]
		a below.a.test A => DNSPolicy a/own spec.upstreams
		a . NS => DNSPolicy a/own spec.upstreams`)
	for question, want := range map[string]bool{"else.test A": true, "other.test A": false} {
		if rule, _ := ask(t, s, "a", question); rule.Fallback != want {
			t.Errorf("%s: Fallback is %v", question, rule.Fallback)
		}
	}
}

func TestObjectsMergeByName(t *testing.T) {
	s := compile(t,
		"a/second", `{blocked: [two.test], upstreams: [10.20.0.2], stubDomains: [{domain: s.test, servers: [10.20.0.2]}],
			records: [{name: r.test, type: TXT, values: [late]}, {name: s.test, type: A, values: [10.0.0.2]}]}`,
		"a/first", `{blocked: [one.test], upstreams: [10.20.0.1], stubDomains: [{domain: S.test., servers: [10.20.0.1]}],
			records: [{name: r.test, type: A, values: [10.0.0.1]}]}`,
		"/allow", allowAll)
	checkProblems(t, s,
		"a/second spec.records[0] Conflict DNSPolicy a/first spec.records[0] comes first",
		"a/second spec.stubDomains[0] Conflict", "a/second spec.upstreams Conflict")
	check(t, s, `
		a one.test A => NXDOMAIN
		a two.test A => NXDOMAIN
		a r.test TXT => NOERROR
		a s.test A => NOERROR | A 10.0.0.2
		a x.s.test A => DNSPolicy a/first spec.stubDomains[0]
		a else.test A => DNSPolicy a/first spec.upstreams
		b one.test A => no rule`)
}

func TestClusterNamesAreOutOfReach(t *testing.T) {
	for _, object := range []string{"a/p", "/p"} {
		s := compile(t, "/allow", allowAll, object, `{blocked: [local, svc.cluster.local], upstreams: [10.20.0.1],
			records: [{name: 1.0.96.10.in-addr.arpa, type: PTR, values: [x.test]}, {name: "*.cluster.local", type: A, values: [10.0.0.1]}],
			aliases: [{name: web.b.svc.cluster.local, service: web, serviceNamespace: a}],
			stubDomains: [{domain: Cluster.Local, servers: [10.20.0.1]}, {domain: 10.in-addr.arpa, servers: [10.20.0.1]}]}`)
		var want []string
		for _, field := range []string{"blocked[1]", "records[0]", "records[1]", "aliases[0]", "stubDomains[0]"} {
			want = append(want, s.Problems()[0].Object()+" spec."+field+" CoversCluster")
		}
		checkProblems(t, s, want...)
		check(t, s, `
			a web.b.svc.cluster.local A => no rule
			a cluster.local SOA => no rule
			a 10.96.0.1 PTR => no rule
			a printer.local A => NXDOMAIN`)
		if rule, _ := ask(t, s, "a", "10.20.0.1 PTR"); rule == nil || rule.Field != "spec.stubDomains[1]" {
			t.Errorf("a reverse name outside the ranges has the rule %v", rule)
		}
	}
}

func TestForwardingNeedsAGrant(t *testing.T) {
	const own = `{upstreams: [10.30.0.1], stubDomains: [{domain: ok.test, servers: [10.30.0.1, 10.20.0.1]},
		{domain: port.test, servers: ["10.20.0.1:6379"]}, {domain: six.test, servers: ["[fd00::1]:5353"]}, {domain: corp.test, servers: [10.30.0.1]}]}`
	s := compile(t, "a/p", own, "/p", `{allowedServers: [{cidr: 10.20.0.0/24}, {cidr: "fd00::/64", ports: [5353]}],
		upstreams: [192.0.2.1], stubDomains: [{domain: corp.test, servers: [192.0.2.2]}]}`)
	checkProblems(t, s, "a/p spec.stubDomains[0].servers[0] ServerNotAllowed no ClusterDNSPolicy has 10.30.0.1:53",
		"a/p spec.stubDomains[1].servers[0] ServerNotAllowed", "a/p spec.stubDomains[3].servers[0] ServerNotAllowed", "a/p spec.upstreams[0] ServerNotAllowed")
	check(t, s, `
		a ok.test A => DNSPolicy a/p spec.stubDomains[0]
		a six.test A => DNSPolicy a/p spec.stubDomains[2]
		a x.port.test A => SERVFAIL
		a corp.test A => ClusterDNSPolicy p spec.stubDomains[0]
		a else.test A => SERVFAIL
		b else.test A => ClusterDNSPolicy p spec.upstreams`)
	check(t, Compile(given(t, "a/p", own), options, s), "a ok.test A => SERVFAIL\na else.test A => SERVFAIL")
}

// many returns policies for n namespaces.
func many(t testing.TB, n int) []zone.Policy {
	all := given(t, "/p", "{blocked: [bad.test], allowedServers: [{cidr: 127.0.0.0/8}]}")
	for i := range n {
		all = append(all, given(t, fmt.Sprintf("n%04d/p", i), fmt.Sprintf(`{upstreams: [127.1.%d.%d], blocked: [own.test],
			records: [{name: a.test, type: A, values: [10.0.0.1]}], aliases: [{name: b.test, service: web}]}`, i/250, i%250+1))...)
	}
	return all
}

func TestAChangeCompilesOnlyItsNamespace(t *testing.T) {
	live := options
	live.Forwarder = forward.New(forward.Options{})
	defer live.Forwarder.Close()
	policies, goroutines := many(t, 1000), runtime.NumGoroutine()
	s := Compile(policies, live, nil)
	if grown := runtime.NumGoroutine() - goroutines; grown > 0 {
		t.Errorf("%d goroutines were started", grown)
	}
	if Compile(policies, live, s) != s {
		t.Error("the same policies gave a new set")
	}
	policies[0].Spec = `{"blocked":["worse.test"],"allowedServers":[{"cidr":"127.0.0.0/8"}]}`
	policies[8].Spec = `{"blocked":["a.test"]}`
	next := Compile(policies, live, s)
	for namespace, sc := range next.namespaces {
		if reused := sc == s.namespaces[namespace]; reused == (namespace == "n0007") || sc.owner != s.namespaces[namespace].owner {
			t.Errorf("%s: reused is %v", namespace, reused)
		}
	}
	check(t, next, "n0007 a.test A => NXDOMAIN\nn0008 worse.test A => NXDOMAIN")
	check(t, s, "n0007 a.test A => NOERROR | A 10.0.0.1")

	live.Domains = []wire.Name{wire.MustName("k8s.test")}
	check(t, Compile(policies, live, next), "n0001 b.test A => NOERROR | CNAME web.n0001.svc.k8s.test.")
}

func TestEmptySets(t *testing.T) {
	for s, want := range map[*Set][2]bool{
		nil:        {true, false},
		compile(t): {true, false},
		compile(t, "/p", allowAll, "a/default", "{client: {}}", "b/p", ""): {true, false},
		compile(t, "/p", "{blocked: [a]}"):                                 {false, false},
		compile(t, "a/p", "{blocked: [a]}"):                                {false, true},
	} {
		if got := [2]bool{s.Empty(), s.Namespaced()}; got != want || len(s.Problems()) > 0 {
			t.Errorf("got %v and %v, want %v", got, s.Problems(), want)
		}
		check(t, s, "a else.test A => no rule")
	}
}

func TestAnsweringDoesNotAllocate(t *testing.T) {
	s, buf := Compile(many(t, 3), options, nil), make([]byte, 0, 512)
	for _, question := range []string{"a.test A", "a.test MX", "b.test A", "x.bad.test A", "a.very.long.name.that.is.longer.than.a.small.buffer.test A"} {
		var q wire.Query
		var reply wire.Reply
		packed, _ := cases.Query(question).Pack()
		q.Parse(packed)
		if n := testing.AllocsPerRun(100, func() {
			reply.Reset(buf, &q, 512)
			s.Decide("n0001", q.Name()).Answer(&reply, q.Name(), wire.Asked, q.Type)
		}); n > 0 {
			t.Errorf("%s: %v allocations", question, n)
		}
	}
}

func BenchmarkDecide(b *testing.B) {
	policies := many(b, 1000)
	s := Compile(policies, options, nil)
	for _, text := range []string{"web.shop.svc.cluster.local", "a.test", "www.example.com"} {
		b.Run(text, func(b *testing.B) {
			name := []byte(wire.MustName(text))
			for i := 0; b.Loop(); i++ {
				s.Decide(policies[i*7%len(policies)].Namespace, name)
			}
		})
	}
}

func BenchmarkCompile(b *testing.B) {
	policies := many(b, 1000)
	b.Run("all", func(b *testing.B) {
		for b.Loop() {
			Compile(policies, options, nil)
		}
	})
	b.Run("one", func(b *testing.B) {
		s := Compile(policies[:1000], options, nil)
		for b.Loop() {
			Compile(policies, options, s)
		}
	})
}
