package policy

import (
	"cmp"
	"slices"
	"strings"

	"musterdns.io/muster/internal/wire"
)

// nameSet is the entries of an allow-list. There may be thousands of lists, so it is packed: an entry takes 8 bytes beside its name.
type nameSet struct {
	// lengths is as in [ruleIndex].
	lengths [4]uint64
	// entries are in the order of length and then name, and text has their names.
	entries []nameEntry
	text    string
}

type nameEntry struct {
	start  uint32
	length uint8
	// self is clear for an entry that has only the names below it.
	self bool
}

func newNameSet(patterns []pattern) (set nameSet) {
	slices.SortFunc(patterns, func(a, b pattern) int {
		return cmp.Or(cmp.Compare(len(a.name), len(b.name)), cmp.Compare(a.name, b.name))
	})
	var text strings.Builder
	set.entries = make([]nameEntry, 0, len(patterns))
	for i, p := range patterns {
		if i == 0 || p.name != patterns[i-1].name {
			set.entries = append(set.entries, nameEntry{start: uint32(text.Len()), length: uint8(len(p.name))})
			set.lengths[len(p.name)/64] |= 1 << (len(p.name) % 64)
			text.WriteString(string(p.name))
		}
		last := &set.entries[len(set.entries)-1]
		last.self = last.self || p.self
	}
	set.text = strings.Clone(text.String()) // without the builder's spare room
	return set
}

func (s *nameSet) name(e nameEntry) wire.Name { return wire.Name(s.text[e.start:][:e.length]) }

// spell returns an entry as a policy has it.
func (s *nameSet) spell(e nameEntry) string {
	text := strings.TrimSuffix(s.name(e).String(), ".")
	if !e.self {
		return "*." + text
	}
	return text
}

// find returns the closest entry that has a name.
func (s *nameSet) find(name []byte) (nameEntry, bool) {
	for at := 0; at < len(name); at += 1 + int(name[at]) {
		suffix := name[at:]
		size := uint8(len(suffix))
		if s.lengths[size/64]&(1<<(size%64)) == 0 {
			continue
		}
		low, high := 0, len(s.entries)
		for low < high { // slices.BinarySearchFunc would cost a call for each step
			middle := (low + high) / 2
			if e := s.entries[middle]; e.length < size || e.length == size && string(s.name(e)) < string(suffix) {
				low = middle + 1
			} else {
				high = middle
			}
		}
		if low < len(s.entries) && string(s.name(s.entries[low])) == string(suffix) && (at > 0 || s.entries[low].self) {
			return s.entries[low], true
		}
	}
	return nameEntry{}, false
}
