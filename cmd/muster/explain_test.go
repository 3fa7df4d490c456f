package main_test

import (
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testmuster"
)

// twoTenants makes the test a Pod of the tenant red.
const twoTenants = `
---
{apiVersion: v1, kind: Namespace, metadata: {name: red, labels: {musterdns.io/tenant: red}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: blue, labels: {musterdns.io/tenant: blue}}}
---
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: red}, spec: {clusterIP: 10.96.7.1, ports: [{port: 80}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: blue}, spec: {clusterIP: 10.96.7.2, ports: [{port: 80}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: test, namespace: red}, spec: {containers: [{name: c, image: none}]}, status: {podIP: 127.0.0.1}}`

const asRed = `
	web.red.svc.cluster.local A => NOERROR | A 10.96.7.1
	web.blue.svc.cluster.local A => NXDOMAIN`

func TestExplainVerb(t *testing.T) {
	m := testmuster.Start(t, "--manifests", manifests(t, twoTenants), "--tenancy", "enforce", "--admin", "127.0.0.1:0", "--http", "localhost:0", "--query-log")
	m.AwaitLog("--tenancy enforce without --pod-cidr")
	cases.Check(t, m.Addr, asRed)
	m.AwaitLog(`"namespace":"red","pod":"test","protocol":"udp","name":"web.blue.svc.cluster.local."`)

	port := func(path string) string {
		return regexp.MustCompile(`addr=(\S+) paths=\S*` + path).FindStringSubmatch(m.Log())[1]
	}
	for args, want := range map[string]string{
		"web.red.svc.cluster.local --from red/test":         "Reply: NOERROR\n  answer     web.red.svc.cluster.local. 30 IN A 10.96.7.1\n",
		"web.blue.svc.cluster.local srv --from red/test":    "  2. the namespace blue belongs to the tenant blue",
		"10.96.7.2 PTR --from 192.0.2.1 --json":             `{"client":"192.0.2.1 has no identity`,
		"10.96.7.1 --from red/test":                         "IN PTR web.red.svc.cluster.local.\n",
		"web A --from red/nobody":                           `muster: this server knows no Pod "red/nobody"`,
		"web A":                                             "muster: explain needs --from",
		"web A --from red/test --admin " + port("/metrics"): "is not the --admin port",
	} {
		out, err := exec.Command(testmuster.Binary(t), strings.Fields("explain --admin "+port("/explain")+" "+args)...).CombinedOutput()
		if !strings.Contains(string(out), want) || (err != nil) != strings.HasPrefix(string(out), "muster:") {
			t.Errorf("explain %s: %v\n%s", args, err, out)
		}
	}
}

func TestTenancyAsKubeDNS(t *testing.T) {
	t.Setenv("PROMETHEUS_PORT", "0")
	t.Setenv("MUSTER_TENANCY", "enforce")
	m := testmuster.Run(t, "--dns-port=0", "--dns-bind-address=127.0.0.1", "--healthz-port=0", "--sidecar-port=0", "--nameservers=127.0.0.1:1",
		"--manifests", manifests(t, twoTenants))
	cases.Check(t, m.Addr, asRed+`
		10-1-2-3.blue.pod.cluster.local A => NOERROR | A 10.1.2.3
		10-1-2-3.nowhere.pod.cluster.local A => NOERROR | A 10.1.2.3`)
}

// testTenancy runs on an API server that another test has started.
func testTenancy(t *testing.T, c cluster) {
	for lacking, resources := range map[string][]string{"pods": {"namespaces"}, "namespaces": {"pods"}} {
		m := testmuster.Launch(t, "--kubeconfig", c.role(t, "no-"+lacking, append(resources, "services", "endpointslices")...), "--tenancy", "enforce")
		m.AwaitLog("the role needs list and watch on " + lacking)
		if status, body := m.Get("/ready"); status != http.StatusServiceUnavailable || !strings.Contains(body, "list and watch on "+lacking) {
			t.Errorf("/ready gives %d: %s", status, body)
		}
		cases.Check(t, m.Addr, "web.blue.svc.cluster.local A => SERVFAIL")
	}

	c.apply(t, strings.ReplaceAll(twoTenants, "\n- ", "\n---\n"))
	m := testmuster.Start(t, "--kubeconfig", c.Kubeconfig, "--tenancy", "enforce")
	await(t, m.Addr, asRed)
	c.apply(t, "{apiVersion: v1, kind: Namespace, metadata: {name: red, labels: {musterdns.io/tenant: blue}}}")
	await(t, m.Addr, "web.blue.svc.cluster.local A => NOERROR | A 10.96.7.2")
}
