//go:build e2e

package e2e

import (
	"bufio"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// checkRollingRestart replaces every pod under load, and expects no query to be lost.
func checkRollingRestart(t *testing.T, deployment string) {
	t.Helper()
	before := replicas(t)
	finish := startLoad(t)
	system(t, "rollout", "restart", "deployment/"+deployment)
	awaitRollout(t, deployment)
	time.Sleep(2 * time.Second) // A flow that still leads to an old pod must have time to show.
	finish()
	for _, pod := range replicas(t) {
		if slices.ContainsFunc(before, func(old corev1.Pod) bool { return old.UID == pod.UID }) {
			t.Errorf("%s was not replaced", pod.Name)
		}
	}
}

// startLoad has the client pod ask the DNS Service 200 times a second from fresh sockets, and as
// often from long-lived ones. finish fails the test if any query got no right answer.
func startLoad(t *testing.T) (finish func()) {
	t.Helper()
	cmd := kubectlCommand("-n", namespace, "exec", "-i", "client", "--",
		"agent", "load", clusterDNS+":53", "web."+namespace+".svc.cluster.local", webIP)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	input, err := cmd.StdinPipe()
	must(t, err)
	pipe, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() { input.Close() })
	out := bufio.NewReader(pipe)
	if line, err := out.ReadString('\n'); line != "sending\n" {
		input.Close()
		t.Fatalf("the load began with %q: %v, %v, %s", line, err, cmd.Wait(), &stderr)
	}
	return func() {
		t.Helper()
		input.Close()
		report, err := io.ReadAll(out)
		must(t, err)
		t.Log(strings.TrimSpace(string(report)))
		if err := cmd.Wait(); err != nil {
			t.Errorf("%v: %s", err, &stderr)
		}
	}
}
