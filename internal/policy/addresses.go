package policy

import (
	"errors"
	"fmt"

	"musterdns.io/muster/internal/kube"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// The limits on ingresses and on gateways. A test holds the CRD to the same.
const (
	maxControllers = 64
	maxDomains     = 256
)

// addressRules are a scope's rules for A and AAAA alone. To a query of another type, they are not there.
type addressRules struct {
	aliases ruleIndex
	// byDomain has the entries of ingresses and gateways, and domains has them all in their order.
	byDomain map[wire.Name][]*hostRule
	domains  []*hostRule
}

// hostRule is one domain of an entry of ingresses or gateways. Of the names there it takes its parent's hosts.
type hostRule struct {
	Rule
	parent zone.Parent
}

func (a *addressRules) empty() bool { return a.aliases.nodes == nil && a.domains == nil }

// addControllers reads the fields ingresses and gateways.
func (o *object) addControllers() {
	each(o, "ingresses", maxControllers, func(field string, entry kube.IngressNames) error {
		if entry.ClassName == "" {
			return errors.New("it needs a className")
		}
		return o.addController(field, zone.ClassParent(entry.ClassName), entry.Controller)
	})
	each(o, "gateways", maxControllers, func(field string, entry kube.GatewayNames) error {
		if _, err := parseName(entry.Name); err != nil || !isLabel(entry.Namespace) {
			return fmt.Errorf("%.64q in %.64q is not the name of a Gateway in a namespace", entry.Name, entry.Namespace)
		}
		return o.addController(field, zone.GatewayParent(entry.Namespace, entry.Name), entry.Controller)
	})
}

func (o *object) addController(field string, parent zone.Parent, c kube.Controller) error {
	target, err := o.serviceName(c.Service, c.ServiceNamespace)
	switch {
	case err != nil:
		return err
	case len(c.Domains) == 0 || len(c.Domains) > maxDomains:
		return fmt.Errorf("it needs 1 to %d domains", maxDomains)
	}
	rules := &o.scope.addresses
	for i, text := range c.Domains {
		domainField := fmt.Sprintf("%s.domains[%d]", field, i)
		p, err := parsePattern(text)
		if err != nil {
			o.problem(domainField, Invalid, "%v", err)
			continue
		}
		if p.below = true; !o.outside(domainField, p) {
			continue
		}
		if first := rules.same(parent, p); first != nil {
			o.problem(domainField, Conflict, "%s comes first", &first.Rule)
			continue
		}
		if rules.byDomain == nil {
			rules.byDomain = map[wire.Name][]*hostRule{}
		}
		r := &hostRule{Rule{Action: Hosts, Origin: o.origin(field), pattern: p, target: target, selected: o.scope.selector != nil}, parent}
		rules.byDomain[p.name], rules.domains = append(rules.byDomain[p.name], r), append(rules.domains, r)
	}
	return nil
}

func (a *addressRules) same(parent zone.Parent, p pattern) *hostRule {
	for _, r := range a.byDomain[p.name] {
		if r.parent == parent && r.pattern == p {
			return r
		}
	}
	return nil
}

// serviceName returns the full name of a Service.
func (o *object) serviceName(service, namespace string) (wire.Name, error) {
	switch domains := o.set.options.Domains; {
	case !isLabel(service) || !isLabel(namespace):
		return "", fmt.Errorf("%.64q in %.64q is not the name of a Service in a namespace", service, namespace)
	case len(domains) == 0:
		return "", errors.New("the server has no cluster domain")
	default:
		return wire.ParseName(service + "." + namespace + ".svc." + domains[0].String())
	}
}

// Service returns the full name of the Service whose addresses answer for [Addresses] and [Hosts].
func (r *Rule) Service() wire.Name { return r.target }

// candidate is a rule that takes a name. The one with the highest rank decides.
type candidate struct {
	rule *Rule
	rank int
}

// candidate ranks a rule by how closely it matches, then by its policy's selector, and then in the order of records and aliases, hosts, and stub domains.
func (r *Rule) candidate(closeness int) candidate {
	rank := closeness << 3
	if r.selected {
		rank += 4
	}
	switch r.Action {
	case Forward:
	case Hosts:
		rank++
	default:
		rank += 2
	}
	return candidate{r, rank}
}

// closeness says how well a rule matches a name that it takes. A rule for the name itself comes before all wildcards.
func (r *Rule) closeness(name []byte) int {
	if len(r.name) == len(name) {
		return len(name) + 1
	}
	return len(r.name)
}

func (s *Set) noteAddressRules(sc *scope) {
	for r := range sc.addresses.all {
		s.anyAddresses.add(r)
	}
}

// MayHaveAddressRule reports whether [Set.DecideAddresses] can change the rule for a name, for any client.
func (s *Set) MayHaveAddressRule(name []byte) bool {
	return s != nil && s.anyAddresses.find(name) != nil && !s.options.inDomain(name)
}

// DecideAddresses returns the rule for a query of type A or AAAA, given the client's rule for every type, which may be nil.
func (s *Set) DecideAddresses(namespace string, name []byte, rule *Rule) *Rule {
	if !s.MayHaveAddressRule(name) {
		return rule
	}
	var best candidate
	if rule != nil && !rule.Fallback {
		// A rule for every name stands for an allow-list, or for what is not known.
		if rule.Action == Block || len(rule.name) <= len(wire.Root) {
			return rule
		}
		best = rule.candidate(rule.closeness(name))
	}
	// The namespace's rules come before the cluster's, however close those are.
	var own candidate
	if best.rule != nil && best.rule.Namespace != "" {
		own = best
	}
	of := s.subjectOf(namespace)
	if own = of.own.addresses.improve(own, s.hosts, name); own.rule != nil {
		best = own
	} else {
		for _, sc := range of.cluster.sure {
			best = sc.addresses.improve(best, s.hosts, name)
		}
		for _, sc := range of.cluster.unsure {
			if sc.addresses.improve(best, s.hosts, name) != best {
				best.rule = &sc.selector.doubt
			}
		}
	}
	if best.rule == nil || s.options.inRange(name) {
		return rule
	}
	return best.rule
}

// improve returns the best of a candidate and these rules. Among equal hosts that is the one with the closest domain, and then the first.
func (a *addressRules) improve(best candidate, hosts zone.IngressHosts, name []byte) candidate {
	consider := func(r *Rule, closeness int) {
		if c := r.candidate(closeness); closeness > 0 && c.rank > best.rank {
			best = c
		}
	}
	if alias := a.aliases.find(name); alias != nil {
		consider(alias, alias.closeness(name))
	}
	for at := 0; a.byDomain != nil && name[at] != 0; at += 1 + int(name[at]) {
		for _, r := range a.byDomain[wire.Name(name[at:])] {
			consider(&r.Rule, r.match(hosts.ByParent[r.parent], name, at))
		}
	}
	return best
}

// all yields each rule.
func (a *addressRules) all(yield func(*Rule) bool) {
	for _, n := range a.aliases.nodes {
		if n.self != nil && !yield(n.self) || n.below != nil && !yield(n.below) {
			return
		}
	}
	for _, r := range a.domains {
		if !yield(&r.Rule) {
			return
		}
	}
}

// match returns the closeness of the host that a name has, or 0. The rule's domain begins at the offset, and no wildcard above it counts.
func (r *hostRule) match(hosts zone.HostSet, name []byte, domain int) int {
	if _, ok := hosts[wire.Name(name)]; ok && (domain > 0 || r.self) {
		return len(name) + 1
	}
	var buf [wire.MaxName]byte
	for at := 1 + int(name[0]); at <= domain; at += 1 + int(name[at]) {
		wildcard := append(append(buf[:0], zone.WildcardLabel...), name[at:]...)
		if _, ok := hosts[wire.Name(wildcard)]; ok {
			return len(name) - at
		}
		if !r.parent.IsGateway() { // an Ingress's wildcard stands for one label
			break
		}
	}
	return 0
}
