// Package watch feeds a zone from an API server or, through package manifest, from files.
//
// Each object is converted as it arrives and then dropped, so the zone is the
// only copy of the cluster. A feed marks its zone synced once it has read
// everything, and never empties it afterwards: while the source is away, the
// last state stands.
//
// It is the server's only importer of client-go, which it uses only to make requests. One
// goroutine for each resource reads the response, decodes each object and writes the zone.
package watch
