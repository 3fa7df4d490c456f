//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// pluginCommand goes through kubectl, which finds the plugin on PATH.
func pluginCommand(args string) *exec.Cmd {
	cmd := exec.Command("kubectl", strings.Fields("muster "+args)...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+kubeconfig)
	return cmd
}

// pluginShows runs kubectl muster until its output matches a pattern, in which a space stands for one or more. It logs that output.
func pluginShows(t *testing.T, args string, status int, pattern string) {
	t.Helper()
	want := regexp.MustCompile("(?s)" + strings.ReplaceAll(pattern, " ", " +"))
	eventually(t, func() error {
		cmd := pluginCommand(args)
		out, err := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != status || !want.Match(out) || strings.Contains(string(out), "No answer from") {
			return fmt.Errorf("kubectl muster %s: want the status %d and %s, got %v\n%s", args, status, pattern, err, out) //nolint:errorlint // it may be nil
		}
		t.Logf("\n$ kubectl muster %s\n%s", args, out)
		return nil
	})
}

// TestTroubleshooting finds each fault of docs/guides/troubleshooting.md with one command. The servers
// have no flag for that, and do not restart. Replicas are reached by port-forward, and agents by exec.
func TestTroubleshooting(t *testing.T) {
	createMirrorSecrets(t)
	t.Cleanup(func() { cleanNodes(t) })
	install(t, render(t, "resources: [deploy/crds, deploy/node-local]\ncomponents: [deploy/components/policy]\n"), "muster")
	logAgentsOnFailure(t)
	system(t, "wait", "--for=condition=Established", "crd/dnspolicies.musterdns.io", timeoutFlag)
	create(t, testdata("host.yaml")+"---\n"+testdata("shop.yaml"))
	agent, pods := awaitAgent(t, clientNode), replicas(t)
	awaitAgentMetric(t, clientNode, intercepting(clusterDNS))
	lookUp := func(names ...string) {
		_, _ = kubectl("", append([]string{"-n", "shop", "exec", "web", "--", "getent", "ahostsv4"}, names...)...) // Some are meant to fail.
	}
	pluginShows(t, "status", 0, `muster-\S+ replica .* ready .*`+agent.Name+` agent \S+ \S+ serving .*DNS is well`)

	t.Run("search list", func(t *testing.T) {
		pluginShows(t, "top --by search", 0, `MOST MISSED\nshop deployment/crawler \d{3,} [5-9]\d% 5 2 (api.example.test|cart.shop)\n.*value: "2"`)
	})
	t.Run("slow upstream", func(t *testing.T) {
		lookUp("a.partner.test", "b.partner.test", "c.partner.test", "d.partner.test", "e.partner.test")
		pluginShows(t, "top --by upstream", 0, `LONGEST\n\S+ partner.test 5 \S+ \S+ 0 0 5 .* example.test `)
		pluginShows(t, "status", 1, `Problem: The upstream \S+ is slow for partner.test \(`)
	})
	t.Run("typo", func(t *testing.T) {
		lookUp("crat")
		pluginShows(t, "tail -n shop --since 5m --rcode NXDOMAIN --follow=false", 0, `shop/web crat.shop.svc.cluster.local A NXDOMAIN 1 \S+ no such Service`)
		pluginShows(t, "explain crat --from shop/web", 0, `Server: `+agent.Name+`, the agent.*Did you mean cart.shop.svc.cluster.local\?`)
	})
	t.Run("unready Service", func(t *testing.T) {
		pluginShows(t, "explain db --from shop/web", 0, `shop/db exists, but 0 of 3 endpoints are ready.\nNot ready: pod/db-0, pod/db-1, pod/db-2`)
	})
	t.Run("policy", func(t *testing.T) {
		pluginShows(t, "explain pay.example.test --from shop/web", 0, `CNAME cart.shop.svc.cluster.local.*DNSPolicy shop/default spec.aliases\[0\] overrides this name`)
	})

	t.Run("live", func(t *testing.T) {
		file, err := os.Create(t.TempDir() + "/tail")
		must(t, err)
		defer file.Close()
		tail := pluginCommand("tail --pod shop/web --name cart.shop.svc.cluster.local")
		tail.Stdout, tail.Stderr = file, file
		must(t, tail.Start())
		defer func() { _ = tail.Process.Kill() }() // It has ended, unless the test fails.
		for server, role := range map[string]string{clusterDNS: "agent", pods[0].Status.PodIP: "replica"} {
			name := role + ".cart.shop.svc.cluster.local"
			eventually(t, func() error {
				inPod(t, "shop", "web", "podtool", "ask", server+":53", name)
				if out, err := os.ReadFile(file.Name()); err != nil || !regexp.MustCompile(`shop/web +`+name).Match(out) {
					return fmt.Errorf("the tail lacks %s: %s", name, out)
				}
				return nil
			})
		}
		must(t, tail.Process.Signal(os.Interrupt))
		must(t, tail.Wait())
		// The agent's relay must end with its user.
		eventually(t, func() error {
			if processes := onHost(t, "busybox", "ps"); strings.Contains(processes, "muster relay") {
				return fmt.Errorf("a relay still runs:\n%s", processes)
			}
			return nil
		})
	})
	t.Run("host network", func(t *testing.T) {
		// That pod shares the agent's loopback and ports.
		if sockets := onHost(t, "busybox", "netstat", "-ltn"); !strings.Contains(sockets, ":9253") || strings.Contains(sockets, ":9154") {
			t.Errorf("the node listens on:\n%s", sockets)
		}
		if files := onHost(t, "busybox", "ls", "/dev/shm"); strings.Contains(files, "muster") {
			t.Errorf("another pod has the agent's socket: %s", files)
		}
	})
	pluginShows(t, "top", 0, `shop crawler-`)
	checkUndisturbed(t, pods)
	if now := awaitAgent(t, clientNode); now.UID != agent.UID || now.Status.ContainerStatuses[0].RestartCount > 0 {
		t.Error("the agent has restarted")
	}
}
