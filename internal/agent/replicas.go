package agent

import (
	"context"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
)

const replicaTimeout = time.Second

// replicaState is what a probe found. A greater one is better.
type replicaState int32

const (
	notProbed replicaState = iota
	noReplica
	// replicaRestored answers from its snapshot. That is better than no answer, but no better than an old zone that knows its clients.
	replicaRestored
	replicaCurrent
)

// probeReplicas returns the best that it finds. The node's own queries, such as these, are not intercepted.
func probeReplicas(ctx context.Context, addrs []string, domain string) replicaState {
	best := noReplica
	for range 2 { // one lost datagram is no outage
		for _, addr := range addrs {
			best = max(best, probeReplica(ctx, addr, domain))
			if best == replicaCurrent {
				return best
			}
		}
	}
	return best
}

// probeReplica asks from one socket, so that all its queries reach the same replica.
func probeReplica(ctx context.Context, addr, domain string) replicaState {
	client := dns.Client{Timeout: replicaTimeout}
	conn, err := client.DialContext(ctx, addr)
	if err != nil {
		return noReplica
	}
	defer conn.Close()
	ask := func(name string, qtype uint16) (*dns.Msg, error) {
		query := new(dns.Msg).SetQuestion(name, qtype).SetEdns0(wire.MinUDP, false)
		query.IsEdns0().Option = []dns.EDNS0{&dns.EDNS0_LOCAL{Code: wire.ProbeOption}}
		reply, _, err := client.ExchangeWithConnContext(ctx, query, conn)
		return reply, err
	}
	if version, err := ask("dns-version."+domain, dns.TypeTXT); err != nil || len(version.Answer) == 0 {
		return noReplica
	}

	// Only a snapshot's denials are briefer than its SOA.
	denial, err := ask("dns-version."+domain, dns.TypeA)
	if err != nil {
		return replicaRestored
	}
	if len(denial.Ns) == 0 || denial.Ns[0].Header().Ttl != 1 {
		return replicaCurrent
	}
	if soa, err := ask(domain, dns.TypeSOA); err != nil || len(soa.Answer) > 0 && soa.Answer[0].Header().Ttl > 1 {
		return replicaRestored
	}
	return replicaCurrent
}
