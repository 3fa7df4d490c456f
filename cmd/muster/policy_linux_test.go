package main_test

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/miekg/dns"
	rbacv1 "k8s.io/api/rbac/v1"

	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testcluster"
	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testmuster"
)

// policyClients are addresses that only Linux has on its loopback.
var policyClients = map[string]string{"shop": "127.0.7.1", "blog": "127.0.7.2", "nowhere": "127.0.7.3"}

func policyPods() string {
	return runningPod("shop", "client", policyClients["shop"], "") + runningPod("blog", "client", policyClients["blog"], "")
}

// policyVerify takes lines of NAMESPACE NAME TYPE => RESULT, which is the last record's data, NODATA or a code.
func policyVerify(server, lines string) (failures error) {
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		asked, want, _ := strings.Cut(strings.TrimSpace(line), " => ")
		namespace, question, _ := strings.Cut(asked, " ")
		ip := net.ParseIP(policyClients[namespace])
		for _, local := range []net.Addr{&net.UDPAddr{IP: ip}, &net.TCPAddr{IP: ip}} {
			client := dns.Client{Net: local.Network(), Timeout: testmuster.Timeout, Dialer: &net.Dialer{LocalAddr: local}}
			reply, _, err := client.Exchange(cases.Query(question), server)
			got := "NODATA"
			switch {
			case err != nil:
				got = err.Error()
			case reply.Rcode != dns.RcodeSuccess:
				got = dns.RcodeToString[reply.Rcode]
			case len(reply.Answer) > 0:
				got = dns.Field(reply.Answer[len(reply.Answer)-1], 1)
			}
			if got != want {
				failures = errors.Join(failures, fmt.Errorf("%s over %s: got %s, want %s", asked, local.Network(), got, want))
			}
		}
	}
	return failures
}

func TestThePolicyManualsExample(t *testing.T) {
	page, err := os.ReadFile("../../docs/guides/policies.md")
	if err != nil {
		t.Fatal(err)
	}
	var objects, lines string
	for _, example := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(page, -1) {
		objects += "---\n" + string(example[1])
	}
	for _, row := range regexp.MustCompile("(?m)^\\| `(shop|blog)` \\| `(.*?)` \\| `(.*?)` \\|").FindAllSubmatch(page, -1) {
		lines += fmt.Sprintf("%s %s => %s\n", row[1], row[2], row[3])
	}
	if strings.Count(lines, "\n") < 9 {
		t.Fatalf("the table of answers was not found: %s", lines)
	}
	company, own := testdns.Start(t, testdns.Address("10.20.2.53", 60)), testdns.Start(t, testdns.Address("10.20.2.54", 60))
	objects = strings.NewReplacer(`"10.20.0.53:53"`, company.Addr.String(), `"10.20.0.54:53"`, own.Addr.String(),
		"10.20.0.0/24, ports: [53]", fmt.Sprintf("127.0.0.1/32, ports: [%d]", own.Addr.Port())).Replace(objects)
	if strings.Count(objects, "servers: [") != strings.Count(objects, "servers: [127.0.0.1:")+strings.Count(objects, "nameservers: [") || strings.Contains(objects, "upstreams:") {
		t.Fatalf("a server of the example is not the test's own:\n%s", objects)
	}
	outside := testdns.Start(t, testdns.Address("192.0.2.1", 60))
	m := testmuster.Start(t, "--manifests", manifests(t, policyPods()+objects), "--upstream", outside.Addr.String())
	if err := policyVerify(m.Addr, lines); err != nil {
		t.Error(err)
	}
	if n := m.Metric("muster_policy_problems"); n > 0 || outside.Count() > 0 {
		t.Errorf("the example has %v problems, and %d queries went to the default upstream", n, outside.Count())
	}
}

