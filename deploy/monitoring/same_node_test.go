//go:build linux

package monitoring

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"musterdns.io/muster/internal/certs"
	"musterdns.io/muster/internal/test/testcluster"
	"musterdns.io/muster/internal/test/testmuster"
	"musterdns.io/muster/internal/test/testnode"
)

// dnsService has a replica and two agents.
const dnsService = `---
{apiVersion: v1, kind: Service, metadata: {name: kube-dns, namespace: kube-system},
  spec: {clusterIP: 10.9.0.10, selector: {k8s-app: kube-dns}, ports: [{name: dns, port: 53, protocol: UDP}]}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: kube-dns
  namespace: kube-system
  labels: {kubernetes.io/service-name: kube-dns, endpointslice.kubernetes.io/managed-by: endpointslice-controller.k8s.io}
addressType: IPv4
ports: [{name: dns, port: 53, protocol: UDP}]
endpoints: [{addresses: [10.9.0.1]}, {addresses: [10.9.0.2]}, {addresses: [10.9.0.3]}]
`

// byLabel is a job that finds every pod with k8s-app=kube-dns, as kube-prometheus-stack's does.
const byLabel = `
scrape_configs:
- job_name: coredns
  static_configs:
  - {targets: ["10.9.0.1:9153"], labels: {pod: muster-5d8c-x}}
  - {targets: ["10.9.0.2:9153"], labels: {pod: muster-node-a}}
  - {targets: ["10.9.0.3:9153"], labels: {pod: muster-node-b}}
`

// testSameNode watches the agents of deploy/same-node with the shipped jobs, and with one that takes them for replicas.
func testSameNode(t *testing.T, host *testnode.Namespace, cluster *testcluster.Cluster, seen map[string]bool) {
	host.Run("address add 10.9.0.2/32 dev lo\nroute add local 10.9.0.0/24 dev lo src 10.9.0.2\n", "ip", "-batch", "-")
	certsDir := t.TempDir()
	ca, err := certs.NewAuthority(time.Now())
	must(t, err)
	must(t, ca.WriteDir(certsDir, time.Now(), 365*24*time.Hour))
	start := func(ip string, args ...string) *testmuster.Process {
		p := testmuster.Launch(t, append(args, "--listen", ip+":53", "--http", ip+":9153", "--mirror-certs", certsDir, "--upstream", "10.9.0.4")...)
		p.AwaitStatus("/ready", http.StatusOK)
		return p
	}
	startAgent := func(ip string) *testmuster.Process {
		return start(ip, "--same-node", "--node-name", "node-"+ip, "--dns-service", "10.9.0.10", "--mirror", "10.9.0.1")
	}
	replica := start("10.9.0.1", "--manifests", writeFile(t, filepath.Join(t.TempDir(), "cluster.yaml"), dnsService), "--mirror-listen", "10.9.0.1:9156")
	startAgent("10.9.0.2")
	other := startAgent("10.9.0.3")

	for _, name := range []string{"replica", "ipv4", "ipv6"} {
		must(t, cluster.Delete(t.Context(), fmt.Appendf(nil, "apiVersion: v1\nkind: Pod\nmetadata: {name: %s, namespace: kube-system}", name)))
	}
	pods, rules := discovery{cluster, t.TempDir()}, impatient(readFile(t, "alerts.yaml"))
	pods.addPod(t, "../base/deployment.yaml", "replica", "10.9.0.1")
	pods.addPod(t, "../components/same-node/daemonset.yaml", "muster-node-a", "10.9.0.2")
	pods.addPod(t, "../components/same-node/daemonset.yaml", "muster-node-b", "10.9.0.3")
	shipped, mixed := alerts{startPrometheus(t, rules, pods.jobs(t)), seen}, alerts{startPrometheus(t, rules, byLabel), seen}
	testmuster.Eventually(t, func() error {
		_, err := shipped.prom.query(`count(up) == 3 and sum(up{job="muster"}) == 1 and sum(up{job="muster-node"}) == 2`)
		return err
	})
	both := []alerts{shipped, mixed}
	fire := func(name string) {
		t.Helper()
		for _, a := range both {
			a.fire(t, name)
		}
	}
	for _, a := range both {
		a.quiet(t, "")
	}

	host.Nft("table ip proxy { chain out { type nat hook output priority 0; ip daddr 10.9.0.10 dnat to 10.9.0.3; }; }")
	fire("MusterTrafficNotLocal")
	host.Nft("table ip fault { chain out { type filter hook output priority 0; ip daddr 10.9.0.3 udp dport 53 drop; }; }")
	fire("MusterAgentUnanswered")

	other.Signal(syscall.SIGKILL)
	fire("MusterAgentDown")
	for _, a := range both {
		if firing := a.prom.firing(t); firing["MusterReplicaDown"].State != "" || firing["MusterAgentStandsAside"].State != "" {
			t.Errorf("for the loss of an agent these fire: %v", firing)
		}
	}
	replica.Signal(syscall.SIGKILL)
	fire("MusterDown") // although an agent is up
}

// A real agent takes a minute to report not_endpoint, so this gives the shipped rule its samples.
func TestEachStateThatIsNotLocalHasItsAdvice(t *testing.T) {
	rules, err := filepath.Abs("alerts.yaml")
	must(t, err)
	test := fmt.Sprintf(`
rule_files: [%q]
tests:
- interval: 1m
  input_series:
  - {series: 'muster_node_state{job="j", instance="a", state="not_endpoint"}', values: 1x20}
  - {series: 'muster_node_state{job="j", instance="b", state="not_endpoint"}', values: 1x20}
  - {series: 'muster_node_state{job="j", instance="c", state="not_endpoint"}', values: 0x20}
  - {series: 'muster_node_state{job="j", instance="c", state="not_local"}', values: 1x20}
  alert_rule_test:
  - {eval_time: 14m, alertname: MusterTrafficNotLocal}
  - eval_time: 16m
    alertname: MusterTrafficNotLocal
    exp_alerts:
    - exp_labels: {job: j, severity: warning, state: not_endpoint}
      exp_annotations:
        summary: &summary Queries leave their nodes, although those have agents. The answers are right.
        description: 2 agents are ready, but are not endpoints of the Service kube-dns. Check its selector, and the agents' labels.
          With the operator, the condition LocalTraffic says why.
    - exp_labels: {job: j, severity: warning, state: not_local}
      exp_annotations:
        summary: *summary
        description: "The proxy on the nodes of 1 agents does not prefer them. Check that the Service kube-dns has
          trafficDistribution: PreferSameNode, and that the proxy follows it, as kube-proxy does from 1.34."
`, rules)
	if out, err := exec.Command("promtool", "test", "rules", writeFile(t, filepath.Join(t.TempDir(), "test.yaml"), test)).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}
