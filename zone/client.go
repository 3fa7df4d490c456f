package zone

import (
	"net/netip"
	"slices"

	"musterdns.io/muster/internal/wire"
)

// Client is who asks one query. It is identified when an answer first depends on that, and only once.
type Client struct {
	Addr netip.Addr
	// Waited says that the Pod watch has had its time to learn of the client.
	Waited bool
	// Notes, unless it is nil, collects the reasons behind the answer.
	Notes *[]string

	// Hidden is set once something that exists was kept from the client, or in an audit would have been.
	Hidden bool
	// Outside is set once the client has asked in a namespace that it may not see. It tells nothing of what exists there.
	Outside bool
	// Unidentified is set once the answer depended on which Pod the client is, and that was not known.
	Unidentified bool

	zone      *Zone // where the namespace was looked up
	namespace string
}

// Namespace returns the namespace of the client's Pod, or nothing if the client has no identity.
func (c *Client) Namespace(z *Zone) string {
	if c.zone != z {
		c.zone, c.namespace = z, z.namespaceAt(c.Addr)
	}
	return c.namespace
}

func (c *Client) noting() bool { return c != nil && c.Notes != nil }

func (c *Client) note(text string) { *c.Notes = append(*c.Notes, text) }

// namespaceAt is [Zone.PodAt] for the namespace alone, which the index mostly knows by itself.
func (z *Zone) namespaceAt(addr netip.Addr) string {
	if z.addrOwners.Load() == nil { // an agent knows of other nodes' Pods only as owners
		pods := z.pods.Load()
		if pods == nil {
			return ""
		}
		var buf [16]byte
		t, found, last := pods.addrs.current.Load(), 0, emptySlot
		for s := range t.slotsAt(keyOfPod(packAddr(&buf, addr))) {
			found, last = found+1, s
		}
		if found == 0 {
			return ""
		} else if found == 1 && last.number() != 0 {
			return (*t.namespaces.Load())[last.number()]
		}
	}
	namespace, _ := z.PodAt(addr)
	return namespace
}

// PrefetchClients brings the index's slots for some clients into the CPU's cache. Loaded in
// one go, their misses overlap. The result means nothing, and keeps the compiler from dropping the loads.
func (z *Zone) PrefetchClients(addrs []netip.Addr) (seen uint64) {
	pods := z.pods.Load()
	if pods == nil || pods.addrs.current.Load() == nil {
		return 0
	}
	var buf [16]byte
	var room [32]int
	t, places := pods.addrs.current.Load(), room[:0]
	for _, addr := range addrs {
		places = append(places, t.first(keyOfPod(packAddr(&buf, addr))))
	}
	for _, at := range places {
		seen += t.slots[at].Load() + t.slots[min(at+7, len(t.slots)-1)].Load() // a run may cross into the next line
	}
	return seen
}

// IdentifyByAddress says that the zone's writer gives it every Pod's address, so that those of
// other nodes have an identity too: a namespace, and no name.
func (z *Zone) IdentifyByAddress() { z.byAddress.Store(true) }

// PodAt returns the Pod that a client at an address is. A node's address, and
// one that several Pods have, is nobody: a guess could answer for another namespace.
func (z *Zone) PodAt(addr netip.Addr) (namespace, name string) {
	var buf [16]byte
	var room [8]Pod
	if pods := z.podsAt(room[:0], packAddr(&buf, addr)); len(pods) == 1 && !pods[0].hostNetwork() && (pods[0].name() != "" || z.byAddress.Load()) {
		return pods[0].namespace(), pods[0].name()
	}
	return "", ""
}

// WhyUnknown says why [Zone.PodAt] returns no Pod.
func (z *Zone) WhyUnknown(addr netip.Addr) string {
	switch pods := z.podsAt(nil, addr.AsSlice()); {
	case z.Restored():
		return "the server answers from a snapshot, and trusts no identity in it"
	case slices.ContainsFunc(pods, Pod.hostNetwork):
		return "it is a node's address, which the Pods on the host's network share"
	case len(pods) > 1:
		return "several Pods have the address"
	case len(pods) == 1:
		return "its Pod is on another node"
	case !z.HasPods():
		return "the server knows no Pods"
	}
	return "no running Pod has the address"
}

// HasPods reports whether the zone has ever had a Pod.
func (z *Zone) HasPods() bool {
	return z.pods.Load() != nil || z.byAddress.Load() && z.addrOwners.Load() != nil
}

// PodAddr returns the first address of a Pod, whose names are in lower case, if it has one.
func (z *Zone) PodAddr(namespace, name string) (netip.Addr, bool) {
	if t := z.pods.Load(); t != nil {
		for p := range t.shard(podShard(namespace, name)) {
			if addrs := p.addrs(); p.namespace() == namespace && p.name() == name && addrs != "" {
				if v4 := addrs.ofSize(4); v4 != "" {
					return unpackAddr(v4), true
				}
				return unpackAddr(string(addrs)), true
			}
		}
	}
	return netip.Addr{}, false
}

// SearchDomains returns the domains that the kubelet puts first in the search
// list of the client's Pod, for the cluster domain that holds a name. It returns
// none unless pod names are verified, and the client has an identity.
func (a *Authority) SearchDomains(client *Client, name []byte) []wire.Name {
	q := question{name: name}
	if a.Pods != PodsVerified || !a.Zone.Synced() || !q.findApex(a.Domains) || client.Namespace(a.Zone) == "" {
		return nil
	}
	own := wire.Name(wire.AppendLabel(nil, client.Namespace(a.Zone))) + svcLabel + wire.Name(q.apex)
	services := own[1+own[0]:]
	return []wire.Name{own, services, services[len(svcLabel):]}
}
