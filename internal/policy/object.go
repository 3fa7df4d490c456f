package policy

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"musterdns.io/muster/internal/kube"
	"musterdns.io/muster/zone"
)

// object is one policy on its way into a scope.
type object struct {
	zone.Policy
	set   *Set
	scope *scope
	spec  spec
	// claims holds the scope's rules so far, but for blocks.
	claims map[pattern]*Rule
	stubs  []*Rule
	// failures take the names that no usable rule of the scope has, and withheld counts those of unreadable parts.
	failures []*Rule
	withheld int
	problems int
}

func (o *object) origin(field string) Origin { return Origin{o.Namespace, o.Name, field} }

func (o *object) compile(lastBlocks []*Rule) {
	known := o.readSpec()
	o.addSelector()
	o.addAllowList()
	var blocks []*Rule
	whole := each(o, "blocked", maxBlocked, func(field, name string) error {
		p, err := parsePattern(name)
		if p.below = true; err == nil && o.outside(field, p) {
			blocks = append(blocks, &Rule{Action: Block, Origin: o.origin(field), pattern: p})
		}
		return err
	})
	switch {
	case known && whole:
		lastBlocks = blocks
	case o.Namespace == "":
	case strings.HasPrefix(o.Spec, overBudget) || strings.HasPrefix(o.Spec, awaited) || o.set.earlierBlocks+len(lastBlocks) > maxEarlierBlocks:
		lastBlocks = nil
	default:
		o.set.earlierBlocks += len(lastBlocks)
		o.scope.earlierBlocks += len(lastBlocks)
	}
	if len(lastBlocks) > 0 {
		if o.scope.lastBlocks == nil {
			o.scope.lastBlocks = map[string][]*Rule{}
		}
		o.scope.lastBlocks[o.Name] = lastBlocks
	}
	for _, block := range slices.Concat(blocks, lastBlocks) {
		o.scope.blocks.add(block)
	}

	each(o, "records", maxRecords, o.addRecord)
	each(o, "aliases", maxAliases, o.addAlias)
	o.addControllers()
	each(o, "stubDomains", maxStubDomains, o.addStubDomain)
	o.addUpstreams()
	if known {
		each(o, "allowedServers", maxAllowed, o.addGrants)
	}
}

// outside reports whether a rule stays out of the cluster's names. One above them is fine, and leaves them out.
func (o *object) outside(field string, p pattern) bool {
	if name := []byte(p.name); o.set.options.inDomain(name) || o.set.options.inRange(name) {
		o.problem(field, CoversCluster, "%s is a name of the cluster, which no policy can change", p.name)
		return false
	}
	return true
}

// claim reports whether a rule is the first for its names.
func (o *object) claim(r *Rule) bool {
	if first := o.claims[r.pattern]; first != nil {
		o.problem(r.Field, Conflict, "%s comes first", first)
		return false
	}
	o.claims[r.pattern] = r
	return true
}

func (o *object) addAlias(field string, alias kube.Alias) error {
	p, err := parsePattern(alias.Name)
	if err != nil {
		return err
	}
	namespace := cmp.Or(alias.ServiceNamespace, o.Namespace)
	if namespace == "" {
		return errors.New("an alias of the cluster needs a serviceNamespace")
	}
	target, err := o.serviceName(alias.Service, namespace)
	r, index := &Rule{Action: Alias, Origin: o.origin(field), pattern: p, target: target, ttl: defaultTTL}, &o.scope.names
	if alias.AddressesOnly {
		r.Action, r.selected, index = Addresses, o.scope.selector != nil, &o.scope.addresses.aliases
	}
	if err == nil && o.outside(field, p) && o.claim(r) {
		index.add(r)
	}
	return err
}

func (o *object) addStubDomain(field string, stub kube.StubDomain) error {
	p, err := parsePattern(stub.Domain)
	if err != nil {
		return err
	} else if p.below {
		return errors.New(`a stub domain covers the names below it, and takes no "*"`)
	}
	if p.below = true; !o.outside(field, p) {
		return nil
	}
	if len(stub.Servers) == 0 {
		o.problem(field, Invalid, "it has no servers")
	} else if len(stub.Servers) > maxServers {
		o.problem(field+".servers", TooLarge, "it has %d entries, and only the first %d count", len(stub.Servers), maxServers)
	}
	var servers []netip.AddrPort
	for i, text := range stub.Servers[:min(len(stub.Servers), maxServers)] {
		servers = o.appendServer(servers, fmt.Sprintf("%s.servers[%d]", field, i), text)
	}
	r := &Rule{Action: Forward, Origin: o.origin(field), pattern: p}
	if len(servers) == 0 {
		r.Action, r.Fallback = Fail, true
		o.scope.fallbacks.add(r)
	} else if o.claim(r) {
		o.connect(r, servers)
		o.stubs = append(o.stubs, r)
	}
	return nil
}

func (o *object) addUpstreams() {
	var servers []netip.AddrPort
	before := o.problems
	each(o, "upstreams", maxServers, func(field, text string) error {
		servers = o.appendServer(servers, field, text)
		return nil
	})
	r := &Rule{Action: Forward, Fallback: true, Origin: o.origin("spec.upstreams"), pattern: everyName}
	if len(servers) == 0 && o.problems > before {
		r.Action = Fail
		o.failures = append(o.failures, r)
	} else if len(servers) > 0 && o.claim(r) {
		o.connect(r, servers)
		o.scope.fallbacks.add(r)
	}
}

func (o *object) connect(r *Rule, servers []netip.AddrPort) {
	sc := o.scope
	if sc.forwarder == nil {
		return
	}
	if sc.owner == nil {
		sc.owner = sc.forwarder.Owner(o.Namespace)
	}
	r.Group = sc.owner.Group(r.name, servers, o.set.options.Cache)
}

// appendServer appends a server, if it is one that the policy may use.
func (o *object) appendServer(servers []netip.AddrPort, field, text string) []netip.AddrPort {
	o.scope.forwards = true
	server, err := parseServer(text)
	switch {
	case err != nil:
		o.problem(field, Invalid, "%v", err)
	case o.Namespace != "" && !o.set.selectionOf(o.Namespace).allows(server):
		o.problem(field, ServerNotAllowed, "no ClusterDNSPolicy has %s in its allowedServers", server)
	case !slices.Contains(servers, server):
		return append(servers, server)
	}
	return servers
}

func (o *object) addGrants(_ string, allowed kube.AllowedServers) error {
	prefix, err := netip.ParsePrefix(strings.TrimSpace(allowed.CIDR))
	switch {
	// 10.0.0.53/8 may be a slip for /32, and must not open the whole range.
	case err != nil || prefix != prefix.Masked() || prefix.Addr().Is4In6():
		return fmt.Errorf("%.64q is not a range with no host bits, such as 10.20.0.0/24 or 10.20.0.53/32", allowed.CIDR)
	case len(allowed.Ports) > maxPorts:
		return fmt.Errorf("it has more than %d ports", maxPorts)
	case slices.ContainsFunc(allowed.Ports, func(port int32) bool { return port < 1 || port > 65535 }):
		return errors.New("a port is from 1 to 65535")
	case len(allowed.Ports) == 0:
		allowed.Ports = []int32{dnsPort}
	}
	for _, port := range allowed.Ports {
		o.scope.grants = append(o.scope.grants, grant{prefix, uint16(port)})
	}
	return nil
}
