package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
)

// Node says how an agent gets its node's queries. It lasts as long as the process.
type Node struct {
	// SameNode makes the agent an endpoint of the DNS Service, in place of interception.
	SameNode bool
	// Intercept has at most one address of each family.
	Intercept []netip.Addr
	// Service holds the addresses of the cluster's DNS Service, as far as they are known.
	// An intercepted address that is not among them is the node's own.
	Service []netip.Addr
}

const dnsPort = 53

func (f *Flags) defineNode() {
	fs, n := f.set, &f.Node
	fs.group("How an agent gets its node's queries:")
	toggle(fs, &n.SameNode, "same-node", "false", "be an endpoint of the DNS Service: know every Pod's address, and be unready while the zone is old and a replica is current; "+
		"needs --mirror, --node-name, --dns-service and --listen")
	list(fs, &n.Intercept, "intercept", "IPS",
		"answer port 53 of these addresses, one of each family, for this node's pods: the DNS Service's, or a link-local one (Linux; needs CAP_NET_ADMIN)", parseNodeAddr)
	list(fs, &n.Service, "dns-service", "IPS",
		"the DNS Service's addresses, for --same-node, or if --intercept names others", parseNodeAddr)
}

func parseNodeAddr(text string) (netip.Addr, error) {
	addr, err := netip.ParseAddr(text)
	if err != nil {
		if len(text) > 2 && text[:2] == "$(" {
			return addr, fmt.Errorf("the kubelet has not set %q: its Service must exist in the pod's namespace", text)
		}
		return addr, fmt.Errorf("%q is not an IP address (the port is always 53)", text)
	}
	switch addr = addr.Unmap(); {
	case addr.Is6() && (addr.IsLinkLocalUnicast() || addr.Zone() != ""):
		return addr, fmt.Errorf("pods cannot name %q in resolv.conf: take a unique local address, such as fd00:53::10, and give --dns-service", text)
	case !addr.IsGlobalUnicast() && !addr.IsLinkLocalUnicast():
		return addr, fmt.Errorf("pods cannot send queries to %s", addr)
	}
	return addr, nil
}

// Services returns the DNS Service's addresses: those given, or else the intercepted ones that are not link-local.
func (n *Node) Services() []netip.Addr {
	if len(n.Service) > 0 {
		return n.Service
	}
	return slices.DeleteFunc(slices.Clone(n.Intercept), netip.Addr.IsLinkLocalUnicast)
}

// ReplicaAddrs returns where an agent asks, by DNS, whether a replica is current.
// With --same-node the DNS Service leads to agents too, so that is the mirror's address.
func (f *Flags) ReplicaAddrs() (addrs []string) {
	if f.Node.SameNode {
		for _, addr := range f.Mirror.Addrs {
			host, _, _ := net.SplitHostPort(addr) // parseMirrorAddr has joined them
			addrs = appendNew(addrs, net.JoinHostPort(host, strconv.Itoa(dnsPort)))
		}
		return addrs
	}
	for _, addr := range f.Node.Services() {
		addrs = append(addrs, netip.AddrPortFrom(addr, dnsPort).String())
	}
	return addrs
}

// overlayNode adds the intercepted addresses to every block, and lets two agents share the HTTP port.
func (f *Flags) overlayNode(c *Config) error {
	n := &f.Node
	if n.SameNode {
		return f.checkSameNode()
	}
	if len(n.Intercept) == 0 {
		if len(n.Service) > 0 {
			return errors.New("--dns-service is for an agent: give --intercept IP or --same-node too")
		}
		if f.Mirror.IsNode() && len(f.listen) == 0 {
			return errors.New("a node would answer nobody: give --intercept IP or --listen ADDR")
		}
		return nil
	}
	if len(c.Clusters()) == 0 {
		return errors.New("--intercept would take the cluster's names from a server that has none: the Corefile needs a kubernetes directive")
	}
	var intercepted []Listen
	for _, addr := range appendNew(nil, n.Intercept...) {
		for _, other := range intercepted {
			if other.Addr.Is4() == addr.Is4() {
				return fmt.Errorf("--intercept takes one address of each family, and has both %s and %s", other.Addr, addr)
			}
		}
		if slices.Contains(f.listen, Listen{Addr: addr, Port: dnsPort}) {
			return fmt.Errorf("--intercept answers on %s already: take it out of --listen", addr)
		}
		intercepted = append(intercepted, Listen{Addr: addr, Port: dnsPort, Intercepted: true})
	}
	blocks := c.Blocks
	if !f.Mirror.IsNode() {
		blocks = c.MainBlocks() // a node has no others left
	}
	for _, b := range blocks {
		b.Listen = appendNew(slices.Clone(intercepted), f.listen...)
	}
	for i := range c.Endpoints {
		e := &c.Endpoints[i]
		if e.Shared = e.Kind != Pprof; e.Shared && e.Addr == f.http && !f.set.given("http") {
			e.Addr = nodeHTTP
		}
	}
	return nil
}

func (f *Flags) checkSameNode() error {
	switch {
	case len(f.Node.Intercept) > 0:
		return errors.New("--same-node and --intercept are two ways to get a node's queries: give one")
	case !f.Mirror.IsNode():
		return errors.New("--same-node is for an agent: give --mirror ADDR too")
	case len(f.listen) == 0:
		return errors.New("--same-node would answer nobody: give --listen :53")
	case len(f.Node.Service) == 0:
		return errors.New("--same-node needs the addresses of the Service that it is an endpoint of: give --dns-service IPS")
	case f.Mirror.NodeName == "":
		return errors.New("--same-node needs to tell its own node from others: give --node-name NAME")
	}
	return nil
}
