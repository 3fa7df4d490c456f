package zone

import (
	"cmp"
	"net/netip"
	"slices"
)

// Unread says what is missing to apply policies. That there are none, or that they may not be read, is not missing.
type Unread uint8

// The parts that can be missing.
const (
	UnreadCluster    Unread = 1 << iota // ClusterDNSPolicies, of which no earlier state is known either
	UnreadNamespaces                    // DNSPolicies, likewise
	UnreadPods                          // so a client without identity may be a Pod of any namespace

	UnreadPolicies = UnreadCluster | UnreadNamespaces
	UnreadAll      = UnreadPolicies | UnreadPods
)

// Unread returns what is missing. A writer stores a part before it takes it from here, so a reader asks this first.
func (z *Zone) Unread() Unread { return Unread(z.unread.Load()) }

// SetUnread says what is missing.
func (z *Zone) SetUnread(u Unread) {
	z.mu.Lock()
	defer z.mu.Unlock()
	if u&UnreadPods == 0 {
		z.lastPods.Store(nil)
	}
	if z.Unread() != u {
		z.unread.Store(uint32(u))
		z.notify(change{kind: PolicyChange})
	}
}

// relevantUnread leaves out Pods that no policy needs.
func (z *Zone) relevantUnread() Unread {
	u := z.Unread()
	if u&(UnreadNamespaces|UnreadPods) == UnreadPods && !z.hasNamespacePolicies() {
		return u &^ UnreadPods
	}
	return u
}

// hasNamespacePolicies reports whether a policy is a namespace's own, or selects some.
func (z *Zone) hasNamespacePolicies() bool {
	all := z.Policies()
	return len(all) > 0 && all[len(all)-1].Namespace != "" || slices.ContainsFunc(all, Policy.HasSelector)
}

// LastPolicies is what an earlier process knew of policies.
type LastPolicies struct {
	Policies []Policy
	Hosts    IngressHosts
	Unread   Unread
	pods     *ownersByAddr
	labels   map[string]NamespaceLabels
}

// SetAddrOwners records which Pods had an address.
func (l *LastPolicies) SetAddrOwners(addr netip.Addr, addrOwners []AddrOwner) error {
	if l.pods == nil {
		l.pods = new(ownersByAddr)
	}
	return l.pods.set(addr, addrOwners)
}

// Assume gives a zone an earlier process's policies, which hold until they are replaced. No client is known from them.
func (z *Zone) Assume(last LastPolicies) {
	z.assumeLabels(last)
	z.editPolicies(func(Policy) bool { return true }, last.Policies...)
	z.SetIngressHosts(last.Hosts)
	z.lastPods.Store(last.pods)
	z.SetUnread(last.Unread | UnreadPods)
}

// LastNamespaceAt returns the namespace of the Pod that last had an address, which is none for a node's address.
// It is no identity, since another Pod may have the address now.
func (z *Zone) LastNamespaceAt(addr netip.Addr) (namespace string, known bool) {
	var buf [16]byte
	var room [8]Pod
	packed := packAddr(&buf, addr)
	pods := z.podsAt(room[:0], packed)
	if last := z.lastPods.Load(); last != nil && len(pods) == 0 {
		for p := range last.shard(ownerShard(packed)) {
			if string(p.addrs()) == string(packed) {
				pods = append(pods, p)
			}
		}
		pods = owners(pods)
	}
	switch {
	case slices.ContainsFunc(pods, Pod.hostNetwork):
		return "", true
	case len(pods) == 1:
		return pods[0].namespace(), true
	}
	return "", false
}

// EmitLastPods gives a sink what [LastPolicies.SetAddrOwners] takes, if a namespace has a policy. It calls only SetAddrOwners.
func (z *Zone) EmitLastPods(sink Sink) {
	if !z.hasNamespacePolicies() {
		return
	}
	z.mu.Lock()
	pods := z.pods.Load()
	if addrOwners := z.addrOwners.Load(); addrOwners != nil && z.byAddress.Load() {
		pods = &addrOwners.podStore
	}
	if last := z.lastPods.Load(); last != nil {
		pods = cmp.Or(pods, &last.podStore)
	}
	p := &Snapshot{everyPod: true, pods: pods.copyShards()}
	z.mu.Unlock()
	p.emitAllOwners(sink)
}
