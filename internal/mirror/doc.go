// Package mirror is the zone as bytes: both ends of the stream that feeds agents, and the snapshot file.
//
// Both are runs of records, which docs/internals/formats.md lays out. They hold objects,
// and nothing of the zone's layout. Within a version, a record may gain fields
// at its end and there may be new optional kinds; a reader steps over both.
//
// A [Server] encodes each change once, into a log of bounded size. Each agent's
// goroutine copies from that log, so a slow agent holds nothing but its place,
// and if the log passes that, it is sent the whole zone again. A [Client] is its
// zone's only writer, and puts the replica's settings in force before any name.
// It moves to another replica only once that has agreed to be the better one.
package mirror
