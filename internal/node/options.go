package node

import (
	"log/slog"
	"net/netip"

	"github.com/prometheus/client_golang/prometheus"
)

// Options say what to intercept, and for whom.
type Options struct {
	// Intercept holds the addresses. One that is not in Service is the node's own: nothing else
	// would answer it, so its queries are refused while they are not taken.
	Intercept []netip.Addr
	// Service is where the replicas answer.
	Service []netip.Addr

	Server Server
	// Ready reports whether there is a zone to answer from, its policies are in force, and Stale can be believed.
	Ready func() bool
	// Stale reports whether that zone is old, and a replica is current. It does not block.
	Stale func() bool
	// ReplicaAnswers reports whether a replica answers at all. It does not block, and
	// has replicas asked for as long as it is called once a second, so it is false at first.
	ReplicaAnswers func() bool

	Log      *slog.Logger
	Registry prometheus.Registerer
}

// Server has the sockets. They must be transparent (IP_TRANSPARENT).
type Server interface {
	// Intercept binds port 53 of the addresses.
	Intercept() error
	// RetireUDP and RetireTCP take no more queries, and lose none that has come.
	RetireUDP() error
	RetireTCP() error
}
