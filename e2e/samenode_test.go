//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"testing"
)

// noAgent is a label that takes the agent off a node.
const noAgent = "e2e.musterdns.io/no-agent"

// TestSameNode runs deploy/same-node, with tenancy and policies. Each part begins with a ready agent on each
// node. The replicas are on the other node, so that the client's node has one endpoint: its agent.
func TestSameNode(t *testing.T) {
	createMirrorSecrets(t)
	install(t, render(t, `resources: [deploy/crds, deploy/same-node]
components: [deploy/components/tenancy, deploy/components/policy]
patches:
- target: {kind: DaemonSet}
  patch: |
    - op: add
      path: /spec/template/spec/affinity
      value: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: `+noAgent+`, operator: DoesNotExist}]}]}}}
`+podRangePatch()+replicasElsewherePatch(t)), "muster")
	logAgentsOnFailure(t)
	system(t, "wait", "--for=condition=Established", "crd/dnspolicies.musterdns.io", "crd/clusterdnspolicies.musterdns.io", timeoutFlag)
	create(t, testdata("host.yaml")+fmt.Sprintf(tenantNamespace, red)+fmt.Sprintf(tenantNamespace, blue)+fmt.Sprintf(tenantPolicies, red, upstreamIP)+
		fmt.Sprintf(tenantPod, red, toolsImage, clientNode)+fmt.Sprintf(tenantPod, blue, toolsImage, clientNode))

	for _, part := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"local", testLocalAnswers},
		{"ingress", testIngressHosts},
		{"failover", testFailover},
		{"not local", testNotLocal},
		{"killed", testKilledEndpoint},
		{"frozen", testFrozenEndpoint},
		{"upgrade", testEndpointUpgrade},
		{"no replica, then no stream", testEndpointWithoutReplicas},
	} {
		t.Run(part.name, func(t *testing.T) {
			awaitAgent(t, otherNode)
			awaitLocalAnswers(t)
			part.run(t)
		})
	}
}

// replicasElsewherePatch keeps the replicas off the client's node, whose queries they would share with its agent.
func replicasElsewherePatch(t *testing.T) string {
	t.Helper()
	if otherNode == "" {
		t.Fatal("this test needs two nodes")
	}
	return fmt.Sprintf(`- target: {kind: Deployment, name: muster}
  patch: '[{"op": "add", "path": "/spec/template/spec/nodeName", "value": %q}]'
`, otherNode)
}

// askedByClient returns the endpoints that the client pod's queries now go to.
func askedByClient(t *testing.T) []string {
	t.Helper()
	return endpointsAsked(t, podIP(t, namespace, "client"), func() {
		// The flows tell where the queries went, even if one failed.
		_, _ = inClient("podtool", "repeat", clusterDNS+":53", "web."+namespace+".svc.cluster.local")
	})
}

// awaitLocalAnswers waits until the client's queries all go to the agent on its node, and that agent knows it.
func awaitLocalAnswers(t *testing.T) {
	t.Helper()
	eventually(t, func() error {
		agent := awaitAgent(t, clientNode).Status.PodIP
		if asked := askedByClient(t); !slices.Equal(asked, []string{agent}) {
			return fmt.Errorf("queries go to %s, and the node's agent is %s", asked, agent)
		}
		return nil
	})
	awaitAgentMetric(t, clientNode, inState("serving"))
}

// checkAgentIsEndpoint expects the client's queries to stay on its node, where the agent shares them with any replica.
func checkAgentIsEndpoint(t *testing.T) {
	t.Helper()
	system(t, "rollout", "status", "daemonset/muster-node", timeoutFlag)
	eventually(t, func() error {
		local := []string{awaitAgent(t, clientNode).Status.PodIP}
		for _, replica := range replicas(t) {
			if replica.Spec.NodeName == clientNode {
				local = append(local, replica.Status.PodIP)
			}
		}
		slices.Sort(local)
		if asked := askedByClient(t); !slices.Equal(asked, local) {
			return fmt.Errorf("queries go to %s, and the node's endpoints are %s", asked, local)
		}
		return nil
	})
	awaitAgentMetric(t, clientNode, inState("serving"))
	checkServesPods(t)
}

