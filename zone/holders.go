package zone

import (
	"hash/maphash"
	"net/netip"
	"slices"
	"strings"
)

// AddrOwner is all that a node knows of a Pod elsewhere, and all that a snapshot
// knows of any: enough for verified pod names and the guard, and no identity.
type AddrOwner struct {
	Namespace   string
	HostNetwork bool
	Terminating bool
}

// holderTable holds each AddrOwner as a Pod with one address and no name, in the shard of that address.
type holderTable struct{ podTable }

func holderShard(addr []byte) uint32 { return uint32(maphash.Bytes(hashSeed, addr)) % podShards }

// set replaces the holders of an address.
func (t *holderTable) set(addr netip.Addr, holders []AddrOwner) error {
	packed := addr.Unmap().AsSlice()
	n := holderShard(packed)
	var records []string
	for p := range t.shard(n) {
		if string(p.addrs()) != string(packed) {
			records = append(records, p.record)
		}
	}
	for _, h := range holders {
		p, err := NewPod(PodSpec{Namespace: h.Namespace, Addrs: []netip.Addr{addr}, HostNetwork: h.HostNetwork, Terminating: h.Terminating})
		if err != nil {
			return err
		}
		records = append(records, p.record)
	}
	shard := strings.Clone(strings.Join(records, ""))
	t.shards[n].Store(&shard)
	return nil
}

// withHolders adds to the Pods found at an address a nameless one for each further holder.
func (z *Zone) withHolders(found []Pod, addr []byte) []Pod {
	t := z.holders.Load()
	if t == nil {
		return found
	}
	named := len(found)
	for p := range t.shard(holderShard(addr)) {
		if string(p.addrs()) == string(addr) {
			found = append(found, p)
		}
	}
	for _, own := range found[:named] {
		at := slices.IndexFunc(found[named:], func(p Pod) bool { return p.holder() == own.holder() })
		if at < 0 { // that a Pod terminates is told twice, and it must keep its identity in between
			at = slices.IndexFunc(found[named:], func(p Pod) bool { return p.namespace() == own.namespace() && p.hostNetwork() == own.hostNetwork() })
		}
		if at >= 0 {
			found = slices.Delete(found, named+at, named+at+1)
		}
	}
	return found
}

func (p Pod) holder() AddrOwner { return AddrOwner{p.namespace(), p.hostNetwork(), p.terminating()} }
