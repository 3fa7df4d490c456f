package operator

import (
	"fmt"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
)

// This file comes last, so that no other test has to wait for its nodes to be deleted.

func TestScalingFollowsNodes(t *testing.T) {
	reset(t)
	o := start(t)
	install(t, "{}")
	nodes := 0
	grow := func(total int, want int32) {
		t.Helper()
		var group errgroup.Group
		group.SetLimit(32)
		for ; nodes < total; nodes++ {
			n := newNode(fmt.Sprint("node-", nodes), "7910m", corev1.ConditionTrue)
			group.Go(func() error { return admin.Create(t.Context(), n) })
		}
		must(t, group.Wait())
		awaitReplicas(t, want)
	}
	grow(1, 1)
	grow(2, 2)
	grow(33, 3)
	merge(t, &corev1.Node{}, "node-0", "{spec: {unschedulable: true}}")
	awaitReplicas(t, 2)
	must(t, admin.Create(t.Context(), newNode("large", "512", corev1.ConditionTrue)))
	must(t, admin.Create(t.Context(), newNode("down", "512", corev1.ConditionUnknown)))
	awaitReplicas(t, 3)
	merge(t, &corev1.Node{}, "node-0", "{spec: {unschedulable: false}}")
	awaitReplicas(t, 4) // 33 × 7.91 + 512 cores
	must(t, admin.Delete(t.Context(), newNode("large", "", "")))
	awaitReplicas(t, 3)
	grow(100, 7)
	grow(1000, 63)
	grow(5000, 313)

	// A new operator reads them in pages, and must not scale down meanwhile.
	o.checkIdle()
	setSpec(t, "{scaling: {ladder: {nodes: [{from: 0, replicas: 2}, {from: 5000, replicas: 20}, {from: 5001, replicas: 30}]}}}")
	awaitReplicas(t, 20)
}
