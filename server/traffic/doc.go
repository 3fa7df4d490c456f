// Package traffic knows who asks what: the heaviest clients, names and upstreams, the recent failed and slow
// queries, a live stream of queries, and the JSON query log. All of them show a query as an [adminapi.Query].
//
// A socket's worker writes through a [Batch] to a shard of its own, which allocates nothing. Once a second, and before each read, the
// [Recorder] swaps a shard's tables for empty ones, and adds them to its own larger ones. So no reader holds up a query.
//
// Every table has a fixed size. A count can be too low when a table is full, but a client is never given another's
// queries. Only names are sampled, and only at high rates. A new thing to count is one more field of [tables].
package traffic
