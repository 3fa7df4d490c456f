package main_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testcluster"
	"musterdns.io/muster/internal/test/testmuster"
)

// viewByLabel has a view for the Pods with a label, in which the cluster has only the namespace shop.
func viewByLabel(view, key, value string) string {
	const block = ".:0 {\nbind 127.0.0.1\nmetadata\nkubernetes cluster.local {\npods verified\n%s\n}\n" +
		"template IN TXT who.test {\nanswer \"{{.Name}} TXT {{.Meta `view/name`}}/{{.Meta `kubernetes/client-namespace`}}\"\n}\n%s\n}\n"
	return fmt.Sprintf(block, "namespaces shop", fmt.Sprintf("view %s {\nexpr metadata('kubernetes/client-label/%s') == '%s'\n}", view, key, value)) +
		fmt.Sprintf(block, "namespaces none", "ready 127.0.0.1:0")
}

func TestViewsByPodLabelOnAReplicaAndItsAgents(t *testing.T) {
	c, dir := startCluster(t, testcluster.Options{}), mirrorCerts(t)
	self := func(labels string) string {
		return "{apiVersion: v1, kind: Pod, metadata: {name: self, namespace: shop, labels: {" + labels + "}}, " +
			"spec: {nodeName: n1, containers: [{name: c, image: c}]}, status: {phase: Running, podIP: 127.0.0.1, podIPs: [{ip: 127.0.0.1}]}}"
	}
	c.apply(t, "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}\n---\n"+
		"{apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}, spec: {clusterIP: 10.96.1.10, ports: [{port: 80}]}}\n---\n"+self("team: red, tier: front"))
	inside := func(view string) string { return webLine + "\nwho.test TXT => NOERROR | TXT \"" + view + "/shop\"" }
	const outside = "web.shop.svc.cluster.local A => NXDOMAIN\nwho.test TXT => NOERROR | TXT \"/shop\""

	first := viewByLabel("red", "team", "red")
	replicas, agents := writeFile(t, filepath.Join(t.TempDir(), "Corefile"), first), writeFile(t, filepath.Join(t.TempDir(), "Corefile"), first)
	replica := testmuster.Run(t, asReplica(dir, "-conf", replicas, "--kubeconfig", c.Kubeconfig)...)
	replica.AwaitStatus("/ready", http.StatusOK)
	agent := testmuster.Start(t, append(asAgent(dir, replica), "-conf", agents)...)
	awaitBoth := func(lines string) {
		t.Helper()
		await(t, replica.Addr, lines)
		await(t, agent.Addr, lines)
	}
	awaitBoth(inside("red"))

	elsewhere := testmuster.Start(t, append(asAgent(dir, replica), "-conf", agents, "--node-name", "n2")...)
	await(t, elsewhere.Addr, inside("red"))
	viewless := testmuster.Launch(t, asAgent(dir, replica)...)
	testmuster.Eventually(t, func() error {
		if status, body := viewless.Get("/ready"); status == http.StatusOK || !strings.Contains(body, `the replicas have the view "red"`) {
			return fmt.Errorf("/ready of an agent without the view gives %d: %s", status, body)
		}
		return nil
	})
	cases.Check(t, viewless.Addr, "web.shop.svc.cluster.local A => SERVFAIL")

	c.apply(t, self("team: blue, tier: front"))
	awaitBoth(outside)
	await(t, elsewhere.Addr, outside)

	// An agent that is ahead reads a label that the replica does not keep yet.
	writeFile(t, agents, viewByLabel("red", "tier", "front"))
	agent.Signal(syscall.SIGUSR1)
	await(t, agent.Addr, "who.test TXT => SERVFAIL")

	// The view gets another name too, which each side has to take by itself.
	renamed := viewByLabel("front", "tier", "front")
	writeFile(t, agents, renamed)
	agent.Signal(syscall.SIGUSR1)
	agent.AwaitLog(`Restart failed: the replicas have the view "red"`)
	writeFile(t, replicas, renamed)
	replica.Signal(syscall.SIGUSR1)
	testmuster.Eventually(t, func() error {
		agent.Signal(syscall.SIGUSR1) // as the reload directive would
		return cases.Verify(agent.Addr, inside("front"))
	})
	awaitBoth(inside("front"))
}
