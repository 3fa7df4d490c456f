package wire

import (
	"encoding/binary"
	"strings"
	"unsafe"
)

// These bound the memory that an Arena keeps. Anything larger is allocated by itself.
const (
	maxArenaBytes   = 32 << 10
	maxArenaRecords = 256
)

// Arena has the memory for the names, texts and records that are made while one query is answered. It grows to
// what a query needs, and then allocates nothing. The zero value is ready for use.
//
// What it has given out, its strings too, is written over after [Arena.Reset]. Whoever keeps any of that longer must copy it.
type Arena struct {
	bytes   []byte
	records []Record
}

// Reset ends the life of all that the arena has given out.
func (a *Arena) Reset() {
	if len(a.records) > 0 {
		clear(a.records)
	}
	a.bytes, a.records = a.bytes[:0], a.records[:0]
}

// Buffer returns an empty slice to append to. Any other use of the arena writes over the result, until that is given to [Arena.Keep].
func (a *Arena) Buffer() []byte { return a.bytes[len(a.bytes):] }

// Keep returns the bytes as a string. It copies them, unless they lie in [Arena.Buffer].
func (a *Arena) Keep(b []byte) string {
	if len(b) > cap(a.bytes)-len(a.bytes) {
		if len(b) > maxArenaBytes {
			return string(b)
		}
		a.bytes = make([]byte, 0, min(2*cap(a.bytes)+len(b), maxArenaBytes))
	}
	kept := a.Buffer()[:len(b)]
	if unsafe.SliceData(kept) != unsafe.SliceData(b) {
		copy(kept, b)
	}
	a.bytes = a.bytes[:len(a.bytes)+len(b)]
	return unsafe.String(unsafe.SliceData(kept), len(kept))
}

// Name is [Arena.Keep] for a name in lower case.
func (a *Arena) Name(name []byte) Name { return Name(a.Keep(name)) }

// Text is [Name.String] for a name that is well formed.
func (a *Arena) Text(name Name) string { return a.Keep(AppendText(a.Buffer(), name)) }

// Lower puts the ASCII letters of a name, or of its text, in lower case.
func (a *Arena) Lower(name string) string {
	if !hasCapital(name) {
		return name
	}
	return a.Keep(AppendLower(a.Buffer(), name))
}

func hasCapital(name string) bool {
	if len(name) < 8 {
		return strings.ContainsFunc(name, func(c rune) bool { return 'A' <= c && c <= 'Z' })
	}
	text := []byte(name) // which is only read, and so not copied
	found := capitals(binary.NativeEndian.Uint64(text[len(text)-8:]))
	for ; len(text) > 8; text = text[8:] {
		found |= capitals(binary.NativeEndian.Uint64(text))
	}
	return found != 0
}

// Join returns the parts as one string.
func (a *Arena) Join(parts ...string) string {
	joined := a.Buffer()
	for _, part := range parts {
		joined = append(joined, part...)
	}
	return a.Keep(joined)
}

// ParseName is [ParseName].
func (a *Arena) ParseName(text string) (Name, error) {
	if name, ok := appendPlainName(a.Buffer(), text); ok {
		return a.Name(name), nil
	}
	return ParseName(text)
}

// Records returns so many records, which are zero.
func (a *Arena) Records(n int) []Record {
	if n > cap(a.records)-len(a.records) {
		if n > maxArenaRecords {
			return make([]Record, n)
		}
		a.records = make([]Record, 0, min(2*cap(a.records)+n, maxArenaRecords))
	}
	start := len(a.records)
	a.records = a.records[:start+n]
	return a.records[start : start+n : start+n]
}

// Insert returns a copy of some records, with more of them at an index.
func (a *Arena) Insert(records []Record, at int, more ...Record) []Record {
	all := a.Records(len(records) + len(more))[:0]
	all = append(all, records[:at]...)
	return append(append(all, more...), records[at:]...)
}
