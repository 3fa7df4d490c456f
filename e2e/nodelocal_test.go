//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

const linkLocal = "169.254.20.10"

// TestNodeLocal runs deploy/node-local. Each part begins with one agent that intercepts, but for the last.
func TestNodeLocal(t *testing.T) {
	createMirrorSecrets(t)
	create(t, testdata("host.yaml")+"---\n"+testdata("node-local.yaml"))
	t.Cleanup(func() { cleanNodes(t) })
	install(t, render(t, "resources: [deploy/node-local]\ncomponents: [deploy/components/tenancy]\n"), "muster")
	logAgentsOnFailure(t)
	for _, part := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"untracked", testUntracked},
		{"host network", testHostNetwork},
		{"new name", testNewName},
		{"tenancy", testTenancyOnNode},
		{"killed", testKilledAgent},
		{"frozen", testFrozenAgent},
		{"upgrade", testAgentUpgrade},
		{"no replica", testWithoutReplicas},
		{"link-local", testLinkLocal},
	} {
		t.Run(part.name, func(t *testing.T) {
			awaitAgent(t, clientNode)
			awaitAgentMetric(t, clientNode, intercepting(clusterDNS))
			part.run(t)
		})
	}
	t.Run("cleanup", func(t *testing.T) {
		traces := func() string {
			return onHost(t, "busybox", "ip", "rule") + "\n" + onHost(t, "busybox", "ip", "route", "list", "table", "0")
		}
		if before := traces(); !strings.Contains(before, "9253") {
			t.Fatalf("the agent's routes do not show:\n%s", before)
		}
		if said := cleanNodes(t); !strings.Contains(said, "Removed the nftables table") {
			t.Errorf("cleanup said: %s", said)
		}
		if after := traces(); strings.Contains(after, "9253") || strings.Contains(after, linkLocal) {
			t.Errorf("the node still has:\n%s", after)
		}
		must(t, resolves("web", webIP))
	})
}

func testUntracked(t *testing.T) {
	untracked(t, func() {
		checkServesPods(t)
		inPod(t, namespace, "client", "podtool", "pairs", clusterDNS+":53", "web."+namespace+".svc.cluster.local")
		checkNoLoss(t, measureLoad(t, "1000", "both")())
	})
	// The Service's other ports, push among them, still lead to a replica.
	eventually(t, func() error { return prints("OK", "wget", "-qO-", "http://"+clusterDNS+":9153/health") })
}

func testHostNetwork(t *testing.T) {
	flows := newFlows(t, func() { checkHas(t, onHost(t, "getent", "ahostsv4", "web"), webIP) })
	if len(flows) == 0 || slices.ContainsFunc(flows, func(f flow) bool { return f.from == clusterDNS }) {
		t.Errorf("the host's query should take kube-proxy's path, from the node's address: %+v", flows)
	}
}

// testNewName judges the median of three pods, since each pod's start takes both of a small machine's cores.
func testNewName(t *testing.T) {
	const pod = `{apiVersion: v1, kind: Pod, metadata: {name: %[1]s, labels: {app: fresh}}, spec: {hostname: %[1]s, subdomain: fresh, serviceAccountName: client,
  terminationGracePeriodSeconds: 1, containers: [{name: app, image: %[2]q, imagePullPolicy: IfNotPresent, command: [sleep, inf]}]}}`
	race := append([]string{"podtool", "race", "", clusterDNS + ":53"}, addresses(replicas(t), "53")...)
	var lags []time.Duration
	untracked(t, func() {
		for range 3 {
			name := unique()
			race[2] = name + ".fresh." + namespace + ".svc.cluster.local"
			finish := startInPod(t, "client", "denied", race...)
			_, err := kubectl("---\n"+fmt.Sprintf(pod, name, toolsImage), "-n", namespace, "create", "-f", "-")
			must(t, err)
			lag, err := time.ParseDuration(finish())
			must(t, err)
			lags = append(lags, lag)
		}
	})
	system(t, "-n", namespace, "delete", "pods", "--selector=app=fresh", "--wait=false")
	t.Logf("the node had each name %v after the quicker replica", lags)
	if slices.Sort(lags); lags[1] > 20*time.Millisecond {
		t.Error("that is more than 20 ms")
	}
}

