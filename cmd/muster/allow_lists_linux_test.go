package main_test

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"musterdns.io/muster/internal/test/testcluster"
	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testmuster"
)

func TestAllowListsHoldOnAgentsAndFromSnapshots(t *testing.T) {
	c := startCluster(t, testcluster.Options{})
	for _, plural := range []string{"dnspolicies", "clusterdnspolicies"} {
		c.apply(t, string(fileText(t, "../../deploy/crds/musterdns.io_"+plural+".yaml")))
	}
	label := func(namespace, trust string) {
		c.apply(t, "{apiVersion: v1, kind: Namespace, metadata: {name: "+namespace+", labels: {trust: "+trust+"}}}")
	}
	label("shop", "full")
	label("blog", "full")
	c.apply(t, strings.ReplaceAll(policyPods(), "nodeName: node", "nodeName: n1"))
	outside, files, certs := testdns.Start(t, testdns.Address("192.0.2.1", 60)), t.TempDir(), mirrorCerts(t)
	replicaArgs := []string{"--upstream", outside.Addr.String(), "--snapshot", filepath.Join(files, "replica"), "--kubeconfig", c.Kubeconfig}
	replica := testmuster.Start(t, asReplica(certs, replicaArgs...)...)
	agentArgs := append(asAgent(certs, replica), "--upstream", outside.Addr.String(), "--snapshot", filepath.Join(files, "agent"))
	servers := []*testmuster.Process{replica, testmuster.Start(t, agentArgs...)}
	await := func(lines string) {
		t.Helper()
		for _, m := range servers {
			testmuster.Eventually(t, func() error { return policyVerify(m.Addr, lines) })
		}
	}

	// The servers read no Pods until now.
	c.apply(t, `{apiVersion: musterdns.io/v1alpha1, kind: ClusterDNSPolicy, metadata: {name: p},
		spec: {namespaceSelector: {matchLabels: {trust: none}}, allowed: [ok.test], blocked: [bad.ok.test]}}`)
	await("nowhere other.test A => SERVFAIL\nnowhere ok.test A => 192.0.2.1\nshop other.test A => 192.0.2.1\nshop bad.ok.test A => 192.0.2.1")
	label("shop", "none")
	const common = "shop a.ok.test A => 192.0.2.1\nblog other.test A => 192.0.2.1\nblog bad.ok.test A => 192.0.2.1\nshop kubernetes.default.svc.cluster.local A => 10.96.0.1\n"
	await(common + "shop other.test A => NXDOMAIN\nshop bad.ok.test A => NXDOMAIN")

	own := "{apiVersion: musterdns.io/v1alpha1, kind: DNSPolicy, metadata: {name: p, namespace: shop}, spec: {allowed: []}}"
	c.apply(t, own)
	await("shop a.ok.test A => NXDOMAIN\nblog a.ok.test A => 192.0.2.1")
	c.remove(t, own)
	await(common + "shop secret.test A => NXDOMAIN")

	// A new process writes its snapshot as soon as it has synced.
	stop(t, servers[1], replica)
	for _, name := range []string{"replica", "agent"} {
		if err := os.Remove(filepath.Join(files, name)); err != nil && !os.IsNotExist(err) {
			t.Fatal(err)
		}
	}
	replica = testmuster.Start(t, asReplica(certs, replicaArgs...)...)
	agentArgs = append(asAgent(certs, replica), "--upstream", outside.Addr.String(), "--snapshot", filepath.Join(files, "agent"))
	servers = []*testmuster.Process{replica, testmuster.Start(t, agentArgs...)}
	for _, m := range servers {
		m.AwaitLog("wrote the snapshot")
	}
	stop(t, servers[1], replica)
	c.StopAPIServer()
	servers = []*testmuster.Process{testmuster.Launch(t, append(replicaArgs, "--http", "localhost:0")...), testmuster.Launch(t, agentArgs...)}
	await("shop a.ok.test A => 192.0.2.1\nblog other.test A => 192.0.2.1") // before the snapshot's names are served
	servers[0].AwaitStatus("/ready", http.StatusOK)
	await(common + "shop secret.test A => SERVFAIL\nnowhere secret.test A => SERVFAIL")
	for _, q := range outside.Queries() {
		if q.Name() == "secret.test." {
			t.Error("a name outside the list reached the upstream")
		}
	}
}

func TestTheAllowListGuidesExample(t *testing.T) {
	var objects string
	for _, example := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(fileText(t, "../../docs/guides/allow-lists.md"), -1) {
		objects += "---\n" + strings.ReplaceAll(string(example[1]), ": lab\n", ": shop\n")
	}
	outside := testdns.Start(t, testdns.Address("192.0.2.1", 60))
	m := testmuster.Start(t, "--manifests", manifests(t, policyPods()+objects), "--upstream", outside.Addr.String())
	if err := policyVerify(m.Addr, "shop pypi.org A => 192.0.2.1\nshop secret.example.net A => NXDOMAIN\nblog secret.example.net A => 192.0.2.1"); err != nil {
		t.Error(err)
	}
	if n := m.Metric("muster_policy_problems"); n > 0 {
		t.Errorf("the example has %v problems", n)
	}
}
