// Package forward asks upstream servers for the names outside the cluster, and
// caches their answers.
//
// A process has one [Forwarder], which holds the cache and the bounds. Each
// forwarding rule is a [Group]. Groups with equal upstream settings share one
// upstreamSet (health, sockets and lookups in flight), which so outlives a reload.
// The groups of policies, which come by the thousand, are lighter: see [Owner].
//
// A query that misses the cache is a [Pending], which waits for the one flight of
// its question. A flight chooses upstreams and makes attempts. An attempt gets one
// upstream's reply, over a shared UDP socket, a pooled connection or an HTTPS request.
//
// Only that request has a goroutine. The others move on when a socket's reader or a timer
// calls them, under the Forwarder's one lock. Nothing blocks or logs under that lock,
// and waiting queries are resumed only after it is released.
//
// Collections would be most of a miss's tail latency. So a Pending and a flight that have ended in the usual
// way serve other queries, and a miss leaves little but its cache entry.
//
// [Group.Lookup] never blocks or logs, and a cache hit neither locks nor allocates.
// Cache bytes, waiting queries and sockets are all bounded. A reply is kept only whole,
// and only for its own question. No packet stops the process.
//
// Everything exported may be used from any goroutine. Only a flight writes to the
// cache, and the answer in an entry never changes.
package forward
