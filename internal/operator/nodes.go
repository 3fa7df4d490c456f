package operator

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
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

func shrink(n *corev1.Node) *node {
	ready := slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
	return &node{
		ObjectMeta:  metav1.ObjectMeta{Name: n.Name, ResourceVersion: n.ResourceVersion},
		millicores:  n.Status.Allocatable.Cpu().MilliValue(),
		schedulable: ready && !n.Spec.Unschedulable,
	}
}

// newNodeInformer holds a [node] for each Node. The manager's cache would not do: where the API
// server does not stream lists, it reads every Node whole before it shrinks the first.
func newNodeInformer(nodes corev1client.NodeInterface) (toolscache.SharedIndexInformer, error) {
	informer := toolscache.NewSharedIndexInformer(&toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			// With the reflector's resourceVersion of 0 the API server may ignore the limit.
			for all := new(metav1.List); ; {
				page, err := nodes.List(ctx, metav1.ListOptions{Limit: 250, Continue: all.Continue})
				if err != nil {
					return nil, err
				}
				for i := range page.Items {
					all.Items = append(all.Items, runtime.RawExtension{Object: shrink(&page.Items[i])})
				}
				if all.ListMeta = page.ListMeta; all.Continue == "" {
					return all, nil
				}
			}
		},
		WatchFuncWithContext: nodes.Watch,
	}, &corev1.Node{}, 0, nil)
	return informer, informer.SetTransform(func(object any) (any, error) {
		if whole, ok := object.(*corev1.Node); ok {
			return shrink(whole), nil
		}
		return object, nil
	})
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
