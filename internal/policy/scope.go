package policy

import (
	"cmp"
	"net/netip"
	"slices"

	"musterdns.io/muster/internal/forward"
	"musterdns.io/muster/zone"
)

// scope is the merged policies of one namespace, those of the cluster that have no selector, or one that has.
type scope struct {
	blocks, names, fallbacks ruleIndex
	// leftOut fails every name, if a part of a policy is left out whose names are not known.
	leftOut   ruleIndex
	lists     []*allowList
	addresses addressRules
	// selector is nil unless the scope is only for the namespaces that it selects.
	selector *selector

	// indexed is what a namespace or a selector adds to [Set.DecideForAny].
	indexed []*Rule

	sources  []zone.Policy
	entries  int // of their lists
	problems []Problem
	grants   []grant // of the cluster
	forwards bool    // some rule names a server, so grants matter
	// owner is nil until a rule forwards. It outlives edits, and with it the count of the namespace's lookups.
	owner     *forward.Owner
	forwarder *forward.Forwarder
	// lastBlocks holds each object's blocks as of when they could last all be read.
	lastBlocks map[string][]*Rule
	// earlierBlocks counts those of them that a namespace has from an earlier spec.
	earlierBlocks int
}

// tier is one of a scope's indexes. They are in the order in which they decide.
type tier int

const (
	blockTier tier = iota
	nameTier
	leftOutTier
	fallbackTier
	tiers
)

func (sc *scope) index(t tier) *ruleIndex {
	switch t {
	case blockTier:
		return &sc.blocks
	case nameTier:
		return &sc.names
	case leftOutTier:
		return &sc.leftOut
	}
	return &sc.fallbacks
}

// grant allows namespaces to forward to one port in a range.
type grant struct {
	prefix netip.Prefix
	port   uint16
}

func (sc *scope) isOf(policies []zone.Policy) bool {
	return sc != nil && slices.Equal(sc.sources, policies)
}

func (sc *scope) empty() bool { return !sc.hasRules() && len(sc.lists) == 0 && sc.addresses.empty() }

// hasRules reports whether any tier has a rule.
func (sc *scope) hasRules() bool {
	return len(sc.blocks.nodes)+len(sc.names.nodes)+len(sc.fallbacks.nodes)+len(sc.leftOut.nodes) > 0
}

// compileScope merges policies, which are in order. A namespace's come after the cluster's.
func (s *Set) compileScope(namespace string, policies []zone.Policy, old *scope) *scope {
	old = cmp.Or(old, &noRules)
	s.earlierBlocks -= old.earlierBlocks
	// The clone lets go of the array that holds every other policy of this moment.
	sc := &scope{sources: slices.Clone(policies), forwarder: s.options.Forwarder}
	if sc.forwarder == old.forwarder {
		sc.owner = old.owner
	}
	claims := map[pattern]*Rule{}
	var stubs, failures []*Rule
	for _, p := range policies {
		o := object{set: s, scope: sc, Policy: p, claims: claims}
		o.compile(old.lastBlocks[p.Name])
		stubs, failures = append(stubs, o.stubs...), append(failures, o.failures...)
	}
	// At one name, records and aliases come before a stub domain, whoever wrote them.
	for _, stub := range stubs {
		sc.names.add(stub)
	}
	for _, failure := range failures {
		if failure.Fallback {
			sc.fallbacks.add(failure)
		} else {
			sc.names.add(failure)
		}
	}
	if sc.selector != nil {
		sc.markSelected()
	}
	if namespace != "" || sc.selector != nil {
		sc.indexed = sc.named()
	}
	return sc
}
