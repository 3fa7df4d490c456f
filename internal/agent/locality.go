package agent

import (
	"net/netip"
	"slices"
	"time"

	"github.com/miekg/dns"
)

// Each round sends a few probes to the Service, which stay on the node if all is well. The only evidence is a reply
// from another node's agent: a probe that is routed back to its sender is lost without hairpin mode, and a replica
// may be on this node.
const (
	localityPeriod = 3 * time.Second
	probesPerRound = 4
	// settleRounds is the time that the proxy gets to learn that the agent is a ready endpoint.
	settleRounds = 5
	// notLocalRounds must show another node, which a moment of unreadiness between two rounds cannot cause.
	notLocalRounds = 3
	// clearRounds in a row without evidence end the verdict. With two nodes and
	// two replicas, a proxy that picks at random gives that once in 10,000 times.
	clearRounds = 8
	// omittedRounds is the time that a busy control plane gets to list a ready agent.
	omittedRounds = 15

	dnsPort = 53
)

// locality weighs the rounds.
type locality struct {
	listed  int // rounds in a row in which the agent was a ready endpoint
	foreign int // rounds that showed another node
	clean   int // rounds since the last of those
	omitted int // rounds in a row in which the agent was ready, and not an endpoint
}

// stillOmitted counts one round, and reports whether the Service has left the agent out for too long.
func (l *locality) stillOmitted(omitted bool) bool {
	if l.omitted++; !omitted {
		l.omitted = 0
	}
	return l.omitted >= omittedRounds
}

// advance makes one round, for the Service's addresses at which the agent is a ready endpoint. It reports whether traffic is not local.
func (l *locality) advance(listedIn []netip.AddrPort, reachesAnotherNode func(netip.AddrPort) bool) bool {
	l.listed++
	switch {
	case len(listedIn) == 0:
		l.listed, l.foreign, l.clean = 0, 0, 0
	case l.listed <= settleRounds:
	case slices.ContainsFunc(listedIn, reachesAnotherNode):
		l.foreign, l.clean = l.foreign+1, 0
	case l.clean+1 < clearRounds:
		l.clean++
	default:
		l.foreign = 0
	}
	return l.foreign >= notLocalRounds
}

// listing returns the Service's addresses at which the agent is a ready endpoint, in its own view and in the cluster's.
// It is omitted if it is ready, and only others are listed: a zone with no endpoints, as under noendpoints, shows nothing.
func (s *SameNode) listing() (listedIn []netip.AddrPort, omitted bool) {
	if !s.options.Ready() || s.Unready() != "" {
		return nil, false
	}
	for _, service := range s.options.Service {
		if addr := netip.AddrPortFrom(service, dnsPort); s.options.Endpoints.IsEndpoint(service, sourceFor(addr)) {
			listedIn = append(listedIn, addr)
		}
	}
	return listedIn, len(listedIn) == 0 && slices.ContainsFunc(s.options.Service, s.options.Endpoints.HasEndpoints)
}

func (s *SameNode) reachesAnotherNode(service netip.AddrPort) bool {
	for range probesPerRound {
		if reply, err := s.probeStatus(service, 1); err == nil && reply.Rcode == dns.RcodeNotAuth {
			return true
		}
	}
	return false
}
