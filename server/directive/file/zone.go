package file

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"sort"
	"sync/atomic"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server/directive/datafile"
)

var be = binary.BigEndian

const wildcardLabel = "\x01*"

// zoneData holds the records of a zone file. A pair's key is that of [appendKey],
// and its value is the record's TTL, type and data.
type zoneData struct {
	origin []byte
	pairs  datafile.Arena
	// order sorts them by key, then by type, then as in the file.
	order  []datafile.Ref
	apex   span
	signed bool
	// packed keeps the replies for some of the sets that have been asked for.
	packed []atomic.Pointer[packedSet]
}

// span is a part of a zone's order: the records of one name, or one set.
type span struct{ from, to int }

func (s span) len() int { return s.to - s.from }

type keyBuffer = [2 * wire.MaxName]byte

// appendKey appends a name's labels from the last to the first, each with a zero after it. Keys sort
// in canonical order (RFC 4034 section 6.1), and start with those of the names above them.
func appendKey(dst, name []byte) []byte {
	var starts [wire.MaxName/2 + 1]uint8
	for _, at := range slices.Backward(appendLabelStarts(starts[:0], name, len(name)-1)) {
		dst = appendKeyLabel(dst, name[at:])
	}
	return dst
}

// appendKeyLabel appends the first label of a name, with the bytes 0 and 1 as 1 1 and 1 2.
func appendKeyLabel(dst, name []byte) []byte {
	label, _ := wire.NextLabel(name)
	for _, c := range label {
		if c <= 1 {
			dst = append(dst, 1, c+1)
		} else {
			dst = append(dst, c)
		}
	}
	return append(dst, 0)
}

// appendLabelStarts appends the offset of each label in the first n bytes of a name.
func appendLabelStarts(dst []uint8, name []byte, n int) []uint8 {
	for at := 0; at < n; at += 1 + int(name[at]) {
		dst = append(dst, uint8(at))
	}
	return dst
}

func nameOfKey(key []byte) wire.Name {
	name := wire.Root
	var label []byte
	for i := 0; i < len(key); i++ {
		switch key[i] {
		case 0:
			name, label = wire.Name(wire.AppendLabel(nil, label))+name, label[:0]
		case 1:
			i++
			label = append(label, key[i]-1)
		default:
			label = append(label, key[i])
		}
	}
	return name
}

const ttlLen = 4

func (z *zoneData) add(r record) {
	var key keyBuffer
	var buf [64]byte
	value := be.AppendUint16(be.AppendUint32(buf[:0], r.TTL), r.Type)
	z.pairs.Add(appendKey(key[:0], []byte(r.Owner)), append(value, r.Data...))
	z.signed = z.signed || r.Type == dns.TypeRRSIG
}

func (z *zoneData) key(i int) []byte {
	key, _ := z.pairs.At(z.order[i])
	return key
}

func (z *zoneData) record(i int) (rrtype uint16, ttl uint32, data []byte) {
	_, value := z.pairs.At(z.order[i])
	return be.Uint16(value[ttlLen:]), be.Uint32(value), value[ttlLen+2:]
}

func (z *zoneData) typeAt(i int) uint16 {
	rrtype, _, _ := z.record(i)
	return rrtype
}

func (z *zoneData) compareSets(a, b datafile.Ref) int {
	aKey, aValue := z.pairs.At(a)
	bKey, bValue := z.pairs.At(b)
	return cmp.Or(bytes.Compare(aKey, bKey), cmp.Compare(be.Uint16(aValue[ttlLen:]), be.Uint16(bValue[ttlLen:])))
}

// maxPackedSets bounds the replies that a zone keeps.
const maxPackedSets = 4096

// index makes the zone ready, once it has all its records, and notes those that will not be served.
func (z *zoneData) index(reading *datafile.Reading) {
	all := slices.AppendSeq(make([]datafile.Ref, 0, z.pairs.Len()), z.pairs.Refs())
	slices.SortFunc(all, func(a, b datafile.Ref) int { return cmp.Or(z.compareSets(a, b), cmp.Compare(a, b)) })
	for z.order = all[:0]; len(all) > 0; {
		n, first := 1, len(z.order)
		for n < len(all) && z.compareSets(all[0], all[n]) == 0 {
			n++
		}
		z.order, all = append(z.order, datafile.DropRepeats(&z.pairs, all[:n], ttlLen)...), all[n:]
		rrtype := z.typeAt(first)
		// RFC 2181 section 10.1, RFC 6672 section 2.4
		if (rrtype == dns.TypeCNAME || rrtype == dns.TypeDNAME) && len(z.order) > first+1 {
			reading.Skip("%s has more than one %s", nameOfKey(z.key(first)), dns.Type(rrtype))
			z.order = z.order[:first+1]
		}
	}
	for i := 1; i < len(z.order); i++ {
		a, b := z.typeAt(i-1), z.typeAt(i)
		hides := a == dns.TypeCNAME && b != dns.TypeRRSIG && b != dns.TypeNSEC || b == dns.TypeCNAME
		if hides && bytes.Equal(z.key(i-1), z.key(i)) {
			reading.Skip("%s has a CNAME, which hides its other records", nameOfKey(z.key(i)))
		}
	}
	z.apex = z.lookupName(z.origin)
	z.packed = make([]atomic.Pointer[packedSet], min(len(z.order), maxPackedSets))
}

// lookup returns the records of a key. The name also exists if it only has names below it (RFC 8020).
func (z *zoneData) lookup(key []byte) (node span, exists bool) {
	from := sort.Search(len(z.order), func(i int) bool { return bytes.Compare(z.key(i), key) >= 0 })
	to := from
	for to < len(z.order) && bytes.Equal(z.key(to), key) {
		to++
	}
	return span{from, to}, from < len(z.order) && bytes.HasPrefix(z.key(from), key)
}

func (z *zoneData) lookupName(name []byte) span {
	var key keyBuffer
	node, _ := z.lookup(appendKey(key[:0], name))
	return node
}

// find returns one set of a name.
func (z *zoneData) find(node span, rrtype uint16) span {
	from := node.from + sort.Search(node.len(), func(i int) bool { return z.typeAt(node.from+i) >= rrtype })
	to := from
	for to < node.to && z.typeAt(to) == rrtype {
		to++
	}
	return span{from, to}
}

// hasData reports whether a name has records beyond those that every apex has.
func (z *zoneData) hasData(node span) bool {
	if node != z.apex {
		return node.len() > 0
	}
	return node.len() > z.find(node, dns.TypeSOA).len()+z.find(node, dns.TypeNS).len()
}
