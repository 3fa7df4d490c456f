package ptr

import (
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"sync/atomic"
)

// Key is a hash of an address, below a bit for its family. IPv4 keys sort before IPv6 keys.
type Key uint32

// firstIPv6 is the lowest key of an IPv6 address.
const firstIPv6 Key = 1 << 31

// NewKey returns the key of an address of 4 or 16 bytes, given a hash of it in 31 bits.
func NewKey(hash uint32, size int) Key {
	if size == 4 {
		return Key(hash)
	}
	return Key(hash) | firstIPv6
}

// The factor is random, so that nobody can choose addresses that share a shard. It is odd, so keys stay distinct.
var factor = Key(rand.Uint32() | 1)

// scattered returns the key as the index holds it.
func (k Key) scattered() Key { return k * factor }

const (
	shardBits = 8
	shards    = 1 << shardBits
)

// Index maps keys to the numbers of their candidates, which are never zero, at about ten pointer-free
// bytes a claim. Keys can collide, so a reader checks that a candidate really has what it looks for.
//
// One goroutine writes and any may read. A reader sees every claim that stands for as long as it reads.
type Index struct {
	shards [shards]shard // each grows by itself, so that the whole never needs room twice
	claims atomic.Int64
}

// maxAlike is how many claims to one key lie in its shard's table, where each must be passed to add the next.
const maxAlike = 16

type shard struct {
	claimSet
	// crowds has a key's further claims, placed by their candidates. The map is replaced whole.
	crowds atomic.Pointer[map[Key]*claimSet]
}

// crowd returns a key's further claims, or nil.
func (s *shard) crowd(k Key) *claimSet {
	if all := s.crowds.Load(); all != nil {
		return (*all)[k]
	}
	return nil
}

func (s *shard) editCrowds(edit func(map[Key]*claimSet)) {
	all := map[Key]*claimSet{}
	if old := s.crowds.Load(); old != nil {
		all = maps.Clone(*old)
	}
	edit(all)
	s.crowds.Store(&all)
}

// claimSet is a table with linear probing, which is replaced as it grows and shrinks.
type claimSet struct{ atomic.Pointer[table] }

// table has, in each slot, a scattered key above its candidate. Some slots are always empty.
type table struct {
	slots      []atomic.Uint64
	live, used int
}

const (
	emptySlot uint64 = 0
	deadSlot  uint64 = 1 << 32
)

func claim(k Key, candidate uint32) uint64 { return uint64(k.scattered())<<32 | uint64(candidate) }

// crowdClaim mixes in the candidate's top bits, which a table does not place by.
func crowdClaim(candidate uint32) uint64 {
	return claim(Key(candidate^candidate>>shardBits), candidate)
}

func (x *Index) shard(k Key) *shard { return &x.shards[k.scattered()>>(32-shardBits)] }

// run yields the slots from where a claim's key belongs, up to and with the first empty one.
func (t *table) run(claim uint64) iter.Seq2[*atomic.Uint64, uint64] {
	return func(yield func(*atomic.Uint64, uint64) bool) {
		if t == nil {
			return
		}
		for at := int(uint64(uint32(claim>>32)<<shardBits) * uint64(len(t.slots)) >> 32); ; at++ {
			if at == len(t.slots) {
				at = 0
			}
			if held := t.slots[at].Load(); !yield(&t.slots[at], held) || held == emptySlot {
				return
			}
		}
	}
}

// each visits the candidates in the table that have a claim's key, and reports whether it came to their end.
func (t *table) each(claim uint64, visit func(uint32) bool) bool {
	for _, held := range t.run(claim) {
		if held>>32 == claim>>32 && uint32(held) != 0 && !visit(uint32(held)) {
			return false
		}
	}
	return true
}

// Candidates yields who may have the key, in no order. One whose claim goes and comes back meanwhile may be yielded twice.
func (x *Index) Candidates(k Key) iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		s := x.shard(k)
		if !s.Load().each(claim(k, 0), yield) {
			return
		}
		if crowd := s.crowd(k); crowd != nil {
			slots := crowd.Load().slots
			for i := range slots {
				if candidate := uint32(slots[i].Load()); candidate != 0 && !yield(candidate) {
					return
				}
			}
		}
	}
}

// Add makes a claim. One that is made twice stands until it is removed twice.
func (x *Index) Add(k Key, candidate uint32) {
	s, alike := x.shard(k), 0
	x.claims.Add(1)
	if s.Load().each(claim(k, 0), func(uint32) bool { alike++; return alike < maxAlike }) {
		s.add(claim(k, candidate))
	} else if crowd := s.crowd(k); crowd != nil {
		crowd.add(crowdClaim(candidate))
	} else {
		crowd = new(claimSet)
		crowd.add(crowdClaim(candidate))
		s.editCrowds(func(all map[Key]*claimSet) { all[k] = crowd })
	}
}

// Remove takes a claim back, if it stands.
func (x *Index) Remove(k Key, candidate uint32) {
	s := x.shard(k)
	if s.remove(claim(k, candidate)) {
		x.claims.Add(-1)
	} else if crowd := s.crowd(k); crowd != nil && crowd.remove(crowdClaim(candidate)) {
		x.claims.Add(-1)
		if crowd.Load().live == 0 {
			s.editCrowds(func(all map[Key]*claimSet) { delete(all, k) })
		}
	}
}

func (s *claimSet) add(claim uint64) {
	if t := s.Load(); t == nil || 8*(t.used+1) > 7*len(t.slots) {
		s.Store(t.resized())
	}
	s.Load().add(claim)
}

func (t *table) add(claim uint64) {
	for slot, held := range t.run(claim) {
		if uint32(held) == 0 {
			if slot.Store(claim); held == emptySlot {
				t.used++
			}
			t.live++
			return
		}
	}
}

// remove reports whether the set had the claim.
func (s *claimSet) remove(claim uint64) bool {
	t := s.Load()
	for slot, held := range t.run(claim) {
		if held == claim {
			slot.Store(deadSlot)
			if t.live--; 4*slotsFor(t.live) < len(t.slots) {
				s.Store(t.resized())
			}
			return true
		}
	}
	return false
}

func slotsFor(claims int) int { return 4 + claims*4/3 }

// resized returns a copy without the dead slots. A reader that has the old table sees it as it stood a moment ago.
func (t *table) resized() *table {
	if t == nil {
		t = new(table)
	}
	slots := slices.Grow([]atomic.Uint64(nil), slotsFor(t.live))
	next := &table{slots: slots[:cap(slots)]}
	for i := range t.slots {
		if held := t.slots[i].Load(); uint32(held) != 0 {
			next.add(held)
		}
	}
	return next
}

// Len returns the number of claims.
func (x *Index) Len() int { return int(x.claims.Load()) }
