package config

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
)

// Process holds the settings that last as long as the process, and that no reload changes.
type Process struct {
	GRPC   GRPC
	Mirror Mirror
	Agent  Agent
}

// DNSPort is the one that pods ask on.
const DNSPort = 53

// GRPC is the listener for Query, Watch and xDS.
type GRPC struct {
	// Addr is host:port, or empty if there is no listener.
	Addr string
	// With a CertFile and a KeyFile it speaks only TLS, and with a ClientCAFile only to clients that have a certificate.
	CertFile, KeyFile, ClientCAFile string
}

// Mirror is the stream that feeds agents, and the snapshot.
type Mirror struct {
	// Listen is where a replica feeds agents, as host:port.
	Listen string
	// Addrs are where an agent finds the replicas.
	Addrs []string
	// Certs is the folder that holds server/ or client/.
	Certs    string
	NodeName string
	Snapshot string
}

// IsAgent reports whether the zone comes from a replica.
func (m *Mirror) IsAgent() bool { return len(m.Addrs) > 0 }

// IsOn reports whether the zone is streamed or stored.
func (m *Mirror) IsOn() bool { return m.IsAgent() || m.Listen != "" || m.Snapshot != "" }

// Agent says how an agent gets its node's queries.
type Agent struct {
	// SameNode makes the agent an endpoint of the DNS Service, in place of interception.
	SameNode bool
	// Intercept has at most one address of each family.
	Intercept []netip.Addr
	// Service holds the addresses of the cluster's DNS Service, as far as they are known.
	// An intercepted address that is not among them is the node's own.
	Service []netip.Addr
}

// Services returns the DNS Service's addresses: those given, or else the intercepted ones that are not link-local.
func (a *Agent) Services() []netip.Addr {
	if len(a.Service) > 0 {
		return a.Service
	}
	return slices.DeleteFunc(slices.Clone(a.Intercept), netip.Addr.IsLinkLocalUnicast)
}

// ReplicaAddrs returns where an agent asks, by DNS, whether a replica is current.
// With --same-node the DNS Service leads to agents too, so that is the mirror's address.
func (p *Process) ReplicaAddrs() (addrs []string) {
	if p.Agent.SameNode {
		for _, addr := range p.Mirror.Addrs {
			host, _, _ := net.SplitHostPort(addr) // each has a port
			addrs = AppendNew(addrs, net.JoinHostPort(host, strconv.Itoa(DNSPort)))
		}
		return addrs
	}
	for _, addr := range p.Agent.Services() {
		addrs = append(addrs, netip.AddrPortFrom(addr, DNSPort).String())
	}
	return addrs
}
