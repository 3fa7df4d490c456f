//go:build linux

// Package monitoring checks the dashboard and the alerts with a real Prometheus that scrapes a real Muster.
package monitoring

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"maps"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"musterdns.io/muster/internal/certs"
	"musterdns.io/muster/internal/test/testcluster"
	"musterdns.io/muster/internal/test/testmuster"
	"musterdns.io/muster/internal/test/testnode"
)

// forgery claims an address that no controller vouches for.
const forgery = `
apiVersion: v1
kind: Service
metadata: {name: trap, namespace: default}
spec: {clusterIP: None}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: trap, namespace: default, labels: {kubernetes.io/service-name: trap}}
addressType: IPv4
endpoints: [{addresses: [198.51.100.7], hostname: thief}]
`

// faultyPolicy has a rule that cannot be in force.
const faultyPolicy = `{apiVersion: musterdns.io/v1alpha1, kind: ClusterDNSPolicy, metadata: {name: faulty}, spec: {blocked: [db.shop.svc.cluster.local]}}`

// heavySlices are in kube-public, and weigh more than half of 64 MiB.
func heavySlices(t *testing.T) (documents []byte) {
	for n := range 2 {
		slice := discoveryv1.EndpointSlice{
			TypeMeta:    metav1.TypeMeta{APIVersion: "discovery.k8s.io/v1", Kind: "EndpointSlice"},
			ObjectMeta:  metav1.ObjectMeta{Name: fmt.Sprint("heavy-", n), Namespace: "kube-public", Labels: map[string]string{discoveryv1.LabelServiceName: "heavy"}},
			AddressType: discoveryv1.AddressTypeIPv4,
		}
		addr := netip.AddrFrom4([4]byte{10, byte(2 * n), 0, 0})
		for e := range 1000 {
			endpoint := discoveryv1.Endpoint{Hostname: new(fmt.Sprintf("e%d-%060d", n, e))}
			for range 100 {
				addr = addr.Next()
				endpoint.Addresses = append(endpoint.Addresses, addr.String())
			}
			slice.Endpoints = append(slice.Endpoints, endpoint)
		}
		text, err := json.Marshal(slice)
		must(t, err)
		documents = fmt.Appendf(documents, "---\n%s\n", text)
	}
	return documents
}

// An agent needs a network of its own, and Prometheus must be in it.
func TestMain(m *testing.M) {
	for _, name := range []string{"etcd", "kube-apiserver"} { // nothing can be installed from there
		if _, err := testcluster.Program(context.Background(), name); err != nil {
			log.Fatal(err)
		}
	}
	testnode.Main(m)
}

func TestRulesLoad(t *testing.T) {
	if out, err := exec.Command("promtool", "check", "rules", "alerts.yaml").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

// impatient takes the waits out of the rules, which are otherwise the shipped ones. The short windows keep a long healthy start from diluting a fault.
func impatient(rules string) string {
	return strings.NewReplacer(" > 600", " > 10", "[5m]", "[30s]").Replace(regexp.MustCompile(`(?m)^ +for: .*\n`).ReplaceAllString(rules, ""))
}

// alerts are those of one Prometheus.
type alerts struct {
	prom prometheus
	seen map[string]bool
}

// fire waits for each, given as NAME or NAME/JOB.
func (a alerts) fire(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		testmuster.Eventually(t, func() error {
			firing := a.prom.firing(t)
			alert, ok := firing[name]
			if !ok {
				return fmt.Errorf("%s does not fire; these do: %v", name, slices.Sorted(maps.Keys(firing)))
			}
			if says := alert.Annotations["description"]; says == "" || strings.Contains(says, "<") || strings.Contains(says, "  ") || says[0] == ' ' {
				t.Errorf("%s says %q", name, says)
			}
			a.seen[alert.Labels["alertname"]] = true
			return nil
		})
	}
}

// quiet waits until none fires whose NAME/JOB ends so.
func (a alerts) quiet(t *testing.T, suffix string) {
	t.Helper()
	testmuster.Eventually(t, func() error {
		for name := range a.prom.firing(t) {
			// The short limit on the data's age is for the outage. An idle watch passes it too.
			if strings.HasSuffix(name, suffix) && !strings.HasPrefix(name, "MusterDataStale") {
				return fmt.Errorf("a healthy server raises %s", name)
			}
		}
		return nil
	})
}

