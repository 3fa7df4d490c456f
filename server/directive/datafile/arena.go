package datafile

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"iter"
	"slices"
)

var be = binary.BigEndian

// Arena holds pairs of key and value back to back. Its chunks have no pointers
// for the collector to scan, and it grows without a second copy of itself.
type Arena struct {
	chunks [][]byte
	count  int
}

// Ref is the place of a pair: its chunk, and its offset in that. Later pairs have higher ones.
type Ref uint32

const (
	chunkBits = 20
	// ChunkSize is how much an Arena grows by.
	ChunkSize  = 1 << chunkBits
	pairHeader = 4 // the lengths of the key and the value
	valueBits  = 20
)

// Len returns the number of pairs.
func (a *Arena) Len() int { return a.count }

// Add appends a pair.
func (a *Arena) Add(key, value []byte) {
	last := len(a.chunks) - 1
	if last < 0 {
		a.chunks, last = [][]byte{nil}, 0 // most files need only a little of it
	} else if len(a.chunks[last])+pairHeader+len(key)+len(value) > ChunkSize {
		a.chunks, last = append(a.chunks, make([]byte, 0, ChunkSize)), last+1
	}
	chunk := be.AppendUint32(a.chunks[last], uint32(len(key)<<valueBits|len(value)))
	a.chunks[last] = append(append(chunk, key...), value...)
	a.count++
}

// At returns a pair.
func (a *Arena) At(r Ref) (key, value []byte) {
	pair := a.chunks[r>>chunkBits][r%ChunkSize:]
	lengths := be.Uint32(pair)
	keyEnd := pairHeader + lengths>>valueBits
	return pair[pairHeader:keyEnd], pair[keyEnd : keyEnd+lengths%(1<<valueBits)]
}

// Refs yields the places of all pairs, in order.
func (a *Arena) Refs() iter.Seq[Ref] {
	return func(yield func(Ref) bool) {
		for i, chunk := range a.chunks {
			for offset := 0; offset < len(chunk); {
				r := Ref(i<<chunkBits | offset)
				if !yield(r) {
					return
				}
				key, value := a.At(r)
				offset += pairHeader + len(key) + len(value)
			}
		}
	}
}

// DropRepeats keeps the first of the entries that have the same pair, apart from the first
// skip bytes of its value. An entry ends in its ref, and they are and stay in rising order.
func DropRepeats[E Ref | uint64](a *Arena, entries []E, skip int) []E {
	if len(entries) < 2 {
		return entries
	}
	compare := func(x, y E) int {
		xKey, xValue := a.At(Ref(x))
		yKey, yValue := a.At(Ref(y))
		return cmp.Or(bytes.Compare(xKey, yKey), bytes.Compare(xValue[skip:], yValue[skip:]))
	}
	slices.SortFunc(entries, func(x, y E) int { return cmp.Or(compare(x, y), cmp.Compare(x, y)) })
	entries = slices.CompactFunc(entries, func(x, y E) bool { return compare(x, y) == 0 })
	slices.Sort(entries)
	return entries
}
