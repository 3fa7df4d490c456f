// Package server answers DNS over UDP and TCP, and serves probes and metrics.
//
// A configuration is compiled to one table for each address, which a reload
// swaps while the sockets stay. Every transport answers through one function,
// which never blocks: when it needs an upstream it hands back what to wait for,
// and is run again once that has come. So no upstream can hold up a cluster
// answer, and a cluster answer or a cache hit allocates nothing.
//
// On that path a large struct is filled field by field. A literal is built aside
// and copied, and the copy stalls on the stores just made.
package server
