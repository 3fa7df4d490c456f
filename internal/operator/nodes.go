package operator

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
)

// node is all that is kept of a Node, which with its images and managed fields is a hundred times larger.
type node struct {
	metav1.TypeMeta
	metav1.ObjectMeta
	millicores  int64
	schedulable bool
}

func (n *node) DeepCopyObject() runtime.Object {
	clone := *n
	return &clone
}

func shrinkNode(n *corev1.Node) *node {
	ready := slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
	return &node{
		ObjectMeta:  metav1.ObjectMeta{Name: n.Name, ResourceVersion: n.ResourceVersion},
		millicores:  n.Status.Allocatable.Cpu().MilliValue(),
		schedulable: ready && !n.Spec.Unschedulable,
	}
}

func measure(nodes toolscache.Store) (size clusterSize) {
	for _, object := range nodes.List() {
		n := object.(*node)
		size.all = capacity{size.all.nodes + 1, size.all.millicores + n.millicores}
		if n.schedulable {
			size.schedulable = capacity{size.schedulable.nodes + 1, size.schedulable.millicores + n.millicores}
		}
	}
	return size
}
