package zone

import "unsafe"

// borrow views b as a string for a lookup or a comparison, which keeps nothing.
func borrow(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// bytesOf views s as bytes for a call that only reads them.
func bytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// arena is room in which strings are made neighbours. What it has given out is never written again.
type arena []byte

func (a *arena) keep(s string) string {
	if s == "" {
		return ""
	}
	kept := borrow((*a)[:copy(*a, s)])
	*a = (*a)[len(kept):]
	return kept
}
