package zone

import (
	"slices"
	"sync"
)

// Key names a Service, which need not exist.
type Key string

// Namespace returns the Service's namespace.
func (k Key) Namespace() string {
	namespace, _ := splitKey(string(k))
	return namespace
}

// maxDirty is how many keys a subscriber holds before it holds only that anything may have changed.
const maxDirty = 1 << 14

// Subscriber learns which Services have changed, and then reads their current
// values. The writer only marks them, so it never waits for a subscriber's work,
// and any number of changes to one Service are one mark.
type Subscriber struct {
	zone *Zone
	wake chan struct{}
	// restless wakes it for any change, also of what has no Key.
	restless bool

	mu    sync.Mutex // never held for longer than a mark
	dirty map[Key]struct{}
	all   bool
}

// Subscribe returns a subscriber to the changes from now on. It must be closed.
func (z *Zone) Subscribe() *Subscriber { return z.subscribe(false) }

func (z *Zone) subscribe(restless bool) *Subscriber {
	s := &Subscriber{zone: z, wake: make(chan struct{}, 1), restless: restless}
	z.editSubscribers(func(all []*Subscriber) []*Subscriber { return append(all, s) })
	return s
}

// Close ends the marking.
func (s *Subscriber) Close() {
	s.zone.editSubscribers(func(all []*Subscriber) []*Subscriber {
		return slices.DeleteFunc(all, func(other *Subscriber) bool { return other == s })
	})
}

// editSubscribers does without the writer's lock, which a relist holds for long.
func (z *Zone) editSubscribers(edit func([]*Subscriber) []*Subscriber) {
	for {
		var next []*Subscriber
		old := z.subscribers.Load()
		if old != nil {
			next = slices.Clone(*old)
		}
		if next = edit(next); z.subscribers.CompareAndSwap(old, &next) {
			return
		}
	}
}

// Wake is ready when there may be something to take.
func (s *Subscriber) Wake() <-chan struct{} { return s.wake }

// Take returns the Services that have changed since the last call. With all,
// any may have: the zone has synced, or a namespace has come or gone.
func (s *Subscriber) Take() (dirty map[Key]struct{}, all bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	dirty, all = s.dirty, s.all
	s.dirty, s.all = nil, false
	return dirty, all
}

// everyKey marks all Services.
const everyKey = ""

// mark tells the subscribers of a change that readers can see already.
func (z *Zone) mark(key string) {
	if subscribers := z.subscribers.Load(); subscribers != nil {
		for _, s := range *subscribers {
			s.mark(Key(key))
		}
	}
}

func (s *Subscriber) mark(key Key) {
	s.mu.Lock()
	switch {
	case s.all:
	case key == everyKey || len(s.dirty) == maxDirty:
		s.dirty, s.all = nil, true
	case s.dirty == nil:
		s.dirty = map[Key]struct{}{key: {}}
	default:
		s.dirty[key] = struct{}{}
	}
	s.mu.Unlock()
	s.rouse()
}

// stir wakes the subscribers that want to hear of every change.
func (z *Zone) stir() {
	if subscribers := z.subscribers.Load(); subscribers != nil {
		for _, s := range *subscribers {
			if s.restless {
				s.rouse()
			}
		}
	}
}

func (s *Subscriber) rouse() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}
