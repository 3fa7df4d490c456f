package route

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"iter"
	"slices"
)

var be = binary.BigEndian

// arena holds pairs of key and value back to back. Its chunks have no pointers
// for the collector to scan, and it grows without a second copy of itself.
type arena struct {
	chunks [][]byte
	count  int
}

// ref is the place of a pair: its chunk, and its offset in that. Later pairs have higher ones.
type ref uint32

const (
	chunkBits  = 20
	chunkSize  = 1 << chunkBits
	pairHeader = 4 // the lengths of the key and the value
	valueBits  = 20
)

func (a *arena) add(key, value []byte) {
	last := len(a.chunks) - 1
	if last < 0 {
		a.chunks, last = [][]byte{nil}, 0 // most files need only a little of it
	} else if len(a.chunks[last])+pairHeader+len(key)+len(value) > chunkSize {
		a.chunks, last = append(a.chunks, make([]byte, 0, chunkSize)), last+1
	}
	chunk := be.AppendUint32(a.chunks[last], uint32(len(key)<<valueBits|len(value)))
	a.chunks[last] = append(append(chunk, key...), value...)
	a.count++
}

func (a *arena) at(r ref) (key, value []byte) {
	pair := a.chunks[r>>chunkBits][r%chunkSize:]
	lengths := be.Uint32(pair)
	keyEnd := pairHeader + lengths>>valueBits
	return pair[pairHeader:keyEnd], pair[keyEnd : keyEnd+lengths%(1<<valueBits)]
}

func (a *arena) refs() iter.Seq[ref] {
	return func(yield func(ref) bool) {
		for i, chunk := range a.chunks {
			for offset := 0; offset < len(chunk); {
				r := ref(i<<chunkBits | offset)
				if !yield(r) {
					return
				}
				key, value := a.at(r)
				offset += pairHeader + len(key) + len(value)
			}
		}
	}
}

// dropRepeats keeps the first of the entries that have the same pair, apart from the first
// skip bytes of its value. An entry ends in its ref, and they are and stay in rising order.
func dropRepeats[E ref | uint64](a *arena, entries []E, skip int) []E {
	if len(entries) < 2 {
		return entries
	}
	compare := func(x, y E) int {
		xKey, xValue := a.at(ref(x))
		yKey, yValue := a.at(ref(y))
		return cmp.Or(bytes.Compare(xKey, yKey), bytes.Compare(xValue[skip:], yValue[skip:]))
	}
	slices.SortFunc(entries, func(x, y E) int { return cmp.Or(compare(x, y), cmp.Compare(x, y)) })
	entries = slices.CompactFunc(entries, func(x, y E) bool { return compare(x, y) == 0 })
	slices.Sort(entries)
	return entries
}
