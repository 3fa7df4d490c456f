package zone

import (
	"cmp"
	"slices"
)

// Policy is a DNSPolicy or a ClusterDNSPolicy. The zone only carries it, from its feed to the server and to agents.
type Policy struct {
	// Namespace is empty for a policy of the cluster.
	Namespace, Name string
	// Spec is the object's spec, as JSON.
	Spec string
}

func comparePolicies(a, b Policy) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// Policies returns all policies, in the order of namespace and name. The caller must not change them.
func (z *Zone) Policies() []Policy { return *z.policies.Load() }

// SetPolicy adds or replaces a policy.
func (z *Zone) SetPolicy(p Policy) {
	z.editPolicies(func(old Policy) bool { return comparePolicies(old, p) == 0 }, p)
}

// DeletePolicy removes a policy.
func (z *Zone) DeletePolicy(namespace, name string) {
	z.editPolicies(func(old Policy) bool { return old.Namespace == namespace && old.Name == name })
}

// ReplaceClusterPolicies makes these the only policies of the cluster.
func (z *Zone) ReplaceClusterPolicies(all []Policy) {
	z.editPolicies(func(old Policy) bool { return old.Namespace == "" }, all...)
}

// ReplaceNamespacePolicies makes these the only policies of namespaces.
func (z *Zone) ReplaceNamespacePolicies(all []Policy) {
	z.editPolicies(func(old Policy) bool { return old.Namespace != "" }, all...)
}

func (z *Zone) editPolicies(drop func(Policy) bool, add ...Policy) {
	z.mu.Lock()
	defer z.mu.Unlock()
	next := append(slices.DeleteFunc(slices.Clone(z.Policies()), drop), add...)
	slices.SortFunc(next, comparePolicies)
	if !slices.Equal(next, z.Policies()) {
		z.policies.Store(&next)
		z.notify(change{kind: PolicyChange})
	}
}

// kind returns the part of [Unread] that stands for the policy's kind.
func (p Policy) kind() Unread {
	if p.Namespace == "" {
		return UnreadCluster
	}
	return UnreadNamespaces
}

// SetPolicy is part of [Sink].
func (r *Secondary) SetPolicy(p Policy) {
	switch {
	case r.whole != nil:
		r.whole.policies = append(r.whole.policies, p)
	case r.sourceUnread&p.kind() != 0:
		r.DeletePolicy(p.Namespace, p.Name)
		r.deferred = append(r.deferred, p)
	default:
		r.zone.SetPolicy(p)
	}
}

// DeletePolicy is part of [Sink].
func (r *Secondary) DeletePolicy(namespace, name string) {
	if gone := (Policy{Namespace: namespace, Name: name}); r.sourceUnread&gone.kind() != 0 {
		r.deferred = slices.DeleteFunc(r.deferred, func(p Policy) bool { return comparePolicies(p, gone) == 0 })
	} else {
		r.zone.DeletePolicy(namespace, name)
	}
}

// SetUnread is part of [Sink]. Of a kind of policy that the other zone lacks, the zone keeps what it has.
func (r *Secondary) SetUnread(u Unread) {
	if r.whole != nil {
		r.whole.unread = u
		return
	}
	read := r.sourceUnread &^ u
	isRead := func(p Policy) bool { return read&p.kind() != 0 }
	r.zone.editPolicies(isRead, slices.DeleteFunc(slices.Clone(r.deferred), func(p Policy) bool { return !isRead(p) })...)
	r.sourceUnread, r.deferred = u, slices.Clone(slices.DeleteFunc(r.deferred, isRead))
	r.zone.SetUnread(u & (r.zone.Unread() | UnreadPods))
}
