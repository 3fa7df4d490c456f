package ptr

import (
	"iter"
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
	// shards are tables with linear probing. Each grows by itself, so that the whole never needs room twice.
	shards [shards]atomic.Pointer[table]
	claims atomic.Int64
}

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

func (x *Index) shard(claim uint64) *atomic.Pointer[table] { return &x.shards[claim>>(64-shardBits)] }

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

// Candidates yields who may have the key.
func (x *Index) Candidates(k Key) iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		wanted := claim(k, 0)
		for _, held := range x.shard(wanted).Load().run(wanted) {
			if held>>32 == wanted>>32 && uint32(held) != 0 && !yield(uint32(held)) {
				return
			}
		}
	}
}

// Add makes a claim. One that is made twice stands until it is removed twice.
func (x *Index) Add(k Key, candidate uint32) {
	added := claim(k, candidate)
	shard := x.shard(added)
	if t := shard.Load(); t == nil || 8*(t.used+1) > 7*len(t.slots) {
		shard.Store(t.resized())
	}
	shard.Load().add(added)
	x.claims.Add(1)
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

// Remove takes a claim back, if it stands.
func (x *Index) Remove(k Key, candidate uint32) {
	removed := claim(k, candidate)
	shard := x.shard(removed)
	t := shard.Load()
	for slot, held := range t.run(removed) {
		if held == removed {
			slot.Store(deadSlot)
			x.claims.Add(-1)
			if t.live--; 4*slotsFor(t.live) < len(t.slots) {
				shard.Store(t.resized())
			}
			return
		}
	}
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
