//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

const linkLocal = "169.254.20.10"

// TestNodeLocal runs deploy/node-local. Each part begins with one agent that intercepts, but for the last.
func TestNodeLocal(t *testing.T) {
	installAgents(t)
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
		{"no centre", testWithoutCentre},
		{"link-local", testLinkLocal},
	} {
		t.Run(part.name, func(t *testing.T) {
			awaitAgent(t)
			awaitIntercepting(t, clusterDNS)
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
		inPod(t, namespace, "client", "agent", "pairs", clusterDNS+":53", "web."+namespace+".svc.cluster.local")
		checkNoLoss(t, measureLoad(t, "1000", "both")())
	})
	// The Service's other ports, push among them, still lead to a central replica.
	eventually(t, func() error { return prints("OK", "wget", "-qO-", "http://"+clusterDNS+":9153/health") })
}

func testHostNetwork(t *testing.T) {
	flows := newFlows(t, func() { checkHas(t, onHost(t, "getent", "ahostsv4", "web"), webIP) })
	if len(flows) == 0 || slices.ContainsFunc(flows, func(flow string) bool { return strings.HasPrefix(flow, "src="+clusterDNS+" ") }) {
		t.Errorf("the host's query should take kube-proxy's path, from the node's address: %q", flows)
	}
}

// testNewName judges the median of three pods, since each pod's start takes both of a small machine's cores.
func testNewName(t *testing.T) {
	const pod = `{apiVersion: v1, kind: Pod, metadata: {name: %[1]s, labels: {app: fresh}}, spec: {hostname: %[1]s, subdomain: fresh, serviceAccountName: client,
  terminationGracePeriodSeconds: 1, containers: [{name: app, image: %[2]q, imagePullPolicy: IfNotPresent, command: [sleep, inf]}]}}`
	race := append([]string{"agent", "race", "", clusterDNS + ":53"}, addresses(replicas(t), "53")...)
	var lags []time.Duration
	untracked(t, func() {
		for range 3 {
			name := unique()
			race[2] = name + ".fresh." + namespace + ".svc.cluster.local"
			finish := startInClient(t, "denied", race...)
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
			ask := []string{"agent", "ask", clusterDNS + ":53", "db." + namespace + "-" + tenant + ".svc.cluster.local"}
			checkHas(t, inPod(t, namespace+"-own", "app", ask...), want)
			must(t, prints("NOERROR", ask...)) // the client pod is no tenant's, and sees all
		}
	})
}

func testKilledAgent(t *testing.T) {
	agent := awaitAgent(t)
	finish := measureLoad(t, "1000", "both")
	killed, gone := signalAgent(t, agent, "KILL")
	awaitIntercepting(t, clusterDNS)
	system(t, "wait", "pod/"+agent.Name, "--for=jsonpath={.status.containerStatuses[0].restartCount}=1", timeoutFlag)
	must(t, finish().OnlyInFlight(killed, gone))
}

func testFrozenAgent(t *testing.T) {
	agent := awaitAgent(t)
	finish := measureLoad(t, "1000", "both")
	signalAgent(t, agent, "STOP")
	time.Sleep(7 * time.Second) // by then its clients have given up
	signalAgent(t, agent, "CONT")
	awaitIntercepting(t, clusterDNS)
	must(t, finish().AtMostTwoSeconds())
}

func testAgentUpgrade(t *testing.T) {
	old := awaitAgent(t)
	untracked(t, func() {
		finish := measureLoad(t, "1000", "both")
		system(t, "rollout", "restart", "daemonset/muster-node")
		system(t, "wait", "--for=delete", "pod/"+old.Name, timeoutFlag)
		checkNoLoss(t, finish())
	})
}

// testWithoutCentre takes all replicas away, and brings them back without the stream.
func testWithoutCentre(t *testing.T) {
	selects := func(name string) {
		system(t, "patch", "service/muster-mirror", "--patch", `{"spec": {"selector": {"app.kubernetes.io/name": "`+name+`"}}}`)
	}
	finish := measureLoad(t, "1000", "both")
	selects("nothing")
	system(t, "scale", "deployment/muster", "--replicas=0")
	system(t, "wait", "--for=delete", "pods", dnsLabel, timeoutFlag)
	checkServesPods(t)
	time.Sleep(32 * time.Second) // past the time at which it would stand aside
	must(t, resolves("web", webIP))

	system(t, "scale", "deployment/muster", "--replicas=2")
	awaitAgentMetric(t, `muster_node_releases_total{reason="stale"} 1`)
	eventually(t, func() error {
		if flows := newFlows(t, func() { must(t, resolves("web", webIP)) }); !slices.ContainsFunc(flows, fromClient(t)) {
			return fmt.Errorf("the agent has not stood aside: %q", flows)
		}
		return nil
	})
	selects("muster")
	awaitIntercepting(t, clusterDNS)
	checkNoLoss(t, finish())
}

func fromClient(t *testing.T) func(flow string) bool {
	source := "src=" + system(t, "-n", namespace, "get", "pod/client", "-o", "jsonpath={.status.podIP}") + " "
	return func(flow string) bool { return strings.HasPrefix(flow, source) }
}

func testLinkLocal(t *testing.T) {
	for document := range strings.SplitSeq(adapt(t, system(t, "kustomize", "../deploy/node-link-local")), "\n---\n") {
		if strings.Contains(document, "\nkind: DaemonSet\n") {
			system(t, "delete", "daemonset/muster-node", "--cascade=foreground", timeoutFlag)
			_, err := kubectl(document, "create", "-f", "-")
			must(t, err)
		}
	}
	awaitIntercepting(t, linkLocal)
	untracked(t, func() { checkHas(t, inPod(t, namespace, "two-servers", "getent", "ahostsv4", "web"), webIP) })
	checkHas(t, onHost(t, "agent", "ask", linkLocal+":53", "web."+namespace+".svc.cluster.local"), webIP)

	// With the DaemonSet gone, glibc must get to the second server without its timeout, in more lookups than ICMP errors would cover.
	system(t, "delete", "daemonset/muster-node", "--cascade=foreground", timeoutFlag)
	must(t, prints("REFUSED", "agent", "ask", linkLocal+":53", "web."+namespace+".svc.cluster.local"))
	start := time.Now()
	out := inPod(t, namespace, "two-servers", append([]string{"getent", "ahostsv4"}, slices.Repeat([]string{"web"}, 100)...)...)
	took := time.Since(start)
	t.Logf("100 lookups by the second server took %s", took.Round(time.Millisecond))
	if got := strings.Count(out, "STREAM"); got != 100 || took >= 5*time.Second {
		t.Errorf("%d lookups passed, and one timeout is 5 s", got)
	}
}
