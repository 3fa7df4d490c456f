//go:build e2e

package e2e

import (
	"regexp"
	"strings"
	"syscall"
	"testing"
)

var kubeRouterRules = regexp.MustCompile(`(?m)^.*KUBE-(ROUTER|POD-FW|NWPLCY)-.*\n|^.*netpol.*\n|^.*network policies.*\n`)

// startKubeRouter runs kube-router's NetworkPolicy controller, which k3s embeds, on each of hack/minicluster's nodes until the test ends.
func startKubeRouter(t *testing.T, program string) {
	t.Helper()
	for node := range strings.FieldsSeq(system(t, "get", "nodes", "-o", "jsonpath={.items[*].metadata.name}")) {
		cmd := onNode(node, program, "--run-firewall", "--run-router=false", "--run-service-proxy=false",
			"--kubeconfig", kubeconfig, "--hostname-override", node, "--service-cluster-ip-range", "10.96.0.0/12")
		var log strings.Builder
		cmd.Stdout, cmd.Stderr = &log, &log
		must(t, cmd.Start())
		t.Cleanup(func() {
			_ = cmd.Process.Signal(syscall.SIGTERM) // Wait says if it has ended by itself.
			if err := cmd.Wait(); err != nil {
				t.Errorf("kube-router on %s: %v\n%s", node, err, &log)
			}
			removeKubeRouterRules(t, node)
		})
	}
}

// removeKubeRouterRules leaves the node as the other tests expect it: kube-router keeps its rules when it stops.
func removeKubeRouterRules(t *testing.T, node string) {
	t.Helper()
	rules, err := output(onNode(node, "iptables-save", "--table", "filter"))
	must(t, err)
	restore := onNode(node, "iptables-restore", "--wait")
	restore.Stdin = strings.NewReader(kubeRouterRules.ReplaceAllString(rules+"\n", ""))
	_, err = output(restore)
	must(t, err)
	_, err = output(onNode(node, "ipset", "destroy"))
	must(t, err)
}
