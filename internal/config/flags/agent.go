package flags

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"musterdns.io/muster/internal/config"
)

func (f *Flags) defineAgent() {
	fs, n := f.set, &f.Agent
	fs.group("How an agent gets its node's queries:")
	toggle(fs, &n.SameNode, "same-node", "false", "be an endpoint of the DNS Service: know every Pod's address, and be unready while the zone is old and a replica is current; "+
		"needs --mirror, --node-name, --dns-service and --listen")
	list(fs, &n.Intercept, "intercept", "IPS",
		"answer port 53 of these addresses, one of each family, for this node's pods: the DNS Service's, or a link-local one (Linux; needs CAP_NET_ADMIN)", parseAgentAddr)
	list(fs, &n.Service, "dns-service", "IPS",
		"the DNS Service's addresses, for --same-node, or if --intercept names others", parseAgentAddr)
}

func parseAgentAddr(text string) (netip.Addr, error) {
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

// overlayAgent adds the intercepted addresses to every block, and lets two agents share the HTTP port.
func (f *Flags) overlayAgent(c *config.Config) error {
	n := &f.Agent
	if n.SameNode {
		return f.checkSameNode()
	}
	if len(n.Intercept) == 0 {
		if len(n.Service) > 0 {
			return errors.New("--dns-service is for an agent: give --intercept IP or --same-node too")
		}
		if f.Mirror.IsAgent() && len(f.listen) == 0 {
			return errors.New("an agent would answer nobody: give --intercept IP or --listen ADDR")
		}
		return nil
	}
	if len(c.Clusters()) == 0 {
		return errors.New("--intercept would take the cluster's names from a server that has none: the Corefile needs a kubernetes directive")
	}
	var intercepted []config.Listen
	for _, addr := range config.AppendNew(nil, n.Intercept...) {
		for _, other := range intercepted {
			if other.Addr.Is4() == addr.Is4() {
				return fmt.Errorf("--intercept takes one address of each family, and has both %s and %s", other.Addr, addr)
			}
		}
		if slices.Contains(f.listen, config.Listen{Addr: addr, Port: config.DNSPort}) {
			return fmt.Errorf("--intercept answers on %s already: take it out of --listen", addr)
		}
		intercepted = append(intercepted, config.Listen{Addr: addr, Port: config.DNSPort, Intercepted: true})
	}
	blocks := c.Blocks
	if !f.Mirror.IsAgent() {
		blocks = c.MainBlocks() // an agent has no others left
	}
	for _, b := range blocks {
		b.Listen = config.AppendNew(slices.Clone(intercepted), f.listen...)
	}
	for i := range c.Endpoints {
		e := &c.Endpoints[i]
		e.Shared = e.Kind != config.Pprof
		if e.Shared && e.Addr == f.http && !f.set.given("http") {
			e.Addr = agentHTTP
		}
	}
	return nil
}

func (f *Flags) checkSameNode() error {
	switch {
	case len(f.Agent.Intercept) > 0:
		return errors.New("--same-node and --intercept are two ways to get a node's queries: give one")
	case !f.Mirror.IsAgent():
		return errors.New("--same-node is for an agent: give --mirror ADDR too")
	case len(f.listen) == 0:
		return errors.New("--same-node would answer nobody: give --listen :53")
	case len(f.Agent.Service) == 0:
		return errors.New("--same-node needs the addresses of the Service that it is an endpoint of: give --dns-service IPS")
	case f.Mirror.NodeName == "":
		return errors.New("--same-node needs to tell its own node from others: give --node-name NAME")
	}
	return nil
}
