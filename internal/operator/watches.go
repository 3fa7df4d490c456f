package operator

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// debounce is how long a pass waits for more changes, so that a burst of them costs one.
const debounce = 100 * time.Millisecond

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

func enqueue(q queue) {
	q.AddAfter(reconcile.Request{NamespacedName: client.ObjectKey{Name: "cluster"}}, debounce)
}

// enqueueOn starts a pass when an object comes or goes, or changes in a way that matters.
func enqueueOn(matters func(before, after client.Object) bool) handler.EventHandler {
	return handler.Funcs{
		CreateFunc: func(_ context.Context, _ event.CreateEvent, q queue) { enqueue(q) },
		DeleteFunc: func(_ context.Context, _ event.DeleteEvent, q queue) { enqueue(q) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) {
			if matters(e.ObjectOld, e.ObjectNew) {
				enqueue(q)
			}
		},
	}
}

func anyChange(_, _ client.Object) bool { return true }

// resized ignores the heartbeats of nodes.
func resized(before, after client.Object) bool {
	a, b := before.(*node), after.(*node)
	return a.millicores != b.millicores || a.schedulable != b.schedulable
}

// ownInformer is a source that runs its informer, for as long as the controller runs.
type ownInformer struct {
	name     string
	informer toolscache.SharedIndexInformer
	matters  func(before, after client.Object) bool
}

func (s ownInformer) String() string { return s.name }

func (s ownInformer) Start(ctx context.Context, q queue) error {
	go s.informer.RunWithContext(ctx)
	return (&source.Informer{Informer: s.informer, Handler: enqueueOn(s.matters)}).Start(ctx, q)
}

// watchOne follows the metadata of one object. By asking for it by name, the operator needs no right
// to list its kind, and holds nobody else's Secrets.
func watchOne(c metadata.Interface, object *unstructured.Unstructured) source.Source {
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind()) // These kinds have regular plurals.
	objects := c.Resource(resource).Namespace(object.GetNamespace())
	named := fields.OneTermEqualSelector("metadata.name", object.GetName()).String()
	return ownInformer{describe(object), toolscache.NewSharedIndexInformer(&toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.FieldSelector = named
			return objects.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.FieldSelector = named
			return objects.Watch(ctx, options)
		},
	}, &metav1.PartialObjectMetadata{}, 0, nil), anyChange}
}

// managed returns every object that any spec can lead to.
func managed() (manifest, error) {
	objects, err := render("node-local")
	return append(append(objects, secrets()...), coreObject("ConfigMap", stateName)), err
}
