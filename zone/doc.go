// Package zone holds a cluster's DNS data in compact form, and answers from it.
//
// The schema is fixed and shallow, so only Services are indexed by name; every
// other name is derived from its Service when it is asked for. A ServiceImport
// is one more Service, under a key of its own: code that walks all of them must
// tell the two apart.
//
// A [Zone] is the data. Its writers take turns, and each change replaces one
// immutable value, so readers take no lock and never see half of a change. An
// [Authority] is a Zone as one configuration serves it: under which domain, with
// which TTL, behind which guard. Answering does not allocate.
//
// A Service and its slices lie in one block of memory without a pointer, so that the collector has little to do. See entry.go.
//
// Every change reaches subscribers through one feed, as a kind and a key: see [Subscribe].
// They read the present value themselves, so a slow one holds up nobody and grows no queue.
//
// The package knows neither Kubernetes' types nor protobuf.
package zone
