// Package server is the running DNS server. It owns the configuration in force and the zones, and puts the parts together:
//
//	transport  UDP and TCP
//	resolver   the pipeline that answers
//	directive  its stages, and their order
//	telemetry  metrics and audits
//	traffic    who asks what: the heaviest, the failures, the stream and the query log
//	admin      probes, pprof and the diagnostic API
//
// All that changes what is in force goes through one function, update: a reload, the settings that an agent gets from a replica,
// and a snapshot that comes or goes. If it fails, the state before stays whole. Readers load that state, and take no lock.
package server
