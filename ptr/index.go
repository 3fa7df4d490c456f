package ptr

import (
	"hash/maphash"
	"iter"
	"slices"
	"sync/atomic"
)

// Key is a hash of an address. IPv4 keys sort before IPv6 keys.
type Key uint32

// FirstIPv6 is the lowest key of an IPv6 address.
const FirstIPv6 Key = 1 << 31

// The seed is random, so that nobody can choose addresses that share a shard.
var seed = maphash.MakeSeed()

// KeyOf returns the key of an address of 4 or 16 bytes.
func KeyOf(addr []byte) Key { return key(maphash.Bytes(seed, addr), len(addr)) }

// KeyOfString is [KeyOf] for an address that is held in a string.
func KeyOfString(addr string) Key { return key(maphash.String(seed, addr), len(addr)) }

func key(hash uint64, size int) Key {
	if size == 4 {
		return Key(hash) &^ FirstIPv6
	}
	return Key(hash) | FirstIPv6
}

const shards = 1 << 13

// Index maps addresses to the numbers of their claimants, at eight pointer-free
// bytes a claim. Keys can collide, so a reader checks that a claimant really
// has the address.
//
// One goroutine writes and any may read. A shard is replaced whole, so a reader
// sees all claims to an address as they stood at one moment.
type Index struct {
	shards [shards]atomic.Pointer[[]uint64] // sorted: the key above the claimant
	claims atomic.Int64
}

// Claimants yields who may have the address with this key.
func (x *Index) Claimants(k Key) iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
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
	if shard := x.shards[k%shards].Load(); shard != nil {
		return *shard
	}
	return nil
}

// Move changes a claimant's keys from one sorted list to another. It calls
// publish once the new claims are in and before the old ones go, so that
// whatever state of the claimant a reader finds is wholly indexed.
func (x *Index) Move(claimant uint32, from, to []Key, publish func()) {
	eachAbsent(to, from, func(k Key) { x.set(k, claimant, true) })
	publish()
	eachAbsent(from, to, func(k Key) { x.set(k, claimant, false) })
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

func (x *Index) set(k Key, claimant uint32, present bool) {
	claim := uint64(k)<<32 | uint64(claimant)
	old := x.load(k)
	at, found := slices.BinarySearch(old, claim)
	if found == present {
		return
	}
	var shard []uint64
	if present {
		shard = slices.Concat(old[:at], []uint64{claim}, old[at:])
	} else {
		shard = slices.Concat(old[:at], old[at+1:])
	}
	x.shards[k%shards].Store(&shard)
	x.claims.Add(int64(len(shard) - len(old)))
}

// Len returns the number of claims.
func (x *Index) Len() int { return int(x.claims.Load()) }
