package operator

import (
	"cmp"
	"math"
	"slices"

	"k8s.io/utils/ptr"

	"musterdns.io/muster/api/v1alpha1"
)

// The defaults are those that clusters give the cluster-proportional-autoscaler.
const (
	defaultCoresPerReplica = 256
	defaultNodesPerReplica = 16
)

// capacity is some nodes, and the sum of their allocatable CPU.
type capacity struct{ nodes, millicores int64 }

// clusterSize is all nodes, and those that are ready and not cordoned.
type clusterSize struct{ all, schedulable capacity }

// replicas does as the cluster-proportional-autoscaler does, but has a floor that no setting lowers.
func replicas(s v1alpha1.Scaling, size clusterSize) int32 {
	counted := size.schedulable
	if s.IncludeUnschedulableNodes {
		counted = size.all
	}
	cores := divideUp(counted.millicores, 1000)
	var n int64
	if s.Ladder != nil {
		n = max(step(s.Ladder.Cores, cores), step(s.Ladder.Nodes, counted.nodes))
	} else {
		linear := ptr.Deref(s.Linear, v1alpha1.LinearScaling{})
		n = max(divideUp(cores, int64(ptr.Deref(linear.CoresPerReplica, defaultCoresPerReplica))),
			divideUp(counted.nodes, int64(ptr.Deref(linear.NodesPerReplica, defaultNodesPerReplica))))
		n = max(min(n, int64(cmp.Or(linear.Max, math.MaxInt32))), int64(linear.Min))
	}
	// Every node counts here: to cordon one of two nodes for a drain must not remove a replica.
	return int32(max(n, 1, min(size.all.nodes, 2)))
}

func divideUp(count, each int64) int64 {
	if each == 0 {
		return 0
	}
	return (count + each - 1) / each
}

func step(steps v1alpha1.ScalingSteps, count int64) (replicas int64) {
	for i, s := range slices.SortedFunc(slices.Values(steps), func(a, b v1alpha1.ScalingStep) int { return cmp.Compare(a.From, b.From) }) {
		if i == 0 || int64(s.From) <= count {
			replicas = int64(s.Replicas)
		}
	}
	return replicas
}
