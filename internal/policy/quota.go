package policy

import (
	"cmp"
	"fmt"
	"slices"

	"musterdns.io/muster/zone"
)

// The limits on the number of policies. A namespace's bound is its own, and an edit
// changes no object's place, so under these nothing that one namespace writes displaces another's.
const (
	maxInCluster   = 64 // ClusterDNSPolicies
	maxInNamespace = 16
	maxNamespaced  = 4096 // DNSPolicies in all
)

// Dated is a policy with the time of its creation, which only the API server sets.
type Dated struct {
	zone.Policy
	// Enforces is set if it has an allow-list that is not in Audit. That outlasts the text, so that no list is lifted by being left out.
	Enforces bool
	created  int64 // in Unix seconds
	weight   int   // against the budget, which outlasts the text
}

// NewDated returns a policy as it should be kept: one that is too large without its text, which [Compile] then reports.
func NewDated(p zone.Policy, created int64) Dated {
	enforces := enforcesList(p)
	if len(p.Spec) > specLimit(p) {
		p.Spec = oversized
	}
	return Dated{p, enforces, created, weigh(p.Spec)}
}

func byAge(a, b Dated) int {
	return cmp.Or(cmp.Compare(a.created, b.created), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// Undated returns the policies without their times.
func Undated(all []Dated) []zone.Policy {
	policies := make([]zone.Policy, len(all))
	for i, p := range all {
		if policies[i] = p.Policy; p.Enforces && slices.Contains(standIns, p.Spec) {
			policies[i].Spec += listMark
		}
	}
	return policies
}

// Admit returns the policies that are within the limits on their number, which are
// the oldest, and a problem for each of the others. It reorders all, and held shares its array.
//
// More policies never bring a refused one back. So a reader may call it on what it
// has so far, drop the refused, and come to the same end in any order.
func Admit(all []Dated) (held []Dated, refused []Problem) {
	slices.SortFunc(all, byAge)
	counts, namespaced := map[string]int{}, 0
	held = slices.DeleteFunc(all, func(p Dated) bool {
		var full string
		switch counts[p.Namespace]++; {
		case p.Namespace == "":
			if counts[""] > maxInCluster {
				full = fmt.Sprintf("only the %d oldest ClusterDNSPolicies count", maxInCluster)
			}
		case counts[p.Namespace] > maxInNamespace:
			full = fmt.Sprintf("only the %d oldest DNSPolicies of a namespace count", maxInNamespace)
		case namespaced == maxNamespaced:
			full = fmt.Sprintf("only the %d oldest DNSPolicies of the cluster count", maxNamespaced)
		default:
			namespaced++
		}
		if full != "" {
			refused = append(refused, Problem{Origin{p.Namespace, p.Name, "spec"}, TooMany, full + ": merge or delete some"})
		}
		return full != ""
	})
	return held, refused
}

// Surplus returns what stands for a policy that [Admit] has refused, so that the names that it may cover do not leak.
func Surplus(namespace, name string) Dated {
	return Dated{Policy: zone.Policy{Namespace: namespace, Name: name, Spec: surplus}}
}

// IsSurplus reports whether the policy is from [Surplus].
func (d Dated) IsSurplus() bool { return d.Spec == surplus }

func specLimit(p zone.Policy) int {
	if p.Namespace == "" {
		return maxSpecBytes
	}
	return maxNamespacedSpecBytes
}
