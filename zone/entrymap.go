package zone

import (
	"hash/maphash"
	"iter"
	"math/bits"
	"sync/atomic"
)

// entryMap holds entries by a hash, with open addressing. One goroutine writes and
// any may read. The zero value is empty.
//
// A query's cost is mostly cache misses. A general map takes three to reach its
// value: the bucket, the pair and the key. This takes one, and a denial no more.
type entryMap struct {
	slots atomic.Pointer[[]slot] // a power of two, and never all used
	live  atomic.Int64
	used  int // slots that have a hash
}

// slot keeps its hash once it has one, so that a search never ends early. Its entry is nil after a deletion.
type slot struct {
	hash  atomic.Uint32 // zero while unused
	entry atomic.Pointer[entry]
}

func (t *entryMap) all() []slot {
	if slots := t.slots.Load(); slots != nil {
		return *slots
	}
	return nil
}

// home returns where the search for a hash begins. Multiplying scatters consecutive numbers.
func home(hash uint32, slots int) int { return int(uint64(hash*0x9e3779b1) * uint64(slots) >> 32) }

// find returns the entry with the hash and, unless that is empty, the key.
func (t *entryMap) find(hash uint32, key string) (*slot, *entry) {
	slots := t.all()
	for at := home(hash, len(slots)); len(slots) > 0; at = (at + 1) & (len(slots) - 1) {
		switch s := &slots[at]; s.hash.Load() {
		case 0:
			return nil, nil
		case hash:
			if e := s.entry.Load(); e != nil && (key == "" || e.serviceKey() == key) {
				return s, e
			}
		}
	}
	return nil, nil
}

func (t *entryMap) store(hash uint32, key string, e *entry) {
	if s, _ := t.find(hash, key); s != nil {
		s.entry.Store(e)
		return
	}
	if 4*t.used >= 3*len(t.all()) {
		t.rebuild()
	}
	if place(t.all(), hash, e) {
		t.used++
	}
	t.live.Add(1)
}

// place adds an entry, and reports whether it took an unused slot.
func place(slots []slot, hash uint32, e *entry) bool {
	for at := home(hash, len(slots)); ; at = (at + 1) & (len(slots) - 1) {
		s := &slots[at]
		if held := s.hash.Load(); held == 0 || held == hash && s.entry.Load() == nil {
			s.entry.Store(e)
			s.hash.Store(hash)
			return held == 0
		}
	}
}

// rebuild leaves deletions behind, and half of the slots or more unused. A
// reader that has the old slots sees the map as it stood a moment ago.
func (t *entryMap) rebuild() {
	old, slots := t.all(), make([]slot, 2<<bits.Len(uint(t.Size()|7)))
	for i := range old {
		if e := old[i].entry.Load(); e != nil {
			place(slots, old[i].hash.Load(), e)
		}
	}
	t.used = t.Size()
	t.slots.Store(&slots)
}

func (t *entryMap) delete(hash uint32, key string) {
	if s, _ := t.find(hash, key); s != nil {
		s.entry.Store(nil)
		t.live.Add(-1)
	}
}

// Size returns the number of entries.
func (t *entryMap) Size() int { return int(t.live.Load()) }

// entriesByKey holds entries by their Services' keys.
type entriesByKey struct{ entryMap }

func keyHash(key string) uint32 { return max(uint32(maphash.String(hashSeed, key)), 1) }

func (t *entriesByKey) Store(key string, e *entry) { t.store(keyHash(key), key, e) }
func (t *entriesByKey) Delete(key string)          { t.delete(keyHash(key), key) }

func (t *entriesByKey) Load(key string) (*entry, bool) {
	if key == "" {
		return nil, false
	}
	_, e := t.find(keyHash(key), key)
	return e, e != nil
}

// All yields the keys and entries. One that changes meanwhile is seen in either state.
func (t *entriesByKey) All() iter.Seq2[string, *entry] {
	return func(yield func(string, *entry) bool) {
		slots := t.all()
		for i := range slots {
			if e := slots[i].entry.Load(); e != nil && !yield(e.serviceKey(), e) {
				return
			}
		}
	}
}

// entriesByID holds entries by their ids, which are never zero.
type entriesByID struct{ entryMap }

func (t *entriesByID) Store(id uint32, e *entry) { t.store(id, "", e) }
func (t *entriesByID) Delete(id uint32)          { t.delete(id, "") }

func (t *entriesByID) Load(id uint32) (*entry, bool) {
	_, e := t.find(id, "")
	return e, e != nil
}

// hashSeed is random, so that nobody can choose names that crowd one part of a map.
var hashSeed = maphash.MakeSeed()
