package zone

import (
	"net/netip"
	"slices"
)

// Tenancy says whether tenants are kept from each other's names.
type Tenancy uint8

// The modes of tenancy.
const (
	TenancyOff Tenancy = iota
	// TenancyAudit answers as TenancyOff does, and notes in the [Client] what TenancyEnforce would have done.
	TenancyAudit
	TenancyEnforce
)

func (t Tenancy) String() string {
	return [...]string{TenancyOff: "off", TenancyAudit: "audit", TenancyEnforce: "enforce"}[t]
}

// View is what a client may see. Clients with equal Views get equal answers. The zero value sees everything.
type View struct {
	// Limited sees only what all may see, and the namespaces of Tenant if there is one.
	Limited bool
	Tenant  string
	// Unidentified is a client in a pod range whose Pod is not known. It may
	// be any tenant's, so it cannot be told that a name does not exist.
	Unidentified bool
}

// ViewOf returns what a client may see, or in an audit what it could if tenancy were enforced.
func (a *Authority) ViewOf(c *Client) View {
	if a.Tenancy == TenancyOff || a.Trusted.Contains(c.Addr) {
		return View{}
	}
	// A Pod can overtake its Namespace, whose labels are then still to come.
	if home := c.Namespace(a.Zone); home != "" {
		if ns, _ := a.Zone.namespaces.Load(home); ns.declared {
			return View{Limited: ns.hasTenant(), Tenant: ns.tenantName()}
		}
	}
	// A snapshot will never learn of the Pod, and its denials last only a second.
	return View{Limited: true, Unidentified: a.PodRanges.Contains(c.Addr) && !a.Zone.Restored()}
}

// public reports whether all may see a namespace. One that is not declared may yet turn out to be a tenant's.
func (ns namespace) public() bool { return ns.declared && (!ns.hasTenant() || ns.shared) }

func (v View) sees(ns namespace) bool {
	return !v.Limited || ns.public() || ns.declared && ns.tenantName() == v.Tenant
}

// limited reports whether tenancy has a say in the question.
func (q *question) limited() bool { return q.Tenancy != TenancyOff && q.client != nil }

// outside reports whether a namespace, which need not exist, lies outside the client's view.
func (q *question) outside(name string) bool {
	ns, _ := q.Zone.namespaces.Load(name)
	if ns.public() {
		return false
	}
	view := q.ViewOf(q.client)
	if view.sees(ns) {
		return false
	}
	q.unidentified = q.unidentified || view.Unidentified
	return true
}

// withholds reports whether something in a namespace is to be treated as missing.
// What is missing anyway takes the same way, so that the two cannot be told apart.
func (q *question) withholds(namespace string, exists bool) bool {
	if !q.limited() || !q.outside(namespace) {
		return false
	}
	q.client.Outside = true
	return q.hide(namespace, exists)
}

// hide reports whether something outside the client's view is treated as missing.
func (q *question) hide(namespace string, exists bool) bool {
	if exists {
		if q.client.Hidden = true; q.client.noting() {
			q.noteHidden(namespace)
		}
	}
	return q.Tenancy == TenancyEnforce
}

func (q *question) noteHidden(namespace string) {
	why, effect := "is not declared, so its tenant is not known", "the client may not see it, so it is treated as missing"
	if ns, _ := q.Zone.namespaces.Load(namespace); ns.declared {
		why = "belongs to the tenant " + ns.tenantName()
	}
	if q.Tenancy == TenancyAudit {
		effect = "with --tenancy enforce the client would not see it"
	}
	q.client.note("the namespace " + namespace + " " + why + ": " + effect)
}

// admitted is admits for a question. Whether a namespace is admitted can depend on whether it exists.
func (q *question) admitted(namespace string) bool {
	if q.admits(namespace) {
		return true
	}
	if q.withholds(namespace, false); q.client.noting() {
		q.client.note("the configuration does not publish that namespace")
	}
	return false
}

// service returns the entry of the Service with the key, or nil if there is none for this client.
func (q *question) service(key string) *entry {
	e := q.Zone.service(key)
	if !q.limited() || e != nil && e.shared {
		return e
	}
	if namespace, _ := splitKey(key); q.withholds(namespace, e != nil) {
		return nil
	}
	return e
}

// withholdsEntry is withholds for a Service that was found by an address, and so not asked for.
func (q *question) withholdsEntry(e *entry) bool {
	namespace, _ := splitKey(e.key())
	return !e.shared && q.limited() && q.outside(namespace) && q.hide(namespace, true)
}

// hasNamespace reports whether a namespace has a name for this client. It has
// one above a shared Service, since NXDOMAIN would deny that too (RFC 8020).
func (q *question) hasNamespace(name string) bool {
	ns, ok := q.Zone.namespaces.Load(name)
	return ns.sharing || !q.withholds(name, ok) && ok
}

// validateVisible is validate without what the client may not see. A Pod that it cannot
// know of must not change a verdict, or a claim to its address would reveal it.
func (q *question) validateVisible(addr netip.Addr, packed []byte, claims []claim, pods []Pod) validation {
	h := q.validate(addr, packed, claims, pods)
	if q.limited() && q.Tenancy == TenancyEnforce && len(h.addrOwners) > 0 {
		h.evidence.Owned = slices.ContainsFunc(h.addrOwners, func(p Pod) bool {
			return !q.outside(p.namespace()) || slices.ContainsFunc(claims, func(c claim) bool { return Key(c.key()).Namespace() == p.namespace() })
		})
	}
	return h
}

// missedAddr notes that an address has no name for this client. Were the client known, it might have.
func (q *question) missedAddr() {
	q.unidentified = q.limited() && q.ViewOf(q.client).Unidentified
}

// undecided reports whether the name that was found missing may exist for whichever Pod the client is.
func (q *question) undecided() bool {
	if !q.unidentified {
		return false
	}
	q.client.Unidentified = true
	return q.Tenancy == TenancyEnforce
}

// putOff is the outcome for a name that is undecided. One that is not surely the
// cluster's is passed on in the end, like all others of its kind.
func (q *question) putOff(surelyOurs bool) Outcome {
	switch {
	case !q.client.Waited:
		return PodPending
	case !surelyOurs:
		return Passed
	case q.client.noting():
		q.client.note("the client is in a pod range and is no known Pod, and the name is not one that all may see")
	}
	return q.unsynced(false)
}

// Check notes in a client what tenancy would note if it asked for a Service.
func (a *Authority) Check(client *Client, service Key) {
	q := question{Authority: a, client: client}
	q.service(string(service))
}
