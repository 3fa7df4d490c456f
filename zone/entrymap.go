package zone

import (
	"hash/maphash"
	"iter"
	"math/bits"
	"sync/atomic"
)

// entryMap holds entries by their keys and by their ids, with open addressing. One goroutine writes and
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

// idBits are clear in a hash. An entry's id is its hash with something in these, so the one map finds it by either.
const idBits = 1<<8 - 1

func keyHash(key string) uint32 { return max(uint32(maphash.String(hashSeed, key))&^idBits, idBits+1) }

// home returns where the search for a hash begins.
func home(hash uint32, slots int) int { return int(uint64(hash) * uint64(slots) >> 32) }

// find returns the entry with the hash and the id or, if that is zero, the key. Given neither, any with the hash will do.
func (t *entryMap) find(hash, id uint32, key string) (*slot, *entry) {
	slots := t.all()
	for at := home(hash, len(slots)); len(slots) > 0; at = (at + 1) & (len(slots) - 1) {
		switch s := &slots[at]; s.hash.Load() {
		case 0:
			return nil, nil
		case hash:
			if e := s.entry.Load(); e != nil && (e.id == id || id == 0 && (key == "" || e.key() == key)) {
				return s, e
			}
		}
	}
	return nil, nil
}

// Load returns the entry with a key.
func (t *entryMap) Load(key string) (*entry, bool) {
	if key == "" {
		return nil, false
	}
	_, e := t.find(keyHash(key), 0, key)
	return e, e != nil
}

// withID returns the entry with an id, or nil.
func (t *entryMap) withID(id uint32) *entry {
	_, e := t.find(id&^idBits, id, "")
	return e
}

// freeID returns an id for a new entry. Nobody can choose keys that share a hash, so one is always free.
func (t *entryMap) freeID(key string) uint32 {
	id := keyHash(key)
	for t.withID(id) != nil {
		id++
	}
	return id
}

// Store adds an entry, or replaces the one with its id.
func (t *entryMap) Store(e *entry) {
	hash := e.id &^ idBits
	if s, _ := t.find(hash, e.id, ""); s != nil {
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

// Delete removes the entry with an id.
func (t *entryMap) Delete(id uint32) {
	if s, _ := t.find(id&^idBits, id, ""); s != nil {
		s.entry.Store(nil)
		t.live.Add(-1)
	}
}

// Size returns the number of entries.
func (t *entryMap) Size() int { return int(t.live.Load()) }

// All yields the keys and entries. One that changes meanwhile is seen in either state.
func (t *entryMap) All() iter.Seq2[string, *entry] {
	return func(yield func(string, *entry) bool) {
		slots := t.all()
		for i := range slots {
			if e := slots[i].entry.Load(); e != nil && !yield(e.key(), e) {
				return
			}
		}
	}
}

// hashSeed is random, so that nobody can choose names that crowd one part of a map.
var hashSeed = maphash.MakeSeed()
