package zone

import "unsafe"

// borrow views b as a string for a lookup or a comparison, which keeps nothing.
func borrow(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// bytesOf views s as bytes for a call that only reads them, or that fills an entry before it is published.
func bytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }
