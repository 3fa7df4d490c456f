//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"musterdns.io/muster/internal/certs"
)

const agentLabel = "--selector=app.kubernetes.io/name=muster-node"

// createMirrorSecrets makes the two Secrets of docs/guides/agents.md.
func createMirrorSecrets(t *testing.T) {
	t.Helper()
	dir := t.TempDir()
	ca, err := certs.NewAuthority(time.Now())
	must(t, err)
	must(t, ca.WriteDir(filepath.Join(dir, "certs"), time.Now(), certs.PairLifetime))
	for _, side := range []string{"server", "client"} {
		remove := func() { system(t, "delete", "secret", "muster-mirror-"+side, "--ignore-not-found") }
		remove()
		t.Cleanup(remove)
		system(t, "create", "secret", "generic", "muster-mirror-"+side, "--from-file", filepath.Join(dir, "certs", side))
	}
}

// logAgentsOnFailure must be called after whatever would remove the agents when the test ends.
func logAgentsOnFailure(t *testing.T) {
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(kubectl("", "-n", "kube-system", "logs", "--prefix", "--tail=100", agentLabel))
		}
	})
}

// replaceAgents runs the DaemonSet of an overlay, such as "same-node", in place of the present one.
func replaceAgents(t *testing.T, overlay string) {
	t.Helper()
	removeAgents(t)
	for document := range strings.SplitSeq(adapt(t, system(t, "kustomize", "../deploy/"+overlay)), "\n---\n") {
		if strings.Contains(document, "\nkind: DaemonSet\n") {
			_, err := kubectl(document, "create", "-f", "-")
			must(t, err)
		}
	}
}

func removeAgents(t *testing.T) {
	t.Helper()
	system(t, "delete", "daemonset/muster-node", "--ignore-not-found", "--cascade=foreground", timeoutFlag)
}

// cleanNodes runs deploy/node-cleanup once no agent is left, and returns what it said.
func cleanNodes(t *testing.T) string {
	t.Helper()
	removeAgents(t)
	manifest := adapt(t, system(t, "kustomize", "../deploy/node-cleanup"))
	_, err := kubectl(manifest, "create", "-f", "-")
	must(t, err)
	defer system(t, "delete", "daemonset/muster-node-cleanup", "--cascade=foreground", timeoutFlag)
	system(t, "rollout", "status", "daemonset/muster-node-cleanup", timeoutFlag)
	return system(t, "logs", "--selector=app.kubernetes.io/name=muster-node-cleanup", "--container=cleanup")
}

// agentsOn returns a node's agents, ready or not.
func agentsOn(t *testing.T, node string) []corev1.Pod {
	t.Helper()
	var list corev1.PodList
	must(t, json.Unmarshal([]byte(system(t, "get", "pods", agentLabel, "--field-selector=spec.nodeName="+node, "-o", "json")), &list))
	return list.Items
}

// awaitAgent returns a node's agent, once it is the only one there, and ready.
func awaitAgent(t *testing.T, node string) corev1.Pod {
	t.Helper()
	var agents []corev1.Pod
	eventually(t, func() error {
		if agents = agentsOn(t, node); len(agents) != 1 {
			return fmt.Errorf("%s has %d agents", node, len(agents))
		}
		if status := agents[0].Status.ContainerStatuses; len(status) == 0 || !status[0].Ready || agents[0].DeletionTimestamp != nil {
			return fmt.Errorf("the agent on %s is not ready: %+v", node, status)
		}
		return nil
	})
	return agents[0]
}

// agentHasMetric expects a node to have one agent, with a line in its metrics.
func agentHasMetric(t *testing.T, node, line string) error {
	t.Helper()
	agents := agentsOn(t, node)
	if len(agents) != 1 {
		return fmt.Errorf("%s has %d agents", node, len(agents))
	}
	port := ":9153"
	if agents[0].Spec.HostNetwork {
		port = ":9253"
	}
	out, err := inClient("wget", "-qO-", "http://"+agents[0].Status.PodIP+port+"/metrics")
	if err == nil && !strings.Contains(out+"\n", "\n"+line+"\n") {
		err = fmt.Errorf("the agent on %s lacks %s, and has %s", node, line, nodeMetrics.FindAllString(out, -1))
	}
	return err
}

var nodeMetrics = regexp.MustCompile(`(?m)^muster_node_.* [1-9].*`)

func awaitAgentMetric(t *testing.T, node, line string) {
	t.Helper()
	eventually(t, func() error { return agentHasMetric(t, node, line) })
}

func intercepting(address string) string {
	return fmt.Sprintf("muster_node_intercepting{address=%q} 1", address)
}
func inState(state string) string { return fmt.Sprintf("muster_node_state{state=%q} 1", state) }

// signalAgent returns when the signal was sent, and when a killed process was gone.
func signalAgent(t *testing.T, agent corev1.Pod, signal string) (sent, gone time.Time) {
	t.Helper()
	_, container, _ := strings.Cut(agent.Status.ContainerStatuses[0].ContainerID, "://")
	var from, to int64
	_, err := fmt.Sscan(onHost(t, "podtool", "signal", container, signal), &from, &to)
	must(t, err)
	return time.Unix(0, from), time.Unix(0, to)
}
