package watch

import (
	"slices"
	"sort"
	"strings"
	"sync/atomic"

	"musterdns.io/muster/watch/ingress"
)

// hostStore keeps the objects of one kind that hosts come from, within their budget. It
// keeps nothing of those that it leaves out, so only a new list can fill room that falls free.
type hostStore[V ingress.Object[V]] struct {
	watch    *hostWatch
	resource string
	// relist asks for that list.
	relist func()

	all []V // ordered by key, and under the watch's lock
	// unfitted is the weight that has come since the budget was last applied, by events and by lists.
	unfitted  int
	collected int
	overLimit atomic.Bool // an object has been left out since relist was last called
}

// fitStep is how far a store may run past the budget. To apply that to each object would be quadratic.
const fitStep = ingress.Budget / 8

func (s *hostStore[V]) store() store[V] {
	return store[V]{set: s.set, remove: s.remove, replace: s.replace, collect: s.collect}
}

func (s *hostStore[V]) find(key string) (at int, found bool) {
	return slices.BinarySearchFunc(s.all, key, func(v V, key string) int { return strings.Compare(v.Key(), key) })
}

func (s *hostStore[V]) set(v V) {
	s.watch.lock.Lock()
	defer s.watch.lock.Unlock()
	switch at, found := s.find(v.Key()); {
	case !found:
		s.all = slices.Insert(s.all, at, v)
	case s.all[at].Equal(v): // most events are of a status or a path
		return
	default:
		if v.Weight() < s.all[at].Weight() {
			s.freed()
		}
		s.all[at] = v
	}
	if s.unfitted += v.Weight(); s.unfitted > fitStep {
		s.fitted()
	}
	s.watch.notify()
}

func (s *hostStore[V]) remove(namespace, name string) {
	s.watch.lock.Lock()
	defer s.watch.lock.Unlock()
	if at, found := s.find(ingress.Key(namespace, name)); found {
		s.all = slices.Delete(s.all, at, at+1)
		s.freed()
		s.watch.notify()
	}
}

func (s *hostStore[V]) freed() {
	if s.overLimit.Swap(false) {
		s.relist()
	}
}

func (s *hostStore[V]) collect(all []V, v V) []V {
	all = append(all, v)
	if s.collected += v.Weight(); s.collected > fitStep {
		s.collected = 0
		return ingress.Fit(all, s.leftOut)
	}
	return all
}

func (s *hostStore[V]) replace(all []V) {
	sort.Slice(all, func(i, j int) bool { return all[i].Key() < all[j].Key() }) // slices.SortFunc would link 20 KB for each V
	s.watch.lock.Lock()
	defer s.watch.lock.Unlock()
	s.all = ingress.Compact(all)
}

// fitted returns the objects that are within the budget. The caller holds the lock.
func (s *hostStore[V]) fitted() []V {
	s.all, s.unfitted = ingress.Fit(s.all, s.leftOut), 0
	return s.all
}

func (s *hostStore[V]) leftOut(object string, err error) {
	s.overLimit.Store(true)
	s.watch.skip(s.resource, object, err)
}
