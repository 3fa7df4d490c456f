package policy

import (
	"fmt"
	"iter"
	"slices"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// GatewayGroup is the API group of the Gateway API.
const GatewayGroup = "gateway.networking.k8s.io"

// HostResource is a resource that hosts come from.
type HostResource struct {
	Name, Group string
	// optional is set if clusters that have the API often lack this part of it.
	optional bool
}

// HostResources are all of them.
var HostResources = [...]HostResource{
	{"ingresses", "networking.k8s.io", false}, {"ingressclasses", "networking.k8s.io", false},
	{"gateways", GatewayGroup, false}, {"httproutes", GatewayGroup, false}, {"grpcroutes", GatewayGroup, true}, {"tlsroutes", GatewayGroup, true},
}

func (r HostResource) String() string { return r.Name + "." + r.Group }

func (r HostResource) neededBy(rule *hostRule) bool {
	return rule.parent.IsGateway() == (r.Group == GatewayGroup)
}

// WantedHosts has the domains in which policies ask for the hosts of each parent.
type WantedHosts map[zone.Parent]*ruleIndex

// HostsWantedBy returns what the ClusterDNSPolicies among these ask for.
func HostsWantedBy(policies []zone.Policy) WantedHosts {
	wanted := WantedHosts{}
	// No name lies in this domain. The server leaves out those in its own.
	set := &Set{options: Options{Domains: []wire.Name{anyOwner}}}
	for _, p := range policies {
		if p.Namespace != "" {
			continue
		}
		o := object{Policy: p, set: set, scope: new(scope)}
		o.readSpec()
		o.addControllers()
		for _, r := range o.scope.addresses.domains {
			if wanted[r.parent] == nil {
				wanted[r.parent] = new(ruleIndex)
			}
			wanted[r.parent].add(&r.Rule)
		}
	}
	return wanted
}

// Has reports whether any host of a parent is wanted.
func (w WantedHosts) Has(parent zone.Parent) bool { return w[parent] != nil }

// OfIngresses reports whether the hosts of any class are wanted.
func (w WantedHosts) OfIngresses() bool { return w.ofKind(false) }

// OfGateways reports whether the hosts of any Gateway are wanted.
func (w WantedHosts) OfGateways() bool { return w.ofKind(true) }

func (w WantedHosts) ofKind(gateway bool) bool {
	for parent := range w {
		if parent.IsGateway() == gateway {
			return true
		}
	}
	return false
}

// Collect adds those of some hosts that are wanted. A wildcard is, if all that it matches lies in a domain.
func (w WantedHosts) Collect(into *zone.IngressHosts, hosts iter.Seq2[zone.Parent, wire.Name]) {
	var buf [wire.MaxName]byte
	for parent, host := range hosts {
		if domains := w[parent]; domains != nil && domains.find(append(buf[:0], host...)) != nil {
			into.Change(parent, []wire.Name{host}, nil)
		}
	}
}

// WithHosts returns the set as it applies with these hosts. Its problems include the resources that cannot be read.
func (s *Set) WithHosts(hosts zone.IngressHosts) *Set {
	if s == nil || hosts.ByParent == nil && len(hosts.Unread) == 0 {
		return s
	}
	with := *s
	with.hosts = hosts
	if len(hosts.Unread) > 0 {
		with.problems = slices.Concat(s.problems, s.unreadHosts(hosts.Unread))
	}
	return &with
}

// hostRules yields the domains of all entries of ingresses and gateways.
func (s *Set) hostRules(yield func(*hostRule) bool) {
	for _, sc := range append(slices.Clip(s.selected), s.cluster) {
		for _, r := range sc.addresses.domains {
			if !yield(r) {
				return
			}
		}
	}
}

// Needs reports whether a policy asks for hosts that come from a resource.
func (s *Set) Needs(resource HostResource) bool {
	for r := range s.hostRules {
		if resource.neededBy(r) {
			return true
		}
	}
	return false
}

func (s *Set) unreadHosts(unread map[string]zone.ReadFailure) (problems []Problem) {
	seen := map[Origin]bool{}
	for r := range s.hostRules {
		for _, resource := range HostResources {
			switch failure := unread[resource.Name]; {
			case seen[r.Origin] || !resource.neededBy(r):
			case failure == zone.NotInstalled && !resource.optional:
				problems = append(problems, Problem{r.Origin, NotInstalled, fmt.Sprintf("the CRD %s is not installed", resource)})
			case failure == zone.Forbidden:
				problems = append(problems, Problem{r.Origin, Forbidden, fmt.Sprintf("the server's role needs list and watch on %s", resource)})
			case failure == zone.Failing:
				problems = append(problems, Problem{r.Origin, Unreadable, fmt.Sprintf("%s cannot be listed, so the last known hosts apply", resource)})
			}
		}
		seen[r.Origin] = true
	}
	return problems
}

// DescribeHosts says, for a trace, whose host a name is, or else in whose domains it lies. The rule is the one that decided, or nil.
func (s *Set) DescribeHosts(namespace string, name []byte, rule *Rule) (steps []string) {
	var rules []*hostRule
	for _, sc := range s.selectionOf(namespace).sure {
		rules = append(rules, sc.addresses.domains...)
	}
	for _, r := range rules {
		switch covers := r.name.Covers(name) && (r.self || len(name) > len(r.name)); {
		case rule == &r.Rule:
			return []string{fmt.Sprintf("the name is a host of the %s", r.describeParent())}
		case !covers:
		case r.match(s.hosts.ByParent[r.parent], name, len(name)-len(r.name)) == 0:
			steps = append(steps, fmt.Sprintf("the name lies in the domains of %s, but is no host of the %s", &r.Rule, r.describeParent()))
		}
	}
	return slices.Compact(steps)
}

func (r *hostRule) describeParent() string {
	if r.parent.IsGateway() {
		return "routes that the " + string(r.parent) + " has accepted"
	}
	return "Ingresses of the " + string(r.parent)
}