// tenantQuestion has an answer that depends on who asks. So only a server that sees the pod's own address, and knows the pod, gets it right.
type tenantQuestion struct{ tenant, name, want string }

func tenantQuestions(t *testing.T) []tenantQuestion {
	t.Helper()
	db := func(tenant string) string {
		return "NOERROR " + system(t, "-n", tenant, "get", "service/db", "-o", "jsonpath={.spec.clusterIP}")
	}
	stubbed := unique() + ".corp.test" // one name for both, so that a shared cache would show
	return []tenantQuestion{
		{red, "db." + red + ".svc.cluster.local", db(red)},
		{blue, "db." + red + ".svc.cluster.local", "NXDOMAIN"},
		{red, "db." + blue + ".svc.cluster.local", "NXDOMAIN"},
		{red, stubbed, "NOERROR " + fromStub},
		{blue, stubbed, "NOERROR " + fromUpstream},
		{red, "db.example.test", db(red)},
	}
}

func (q tenantQuestion) askRepeatedly() error {
	got, err := kubectl("", "-n", q.tenant, "exec", "app", "--", "podtool", "repeat", clusterDNS+":53", q.name)
	if err == nil && got != q.want {
		err = fmt.Errorf("%s asks for %s: got %q, want %q", q.tenant, q.name, got, q.want)
	}
	return err
}

// checkTenantsAnsweredBy expects the right reply to every query, and an endpoint to have had its share of each question.
func checkTenantsAnsweredBy(t *testing.T, endpoint string) {
	t.Helper()
	for _, q := range tenantQuestions(t) {
		if asked := endpointsAsked(t, podIP(t, q.tenant, "app"), func() { must(t, q.askRepeatedly()) }); !slices.Contains(asked, endpoint) {
			t.Errorf("%s asks for %s: the queries went to %s, and none to %s", q.tenant, q.name, asked, endpoint)
		}
	}
}

func testLocalAnswers(t *testing.T) {
	for _, q := range tenantQuestions(t) { // The replicas take a moment to find the new policies.
		eventually(t, q.askRepeatedly)
	}
	checkServesPods(t)
	checkTenantsAnsweredBy(t, awaitAgent(t, clientNode).Status.PodIP)
	checkHas(t, onHost(t, "getent", "ahostsv4", "web"), webIP)
	// The other node's queries are shared with the replicas there, which is local too.
	awaitAgentMetric(t, otherNode, inState("serving"))
}

func testFailover(t *testing.T) {
	agent := awaitAgent(t, clientNode)
	finish := measureLoad(t, "200", "both")
	system(t, "label", "node/"+clientNode, noAgent+"=true")
	defer system(t, "label", "node/"+clientNode, noAgent+"-")
	system(t, "wait", "--for=delete", "pod/"+agent.Name, timeoutFlag)
	checkNoLoss(t, finish())
	checkTenantsAnsweredBy(t, awaitAgent(t, otherNode).Status.PodIP)
}

func testNotLocal(t *testing.T) {
	system(t, "patch", "service/kube-dns", "--patch", `{"spec": {"trafficDistribution": null}}`)
	defer system(t, "patch", "service/kube-dns", "--patch", `{"spec": {"trafficDistribution": "PreferSameNode"}}`)
	awaitAgentMetric(t, clientNode, inState("not_local"))
	checkServesPods(t)
	checkTenantsAnsweredBy(t, awaitAgent(t, otherNode).Status.PodIP)
	if agent, asked := awaitAgent(t, clientNode).Status.PodIP, askedByClient(t); !slices.Contains(asked, agent) {
		t.Errorf("queries go to %s, and the node's own agent, %s, should have its share", asked, agent)
	}
}
