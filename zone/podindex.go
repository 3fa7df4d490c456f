package zone

import (
	"encoding/binary"
	"hash/maphash"
	"iter"
	"math/bits"
	"math/rand/v2"
	"strings"
	"sync/atomic"
)

// podIndex maps addresses to Pods. It is asked for each query's client, and is too large for
// the CPU's cache, so it is one flat hash table: a client's namespace costs one miss.
//
// The zone's writer alone writes, and any goroutine may read.
type podIndex struct {
	current atomic.Pointer[podSlots] // nil until there is an address
	live    int
}

// podSlots is a table with linear probing, which has a slot for each address of each Pod.
// Neither a slot nor a namespace's number is used twice, so a slow reader is never misled.
// When the slots run out, the table is replaced.
type podSlots struct {
	slots      []atomic.Uint64
	namespaces atomic.Pointer[[]string] // by their numbers

	used    int
	numbers map[string]uint64
}

// podSlot is, from the top: a key's tag, a namespace's number, a shard, and a bit that is set while it is live.
// The number is zero where only the Pod's record can tell who asks: the address is a node's, or the numbers have run out.
type podSlot uint64

const (
	emptySlot podSlot = 0
	deadSlot  podSlot = 2

	numberShift   = 1 + podShardBits
	tagShift      = 31
	maxNamespaces = 1 << (tagShift - numberShift)
)

func (s podSlot) number() uint32 { return uint32(s>>numberShift) % maxNamespaces }
func (s podSlot) shard() uint32  { return uint32(s>>1) % podShards }

// podKey is where an address belongs in the table, and what tells it from its neighbours there.
//
// An IPv4 address is its own tag. An IPv6 address has 32 bits of a keyed hash, whose other bits give
// its place. Two Pods that agree in both are told apart by their records. An address that no Pod has
// is taken for a Pod's about once in a billion: to rule that out would cost each query three more misses.
type podKey struct{ place, tag uint64 }

// slotSeed keeps anybody from choosing addresses that crowd one part of the table.
var slotSeed = rand.Uint64()

func keyOfPod(addr []byte) podKey {
	if len(addr) != 4 {
		hash := maphash.Bytes(hashSeed, addr)
		return podKey{hash, 1<<32 | uint64(uint32(hash))}
	}
	tag := uint64(binary.BigEndian.Uint32(addr))
	mixed := (tag ^ slotSeed) * 0x9e3779b97f4a7c15
	return podKey{(mixed ^ mixed>>32) * 0xd6e8feb86659fd93, tag}
}

func (t *podSlots) first(key podKey) int {
	at, _ := bits.Mul64(key.place, uint64(len(t.slots)))
	return int(at)
}

// run yields the slots from where a key belongs, up to and with the first empty one.
func (t *podSlots) run(key podKey) iter.Seq2[int, podSlot] {
	return func(yield func(int, podSlot) bool) {
		for at := t.first(key); ; at++ {
			if at == len(t.slots) {
				at = 0
			}
			if s := podSlot(t.slots[at].Load()); !yield(at, s) || s == emptySlot {
				return
			}
		}
	}
}

// slotsAt yields the slots of the Pods that have an address with this key.
func (t *podSlots) slotsAt(key podKey) iter.Seq[podSlot] {
	return func(yield func(podSlot) bool) {
		if t == nil {
			return
		}
		for _, s := range t.run(key) {
			if uint64(s>>tagShift) == key.tag && s&1 != 0 && !yield(s) {
				return
			}
		}
	}
}

// slotsOf yields a slot for each address of a Pod, the same each time.
func (t *podSlots) slotsOf(shard uint32, p Pod) iter.Seq2[podKey, podSlot] {
	return func(yield func(podKey, podSlot) bool) {
		var number uint64
		if !p.hostNetwork() && p.addrs() != "" {
			number = t.number(p.namespace())
		}
		for _, size := range [...]int{4, 16} {
			if addr := p.addrs().ofSize(size); addr != "" {
				key := keyOfPod(bytesOf(addr))
				if !yield(key, podSlot(key.tag<<tagShift|number<<numberShift|uint64(shard)<<1|1)) {
					return
				}
			}
		}
	}
}

func (t *podSlots) number(namespace string) uint64 {
	number, ok := t.numbers[namespace]
	if all := *t.namespaces.Load(); !ok && len(all) < maxNamespaces {
		namespace = strings.Clone(namespace) // or it would keep a shard alive
		number, all = uint64(len(all)), append(all, namespace)
		t.numbers[namespace] = number
		t.namespaces.Store(new(all))
	}
	return number
}

// swap puts one slot in the place of another that is there, and which may be the empty one.
func (t *podSlots) swap(key podKey, from, to podSlot) {
	for at, s := range t.run(key) {
		if s == from {
			t.slots[at].Store(uint64(to))
			return
		}
	}
}

func (t *podSlots) add(shard uint32, p Pod) {
	for key, s := range t.slotsOf(shard, p) {
		t.swap(key, emptySlot, s)
		t.used++
	}
}

// move indexes the Pods that come to a shard, calls publish, and then forgets those that go.
// So whichever state of the shard a reader finds is wholly indexed.
func (x *podIndex) move(pods *podStore, shard uint32, gone, come []Pod, publish func()) {
	t := x.current.Load()
	if t == nil || 5*(t.used+2*len(come)) > 4*len(t.slots) {
		t = &podSlots{slots: make([]atomic.Uint64, 256+(x.live+2*len(come))*3/2), numbers: map[string]uint64{}}
		t.namespaces.Store(&[]string{""})
		for n := range uint32(podShards) {
			for p := range pods.shard(n) {
				t.add(n, p)
			}
		}
		x.current.Store(t)
	}
	for _, p := range come {
		t.add(shard, p)
		x.live += p.addrs().count()
	}
	publish()
	for _, p := range gone {
		for key, s := range t.slotsOf(shard, p) {
			t.swap(key, s, deadSlot)
			x.live--
		}
	}
}

// Len returns the number of addresses. Only the writer may call it.
func (x *podIndex) Len() int { return x.live }
