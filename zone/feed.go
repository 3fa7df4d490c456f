package zone

import (
	"slices"
	"sync"
)

// ChangeKind is a set of kinds of change.
type ChangeKind uint8

// The kinds. The first three have keys. The zone keeps each of the others as one immutable value.
const (
	ServiceChange   ChangeKind = 1 << iota // a Service or its slices
	NamespaceChange                        // a Namespace, or its tenant
	PodChange
	RangeChange   // the service ranges
	PolicyChange  // the policies, or what is [Unread]
	SettingChange // what holds for the whole zone: it has synced, or drops other namespaces

	// NoKeys is added to the kinds by a subscriber that only wants to be woken, so that it holds no memory.
	NoKeys

	AnyChange = NoKeys - 1
)

// Changes says what has changed, and not how: its reader looks up the present values.
type Changes struct {
	Kinds ChangeKind
	// Overflow is set if Services and Namespaces were too many to list. Any of them may have changed.
	Overflow   bool
	Services   map[Key]struct{}
	Namespaces map[string]struct{}
	// podShards are the keys of Pods. A zone has a fixed number of them.
	podShards map[uint32]struct{}
}

// maxKeys is how many Services and Namespaces are listed.
const maxKeys = 1 << 14

// change is one entry of the feed. Only the key of its kind is set.
type change struct {
	kind      ChangeKind
	service   Key
	namespace string
	podShard  uint32
}

func (c *Changes) addKeyOf(one change) {
	switch {
	case one.kind == PodChange:
		addKey(&c.podShards, one.podShard)
	case c.Overflow:
	case one.kind == ServiceChange:
		addKey(&c.Services, one.service)
	case one.kind == NamespaceChange:
		addKey(&c.Namespaces, one.namespace)
	}
	if len(c.Services)+len(c.Namespaces) > maxKeys {
		c.Services, c.Namespaces, c.Overflow = nil, nil, true
	}
}

func addKey[K comparable](set *map[K]struct{}, key K) {
	if *set == nil {
		*set = map[K]struct{}{}
	}
	(*set)[key] = struct{}{}
}

// Subscriber reads the change feed. The writer only adds keys to it, so it never waits for a subscriber's work,
// and any number of changes to one key are one entry.
type Subscriber struct {
	zones []*Zone
	kinds ChangeKind
	wake  chan struct{}

	mu      sync.Mutex // never held for longer than it takes to add a key
	pending Changes
}

// Subscribe returns a subscriber to some kinds of change in some zones, from now on. It must be closed.
func Subscribe(kinds ChangeKind, zones ...*Zone) *Subscriber {
	s := &Subscriber{zones: zones, kinds: kinds, wake: make(chan struct{}, 1)}
	for _, z := range zones {
		z.editSubscribers(func(all []*Subscriber) []*Subscriber { return append(all, s) })
	}
	return s
}

// Close ends the subscription.
func (s *Subscriber) Close() {
	for _, z := range s.zones {
		z.editSubscribers(func(all []*Subscriber) []*Subscriber {
			return slices.DeleteFunc(all, func(other *Subscriber) bool { return other == s })
		})
	}
}

// editSubscribers does without the writer's lock, which a relist holds for long.
func (z *Zone) editSubscribers(edit func([]*Subscriber) []*Subscriber) {
	for {
		old := z.subscribers.Load()
		next := edit(slices.Clone(*old))
		if z.subscribers.CompareAndSwap(old, &next) {
			return
		}
	}
}

// Wake is ready when there may be something to take.
func (s *Subscriber) Wake() <-chan struct{} { return s.wake }

// Take returns the changes since the last call.
func (s *Subscriber) Take() Changes {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := s.pending
	s.pending = Changes{}
	return taken
}

// notify records a change that readers can see already. Every write ends with it, under the writer's lock.
func (z *Zone) notify(c change) {
	z.advanceRevision()
	for _, s := range *z.subscribers.Load() {
		if s.kinds&c.kind == 0 {
			continue
		}
		s.mu.Lock()
		s.pending.Kinds |= c.kind
		if s.kinds&NoKeys == 0 {
			s.pending.addKeyOf(c)
		}
		s.mu.Unlock()
		select {
		case s.wake <- struct{}{}:
		default:
		}
	}
}
