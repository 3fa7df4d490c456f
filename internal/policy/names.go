package policy

import (
	"cmp"
	"hash/maphash"
	"slices"
	"strings"

	"musterdns.io/muster/internal/wire"
)

// nameSet is the entries of an allow-list. There may be thousands of lists, so it is packed: an entry
// takes 8 bytes beside its name, and a lookup reads no name but the one that it finds.
type nameSet struct {
	// lengths has the bit of each name's length modulo 64, which spares most suffixes their hashing.
	lengths uint64
	// entries are in the order of their hashes, and text has their names, each behind its length.
	entries []nameEntry
	text    string
}

type nameEntry struct {
	hash uint32
	// place is twice the entry's start in text, and 1 more unless it has only the names below it.
	place uint32
}

func (e nameEntry) self() bool { return e.place&1 != 0 }

var nameSeed = maphash.MakeSeed()

func newNameSet(patterns []pattern) (set nameSet) {
	slices.SortFunc(patterns, func(a, b pattern) int { return cmp.Compare(a.name, b.name) })
	var text []byte
	set.entries = make([]nameEntry, 0, len(patterns))
	for i, p := range patterns {
		if i == 0 || p.name != patterns[i-1].name {
			set.entries = append(set.entries, nameEntry{uint32(maphash.String(nameSeed, string(p.name))), 2 * uint32(len(text))})
			set.lengths |= 1 << (len(p.name) % 64)
			text = append(append(text, byte(len(p.name))), p.name...)
		}
		if p.self {
			set.entries[len(set.entries)-1].place |= 1
		}
	}
	slices.SortFunc(set.entries, func(a, b nameEntry) int { return cmp.Compare(a.hash, b.hash) })
	set.text = string(text)
	return set
}

func (s *nameSet) name(e nameEntry) wire.Name {
	rest := s.text[e.place/2:]
	return wire.Name(rest[1:][:rest[0]])
}

// spell returns an entry as a policy has it.
func (s *nameSet) spell(e nameEntry) string {
	text := strings.TrimSuffix(s.name(e).String(), ".")
	if !e.self() {
		return "*." + text
	}
	return text
}

// find returns the closest entry that has a name.
func (s *nameSet) find(name []byte) (nameEntry, bool) {
	for at := 0; at < len(name); at += 1 + int(name[at]) {
		suffix := name[at:]
		if s.lengths&(1<<(len(suffix)%64)) == 0 {
			continue
		}
		hash, low, high := uint32(maphash.Bytes(nameSeed, suffix)), 0, len(s.entries)
		for low < high { // slices.BinarySearchFunc would cost a call for each step
			if middle := (low + high) / 2; s.entries[middle].hash < hash {
				low = middle + 1
			} else {
				high = middle
			}
		}
		for _, e := range s.entries[low:] {
			if e.hash != hash {
				break
			}
			if (at > 0 || e.self()) && string(s.name(e)) == string(suffix) {
				return e, true
			}
		}
	}
	return nameEntry{}, false
}
