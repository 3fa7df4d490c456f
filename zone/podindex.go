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
// the CPU's cache, so it is one flat hash table: an IPv4 client's namespace costs one miss.
//
// The zone's writer alone writes, and any goroutine may read.
type podIndex struct {
	table atomic.Pointer[podSlots] // nil until there is an address
	live  int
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

// podSlot is, from the top: a key of 32 bits, a namespace's number, a shard, and a bit that is set while it is live.
// The number is zero where only the Pod's record can tell who asks: the key is a hash, or the address a node's.
type podSlot uint64

const (
	emptySlot podSlot = 0
	deadSlot  podSlot = 2

	numberShift   = 1 + podShardBits
	maxNamespaces = 1 << (32 - numberShift)
)

func (s podSlot) key() uint32    { return uint32(s >> 32) }
func (s podSlot) number() uint32 { return uint32(s) >> numberShift }
func (s podSlot) shard() uint32  { return uint32(s) >> 1 % podShards }

// podKey is an IPv4 address itself, and a hash of an IPv6 address.
func podKey(addr []byte) uint32 {
	if len(addr) == 4 {
		return binary.BigEndian.Uint32(addr)
	}
	return uint32(maphash.Bytes(labelSeed, addr))
}

// slotSeed keeps anybody from choosing addresses that crowd one part of the table.
var slotSeed = rand.Uint64()

// run yields the slots from where a key belongs, up to and with the first empty one.
func (t *podSlots) run(key uint32) iter.Seq2[int, podSlot] {
	return func(yield func(int, podSlot) bool) {
		mixed := (uint64(key) ^ slotSeed) * 0x9e3779b97f4a7c15
		first, _ := bits.Mul64((mixed^mixed>>32)*0xd6e8feb86659fd93, uint64(len(t.slots)))
		for at := int(first); ; at++ {
			if at == len(t.slots) {
				at = 0
			}
			if s := podSlot(t.slots[at].Load()); !yield(at, s) || s == emptySlot {
				return
			}
		}
	}
}

// holders yields the slots of the Pods that may have the address with this key.
func (t *podSlots) holders(key uint32) iter.Seq[podSlot] {
	return func(yield func(podSlot) bool) {
		if t == nil {
			return
		}
		for _, s := range t.run(key) {
			if s.key() == key && s&1 != 0 && !yield(s) {
				return
			}
		}
	}
}

// slotsOf yields a slot for each address of a Pod, the same each time.
func (t *podSlots) slotsOf(shard uint32, p Pod) iter.Seq[podSlot] {
	return func(yield func(podSlot) bool) {
		for _, size := range [...]int{4, 16} {
			addr, number := p.addrs().ofSize(size), uint64(0)
			if addr == "" {
				continue
			}
			if size == 4 && !p.hostNetwork() {
				number = t.number(p.namespace())
			}
			if !yield(podSlot(uint64(podKey(bytesOf(addr)))<<32 | number<<numberShift | uint64(shard)<<1 | 1)) {
				return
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
func (t *podSlots) swap(key uint32, from, to podSlot) {
	for at, s := range t.run(key) {
		if s == from {
			t.slots[at].Store(uint64(to))
			return
		}
	}
}

func (t *podSlots) add(shard uint32, p Pod) {
	for s := range t.slotsOf(shard, p) {
		t.swap(s.key(), emptySlot, s)
		t.used++
	}
}

// move indexes the Pods that come to a shard, calls publish, and then forgets those that go.
// So whichever state of the shard a reader finds is wholly indexed.
func (x *podIndex) move(pods *podTable, shard uint32, gone, come []Pod, publish func()) {
	t := x.table.Load()
	if t == nil || 5*(t.used+2*len(come)) > 4*len(t.slots) {
		t = &podSlots{slots: make([]atomic.Uint64, 256+(x.live+2*len(come))*8/5), numbers: map[string]uint64{}}
		t.namespaces.Store(&[]string{""})
		for n := range uint32(podShards) {
			for p := range pods.shard(n) {
				t.add(n, p)
			}
		}
		x.table.Store(t)
	}
	for _, p := range come {
		t.add(shard, p)
		x.live += p.addrs().count()
	}
	publish()
	for _, p := range gone {
		for s := range t.slotsOf(shard, p) {
			t.swap(s.key(), s, deadSlot)
			x.live--
		}
	}
}

// Len returns the number of addresses. Only the writer may call it.
func (x *podIndex) Len() int { return x.live }
