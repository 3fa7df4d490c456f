package zone

import (
	"bytes"
	"cmp"
	"slices"
	"sort"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/ptr"
)

// entry is a Service with its slices and two indexes of their endpoints. It is
// immutable: a change builds a new one, which costs that Service and no other.
type entry struct {
	*Service          // nil while only slices name the Service
	slices   []*Slice // sorted by id
	parts    []*part  // those that are published
	// index holds the endpoints ordered by address and then, if named, again by label.
	index []ref
	ipv4  uint32 // how many endpoints have that family, and so come first by address
	id    uint32 // its number in the address index
	// named is set if some endpoint has a hostname, or a headless Service has both
	// families, which a cut SRV answer should mix. Otherwise the order by address serves for labels too.
	named bool

	// Most Services have one slice of one part. Its lists then need no objects of their own, for a query to miss and the collector to mark.
	oneSlice [1]*Slice
	onePart  [1]*part
}

// labelHash returns a label's position. A dashed label has that of its address,
// so that the endpoints keep their order when an entry gains or loses its second index.
func labelHash(label []byte) uint32 {
	if len(label) > 0 && label[0] <= 'f' && bytes.Count(label, []byte("-")) > 1 {
		if addr, ok := ptr.ParseDashed(label); ok {
			var buf [16]byte
			return wire.Position(packAddr(&buf, addr))
		}
	}
	return wire.Position(label)
}

// serviceKey returns the entry's key. It has a Service or a slice, or else it is not kept.
func (e *entry) serviceKey() string {
	if e.Service != nil {
		return e.key
	}
	return e.slices[0].service
}

// newEntry returns the successor of old. The endpoints of the parts that both
// publish keep their hashes and their order, so only the others are sorted.
func newEntry(old *entry, id uint32, svc *Service, all []*Slice) *entry {
	e := &entry{Service: svc, slices: all, id: id}
	if len(all) == 1 {
		e.slices = append(e.oneSlice[:0], all[0])
	}
	if svc == nil {
		return e
	}
	e.parts = slices.Grow(e.onePart[:0], len(all))
	endpoints := 0
	for _, s := range all {
		for i := range s.parts {
			if p := &s.parts[i]; !p.unready || svc.tolerant {
				e.parts = append(e.parts, p)
				endpoints += int(p.endpoints)
				e.named = e.named || p.named || svc.kind == headless && p.size != e.parts[0].size
			}
		}
	}
	if e.named != old.named {
		old = absent
	}
	if e.named {
		endpoints *= 2
	}
	e.index = make([]ref, endpoints)
	byAddr, byLabel := e.byAddr()[:0], e.byLabel()[:0]
	places := make(map[*part]int, len(old.parts))
	for i, p := range old.parts {
		places[p] = i
	}
	moved := slices.Repeat([]int{gone}, len(old.parts))
	var buf labelBuf
	for i, p := range e.parts {
		if p.size == 4 {
			e.ipv4 += uint32(p.endpoints)
		}
		if was, kept := places[p]; kept {
			moved[was] = i
			continue
		}
		for place := range int(p.endpoints) {
			m, number := endpoint{p, place}, ref(i<<placeBits|place)
			byAddr = append(byAddr, ref(addrKey(m.addr()))<<32|number)
			if e.named {
				byLabel = append(byLabel, ref(labelHash(m.label(&buf)))<<32|number)
			}
		}
	}
	mergeRefs(e.byAddr(), len(byAddr), old.byAddr(), moved, func(a, b ref) int { return cmp.Or(e.compareAddrs(a, b), e.compareLabels(a, b)) })
	if e.named {
		mergeRefs(e.byLabel(), len(byLabel), old.byLabel(), moved, func(a, b ref) int { return cmp.Or(e.compareLabels(a, b), e.compareAddrs(a, b)) })
	}
	return e
}

func (e *entry) endpoint(r ref) endpoint {
	return endpoint{e.parts[uint32(r)>>placeBits], int(r % maxEndpoints)}
}

func (e *entry) compareAddrs(a, b ref) int {
	return cmp.Compare(e.endpoint(a).addr(), e.endpoint(b).addr())
}

// compareLabels orders endpoints by their labels, and then by their clusters.
func (e *entry) compareLabels(a, b ref) int {
	var bufA, bufB labelBuf
	first, second := e.endpoint(a), e.endpoint(b)
	return cmp.Or(bytes.Compare(first.label(&bufA), second.label(&bufB)), cmp.Compare(first.cluster(), second.cluster()))
}

func (e *entry) sameLabel(a, b ref) bool { return a.hash() == b.hash() && e.compareLabels(a, b) == 0 }

func (e *entry) byAddr() []ref {
	if e.named {
		return e.index[:len(e.index)/2]
	}
	return e.index
}

// byLabel returns the endpoints in an order that makes equal labels neighbours.
func (e *entry) byLabel() []ref {
	if e.named {
		return e.index[len(e.index)/2:]
	}
	return e.index
}

// hashOf returns the hash that an endpoint with the label would have in byLabel.
func (e *entry) hashOf(label []byte) uint32 {
	if e.named {
		return labelHash(label)
	}
	var buf [16]byte
	addr, _ := ptr.ParseDashed(label) // if it is none, no endpoint has it
	return uint32(addrKey(packAddr(&buf, addr)))
}

// ofSize returns the endpoints whose addresses have 4, or 16, bytes.
func (e *entry) ofSize(size int) []ref {
	if size == 4 {
		return e.byAddr()[:e.ipv4]
	}
	return e.byAddr()[e.ipv4:]
}

// labelled returns the endpoints that have the label, ordered by cluster and address.
func (e *entry) labelled(label []byte) []ref {
	refs := withHash(e.byLabel(), e.hashOf(label))
	if len(refs) > 1 { // whoever writes a slice can make many labels share a hash
		refs = e.narrow(refs, label)
	}
	var buf labelBuf
	if len(refs) == 0 || !bytes.Equal(e.endpoint(refs[0]).label(&buf), label) {
		return nil
	}
	return refs
}

// narrow returns the endpoints with the label, among some that are in the order of byLabel and share their hash.
func (e *entry) narrow(refs []ref, label []byte) []ref {
	var buf labelBuf
	var addrBuf [16]byte
	compare := func(i int) int { return bytes.Compare(e.endpoint(refs[i]).label(&buf), label) }
	if !e.named {
		addr, _ := ptr.ParseDashed(label)
		packed := packAddr(&addrBuf, addr)
		compare = func(i int) int { return bytes.Compare(bytesOf(e.endpoint(refs[i]).addr()), packed) }
	}
	from := sort.Search(len(refs), func(i int) bool { return compare(i) >= 0 })
	return refs[from:sort.Search(len(refs), func(i int) bool { return compare(i) > 0 })]
}

// addressKeys returns, in order, the keys of every address that the entry claims. It writes over buf.
func (e *entry) addressKeys(buf []ptr.Key) []ptr.Key {
	keys := buf[:0]
	if e.Service == nil || isImport(e.key) {
		return keys
	}
	for _, r := range e.byAddr() {
		keys = append(keys, ptr.Key(r.hash()))
	}
	if e.kind == clusterIP {
		var own [2]ptr.Key
		for _, key := range e.addrs.appendKeys(own[:0]) {
			at, _ := slices.BinarySearch(keys, key)
			keys = slices.Insert(keys, at, key)
		}
	}
	return e.exposure().insertKeys(keys)
}
