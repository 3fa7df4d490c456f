//go:build e2e

package e2e

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
)

func kubectlCommand(args ...string) *exec.Cmd {
	return exec.Command("kubectl", append([]string{"--kubeconfig", kubeconfig}, args...)...)
}

func kubectl(input string, args ...string) (string, error) {
	cmd := kubectlCommand(args...)
	cmd.Stdin = strings.NewReader(input)
	return output(cmd)
}

func output(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", strings.Join(cmd.Args, " "), err, out, &stderr)
	}
	return strings.TrimSpace(string(out)), err
}

// system runs kubectl in kube-system.
func system(t *testing.T, args ...string) string {
	t.Helper()
	out, err := kubectl("", append([]string{"-n", "kube-system"}, args...)...)
	must(t, err)
	return out
}

// inClient runs a command in the client pod.
func inClient(command ...string) (string, error) {
	return kubectl("", append([]string{"-n", namespace, "exec", "client", "--"}, command...)...)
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

// create makes some objects, waits until the pods among them are ready, and deletes them when the test ends.
func create(t *testing.T, manifest string) {
	t.Helper()
	t.Cleanup(func() {
		_, err := kubectl(manifest, "delete", "--ignore-not-found", timeoutFlag, "-f", "-")
		must(t, err)
	})
	made, err := kubectl(manifest, "create", "-f", "-", "-o", `jsonpath={.kind} {.metadata.namespace} {.metadata.name}{"\n"}`)
	must(t, err)
	for line := range strings.Lines(made) {
		if object := strings.Fields(line); object[0] == "Pod" {
			system(t, "-n", object[1], "wait", "--for=condition=Ready", "pod/"+object[2], timeoutFlag)
		}
	}
}

func podIP(t *testing.T, namespace, pod string) string {
	t.Helper()
	return system(t, "-n", namespace, "get", "pod/"+pod, "-o", "jsonpath={.status.podIP}")
}

// onNode returns a command that runs in the namespaces of one of hack/minicluster's nodes.
func onNode(node string, command ...string) *exec.Cmd {
	return exec.Command("on-node", append([]string{node}, command...)...)
}