// TestAlertsAndDashboard starts from a healthy replica and agent, and then breaks one thing after another in each.
func TestAlertsAndDashboard(t *testing.T) {
	rules, host := readFile(t, "alerts.yaml"), testnode.Here(t).Host
	cluster, err := testcluster.Start(t.Context(), testcluster.Options{})
	must(t, err)
	defer cluster.Stop()
	for _, file := range []string{"../base/role.yaml", "../crds/musterdns.io_clusterdnspolicies.yaml", "../crds/musterdns.io_dnspolicies.yaml"} {
		must(t, cluster.Apply(t.Context(), []byte(readFile(t, file))))
	}
	must(t, cluster.Apply(t.Context(), []byte(faultyPolicy)))
	pods := discovery{cluster, t.TempDir()}
	pods.addPod(t, "../base/deployment.yaml", "replica", "127.0.0.1")
	prom := startPrometheus(t, impatient(rules), pods.jobs(t))
	a := alerts{prom, map[string]bool{}}
	a.fire(t, "MusterDown", "MusterReplicaDown")

	certsDir, state := t.TempDir(), filepath.Join(t.TempDir(), "state")
	must(t, os.Mkdir(state, 0o700))
	ca, err := certs.NewAuthority(time.Now())
	must(t, err)
	must(t, ca.WriteDir(certsDir, time.Now(), 24*time.Hour))
	testmuster.Binary(t) // which is built without the limit
	t.Setenv("GOMEMLIMIT", "64MiB")
	mirror, agentAddr := freeAddr(t), freeAddr(t)
	replica := startResolver(t, "muster", freeAddr(t), "--kubeconfig", cluster.Kubeconfig,
		"--mirror-listen", mirror, "--mirror-certs", certsDir, "--tenancy", "audit", "--grpc", "127.0.0.1:0")
	replica.AwaitLog("] synced")
	agent := startResolver(t, "muster-node", agentAddr, "--listen", agentAddr,
		"--mirror", mirror, "--mirror-certs", certsDir, "--intercept", testnode.Service4, "--snapshot", filepath.Join(state, "snapshot"))
	agent.AwaitLog("wrote the snapshot")
	agent.AwaitLog("intercepting address=")
	a.fire(t, "MusterAgentsNotScraped")

	// One process stands for a node of each family.
	pods.addPod(t, "../components/node-local/daemonset.yaml", "ipv4", "127.0.0.1")
	pods.addPod(t, "../components/node-local/daemonset.yaml", "ipv6", "::1")
	testmuster.Eventually(t, func() error {
		_, err := prom.query(`sum(up{job="muster-node"}) == 2 and count(up{job="muster"}) == 1`)
		return err
	})
	a.fire(t, "MusterMirrorCertificateExpiring/muster", "MusterMirrorCertificateExpiring/muster-node")
	must(t, ca.WriteDir(certsDir, time.Now(), 365*24*time.Hour))
	askSteadily(t, replica.addr)
	askSteadily(t, agent.addr)
	checkDashboard(t, prom)
	a.quiet(t, "")

	agent.breakResolving(t, a)
	a.quiet(t, "/muster")
	replica.breakResolving(t, a)

	host.Run("", "ip", "link", "add", "kube-ipvs0", "type", "bridge")
	a.fire(t, "MusterAgentsCannotIntercept")
	testmuster.Eventually(t, func() error { // It would fire now, if it did not yield to the alert that names the cause.
		_, err := prom.query("avg_over_time(muster_node_intercepting[30s]) < 0.7")
		return err
	})
	if firing := prom.firing(t); firing["MusterAgentStandsAside"].State != "" || firing["MusterAgentsCannotIntercept"].Labels["state"] != "ipvs" {
		t.Errorf("under IPVS these fire: %v", firing)
	}
	host.Run("", "ip", "link", "delete", "kube-ipvs0")
	testmuster.Eventually(t, func() error {
		_, err := prom.query("muster_node_intercepting == 1")
		return err
	})

	host.Nft("delete table inet muster")
	a.fire(t, "MusterAgentRulesChanged")
	must(t, os.Rename(state, state+".away"))
	must(t, cluster.Apply(t.Context(), []byte(forgery)))
	a.fire(t, "MusterPTRClaimsRefused", "MusterSnapshotNotWritten")
	must(t, os.Rename(state+".away", state))

	must(t, cluster.Apply(t.Context(), heavySlices(t)))
	a.fire(t, "MusterNamespaceDropped")
	if dropped := prom.firing(t)["MusterNamespaceDropped"]; dropped.Labels["namespace"] != "kube-public" || !strings.Contains(dropped.Annotations["description"], "kube-public") {
		t.Errorf("the alert does not name the namespace: %v", dropped)
	}

	cluster.StopAPIServer()
	a.fire(t, "MusterDataStale/muster", "MusterDataStale/muster-node")
	replica.kill()
	a.fire(t, "MusterDown") // although agents are up
	agent.kill()
	a.fire(t, "MusterAgentDown")

	replica.args = append(replica.args, "--snapshot", filepath.Join(state, "missing"))
	replica.start(t)
	agent.start(t)
	a.fire(t, "MusterNotSynced/muster", "MusterNotSynced/muster-node", "MusterPoliciesUnread/muster")
	writeFile(t, filepath.Join(certsDir, "client", certs.KeyName), "")
	a.fire(t, "MusterMirrorDown", "MusterMirrorCertificateBroken", "MusterSnapshotInUse", "MusterAgentStandsAside")

	replica.kill()
	agent.kill()
	must(t, cluster.StartAPIServer(t.Context()))
	t.Run("same-node", func(t *testing.T) { testSameNode(t, host, cluster, a.seen) })

	for _, match := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(rules, -1) {
		if !a.seen[match[1]] {
			t.Errorf("nothing here makes %s fire", match[1])
		}
	}
}
