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

const shards = 1 << 14

// shard is taken from the top of a scattered key, so that sorted claims come shard by shard.
func (k Key) shard() Key { return k / (1 << 32 / shards) }

// Index maps addresses to the numbers of their candidates, at eight pointer-free
// bytes a claim. Keys can collide, so a reader checks that a candidate really
// has the address.
//
// One goroutine writes and any may read. A shard is replaced whole, so a reader
// sees all claims to an address as they stood at one moment.
type Index struct {
	shards [shards]atomic.Pointer[[]uint64] // sorted: the scattered key above the candidate
	claims atomic.Int64
}

// Candidates yields who may have the address with this key.
func (x *Index) Candidates(k Key) iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		k := k.scattered()
		shard := x.load(k)
		at, _ := slices.BinarySearch(shard, uint64(k)<<32)
		for ; at < len(shard) && Key(shard[at]>>32) == k; at++ {
			if !yield(uint32(shard[at])) {
				return
			}
		}
	}
}

func (x *Index) load(k Key) []uint64 {
	if shard := x.shards[k.shard()].Load(); shard != nil {
		return *shard
	}
	return nil
}

// Moves are changes to an [Index] that are made together, so that no shard is copied for each claim.
type Moves struct{ added, removed []uint64 }

// Add notes that a candidate's keys change from one sorted list to another.
func (m *Moves) Add(candidate uint32, from, to []Key) {
	eachAbsent(to, from, func(k Key) { m.added = append(m.added, claim(k, candidate)) })
	eachAbsent(from, to, func(k Key) { m.removed = append(m.removed, claim(k, candidate)) })
}

// Grow makes room for n new claims.
func (m *Moves) Grow(n int) { m.added = slices.Grow(m.added, n) }

func claim(k Key, candidate uint32) uint64 { return uint64(k.scattered())<<32 | uint64(candidate) }

// Apply makes the moves, and uses them up. It calls publish once the new claims
// are in and before the old ones go, so that whatever state of a candidate a
// reader finds is wholly indexed.
func (x *Index) Apply(m *Moves, publish func()) {
	x.edit(m.added, func(shard, claims []uint64) []uint64 {
		shard = slices.Concat(shard, claims)
		slices.Sort(shard)
		return slices.Compact(shard)
	})
	m.added = nil
	publish()
	x.edit(m.removed, func(shard, claims []uint64) []uint64 {
		return slices.DeleteFunc(slices.Clone(shard), func(c uint64) bool {
			_, found := slices.BinarySearch(claims, c)
			return found
		})
	})
	m.removed = nil
}

// edit replaces each shard that the claims lie in, given those of them that do, in order.
func (x *Index) edit(claims []uint64, edited func(shard, claims []uint64) []uint64) {
	slices.Sort(claims)
	for len(claims) > 0 {
		k, n := Key(claims[0]>>32), 1
		for n < len(claims) && Key(claims[n]>>32).shard() == k.shard() {
			n++
		}
		old := x.load(k)
		shard := edited(old, claims[:n])
		x.shards[k.shard()].Store(&shard)
		x.claims.Add(int64(len(shard) - len(old)))
		claims = claims[n:]
	}
}

// eachAbsent visits the keys that others lacks.
func eachAbsent(keys, others []Key, visit func(Key)) {
	for _, k := range keys {
		for len(others) > 0 && others[0] < k {
			others = others[1:]
		}
		if len(others) == 0 || others[0] != k {
			visit(k)
		}
	}
}

// Len returns the number of claims.
func (x *Index) Len() int { return int(x.claims.Load()) }
