package zone

import (
	"sync"

	"musterdns.io/muster/ptr"
)

// absent stands for the entry of a key that has none.
var absent = new(entry)

func (z *Zone) current(key string) *entry {
	if e, ok := z.services.Load(key); ok {
		return e
	}
	return absent
}

// replacement is an entry and its successor. One of the two may be empty.
type replacement struct{ old, next *entry }

func (e *entry) empty() bool { return e.Service == nil && len(e.slices) == 0 }

func (z *Zone) newReplacement(old *entry, svc *Service, all []*Slice) replacement {
	id := old.id
	for taken := id == 0; taken; {
		z.lastID++
		id = z.lastID
		_, taken = z.byID.Load(id)
		taken = taken || id == 0
	}
	return replacement{old, newEntry(old, id, svc, z.distrust.review(old, svc, all))}
}

// keyLists is room for the address keys of an entry and of its successor.
var keyLists = sync.Pool{New: func() any { return new([2][]ptr.Key) }}

// commit makes changes to different keys, and keeps every index in step with them.
func (z *Zone) commit(changes []replacement) {
	var moves ptr.Moves
	growth := 0
	for _, c := range changes {
		growth += max(len(c.next.byAddr())-len(c.old.byAddr()), 0) + 1
	}
	moves.Grow(growth)
	keys := keyLists.Get().(*[2][]ptr.Key)
	for _, c := range changes {
		keys[0], keys[1] = c.old.addressKeys(keys[0]), c.next.addressKeys(keys[1])
		moves.Add(c.next.id, keys[0], keys[1])
	}
	keyLists.Put(keys)
	z.addrs.Apply(&moves, func() {
		for _, c := range changes {
			z.publish(c.old, c.next)
		}
	})
}

func (z *Zone) publish(old, e *entry) {
	named := e
	if e.empty() {
		named = old
	}
	key := named.serviceKey()
	// A Service is counted for as long as a reader can find it, so its namespace is never denied.
	if e.Service != old.Service {
		z.countService(e.Service, +1)
	}
	if e.empty() {
		z.services.Delete(key)
		z.byID.Delete(e.id)
	} else {
		z.byID.Store(e.id, e)
		z.services.Store(key, e)
	}
	if e.Service != old.Service {
		z.countService(old.Service, -1)
	}
	z.stats.Slices += len(e.slices) - len(old.slices)
	z.stats.Endpoints += len(e.byAddr()) - len(old.byAddr())
	if e.Service != nil || old.Service != nil {
		z.notify(change{kind: ServiceChange, service: Key(key)})
	}
}