func TestPoliciesFromAnAPIServer(t *testing.T) {
	c := startCluster(t, testcluster.Options{})
	c.apply(t, "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}\n---\n{apiVersion: v1, kind: Namespace, metadata: {name: blog}}\n"+policyPods())
	outside := testdns.Start(t, testdns.Zone("out.corp.test. 60 A 192.0.2.1", "www.test. 60 A 192.0.2.1"))
	stub := testdns.Start(t, testdns.Zone("in.corp.test. 60 A 192.0.2.2", "1.0.20.10.in-addr.arpa. 60 PTR in.corp.test."))
	m := testmuster.Start(t, "--kubeconfig", c.Kubeconfig, "--upstream", outside.Addr.String())
	await := func(lines string) {
		t.Helper()
		testmuster.Eventually(t, func() error { return policyVerify(m.Addr, lines) })
	}
	const (
		own     = "---\n{apiVersion: musterdns.io/v1alpha1, kind: DNSPolicy, metadata: {name: p, namespace: %s}, spec: {%s}}\n"
		general = "---\n{apiVersion: musterdns.io/v1alpha1, kind: ClusterDNSPolicy, metadata: {name: p}, spec: {%s}}\n"
		// Both are in the cache by the time that the policy comes.
		before = "shop out.corp.test A => 192.0.2.1\nshop in.corp.test A => NXDOMAIN\nshop www.test A => 192.0.2.1"
	)
	await(before)

	var crds string
	for _, plural := range []string{"dnspolicies", "clusterdnspolicies"} {
		text, err := os.ReadFile("../../deploy/crds/musterdns.io_" + plural + ".yaml")
		if err != nil {
			t.Fatal(err)
		}
		crds += string(text)
	}
	c.apply(t, crds+fmt.Sprintf(own, "shop", fmt.Sprintf(`stubDomains: [{domain: corp.test, servers: [%q]},
		{domain: 10.in-addr.arpa, servers: [%[1]q]}, {domain: cluster.local, servers: [%[1]q]}]`, stub.Addr)))
	await("shop out.corp.test A => SERVFAIL\nshop www.test A => 192.0.2.1\nblog out.corp.test A => 192.0.2.1")
	m.AwaitLog("ServerNotAllowed")
	if stub.Count() > 0 {
		t.Error("a server was asked before it was allowed")
	}

	failing := testdns.Start(t, testdns.Rcode(dns.RcodeServerFailure))
	c.apply(t, fmt.Sprintf(general, fmt.Sprintf("blocked: [www.test], allowedServers: [{cidr: 127.0.0.1/32, ports: [%d, %d]}]", stub.Addr.Port(), failing.Addr.Port())))
	await(`
		shop in.corp.test A => 192.0.2.2
		blog in.corp.test A => NXDOMAIN
		shop out.corp.test A => NXDOMAIN
		blog out.corp.test A => 192.0.2.1
		nowhere out.corp.test A => 192.0.2.1
		nowhere www.test A => NXDOMAIN
		shop www.test AAAA => NXDOMAIN
		shop kubernetes.default.svc.cluster.local A => 10.96.0.1
		shop 10.96.0.1 PTR => kubernetes.default.svc.cluster.local.
		shop 10.96.0.9 PTR => NXDOMAIN
		shop 10.20.0.1 PTR => in.corp.test.`)
	for _, q := range stub.Queries() {
		if strings.HasSuffix(q.Name(), "cluster.local.") || strings.HasSuffix(q.Name(), ".96.10.in-addr.arpa.") {
			t.Errorf("the stub server was asked for %s", q.Name())
		}
	}

	c.apply(t, fmt.Sprintf(own, "blog", fmt.Sprintf("upstreams: [%q]", failing.Addr)))
	await("blog out.corp.test A => SERVFAIL\nblog kubernetes.default.svc.cluster.local A => 10.96.0.1\nshop in.corp.test A => 192.0.2.2")

	// The answer that is cached goes with the permission.
	c.apply(t, fmt.Sprintf(general, "blocked: [www.test]"))
	await("shop in.corp.test A => SERVFAIL\nblog out.corp.test A => SERVFAIL\nnowhere out.corp.test A => 192.0.2.1")

	t.Run("what cannot be read", func(t *testing.T) {
		c.apply(t, fmt.Sprintf(general, fmt.Sprintf("blocked: [www.test], allowedServers: [{cidr: 127.0.0.1/32, ports: [%d]}]", stub.Addr.Port())))
		c.remove(t, fmt.Sprintf(own, "blog", ""))
		testUnreadPolicies(t, c)
	})

	c.remove(t, crds)
	await(before)
}

