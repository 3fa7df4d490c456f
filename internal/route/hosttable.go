package route

import (
	"bytes"
	"hash/maphash"
	"net/netip"
	"slices"
	"time"

	"musterdns.io/muster/internal/wire"
)

// hostTable holds the pairs of name and address of a hosts file, or of the lines in a Corefile.
type hostTable struct {
	pairs          arena
	byName, byAddr hashIndex
	wildcards      bool
	modified       time.Time // zero without a file
}

// hashIndex holds refs in rising order, each behind 32 bits of a hash.
type hashIndex []uint64

var seed = maphash.MakeSeed()

func hashOf(key []byte) uint64 { return maphash.Bytes(seed, key) << 32 }

// from returns the entries from the first that may have a hash.
func (x hashIndex) from(hash uint64) hashIndex {
	at, _ := slices.BinarySearch(x, hash)
	return x[at:]
}

func sameHash(a, b uint64) bool { return a>>32 == b>>32 }

func (t *hostTable) add(name wire.Name, addr netip.Addr) { t.pairs.add([]byte(name), addr.AsSlice()) }

// index makes the table ready, once it has all its pairs.
func (t *hostTable) index(reverse bool) {
	all := make(hashIndex, 0, t.pairs.count)
	for r := range t.pairs.refs() {
		name, _ := t.pairs.at(r)
		all = append(all, hashOf(name)|uint64(r))
	}
	slices.Sort(all)
	for t.byName = all[:0]; len(all) > 0; {
		n := 1
		for n < len(all) && sameHash(all[0], all[n]) {
			n++
		}
		t.byName, all = append(t.byName, dropRepeats(&t.pairs, all[:n], 0)...), all[n:]
	}
	if reverse {
		t.byAddr = make(hashIndex, 0, len(t.byName))
	}
	for _, entry := range t.byName {
		if name, addr := t.pairs.at(ref(entry)); bytes.HasPrefix(name, []byte(wildcardLabel)) {
			t.wildcards = true
		} else if reverse {
			t.byAddr = append(t.byAddr, hashOf(addr)|uint64(ref(entry)))
		}
	}
	slices.Sort(t.byAddr)
}

// appendExact appends a name's addresses of one size, and reports whether it has any of any size.
func (t *hostTable) appendExact(dst, name []byte, size int) (_ []byte, known bool) {
	hash := hashOf(name)
	for _, entry := range t.byName.from(hash) {
		if !sameHash(entry, hash) {
			break
		}
		if own, addr := t.pairs.at(ref(entry)); bytes.Equal(own, name) {
			if known = true; len(addr) == size {
				dst = append(dst, addr...)
			}
		}
	}
	return dst, known
}

// appendAddrs is appendExact, where a wildcard gives the families that the name itself lacks.
func (t *hostTable) appendAddrs(dst, name []byte, size int) (_ []byte, known bool) {
	if len(t.byName) == 0 {
		return dst, false
	}
	addrs, known := t.appendExact(dst, name, size)
	if !t.wildcards || len(addrs) > len(dst) || len(name) == 1 {
		return addrs, known
	}
	var buf [wire.MaxName]byte
	addrs, covered := t.appendExact(dst, append(append(buf[:0], wildcardLabel...), parent(name)...), size)
	return addrs, known || covered
}

// eachName yields the names of an address, in the order of the file.
func (t *hostTable) eachName(addr []byte, yield func(name []byte) bool) {
	hash := hashOf(addr)
	for _, entry := range t.byAddr.from(hash) {
		if !sameHash(entry, hash) {
			return
		}
		if name, own := t.pairs.at(ref(entry)); bytes.Equal(own, addr) && !yield(name) {
			return
		}
	}
}
