package operator

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
)

// resource lists and watches one kind.
type resource[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// newShrinkingInformer holds only what shrink keeps of each object. The manager's cache would not do:
// where the API server does not stream lists, it reads every object whole before it shrinks the first.
func newShrinkingInformer[List, Whole, Kept runtime.Object](from resource[List], example Whole, pageSize int64, shrink func(Whole) Kept) (toolscache.SharedIndexInformer, error) {
	informer := toolscache.NewSharedIndexInformer(&toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			// With the reflector's resourceVersion of 0 the API server may ignore the limit.
			for all := new(metav1.List); ; {
				page, err := from.List(ctx, metav1.ListOptions{Limit: pageSize, Continue: all.Continue})
				if err != nil {
					return nil, err
				}
				place, err := meta.ListAccessor(page)
				if err != nil {
					return nil, err
				}
				all.ResourceVersion, all.Continue = place.GetResourceVersion(), place.GetContinue()
				err = meta.EachListItem(page, func(object runtime.Object) error {
					all.Items = append(all.Items, runtime.RawExtension{Object: shrink(object.(Whole))})
					return nil
				})
				if err != nil || all.Continue == "" {
					return all, err
				}
			}
		},
		WatchFuncWithContext: from.Watch,
	}, example, 0, nil)
	return informer, informer.SetTransform(func(object any) (any, error) {
		if _, done := object.(Kept); done { // An object of a list comes here a second time.
			return object, nil
		}
		return shrink(object.(Whole)), nil
	})
}
