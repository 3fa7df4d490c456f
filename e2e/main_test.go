//go:build e2e

// Package e2e tests Muster's image and manifests on real nodes. Run it with `make e2e`.
//
// The tests take turns as the DNS server of one cluster, and delete the server that it had. So they
// use only the cluster in E2E_KUBECONFIG, never kubectl's default. Every query comes from a pod,
// and every upstream is a pod.
package e2e

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"
)

const (
	namespace = "muster-e2e"
	// timeout outlasts the kubelet's and a Corefile's slowest refresh together.
	timeout     = 3 * time.Minute
	timeoutFlag = "--timeout=3m"
	// The addresses that the two upstreams give.
	fromUpstream, fromStub = "192.0.2.1", "192.0.2.2"
)

var (
	kubeconfig = os.Getenv("E2E_KUBECONFIG")
	image      = os.Getenv("E2E_IMAGE")
	toolsImage = os.Getenv("E2E_TOOLS_IMAGE")
	// nodeNameserver is set if the nodes' resolv.conf names a free Service address, for the upstream to take.
	nodeNameserver = os.Getenv("E2E_NODE_NAMESERVER")
)

// What setUp finds.
var (
	clusterDNS, upstreamIP, webIP, webPodIP string
	// clientNode has the client pod. otherNode is another, if the cluster has one.
	clientNode, otherNode string
)

func TestMain(m *testing.M) {
	if flag.Parse(); flag.Lookup("test.list").Value.String() != "" {
		os.Exit(m.Run())
	}
	if kubeconfig == "" || image == "" || toolsImage == "" {
		fmt.Fprintln(os.Stderr, "these tests need E2E_KUBECONFIG, E2E_IMAGE and E2E_TOOLS_IMAGE: run `make e2e`")
		os.Exit(1)
	}
	status, err := 0, setUp()
	if err == nil {
		status = m.Run()
	}
	_, cleanErr := kubectl("", "delete", "--ignore-not-found", "--wait=false", "clusterrolebinding/"+namespace, "namespace/"+namespace)
	if err = errors.Join(err, cleanErr); err != nil {
		fmt.Fprintln(os.Stderr, err)
		status = 1
	}
	os.Exit(status)
}

func setUp() (err error) {
	step := func(input string, args ...string) (out string) {
		if err == nil {
			out, err = kubectl(input, append([]string{"-n", namespace}, args...)...)
		}
		return out
	}
	step("", "delete", "namespace", namespace, "--ignore-not-found", timeoutFlag) // of an earlier run
	step(testdata("client.yaml")+"---\n"+testdata("world.yaml"), "apply", "-f", "-")
	step("", "wait", "--for=condition=Ready", "pod", "--all", timeoutFlag)
	upstreamIP = step("", "get", "service/upstream", "-o", "jsonpath={.spec.clusterIP}")
	webIP = step("", "get", "service/web", "-o", "jsonpath={.spec.clusterIP}")
	webPodIP = step("", "get", "pod/web-0", "-o", "jsonpath={.status.podIP}")
	clientNode = step("", "get", "pod/client", "-o", "jsonpath={.spec.nodeName}")
	otherNode, _, _ = strings.Cut(step("", "get", "nodes", "--field-selector=spec.unschedulable=false,metadata.name!="+clientNode, "-o", "jsonpath={.items[*].metadata.name}"), " ")
	resolvConf := step("", "exec", "client", "--", "cat", "/etc/resolv.conf")
	if err != nil {
		events, _ := kubectl("", "-n", namespace, "get", "events") // They only add to the error.
		return fmt.Errorf("%w\n%s", err, events)
	}
	nameserver := regexp.MustCompile(`nameserver ([\d.]+)\b`).FindStringSubmatch(resolvConf)
	if nameserver == nil || !strings.Contains(resolvConf, " svc.cluster.local") {
		return fmt.Errorf("the tests need an IPv4 cluster with the domain cluster.local, but its pods have:\n%s", resolvConf)
	}
	clusterDNS = nameserver[1]
	return nil
}

func testdata(name string) string {
	text, err := os.ReadFile("testdata/" + name)
	if err != nil {
		panic(err)
	}
	return strings.NewReplacer("$TOOLS_IMAGE", toolsImage, "$NODE_NAMESERVER", nodeNameserver,
		"$NODE", clientNode, "$CLUSTER_DNS", clusterDNS).Replace(string(text))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, check func() error) {
	t.Helper()
	deadline := time.Now().Add(timeout)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(500 * time.Millisecond)
	}
}
