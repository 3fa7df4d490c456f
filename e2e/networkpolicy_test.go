//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"
)

// The outcomes of `podtool reach`.
const resolved, blocked = "resolves", "blocked"

const (
	usualDNSRule = `{to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}, podSelector: {matchLabels: {k8s-app: kube-dns}}}],
    ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]}`
	linkLocalRule = `{to: [{ipBlock: {cidr: ` + linkLocal + `/32}}], ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]}`

	networkPolicy = `---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: %[1]s, namespace: muster-e2e}, spec: {podSelector: {matchLabels: {policy: %[1]s}}, %[2]s}}
`
	policyPod = `---
apiVersion: v1
kind: Pod
metadata: {name: %[1]s-%[2]d, namespace: muster-e2e, labels: {policy: %[1]s}}
spec:
  nodeName: %[3]s
  dnsPolicy: None # as a kubelet has it in the link-local variant
  dnsConfig: {nameservers: [169.254.20.10, %[5]s]}
  serviceAccountName: client
  terminationGracePeriodSeconds: 1
  containers: [{name: app, image: %[4]q, imagePullPolicy: IfNotPresent, command: [sleep, inf]}]
`
)

// policyTable has what a pod gets from the DNS Service's address, with any agent or none, and from the link-local address.
var policyTable = []struct{ policy, spec, atService, atLinkLocal string }{
	{"none", "", resolved, resolved},
	{"deny-ingress", "policyTypes: [Ingress]", resolved, resolved},
	{"deny-egress", "policyTypes: [Egress]", blocked, blocked},
	{"usual-rule", "policyTypes: [Egress], egress: [" + usualDNSRule + "]", resolved, blocked},
	{"deny-all-but-usual-rule", "policyTypes: [Ingress, Egress], egress: [" + usualDNSRule + "]", resolved, blocked},
	{"link-local-rule", "policyTypes: [Ingress, Egress], egress: [" + usualDNSRule + ", " + linkLocalRule + "]", resolved, resolved},
}

// TestNetworkPolicy shows that turning agents on changes nothing about who can resolve. Each policy has a pod
// on the client's node, and one on the other node, which has the replicas.
func TestNetworkPolicy(t *testing.T) {
	program := os.Getenv("KUBE_ROUTER")
	if program == "" {
		t.Skip("NOT RUN: nothing here enforces NetworkPolicies. Build kube-router, and run `make e2e KUBE_ROUTER=PATH`")
	}
	createMirrorSecrets(t)
	t.Cleanup(func() { cleanNodes(t) })
	install(t, render(t, "resources: [deploy/base]\ncomponents: [deploy/components/mirror]\npatches:\n"+replicasElsewherePatch(t)), "muster")
	logAgentsOnFailure(t)
	nodes := []string{clientNode, otherNode}
	manifest := testdata("host.yaml")
	for _, row := range policyTable {
		if row.spec != "" {
			manifest += fmt.Sprintf(networkPolicy, row.policy, row.spec)
		}
		for i, node := range nodes {
			manifest += fmt.Sprintf(policyPod, row.policy, i, node, toolsImage, clusterDNS)
		}
	}
	create(t, manifest)
	startKubeRouter(t, program)
	eventually(t, func() error { return checkPolicyTable(clusterDNS) })

	t.Run("no agent", func(t *testing.T) { must(t, checkPolicyTable(clusterDNS)) })

	t.Run("same-node", func(t *testing.T) {
		finish := measureLoadFrom(t, "deny-all-but-usual-rule-0", "100", "both")
		system(t, "patch", "service/kube-dns", "--patch", `{"spec": {"trafficDistribution": "PreferSameNode"}}`)
		defer system(t, "patch", "service/kube-dns", "--patch", `{"spec": {"trafficDistribution": null}}`)
		replaceAgents(t, "same-node")
		awaitAgent(t, otherNode)
		awaitLocalAnswers(t)
		checkNoLoss(t, finish())
		asked := endpointsAsked(t, podIP(t, namespace, "usual-rule-0"), func() { must(t, checkPolicyTable(clusterDNS)) })
		if agent := awaitAgent(t, clientNode).Status.PodIP; len(asked) != 1 || asked[0] != agent {
			t.Errorf("the queries went to %s, and the node's agent is %s", asked, agent)
		}
	})

	t.Run("node-local", func(t *testing.T) {
		removeAgents(t)
		finish := measureLoadFrom(t, "deny-ingress-0", "100", "both")
		replaceAgents(t, "node-local")
		for _, node := range nodes {
			awaitAgent(t, node)
		}
		must(t, checkPolicyTable(clusterDNS))
		checkNoLoss(t, finish())
		for _, node := range nodes {
			must(t, agentHasMetric(t, node, inState("network_policy")))
		}
	})

	t.Run("node-link-local", func(t *testing.T) {
		replaceAgents(t, "node-link-local")
		for _, node := range nodes {
			awaitAgent(t, node)
			awaitAgentMetric(t, node, intercepting(linkLocal))
		}
		must(t, checkPolicyTable(linkLocal))
		must(t, checkPolicyTable(clusterDNS)) // the second nameserver
		checkHas(t, inPod(t, namespace, "usual-rule-0", "getent", "ahostsv4", "web."+namespace+".svc.cluster.local."), webIP)
		checkDroppedQueriesHarmNoOther(t)
	})
}

// checkPolicyTable asks from every pod of the table, for a cluster name and an outside one.
func checkPolicyTable(server string) error {
	var asking sync.WaitGroup
	errs := make([]error, 2*len(policyTable))
	for i := range errs {
		row := policyTable[i/2]
		pod, want := fmt.Sprint(row.policy, "-", i%2), row.atService
		if server == linkLocal {
			want = row.atLinkLocal
		}
		asking.Go(func() {
			got, err := kubectl("", "-n", namespace, "exec", pod, "--", "podtool", "reach", server+":53", "web."+namespace+".svc.cluster.local", unique()+".outside.test")
			if err == nil && got != want {
				err = fmt.Errorf("%s asks %s: got %q, want %q", pod, server, got, want)
			}
			errs[i] = err
		})
	}
	asking.Wait()
	return errors.Join(errs...)
}

// checkDroppedQueriesHarmNoOther has a pod whose queries are dropped be the only one on its node that asks.
func checkDroppedQueriesHarmNoOther(t *testing.T) {
	t.Helper()
	name := "web." + namespace + ".svc.cluster.local"
	finish := startInPod(t, "usual-rule-0", "sending", "podtool", "load", linkLocal+":53", name, webIP, "20", "udp")
	for end := time.Now().Add(15 * time.Second); time.Now().Before(end); time.Sleep(time.Second) {
		must(t, agentHasMetric(t, clientNode, intercepting(linkLocal)))
	}
	checkHas(t, inPod(t, namespace, "none-0", "podtool", "reach", linkLocal+":53", name), resolved)
	if report := finish(); !strings.Contains(report, `"Answers":{}`) {
		t.Errorf("the pod's queries should have been dropped: %.200s", report)
	}
}
