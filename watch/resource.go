package watch

import (
	"context"
	"path"
	"reflect"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"musterdns.io/muster/internal/sleep"
)

// resource lists and watches objects of type O, which the zone holds as values of type V.
//
// Lists and watches alike convert an object as soon as it is decoded, and keep nothing of it.
type resource[O metav1.Object, V any] struct {
	*requester
	store[V]
	convert func(O) (V, bool, error)
	// onList is called once the store has been given a whole list.
	onList func()
	// relisted is when the store last got a new list that it wanted.
	relisted atomic.Pointer[time.Time]

	// gathered is what remains of the list under way, and later the changes that came before its end, if it is streamed.
	gathered []V
	later    []item[V]
}

func newResource[O metav1.Object, V any](requests *requester, convert func(O) (V, bool, error), s store[V]) *resource[O, V] {
	requests.objectType = reflect.TypeFor[O]()
	return &resource[O, V]{requester: requests, store: s, convert: convert, onList: func() {}}
}

// item is what remains of an object.
type item[V any] struct {
	namespace, name string
	value           V
	held            bool // false if the zone should not have it
}

func (r *resource[O, V]) newItem(event watch.EventType, object metav1.Object) item[V] {
	i := item[V]{namespace: object.GetNamespace(), name: object.GetName()}
	if event == watch.Deleted {
		return i
	}
	var err error
	if i.value, i.held, err = r.convert(object.(O)); err != nil {
		r.skip(r.name, path.Join(i.namespace, i.name), err)
	}
	return i
}

// listAndWatch returns when a new list is needed.
func (r *resource[O, V]) listAndWatch(ctx context.Context) error {
	version, err := r.list(ctx, r)
	gathered, later := r.gathered, r.later
	r.gathered, r.later = nil, nil
	if err != nil {
		r.report(ctx, err)
		return err
	}
	r.replace(gathered)
	for _, i := range later {
		r.write(i)
	}
	r.onList()
	r.listed()

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if r.wanted != nil {
		go r.stopWhenWanted(ctx, stop)
	}
	return r.watch(ctx, version, r.apply)
}

func (r *resource[O, V]) beginList() {
	r.gathered, r.later = nil, nil
	if r.begin != nil {
		r.begin()
	}
}

func (r *resource[O, V]) gather(event watch.EventType, object metav1.Object) {
	switch i := r.newItem(event, object); {
	case event != watch.Added || len(r.later) > 0:
		r.later = append(r.later, i)
	case i.held:
		r.gathered = r.collect(r.gathered, i.value)
	}
}

func (r *resource[O, V]) apply(event watch.EventType, object metav1.Object) {
	i := r.newItem(event, object)
	before := r.zone.Revision()
	r.write(i)
	if event == watch.Modified && i.held && r.zone.Revision() != before {
		r.metrics.programmed(r.zone, object)
	}
}

func (r *resource[O, V]) write(i item[V]) {
	if i.held {
		r.set(i.value)
	} else {
		r.remove(i.namespace, i.name)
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
