package main_test

import (
	"net/netip"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testmuster"
)

func TestDiff(t *testing.T) {
	file := manifests(t, "")
	upstream := testdns.Start(t, testdns.Zone("example.test. 60 A 192.0.2.1", "7.100.51.198.in-addr.arpa. 60 PTR real.test.")).Addr.String()
	diff := func(against string, wantStatus int, wants ...string) {
		t.Helper()
		out, status := execute(t, nil, "diff", "--against", against, "--manifests", file, "--service-cidr", "10.96.0.0/12", "--upstream", upstream)
		for _, want := range wants {
			if !regexp.MustCompile(want).MatchString(out) || status != wantStatus {
				t.Errorf("want status %d and %s, got status %d:\n%s", wantStatus, want, status, out)
			}
		}
	}
	same := testmuster.Start(t, "--manifests", file, "--service-cidr", "10.96.0.0/12", "--upstream", upstream)
	diff(same.Addr, 0, `\d\d+ questions: \d+ the same, 0 different on purpose, 0 unexpected`)

	// A server with CoreDNS's habits: no guard, and NXDOMAIN above a port's name.
	unguarded := testmuster.Start(t, "--manifests", file, "--ptr-guard", "off", "--upstream", upstream)
	relay := testdns.Relay(netip.MustParseAddrPort(unguarded.Addr))
	habits := func(q *testdns.Query) *dns.Msg {
		if strings.HasPrefix(q.Name(), "_tcp.") {
			return q.Deny(dns.RcodeNameError, 30)
		}
		return relay(q)
	}
	old := testdns.Start(t, habits)
	diff(old.Addr.String(), 0, ` 0 unexpected`,
		`add it to --ptr-allow. \(3\)\n(  .*\n)*  198.51.100.7 PTR\n.*PTR outside.trap.mallory.svc.cluster.local.\n    Muster: +PTR real.test.`,
		`  198.51.100.8 PTR\n.*\n    Muster: +NXDOMAIN`,
		`or to somebody else. \(2\)\n(  .*\n)*  10.244.1.21 PTR`,
		`names below it,.*\n(  .*\n)*  _tcp.web.shop.svc.cluster.local. SRV\n.*NXDOMAIN\n    Muster: +NODATA`)

	// A wrong record has no excuse.
	old.Handle(func(q *testdns.Query) *dns.Msg {
		if q.Name() == "db-1.db.shop.svc.cluster.local." {
			return q.Deny(dns.RcodeNameError, 30)
		}
		return habits(q)
	})
	diff(old.Addr.String(), 1, `No known reason.*\n  db-1.db.shop.svc.cluster.local. A\n`, ` 1 unexpected`)

	old.Close()
	diff(old.Addr.String(), 1, `^(\[WARNING.*\n)*muster: .* does not answer`)
}

func TestDiffSaysWhomTenancyAndPoliciesAffect(t *testing.T) {
	const tenants = `apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Namespace, metadata: {name: a, labels: {musterdns.io/tenant: a}}}
- {apiVersion: v1, kind: Namespace, metadata: {name: b, labels: {musterdns.io/tenant: b}}}
- {apiVersion: v1, kind: Service, metadata: {name: web, namespace: a}}
- {apiVersion: v1, kind: Pod, metadata: {name: own, namespace: a}, status: {podIP: 10.244.0.1}}
- {apiVersion: v1, kind: Pod, metadata: {name: other, namespace: b}, status: {podIP: 10.244.0.2}}
`
	const policy = "- {apiVersion: musterdns.io/v1alpha1, kind: DNSPolicy, metadata: {name: p, namespace: a}, spec: {blocked: [example.test]}}\n"
	dir, log := t.TempDir(), ""
	for _, client := range []string{"10.244.0.1", "10.244.0.2"} {
		for _, name := range []string{"web.a.svc.cluster.local.", "www.example.test."} {
			log += `{"client":"` + client + `","name":"` + name + `","type":"A","rcode":"NOERROR"}` + "\n"
		}
	}
	// This client's Pod has gone.
	log += `{"client":"10.244.0.3","name":"web.a.svc.cluster.local.","type":"A","rcode":"NOERROR"}` + "\n" +
		`{"client":"10.244.0.3","name":"typo.a.svc.cluster.local.","type":"A","rcode":"NXDOMAIN"}` + "\n"
	upstream := testdns.Start(t, testdns.Address("192.0.2.1", 60)).Addr.String()
	running := testmuster.Start(t, "--manifests", writeFile(t, filepath.Join(dir, "now.yaml"), tenants), "--upstream", upstream)
	out, status := execute(t, nil, "diff", "--against", running.Addr, "--upstream", upstream, "--tenancy", "enforce", "--pod-cidr", "10.244.0.0/16",
		"--manifests", writeFile(t, filepath.Join(dir, "next.yaml"), tenants+policy), "--queries", writeFile(t, filepath.Join(dir, "log"), log))
	for _, want := range []string{`hides the name.*\n.*: 1, from b/other \(1\)\n  web.a.svc.cluster.local. A`, `DNS policy.*\n.*: 1, from a/own \(1\)\n  www.example.test. A`} {
		if !regexp.MustCompile(want).MatchString(out) || status != 0 {
			t.Errorf("want status 0 and %s, got status %d:\n%s", want, status, out)
		}
	}

	// A server that enforces tenancy already hides the same names.
	same := []string{"--manifests", filepath.Join(dir, "now.yaml"), "--upstream", upstream, "--tenancy", "enforce", "--pod-cidr", "10.244.0.0/16"}
	out, status = execute(t, nil, append([]string{"diff", "--against", testmuster.Start(t, same...).Addr, "--queries", filepath.Join(dir, "log")}, same...)...)
	if !strings.Contains(out, " 0 different on purpose, 0 unexpected") || status != 0 {
		t.Errorf("status %d:\n%s", status, out)
	}
}

func TestDiffOfMultiClusterServices(t *testing.T) {
	t.Parallel()
	serve := func(ip string) []string {
		return []string{"--clusterset-domain", "clusterset.local", "--manifests", writeFile(t, filepath.Join(t.TempDir(), "imports.yaml"),
			"---\n{apiVersion: multicluster.x-k8s.io/v1beta1, kind: ServiceImport, metadata: {name: web}, spec: {type: ClusterSetIP, ips: ["+ip+"], ports: [{name: http, port: 80}]}}")}
	}
	running := testmuster.Start(t, serve("10.97.0.1")...)
	out, status := execute(t, nil, append([]string{"diff", "--against", running.Addr}, serve("10.97.0.2")...)...)
	if !regexp.MustCompile(`web.default.svc.clusterset.local. A\n.* A 10.97.0.1\n.* A 10.97.0.2\n(?s:.*) 1 unexpected`).MatchString(out) || status != 1 {
		t.Errorf("status %d:\n%s", status, out)
	}
}