// testUnreadPolicies takes a cluster that blocks www.test, and in which shop has the stub domain corp.test.
func testUnreadPolicies(t *testing.T, c cluster) {
	outside, files, certs := testdns.Start(t, testdns.Address("192.0.2.1", 60)), t.TempDir(), mirrorCerts(t)
	role := func(user string, resources ...string) string {
		kubeconfig, err := c.KubeconfigFor(t.Context(), user, rbacv1.PolicyRule{
			APIGroups: []string{"*"}, Verbs: []string{"list", "watch"}, Resources: append(resources, "services", "namespaces", "endpointslices"),
		})
		if err != nil {
			t.Fatal(err)
		}
		return kubeconfig
	}
	launch := func(kubeconfig, snapshot string, more ...string) *testmuster.Process {
		if snapshot != "" {
			more = append(more, "--snapshot", filepath.Join(files, snapshot))
		}
		return testmuster.Launch(t, append(more, "--kubeconfig", kubeconfig, "--upstream", outside.Addr.String(), "--admin", "127.0.0.1:0", "--http", "localhost:0")...)
	}
	// It asks from a process's first moment. A query that comes too early may fail, and the upstream shows whether one leaked.
	check := func(m *testmuster.Process, lines string) {
		t.Helper()
		testmuster.Eventually(t, func() error { return policyVerify(m.Addr, lines) })
	}
	explains := func(m *testmuster.Process, name, step string) {
		t.Helper()
		if _, body := m.Get("/explain?from=" + policyClients["shop"] + "&name=" + name); !strings.Contains(body, step) {
			t.Errorf("explain says %s", body)
		}
		reply, err := cases.Exchange("udp", m.Addr, cases.Query(name+" A").SetEdns0(1232, false))
		if err != nil || !strings.Contains(reply.String(), "EDE: 14") {
			t.Errorf("the reply is %v: %v", reply, err)
		}
	}
	const (
		open    = "shop open.test A => 192.0.2.1\n"
		blocked = "shop www.test A => NXDOMAIN\n"
		inside  = "shop kubernetes.default.svc.cluster.local A => 10.96.0.1\n"
	)
	stock, podless := role("stock", "pods"), role("podless", "dnspolicies", "clusterdnspolicies")

	whole := launch(c.Kubeconfig, "whole")
	check(whole, "shop in.corp.test A => 192.0.2.2\n"+blocked+open)
	whole.AwaitLog("wrote the snapshot")
	none := launch(stock, "none")
	check(none, open)
	none.AwaitLog("wrote the snapshot")
	stop(t, whole, none)
	writeFile(t, filepath.Join(files, "revoked"), string(fileText(t, filepath.Join(files, "whole"))))

	revoked := launch(stock, "revoked")
	check(revoked, blocked+"shop in.corp.test A => 192.0.2.2\n"+open)

	replica := launch(podless, "", asReplica(certs)...)
	node := testmuster.Start(t, append(asAgent(certs, replica), "--upstream", outside.Addr.String())...)
	for _, m := range []*testmuster.Process{replica, node} {
		m.AwaitStatus("/ready", http.StatusOK)
		check(m, blocked+open+inside)
	}

	c.StopAPIServer()
	restored, empty, bare, lost := launch(c.Kubeconfig, "whole"), launch(stock, "none"), launch(stock, ""), launch(c.Kubeconfig, "lost")
	check(empty, open)
	check(restored, blocked+open+"blog out.corp.test A => 192.0.2.1")
	check(bare, open)
	bare.AwaitLog("forwarding as if there were no policies")
	check(restored, "shop in.corp.test A => SERVFAIL\nnowhere in.corp.test A => SERVFAIL")
	restored.AwaitStatus("/ready", http.StatusOK)
	check(restored, blocked+open+inside+"shop in.corp.test A => SERVFAIL\nblog out.corp.test A => 192.0.2.1")
	check(lost, "shop in.corp.test A => SERVFAIL\nshop www.test A => SERVFAIL")
	explains(lost, "www.test", "ClusterDNSPolicies have not been read")
	explains(replica, "in.corp.test", "DNSPolicy shop/p spec.stubDomains[0] may apply, but Pods have not been read")
	for _, m := range []*testmuster.Process{replica, node} {
		check(m, "shop in.corp.test A => SERVFAIL")
		awaitGauge(t, m, "muster_policy_unread", aboveZero)
	}

	if err := c.StartAPIServer(t.Context()); err != nil {
		t.Fatal(err)
	}
	for _, m := range []*testmuster.Process{restored, lost} {
		check(m, "shop in.corp.test A => 192.0.2.2\n"+blocked+open)
	}
	for _, q := range outside.Queries() {
		if q.Name() == "in.corp.test." || q.Name() == "www.test." {
			t.Errorf("the default upstream was asked for %s", q.Name())
		}
	}
}
