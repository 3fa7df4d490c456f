// Package telemetry reports what the server does: the metrics of queries and zones, and the audits
// of tenancy and of the PTR guard. It is told plain values, and calls nothing back.
//
// Counting a query allocates nothing, and a socket's worker takes only the lock of its own shard. The names and labels that begin with coredns_ are CoreDNS's, so
// that its dashboards and alerts keep working.
package telemetry
