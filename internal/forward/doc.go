// Package forward asks upstream servers for the names outside the cluster, and
// caches their answers.
//
// A process has one [Forwarder], which holds the cache and the bounds. Each
// forwarding rule is a [Group]. Groups with equal upstream settings share one
// route (health, connections and lookups in flight), which so outlives a reload.
// The groups of policies, which come by the thousand, are lighter: see [Owner].
//
// [Group.Lookup] never blocks, logs or does I/O, and a cache hit neither locks
// nor allocates. Cache bytes, lookups and waiters are all bounded. Only whole
// replies are kept or returned. No packet stops the process.
//
// Everything may be used from any goroutine. Only a flight writes to the cache,
// and the answer in an entry never changes.
package forward
