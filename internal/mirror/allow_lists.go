package mirror

import "musterdns.io/muster/zone"

// kindLimitedPolicy stands in for kindPolicy if the policy has a namespaceSelector or an allow-list. A reader that
// knows neither would apply the rules to every namespace, or resolve what the list forbids, so it must refuse the record.
const kindLimitedPolicy kind = 15

func policyKind(p zone.Policy) kind {
	if p.HasSelector() || p.HasAllowList() {
		return kindLimitedPolicy
	}
	return kindPolicy
}

func (b body) namespace(ns zone.Namespace) body {
	if b = b.text(ns.Name).text(ns.Tenant).flags(ns.Shared); ns.Labels != "" {
		b = b.text(string(ns.Labels))
	}
	return b
}

// namespace leaves the labels unknown if the writer gave none.
func (f *fields) namespace() zone.Namespace {
	ns := zone.Namespace{Name: f.text(), Tenant: f.text()}
	if f.flags(&ns.Shared); len(f.rest) > 0 {
		ns.Labels = zone.NamespaceLabels(f.text())
	}
	return ns
}
