package node

import (
	"net/netip"
	"slices"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
)

// A firewall may drop taken queries, or their replies, since they are untracked. The rules find that out for each pod by themselves.
//
// A flow is a source address, a destination address and a protocol. Every samplePeriod, one packet of each flow puts it in the
// set "unconfirmed" before the firewall, and takes it out again behind the firewall, microseconds later. A pod with a flow that
// stays there is excluded: its queries are not taken until the element expires. No other pod is affected.

const (
	// samplePeriod is also how long a flow may be unconfirmed, and so how long a pod's queries are lost.
	samplePeriod = 200 * time.Millisecond
	// maxFlows bounds the sets. While one is full, no further pod is excluded.
	maxFlows = 16384
	// answeredTime is how long a reply that has passed shows that the firewall does not drop everything.
	answeredTime = time.Minute
	// blockedClients is how many pods must be excluded, and none answered, for the cause to count as the node's.
	blockedClients = 3
)

// exclusionTime is short for an address of the node's own, since a pod may have no other nameserver.
func (t target) exclusionTime() time.Duration {
	if t.own {
		return 30 * time.Second
	}
	return 10 * time.Minute
}

func (t target) sampled() *nftables.Set     { return t.flowSet("sampled", 2) }
func (t target) unconfirmed() *nftables.Set { return t.flowSet("unconfirmed", 3) }

// answered holds the address while some pod's replies pass.
func (t target) answered() *nftables.Set { return t.addressSet("answered", 4) }

func (t target) flowSet(kind string, id uint32) *nftables.Set {
	set := t.addressSet(kind, id)
	set.KeyType, set.Size = nftables.MustConcatSetType(set.KeyType, set.KeyType, nftables.TypeInetProto), maxFlows
	return set
}

// sample goes before the firewall.
func (t target) sample() clause {
	f := familyOf(t.addr)
	key := flow(f.source, f.dest)
	return slices.Concat(notIn(key, t.sampled()), notIn(key, t.unconfirmed()),
		add(key, t.sampled(), samplePeriod), add(key, t.unconfirmed(), t.exclusionTime()))
}

// confirm goes behind the firewall.
func (t target) confirm() clause {
	f := familyOf(t.addr)
	key := flow(f.source, f.dest)
	return slices.Concat(in(key, t.unconfirmed()), remove(key, t.unconfirmed()))
}

// dropped matches if a sample of the flow between these fields has not passed the firewall.
func (t target) dropped(source, dest field) clause {
	key := flow(source, dest)
	return slices.Concat(in(key, t.unconfirmed()), notIn(key, t.sampled()))
}

// flow loads a key of a flowSet.
func flow(source, dest field) clause {
	const firstWord = 8 // register 1, counted in words of four bytes
	words := source.size / 4
	return clause{
		source.load(),
		&expr.Payload{DestRegister: firstWord + words, Base: dest.base, Offset: dest.offset, Len: dest.size},
		&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: firstWord + 2*words},
	}
}

// drops is what the rules have found out about the firewall.
type drops struct {
	// excluded holds the pods' addresses, in order.
	excluded []netip.Addr
	answered bool
}

// blocked reports whether the firewall seems to drop every pod's queries.
func (d drops) blocked() bool { return len(d.excluded) >= blockedClients && !d.answered }

func (t target) readDrops() (d drops, _ error) {
	c, err := connect(nftables.AsLasting())
	if err != nil {
		return d, err
	}
	defer c.CloseLasting() //nolint:errcheck // nothing was written
	flows, err := c.GetSetElements(t.unconfirmed())
	if err != nil {
		return d, err
	}
	size := t.addr.BitLen() / 8
	for _, f := range flows {
		if len(f.Key) < 2*size || f.Timeout-f.Expires < samplePeriod {
			continue
		}
		client, _ := netip.AddrFromSlice(f.Key[:size])
		if client == t.addr {
			client, _ = netip.AddrFromSlice(f.Key[size : 2*size])
		}
		d.excluded = append(d.excluded, client)
	}
	slices.SortFunc(d.excluded, netip.Addr.Compare)
	d.excluded = slices.Compact(d.excluded)
	answered, err := c.GetSetElements(t.answered())
	d.answered = len(answered) > 0
	return d, err
}
