package policy

import (
	"testing"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

func TestTheNamesOfAnUnreadablePartGetSERVFAIL(t *testing.T) {
	for _, bad := range []string{
		"blocked: corp.test", `blocked: "ads.test, corp.test"`, "blocks: [corp.test]", "stubDomains: {corp.test: [10.20.0.1]}",
		"stubDomains: [{domain: corp.test, servers: 10.20.0.1}]", "stubDomain: [{domain: corp.test, servers: [10.20.0.1]}]",
		"stubDomains: [{zone: corp.test, servers: [10.20.0.1]}]", `records: [{name: "*.corp.test", type: CNAME, values: [www.test], ttl: "300"}]`,
		"aliases: [{name: db.corp.test, service: web, port: 80}]",
	} {
		check(t, compile(t, "/p", "{"+bad+"}"), "? db.corp.test A => SERVFAIL\n? www.test A => no rule")
		// Nor does the cluster's rule, or a wider one, answer in its place.
		s := compile(t, "/p", `{allowedServers: [{cidr: 10.20.0.0/24}], records: [{name: db.corp.test, type: A, values: [192.0.2.1]}]}`,
			"a/bad", "{"+bad+"}", "a/good", "{stubDomains: [{domain: test, servers: [10.20.0.1]}]}")
		check(t, s, "a db.corp.test A => SERVFAIL\na www.test A => DNSPolicy a/good spec.stubDomains[0]\nb db.corp.test A => NOERROR | A 192.0.2.1")
	}
}

func TestAPolicyThatIsLeftOutFailsOnlyItsOwnNamespace(t *testing.T) {
	all := given(t, "/p", allowAll, "a/good", "{upstreams: [10.20.0.1], records: [{name: r.test, type: A, values: [192.0.2.1]}]}")
	s := Compile(append(all, Surplus("a", "late").Policy), options, nil)
	check(t, s, "a www.test A => SERVFAIL\na r.test A => NOERROR | A 192.0.2.1\na web.a.svc.cluster.local A => no rule\nb www.test A => no rule")
}

func TestUnreadPoliciesMayCoverAnyOutsideName(t *testing.T) {
	for _, part := range []zone.Unread{zone.UnreadCluster, zone.UnreadNamespaces} {
		if compile(t).Lacking(part).Empty() {
			t.Error("the set is empty")
		}
		check(t, compile(t, "/p", "{blocked: [bad.test]}").Lacking(part), `
			? www.test A => SERVFAIL
			a bad.test A => NXDOMAIN
			a web.a.svc.cluster.local A => no rule
			a 10.96.0.1 PTR => no rule`)
	}
	if !compile(t).Lacking(zone.UnreadPods).Empty() {
		t.Error("Pods matter with no policy")
	}
}

func TestWhatAClientOfAnyNamespaceMayGet(t *testing.T) {
	s := compile(t, "/allow", allowAll, "/p", "{blocked: [bad.corp], records: [{name: r.test, type: A, values: [192.0.2.1]}]}",
		"a/p", "{blocked: [ads.example.com], stubDomains: [{domain: corp, servers: [10.20.0.1]}, {domain: 10.in-addr.arpa, servers: [10.20.0.1]}]}",
		"greedy/p", `{blocked: [com, "*.co.uk", local], upstreams: [10.20.0.1]}`).Lacking(zone.UnreadPods)
	for name, want := range map[string]string{
		"db.corp": "a/p", "x.ads.example.com": "a/p", "1.0.20.10.in-addr.arpa": "a/p", "bad.corp": "p", "r.test": "p",
		"www.example.com": "", "example.co.uk": "", "1.0.96.10.in-addr.arpa": "", "web.a.svc.cluster.local": "",
	} {
		got := ""
		if rule := s.DecideForAny([]byte(wire.MustName(name))); rule != nil {
			got = rule.Object()
		}
		if got != want {
			t.Errorf("%s has the rule of %q, want %q", name, got, want)
		}
	}
}
