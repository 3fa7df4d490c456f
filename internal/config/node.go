package config

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
)

// Node is the interception of DNS addresses on a node. It lasts as long as the process.
type Node struct {
	// Intercept has at most one address of each family.
	Intercept []netip.Addr
	// Service holds the addresses of the cluster's DNS Service, as far as they are known.
	// An intercepted address that is not among them is the node's own.
	Service []netip.Addr
}

const dnsPort = 53

func (f *Flags) defineNode() {
	fs, n := f.set, &f.Node
	fs.group("Interception on a node (Linux; needs CAP_NET_ADMIN):")
	list(fs, &n.Intercept, "intercept", "IPS",
		"answer port 53 of these addresses, one of each family, for this node's pods: the DNS Service's, or a link-local one", parseNodeAddr)
	list(fs, &n.Service, "dns-service", "IPS",
		"the DNS Service's addresses, if --intercept names others; asked before an agent without its stream stands aside", parseNodeAddr)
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
func (f *Flags) ReplicaAddrs() (addrs []string) {
	for _, addr := range f.Node.Services() {
		addrs = append(addrs, netip.AddrPortFrom(addr, dnsPort).String())
	}
	return addrs
}

// overlayNode adds the intercepted addresses to every block, and lets two agents share the HTTP port.
func (f *Flags) overlayNode(c *Config) error {
	n := &f.Node
	if len(n.Intercept) == 0 {
		if len(n.Service) > 0 {
			return errors.New("--dns-service is for an agent: give --intercept IP too")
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
