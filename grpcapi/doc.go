// Package grpcapi serves gRPC: Query, which is DNS in a call, and Watch and xDS,
// which push the state of a name as it changes.
//
// Changes flow one way, and no step waits for the next. A zone's writer marks a
// Service. One goroutine for each zone refreshes the topics of that Service, and
// marks their subscriptions. Each stream's own goroutine then sends what is
// current. A topic is one name under one configuration: its state and its recent
// differences are worked out once and shared, and a subscription holds only the
// revision that it last saw, so a slow reader costs no memory and ends on the latest state.
//
// Who may see a name is decided for each subscription, when it is made and after
// every reload. Locks are taken in the order hub, topic, follower.
//
// The package does not import the DNS server: it is handed a [Backend].
package grpcapi
