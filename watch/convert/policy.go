package convert

import (
	"errors"
	"maps"
	"slices"

	"musterdns.io/muster/internal/policy"
	"musterdns.io/muster/zone"
)

// Policy converts a policy of either kind.
func Policy(o *CustomObject) (policy.Dated, bool, error) {
	return policy.NewDated(zone.Policy{Namespace: o.Namespace, Name: o.Name, Spec: string(o.Spec)}, o.CreationTimestamp.Unix()), true, nil
}

// several is the name of a namespace's surplus if that is more than one policy. Only a new list takes it away.
const several = "(several)"

// AdmitPolicies applies the limits on their number to policies and earlier surplus, and reports each that it refuses.
// The surplus stands for the refused policies that have rules, with one entry for a namespace.
func AdmitPolicies(all []policy.Dated, report func(object string, err error)) (held, surplus []policy.Dated) {
	byNamespace, byName := map[string]policy.Dated{}, map[policy.Origin]policy.Dated{}
	note := func(p policy.Dated) {
		earlier, ok := byNamespace[p.Namespace]
		if ok {
			p.Name = several
		}
		standIn := policy.Surplus(p.Namespace, p.Name)
		standIn.Enforces = earlier.Enforces || p.Enforces
		byNamespace[p.Namespace] = standIn
	}
	for _, p := range all {
		if p.IsSurplus() {
			note(p)
		} else {
			byName[policy.Origin{Namespace: p.Namespace, Name: p.Name}] = p
		}
	}
	held, refused := policy.Admit(slices.DeleteFunc(all, policy.Dated.IsSurplus))
	for _, p := range refused {
		report(p.Object(), errors.New(p.Message))
		if dated := byName[policy.Origin{Namespace: p.Namespace, Name: p.Name}]; policy.HasRules(dated.Spec) {
			note(dated)
		}
	}
	return held, slices.Collect(maps.Values(byNamespace))
}
