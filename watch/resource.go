package watch

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"musterdns.io/muster/internal/sleep"
)

// apiObject is a pointer to one of Kubernetes' types.
type apiObject interface {
	runtime.Object
	metav1.Object
}

// resource runs a reflector for objects of type O, with the zone as its store.
// The zone holds them as values of type V.
//
// Lists and watches alike convert an object as soon as it is decoded, so the
// reflector only ever holds an item or a listing.
type resource[O apiObject, V any] struct {
	*requester
	store[V]
	convert func(O) (V, bool, error)
	// onList is called once the store has been given a whole list.
	onList func()
	// relist asks the reflector that runs to stop when the store wants a new list, and relisted is when it last did.
	relist   func()
	relisted atomic.Pointer[time.Time]
}

func newResource[O apiObject, V any](requests *requester, convert func(O) (V, bool, error), s store[V]) *resource[O, V] {
	return &resource[O, V]{requester: requests, store: s, convert: convert, onList: func() {}, relist: func() {}}
}

// item is what remains of an object.
type item[V any] struct {
	namespace, name, version string
	value                    V
	held                     bool     // false if the zone should not have it
	trigger                  *trigger // only for a change that came by watch
}

func (i *item[V]) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }
func (i *item[V]) DeepCopyObject() runtime.Object   { return i } // it is immutable
func (i *item[V]) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{Namespace: i.namespace, Name: i.name, ResourceVersion: i.version}
}

// listing is what remains of a whole list. The reflector stores it as one object:
// a name and a key for each of its values would be half their size again.
type listing[V any] struct {
	item[V] // nameless, and only to make this an object
	values  []V
	// later are the changes that came before the end of a streamed list.
	later []*item[V]
}

func (l *listing[V]) DeepCopyObject() runtime.Object { return l }

func (r *resource[O, V]) newItem(raw runtime.Object, event watch.EventType) (item[V], error) {
	object, ok := raw.(O)
	if !ok {
		return item[V]{}, fmt.Errorf("the API server sent a %T among %s", raw, r.name)
	}
	i := item[V]{namespace: object.GetNamespace(), name: object.GetName(), version: object.GetResourceVersion()}
	if event == watch.Deleted {
		return i, nil
	}
	var err error
	if i.value, i.held, err = r.convert(object); err != nil {
		r.skip(r.name, cache.MetaObjectToName(object).String(), err)
	}
	if event == watch.Modified {
		i.trigger = triggerOf(object)
	}
	return i, nil
}

func (r *resource[O, V]) convertEvent(raw runtime.Object, event watch.EventType) (runtime.Object, error) {
	i, err := r.newItem(raw, event)
	return &i, err
}

func (r *resource[O, V]) gather(all *listing[V], raw runtime.Object, event watch.EventType) error {
	i, err := r.newItem(raw, event)
	switch {
	case err != nil:
	case event != watch.Added || len(all.later) > 0:
		all.later = append(all.later, new(i))
	case i.held:
		all.values = r.collect(all.values, i.value)
	}
	return err
}

// gatherer takes the events of one streamed list. The first becomes the listing, and the others join it.
func (r *resource[O, V]) gatherer() convertFunc {
	var all *listing[V]
	return func(raw runtime.Object, event watch.EventType) (first runtime.Object, err error) {
		if all == nil {
			all = new(listing[V])
			first = all
		}
		return first, r.gather(all, raw, event)
	}
}

func (r *resource[O, V]) listAndWatch(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if r.wanted != nil {
		r.relist = func() { go r.stopWhenWanted(ctx, stop) }
	}
	// A new reflector remembers no version, so each list is of the present.
	discard, backoff := logr.Discard(), reconnect
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			r.beginList()
			list, err := r.list(ctx)
			r.report(ctx, err)
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			if ptr.Deref(options.SendInitialEvents, false) {
				r.beginList()
			}
			return r.watch(ctx, options, r.gatherer(), r.convertEvent)
		},
	}
	options := cache.ReflectorOptions{Name: r.name, Logger: &discard, Backoff: &backoff}
	return cache.NewReflectorWithOptions(source, nil, r, options).ListAndWatchWithContext(ctx)
}

func (r *resource[O, V]) beginList() {
	if r.begin != nil {
		r.begin()
	}
}

// stopWhenWanted causes at most one list in a watch's timeout, however often a namespace asks for one.
func (r *resource[O, V]) stopWhenWanted(ctx context.Context, stop context.CancelFunc) {
	select {
	case <-ctx.Done():
		return
	case <-r.wanted:
	}
	if last := r.relisted.Load(); last == nil || sleep.For(ctx, r.renew-time.Since(*last)) {
		r.relisted.Store(new(time.Now()))
		stop()
	}
}

const pageRetries = 10

// list is the fallback for an API server that does not stream lists. It pages,
// where the reflector would ask for everything at once.
func (r *resource[O, V]) list(ctx context.Context) (runtime.Object, error) {
	all := new(listing[V])
	// With resourceVersion=0 the server may ignore the limit.
	options := metav1.ListOptions{Limit: r.pageSize, LabelSelector: r.labels, FieldSelector: r.fields}
	for {
		// A page that is turned away is asked for again, since a failure would lose those before it.
		pageMeta, err := r.page(ctx, r.request(options).MaxRetries(pageRetries), func(raw runtime.Object) error { return r.gather(all, raw, watch.Added) })
		if err != nil {
			return nil, err
		}
		if options.Continue = pageMeta.GetContinue(); options.Continue == "" {
			return &metainternalversion.List{ListMeta: metav1.ListMeta{ResourceVersion: pageMeta.GetResourceVersion()}, Items: []runtime.Object{all}}, nil
		}
	}
}

// The methods below make a resource the reflector's store, whose types they must use.

func (r *resource[O, V]) Add(object any) error { return r.Update(object) }

func (r *resource[O, V]) Update(object any) error {
	i := object.(*item[V])
	if !i.held {
		return r.Delete(object)
	}
	before := r.zone.Revision()
	if r.set(i.value); i.trigger != nil && r.zone.Revision() != before {
		r.metrics.programmed(r.zone, i.namespace, i.trigger)
	}
	return nil
}

func (r *resource[O, V]) Delete(object any) error {
	i := object.(*item[V])
	r.remove(i.namespace, i.name)
	return nil
}

func (r *resource[O, V]) Replace(objects []any, _ string) error {
	var all listing[V]
	for _, object := range objects { // one, or none for an empty list
		// The watch goes on, and would keep the values alive.
		l := object.(*listing[V])
		all.values, all.later, l.values, l.later = l.values, l.later, nil, nil
	}
	r.replace(all.values)
	for _, i := range all.later {
		_ = r.Update(i) // it never fails
	}
	r.onList()
	r.listed()
	r.relist()
	return nil
}

func (r *resource[O, V]) Resync() error { return nil }
