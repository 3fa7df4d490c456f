//go:build e2e

// Package scale counts what a rollout of same-node agents costs the control plane, when the DNS
// Service has an endpoint on each of thousands of nodes:
//
//	go test -tags e2e -v -timeout 30m ./e2e/scale -nodes 5000
//
// The API server and the controllers for EndpointSlices and Endpoints are real. The test does the
// writing of the DaemonSet controller and of the kubelets. `make e2e` does not run it.
package scale

import (
	"flag"
	"fmt"
	"testing"

	discoveryv1 "k8s.io/api/discovery/v1"
)

var nodes = flag.Int("nodes", 2000, "how many nodes have an agent")

func TestRolloutCost(t *testing.T) {
	const singly = 20
	if *nodes < 100 || *nodes > 30_000 {
		t.Fatal("-nodes is a number from 100 to 30000")
	}
	c := startCluster(t)
	all := sequence(0, *nodes, 1)
	c.each(all, c.createNode)
	c.each(all, func(node int) error { return c.createPod(pod{node, "old"}) })
	c.each(all, func(node int) error { return c.setReady(pod{node, "old"}, true) })
	slices, endpoints := c.watchSlices(), c.watch("/api/v1", "endpoints", nil)
	c.createService()
	slices.await(t, all, "old", isReady)
	checkHints(t, slices)
	count, size := slices.size()
	t.Logf("%d endpoints are in %d EndpointSlices of %d bytes together", *nodes, count, size)

	// Each step is published before the next is taken, as when a kubelet needs a second or more for it.
	replace := func(wave []int) {
		for _, step := range []struct {
			revision string
			do       func(pod) error
			until    func(*discoveryv1.Endpoint) bool
		}{
			{"new", c.startPod, isListed},
			{"new", func(p pod) error { return c.setReady(p, true) }, isReady},
			{"old", func(p pod) error { return c.deletePod(p, 30) }, isTerminating},
			{"old", func(p pod) error { return c.setReady(p, false) }, isNotServing},
			{"old", func(p pod) error { return c.deletePod(p, 0) }, isGone},
		} {
			c.each(wave, func(node int) error { return step.do(pod{node, step.revision}) })
			slices.await(t, wave, step.revision, step.until)
			endpoints.awaitQuiet()
		}
	}
	measure := func(how string, waves ...[]int) {
		endpoints.awaitQuiet()
		slices.take()
		endpoints.take()
		pods := 0
		for _, wave := range waves {
			replace(wave)
			pods += len(wave)
		}
		t.Logf("%d pods replaced %s. For each pod: EndpointSlices %s; Endpoints %s", pods, how, slices.take().per(pods), endpoints.take().per(pods))
		checkHints(t, slices)
	}
	var waves [][]int
	for _, node := range sequence(1, singly*5, 5) {
		waves = append(waves, []int{node})
	}
	measure("one at a time", waves...)
	measure("together, a tenth of all", sequence(0, *nodes, 10))
}

// checkHints expects one ready endpoint on each node, with a hint for that node. kube-proxy ignores all hints if one lacks it.
func checkHints(t *testing.T, slices *sliceWatch) {
	t.Helper()
	hinted := map[string]bool{}
	for name, endpoint := range slices.endpoints() {
		if !isReady(endpoint) || endpoint.Hints == nil || len(endpoint.Hints.ForNodes) != 1 || endpoint.Hints.ForNodes[0].Name != *endpoint.NodeName {
			t.Fatalf("the endpoint of %s is %v", name, endpoint)
		}
		hinted[*endpoint.NodeName] = true
	}
	if len(hinted) != *nodes {
		t.Fatalf("%d of %d nodes have a hint", len(hinted), *nodes)
	}
}

func isGone(e *discoveryv1.Endpoint) bool        { return e == nil }
func isListed(e *discoveryv1.Endpoint) bool      { return e != nil }
func isReady(e *discoveryv1.Endpoint) bool       { return e != nil && *e.Conditions.Ready }
func isTerminating(e *discoveryv1.Endpoint) bool { return e != nil && *e.Conditions.Terminating }
func isNotServing(e *discoveryv1.Endpoint) bool  { return e != nil && !*e.Conditions.Serving }

func sequence(from, below, step int) (all []int) {
	for n := from; n < below; n += step {
		all = append(all, n)
	}
	return all
}

func (c cost) per(pods int) string {
	return fmt.Sprintf("%.2f writes and %d bytes (%d a write)", float64(c.writes)/float64(pods), c.bytes/pods, c.bytes/max(c.writes, 1))
}
