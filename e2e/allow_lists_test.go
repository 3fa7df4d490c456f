//go:build e2e

package e2e

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const (
	sandboxList = `---
apiVersion: musterdns.io/v1alpha1
kind: ClusterDNSPolicy
metadata: {name: muster-e2e-sandbox}
spec:
  namespaceSelector: {matchLabels: {musterdns.io/tenant: ` + red + `}}
  allowed: [allowed.test]
`
	auditList = `---
apiVersion: musterdns.io/v1alpha1
kind: DNSPolicy
metadata: {name: allowed, namespace: ` + blue + `}
spec: {mode: Audit, allowed: []}
`
	// hastyPod asks as soon as it runs, which may be before any server knows its address.
	hastyPod = `---
apiVersion: v1
kind: Pod
metadata: {name: hasty, namespace: ` + red + `}
spec:
  nodeName: %s
  serviceAccountName: app
  terminationGracePeriodSeconds: 1
  containers: [{name: app, image: %q, imagePullPolicy: IfNotPresent, command: [busybox, sh, -c, "podtool ask %s:53 first.other.test; exec sleep inf"]}]
`
)

// TestAllowLists has the replicas on the other node, so that the pods' queries all go to their own node's agent.
func TestAllowLists(t *testing.T) {
	createMirrorSecrets(t)
	install(t, render(t, "resources: [deploy/crds, deploy/same-node]\ncomponents: [deploy/components/policy]\npatches:\n"+podRangePatch()+replicasElsewherePatch(t)), "muster")
	logAgentsOnFailure(t)
	system(t, "wait", "--for=condition=Established", "crd/dnspolicies.musterdns.io", "crd/clusterdnspolicies.musterdns.io", timeoutFlag)
	create(t, testdata("host.yaml")+fmt.Sprintf(tenantNamespace, red)+fmt.Sprintf(tenantNamespace, blue)+sandboxList+auditList+
		fmt.Sprintf(tenantPod, red, toolsImage, clientNode)+fmt.Sprintf(tenantPod, blue, toolsImage, clientNode))
	awaitLocalAnswers(t)

	other := unique() + ".other.test" // one name for both, and the free namespace first, so that the cache has it
	questions := []tenantQuestion{
		{blue, other, "NOERROR " + fromUpstream},
		{red, other, "NXDOMAIN"},
		{red, unique() + ".allowed.test", "NOERROR " + fromUpstream},
		{red, "web." + namespace + ".svc.cluster.local", "NOERROR " + webIP},
	}
	for _, q := range questions { // The replicas take a moment to find the new CRDs.
		eventually(t, q.askRepeatedly)
	}

	t.Run("through the agent", func(t *testing.T) {
		agent := awaitAgent(t, clientNode).Status.PodIP
		for _, q := range questions {
			if asked := endpointsAsked(t, podIP(t, q.tenant, "app"), func() { must(t, q.askRepeatedly()) }); !slices.Equal(asked, []string{agent}) {
				t.Errorf("%s asks for %s: the queries went to %s, and the agent is %s", q.tenant, q.name, asked, agent)
			}
		}
		checkHas(t, inPod(t, red, "app", "getent", "ahostsv4", "www.allowed.test"), fromUpstream)
	})

	t.Run("a new pod", func(t *testing.T) {
		create(t, fmt.Sprintf(hastyPod, clientNode, toolsImage, clusterDNS))
		var first string
		eventually(t, func() error {
			if first = system(t, "-n", red, "logs", "hasty"); first == "" {
				return fmt.Errorf("the pod in %s has had no reply yet", red)
			}
			return nil
		})
		if first != "NXDOMAIN" && first != "SERVFAIL" {
			t.Errorf("its first query got %s", first)
		}
	})

	t.Run("suggest", func(t *testing.T) {
		out, err := output(exec.Command("kubectl", "muster", "suggest", "-n", blue, "--kubeconfig", kubeconfig))
		must(t, err)
		if !strings.Contains(out, "\n  - "+other+" #") {
			t.Fatalf("suggest says:\n%s", out)
		}
		_, err = kubectl(out, "apply", "-f", "-")
		must(t, err)
		eventually(t, tenantQuestion{blue, "unseen.other.test", "NXDOMAIN"}.askRepeatedly)
		must(t, questions[0].askRepeatedly())
	})
}
