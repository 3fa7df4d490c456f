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
	byNamespace, specs := map[string]policy.Dated{}, map[policy.Origin]string{}
	note := func(namespace, name string) {
		if _, ok := byNamespace[namespace]; ok {
			name = several
		}
		byNamespace[namespace] = policy.Surplus(namespace, name)
	}
	for _, p := range all {
		if p.IsSurplus() {
			note(p.Namespace, p.Name)
		} else {
			specs[policy.Origin{Namespace: p.Namespace, Name: p.Name}] = p.Spec
		}
	}
	held, refused := policy.Admit(slices.DeleteFunc(all, policy.Dated.IsSurplus))
	for _, p := range refused {
		report(p.Object(), errors.New(p.Message))
		if policy.HasRules(specs[policy.Origin{Namespace: p.Namespace, Name: p.Name}]) {
			note(p.Namespace, p.Name)
		}
	}
	return held, slices.Collect(maps.Values(byNamespace))
}
