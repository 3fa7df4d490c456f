package hosts

import (
	"bytes"
	"hash/maphash"
	"net/netip"
	"slices"
	"time"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server/directive/datafile"
)

// index holds the pairs of name and address of a hosts file, or of the lines in a Corefile.
type index struct {
	pairs          datafile.Arena
	byName, byAddr hashIndex
	wildcards      bool
	modified       time.Time // zero without a file
}

const wildcardLabel = "\x01*"

// hashIndex holds refs in rising order, each behind 32 bits of a hash.
type hashIndex []uint64

var seed = maphash.MakeSeed()

func hashOf(key []byte) uint64 { return maphash.Bytes(seed, key) << 32 }

// from returns the entries from the first that may have a hash.
func (h hashIndex) from(hash uint64) hashIndex {
	at, _ := slices.BinarySearch(h, hash)
	return h[at:]
}

func sameHash(a, b uint64) bool { return a>>32 == b>>32 }

func (x *index) add(name wire.Name, addr netip.Addr) { x.pairs.Add([]byte(name), addr.AsSlice()) }

// build makes the index ready, once it has all its pairs.
func (x *index) build(reverse bool) {
	all := make(hashIndex, 0, x.pairs.Len())
	for r := range x.pairs.Refs() {
		name, _ := x.pairs.At(r)
		all = append(all, hashOf(name)|uint64(r))
	}
	slices.Sort(all)
	for x.byName = all[:0]; len(all) > 0; {
		n := 1
		for n < len(all) && sameHash(all[0], all[n]) {
			n++
		}
		x.byName, all = append(x.byName, datafile.DropRepeats(&x.pairs, all[:n], 0)...), all[n:]
	}
	if reverse {
		x.byAddr = make(hashIndex, 0, len(x.byName))
	}
	for _, entry := range x.byName {
		if name, addr := x.pairs.At(datafile.Ref(entry)); bytes.HasPrefix(name, []byte(wildcardLabel)) {
			x.wildcards = true
		} else if reverse {
			x.byAddr = append(x.byAddr, hashOf(addr)|uint64(datafile.Ref(entry)))
		}
	}
	slices.Sort(x.byAddr)
}

// appendExact appends a name's addresses of one size, and reports whether it has any of any size.
func (x *index) appendExact(dst, name []byte, size int) (_ []byte, known bool) {
	hash := hashOf(name)
	for _, entry := range x.byName.from(hash) {
		if !sameHash(entry, hash) {
			break
		}
		if own, addr := x.pairs.At(datafile.Ref(entry)); bytes.Equal(own, name) {
			known = true
			if len(addr) == size {
				dst = append(dst, addr...)
			}
		}
	}
	return dst, known
}

// appendAddrs is appendExact, where a wildcard gives the families that the name itself lacks.
func (x *index) appendAddrs(dst, name []byte, size int) (_ []byte, known bool) {
	if len(x.byName) == 0 {
		return dst, false
	}
	addrs, known := x.appendExact(dst, name, size)
	if !x.wildcards || len(addrs) > len(dst) || len(name) == 1 {
		return addrs, known
	}
	var buf [wire.MaxName]byte
	addrs, covered := x.appendExact(dst, append(append(buf[:0], wildcardLabel...), name[1+name[0]:]...), size)
	return addrs, known || covered
}

// eachName yields the names of an address, in the order of the file.
func (x *index) eachName(addr []byte, yield func(name []byte) bool) {
	hash := hashOf(addr)
	for _, entry := range x.byAddr.from(hash) {
		if !sameHash(entry, hash) {
			return
		}
		if name, own := x.pairs.At(datafile.Ref(entry)); bytes.Equal(own, addr) && !yield(name) {
			return
		}
	}
}
