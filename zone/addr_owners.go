package zone

import (
	"hash/maphash"
	"net/netip"
	"slices"
	"strings"
)

// AddrOwner is a Pod that has an address: all that an agent knows of a Pod on another node, and all that a snapshot file
// knows of any. That is enough for verified pod names and the guard. It is an identity only after [Zone.IdentifyByAddress].
type AddrOwner struct {
	Namespace   string
	HostNetwork bool
	Terminating bool
	Labels      PodLabels
}

// ownersByAddr holds each AddrOwner as a Pod with one address and no name, in the shard of that address.
type ownersByAddr struct{ podStore }

func ownerShard(addr []byte) uint32 { return uint32(maphash.Bytes(hashSeed, addr)) % podShards }

// set replaces the owners of an address.
func (t *ownersByAddr) set(addr netip.Addr, addrOwners []AddrOwner) error {
	packed := addr.Unmap().AsSlice()
	n := ownerShard(packed)
	var records []string
	for p := range t.shard(n) {
		if string(p.addrs()) != string(packed) {
			records = append(records, p.record)
		}
	}
	for _, h := range addrOwners {
		p, err := NewPod(PodSpec{Namespace: h.Namespace, Addrs: []netip.Addr{addr}, HostNetwork: h.HostNetwork, Terminating: h.Terminating, Labels: h.Labels})
		if err != nil {
			return err
		}
		records = append(records, p.record)
	}
	shard := strings.Clone(strings.Join(records, ""))
	t.shards[n].Store(&shard)
	return nil
}

// withOwners adds to the Pods found at an address a nameless one for each further owner.
func (z *Zone) withOwners(found []Pod, addr []byte) []Pod {
	t := z.addrOwners.Load()
	if t == nil {
		return found
	}
	named := len(found)
	for p := range t.shard(ownerShard(addr)) {
		if string(p.addrs()) == string(addr) {
			found = append(found, p)
		}
	}
	for _, own := range found[:named] {
		alike := func(p Pod) bool { return p.namespace() == own.namespace() && p.hostNetwork() == own.hostNetwork() }
		at := slices.IndexFunc(found[named:], func(p Pod) bool { return alike(p) && p.terminating() == own.terminating() })
		if at < 0 { // a Pod's termination arrives in two records, and it must keep its identity in between
			at = slices.IndexFunc(found[named:], alike)
		}
		if at >= 0 {
			found = slices.Delete(found, named+at, named+at+1)
		}
	}
	return found
}

func (p Pod) addrOwner() AddrOwner {
	return AddrOwner{p.namespace(), p.hostNetwork(), p.terminating(), p.labels()}
}
