package main_test

import (
	"strings"
	"testing"

	"musterdns.io/muster/internal/test/testmuster"
)

// testTerminating has a Pod stick in Terminating at the test's own address.
func testTerminating(t *testing.T, c cluster) {
	const (
		old = `{apiVersion: v1, kind: Pod, metadata: {name: test, namespace: red, finalizers: [example.test/stay]},
 spec: {nodeName: n1, containers: [{name: c, image: none}]}, status: {podIP: 127.0.0.1}}`
		// A second Pod of red shows when the first is known to be terminating.
		marker = `{apiVersion: v1, kind: Pod, metadata: {name: marker, namespace: red}, spec: {containers: [{name: c, image: none}]}, status: {podIP: 10.7.0.1}}`
		next   = `{apiVersion: v1, kind: Pod, metadata: {name: next, namespace: blue}, spec: {nodeName: n1, containers: [{name: c, image: none}]}, status: {podIP: 127.0.0.1}}`
	)
	c.remove(t, old) // another case may have a Pod of that name
	c.apply(t, strings.Split(twoTenants, "{apiVersion: v1, kind: Pod")[0]+old)
	dir := mirrorCerts(t)
	replica := testmuster.Start(t, asReplica(dir, "--kubeconfig", c.Kubeconfig, "--tenancy", "enforce", "--pods", "verified")...)
	agent := testmuster.Start(t, asAgent(dir, replica)...)
	expect := func(lines string) {
		t.Helper()
		await(t, replica.Addr, lines)
		await(t, agent.Addr, lines)
	}

	c.remove(t, old)
	c.apply(t, marker)
	const stillRed = asRed + `
		127-0-0-1.red.pod.cluster.local A => NOERROR | A 127.0.0.1
		10-7-0-1.red.pod.cluster.local A => NOERROR | A 10.7.0.1`
	expect(stillRed)

	c.apply(t, next)
	expect(`
		web.red.svc.cluster.local A => NXDOMAIN
		web.blue.svc.cluster.local A => NOERROR | A 10.96.7.2
		127-0-0-1.blue.pod.cluster.local A => NOERROR | A 127.0.0.1`)

	c.remove(t, next)
	expect(stillRed)
}
