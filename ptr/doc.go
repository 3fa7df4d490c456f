// Package ptr holds what reverse DNS needs: reverse names and zones, an index
// from addresses to whoever claims them, and the guard that judges a claim.
//
// Names are in wire form and in lower case. Nothing here allocates on a lookup.
package ptr
