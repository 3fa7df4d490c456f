//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"musterdns.io/muster/internal/certs"
)

const agentLabel = "--selector=app.kubernetes.io/name=muster-node"

// installAgents follows docs/guides/agents.md, with tenancy on, and starts the pods of testdata/node.yaml.
func installAgents(t *testing.T) {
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
	t.Cleanup(func() { cleanNodes(t) })

	pods := strings.NewReplacer("$NODE", clientNode(t), "$CLUSTER_DNS", clusterDNS).Replace(testdata("node.yaml"))
	_, err = kubectl(pods, "create", "-f", "-")
	t.Cleanup(func() {
		_, err := kubectl(pods, "delete", "--ignore-not-found", "--wait=false", "-f", "-")
		must(t, err)
	})
	must(t, err)

	must(t, os.CopyFS(filepath.Join(dir, "deploy"), os.DirFS("../deploy")))
	must(t, os.WriteFile(filepath.Join(dir, "kustomization.yaml"), []byte("resources: [deploy/node-local]\ncomponents: [deploy/components/tenancy]\n"), 0o600))
	install(t, system(t, "kustomize", dir), "muster")
	t.Cleanup(func() {
		if t.Failed() {
			out, err := kubectl("", "-n", "kube-system", "logs", "--prefix", "--tail=100", agentLabel)
			t.Log(out, err)
		}
	})
	for _, in := range []string{namespace, namespace + "-own"} {
		system(t, "-n", in, "wait", "--for=condition=Ready", "pods", "--selector=node-test", timeoutFlag)
	}
}

// cleanNodes runs deploy/node-cleanup once no agent is left, and returns what it said.
func cleanNodes(t *testing.T) string {
	t.Helper()
	system(t, "delete", "daemonset/muster-node", "--ignore-not-found", "--cascade=foreground", timeoutFlag)
	manifest := adapt(t, system(t, "kustomize", "../deploy/node-cleanup"))
	_, err := kubectl(manifest, "create", "-f", "-")
	must(t, err)
	defer system(t, "delete", "daemonset/muster-node-cleanup", "--cascade=foreground", timeoutFlag)
	system(t, "rollout", "status", "daemonset/muster-node-cleanup", timeoutFlag)
	return system(t, "logs", "--selector=app.kubernetes.io/name=muster-node-cleanup", "--container=cleanup")
}

func clientNode(t *testing.T) string {
	t.Helper()
	return system(t, "-n", namespace, "get", "pod/client", "-o", "jsonpath={.spec.nodeName}")
}

// inPod runs a command that must succeed.
func inPod(t *testing.T, namespace, pod string, command ...string) string {
	t.Helper()
	return system(t, append([]string{"-n", namespace, "exec", pod, "--"}, command...)...)
}

func onHost(t *testing.T, command ...string) string {
	t.Helper()
	return inPod(t, namespace, "host", command...)
}

func checkHas(t *testing.T, out, word string) {
	t.Helper()
	if !slices.Contains(strings.Fields(out), word) {
		t.Errorf("got %q, want %q", out, word)
	}
}

// awaitAgentMetric waits until the newest agent on the client's node has a line in its metrics.
func awaitAgentMetric(t *testing.T, line string) {
	t.Helper()
	eventually(t, func() error {
		out, err := kubectl("", "-n", namespace, "exec", "host", "--", "wget", "-qO-", "http://127.0.0.1:9253/metrics")
		if err == nil && !strings.Contains(out+"\n", "\n"+line+"\n") {
			err = fmt.Errorf("the agent's metrics lack %s", line)
		}
		return err
	})
}

func awaitIntercepting(t *testing.T, address string) {
	t.Helper()
	awaitAgentMetric(t, fmt.Sprintf("muster_node_intercepting{address=%q} 1", address))
}

// awaitAgent returns the agent on the client's node, once it is the only one there, and ready.
func awaitAgent(t *testing.T) corev1.Pod {
	t.Helper()
	var list corev1.PodList
	onNode := "--field-selector=spec.nodeName=" + clientNode(t)
	eventually(t, func() error {
		list = corev1.PodList{}
		must(t, json.Unmarshal([]byte(system(t, "get", "pods", agentLabel, onNode, "-o", "json")), &list))
		if len(list.Items) != 1 {
			return fmt.Errorf("the node has %d agents", len(list.Items))
		}
		if status := list.Items[0].Status.ContainerStatuses; len(status) == 0 || !status[0].Ready {
			return fmt.Errorf("the agent is not ready: %+v", status)
		}
		return nil
	})
	return list.Items[0]
}

// signalAgent returns when the signal was sent, and when a killed process was gone.
func signalAgent(t *testing.T, agent corev1.Pod, signal string) (sent, gone time.Time) {
	t.Helper()
	_, container, _ := strings.Cut(agent.Status.ContainerStatuses[0].ContainerID, "://")
	var from, to int64
	_, err := fmt.Sscan(onHost(t, "agent", "signal", container, signal), &from, &to)
	must(t, err)
	return time.Unix(0, from), time.Unix(0, to)
}

// untracked runs some queries of a pod's, and expects them to make no conntrack entry: so the agent has answered them.
func untracked(t *testing.T, queries func()) {
	t.Helper()
	if made := newFlows(t, queries); len(made) > 0 {
		t.Errorf("conntrack has %d new entries, such as %s", len(made), made[0])
	}
}

// newFlows returns the entries for the DNS Service's port 53 that some queries have made.
func newFlows(t *testing.T, queries func()) []string {
	t.Helper()
	address := regexp.QuoteMeta(clusterDNS)
	flow := regexp.MustCompile(`src=\S+ dst=` + address + ` sport=\d+ dport=53 |src=` + address + ` dst=\S+ sport=53 dport=\d+`)
	read := func() []string { return flow.FindAllString(onHost(t, "cat", "/proc/net/nf_conntrack"), -1) }
	before := map[string]bool{}
	for _, entry := range read() {
		before[entry] = true
	}
	queries()
	return slices.DeleteFunc(read(), func(entry string) bool { return before[entry] })
}
