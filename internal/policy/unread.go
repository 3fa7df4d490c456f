package policy

import (
	"golang.org/x/net/publicsuffix"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

var unreadRule = &Rule{Action: Unread}

// Lacking returns the set as it applies while some parts are missing.
func (s *Set) Lacking(parts zone.Unread) *Set {
	if s == nil || parts == 0 {
		return s
	}
	lacking := *s
	lacking.unread = parts
	return &lacking
}

// named returns a scope's rules that are for names of its own choice, and not for nearly all.
func (sc *scope) named() (rules []*Rule) {
	for _, t := range [...]*ruleIndex{&sc.blocks, &sc.names, &sc.addresses.aliases, &sc.fallbacks} {
		for name, n := range t.nodes {
			if isPublicSuffix(name) {
				continue
			}
			if n.self != nil {
				rules = append(rules, n.self)
			}
			if n.below != nil && n.below != n.self {
				rules = append(rules, n.below)
			}
		}
	}
	return rules
}

// isPublicSuffix reports whether a name is the root, or one under which anybody can register, such as com or co.uk.
func isPublicSuffix(name wire.Name) bool {
	if name == wire.Root {
		return true
	}
	text := name.String()
	text = text[:len(text)-1]
	suffix, icann := publicsuffix.PublicSuffix(text)
	return icann && suffix == text && text != "home.arpa" // which is for private use (RFC 8375)
}

// Unread returns the parts that are missing.
func (s *Set) Unread() zone.Unread {
	if s == nil {
		return 0
	}
	return s.unread
}

// UnreadRule returns the rule for any name that would leave the server while policies are missing, or nil.
func (s *Set) UnreadRule() *Rule {
	if s.Unread()&zone.UnreadPolicies == 0 {
		return nil
	}
	return unreadRule
}

// DecideForAny is [Set.Decide] for a client that may be in any namespace. A rule
// for some that it returns is one that may apply, and must not be followed. It returns none for a namespace's upstreams,
// or for a rule on a whole public suffix: with those, one tenant would fail the names of all.
func (s *Set) DecideForAny(name []byte) *Rule {
	rule := s.Decide("", name)
	if rule != nil && (rule.Action == Block || rule.Action == Unread) || s.options.inDomain(name) {
		return rule
	}
	if own := s.anyNamespace.find(name); own != nil && !s.options.inRange(name) {
		return own
	}
	return rule
}