func testTenancyOnNode(t *testing.T) {
	untracked(t, func() {
		for tenant, want := range map[string]string{"own": "NOERROR", "other": "NXDOMAIN"} {
			ask := []string{"podtool", "ask", clusterDNS + ":53", "db." + namespace + "-" + tenant + ".svc.cluster.local"}
			checkHas(t, inPod(t, namespace+"-own", "app", ask...), want)
			must(t, prints("NOERROR", ask...)) // the client pod is no tenant's, and sees all
		}
	})
}

func testKilledAgent(t *testing.T) {
	agent := awaitAgent(t, clientNode)
	finish := measureLoad(t, "1000", "both")
	killed, gone := signalAgent(t, agent, "KILL")
	awaitAgentMetric(t, clientNode, intercepting(clusterDNS))
	system(t, "wait", "pod/"+agent.Name, "--for=jsonpath={.status.containerStatuses[0].restartCount}=1", timeoutFlag)
	must(t, finish().OnlyInFlight(killed, gone))
}

func testFrozenAgent(t *testing.T) {
	agent := awaitAgent(t, clientNode)
	finish := measureLoad(t, "1000", "both")
	signalAgent(t, agent, "STOP")
	time.Sleep(7 * time.Second) // by then its clients have given up
	signalAgent(t, agent, "CONT")
	awaitAgentMetric(t, clientNode, intercepting(clusterDNS))
	must(t, finish().AtMostTwoSeconds())
}

func testAgentUpgrade(t *testing.T) {
	old := awaitAgent(t, clientNode)
	untracked(t, func() {
		finish := measureLoad(t, "1000", "both")
		system(t, "rollout", "restart", "daemonset/muster-node")
		system(t, "wait", "--for=delete", "pod/"+old.Name, timeoutFlag)
		checkNoLoss(t, finish())
	})
}

// testWithoutReplicas takes all replicas away, and brings them back without the stream.
func testWithoutReplicas(t *testing.T) {
	selects := func(name string) {
		system(t, "patch", "service/muster-mirror", "--patch", `{"spec": {"selector": {"app.kubernetes.io/name": "`+name+`"}}}`)
	}
	finish := measureLoad(t, "1000", "both")
	selects("nothing")
	system(t, "scale", "deployment/muster", "--replicas=0")
	system(t, "wait", "--for=delete", "pods", replicaLabel, timeoutFlag)
	checkServesPods(t)
	time.Sleep(32 * time.Second) // past the time at which it would stop intercepting
	must(t, resolves("web", webIP))

	system(t, "scale", "deployment/muster", "--replicas=2")
	awaitAgentMetric(t, clientNode, `muster_node_releases_total{reason="stale"} 1`)
	eventually(t, func() error {
		if len(endpointsAsked(t, podIP(t, namespace, "client"), func() { must(t, resolves("web", webIP)) })) == 0 {
			return errors.New("the agent still intercepts")
		}
		return nil
	})
	selects("muster")
	awaitAgentMetric(t, clientNode, intercepting(clusterDNS))
	checkNoLoss(t, finish())
}

func testLinkLocal(t *testing.T) {
	replaceAgents(t, "node-link-local")
	awaitAgentMetric(t, clientNode, intercepting(linkLocal))
	untracked(t, func() { checkHas(t, inPod(t, namespace, "two-servers", "getent", "ahostsv4", "web"), webIP) })
	checkHas(t, onHost(t, "podtool", "ask", linkLocal+":53", "web."+namespace+".svc.cluster.local"), webIP)

	// With the DaemonSet gone, glibc must get to the second server without its timeout, in more lookups than ICMP errors would cover.
	removeAgents(t)
	must(t, prints("REFUSED", "podtool", "ask", linkLocal+":53", "web."+namespace+".svc.cluster.local"))
	start := time.Now()
	out := inPod(t, namespace, "two-servers", append([]string{"getent", "ahostsv4"}, slices.Repeat([]string{"web"}, 100)...)...)
	took := time.Since(start)
	t.Logf("100 lookups by the second server took %s", took.Round(time.Millisecond))
	if got := strings.Count(out, "STREAM"); got != 100 || took >= 5*time.Second {
		t.Errorf("%d lookups passed, and one timeout is 5 s", got)
	}
}
