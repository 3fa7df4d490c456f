package node

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
)

const (
	dnsPort = 53
	// No agent listens on nobodysPort. A marked datagram to it renews the lease.
	nobodysPort = 9

	// The marks avoid the bits of kube-proxy (0xc000), Calico (0xffff0000), portmap (0x2000) and Amazon's CNI (0x80).
	markMask    = 0x7f
	markTaken   = 0x35
	markRefused = 0x36

	// afterFirewalls is a priority at which only what the node's firewall has passed is seen.
	afterFirewalls = 10000
)

// target is an intercepted address.
type target struct {
	addr netip.Addr
	// own is set if no Service has the address.
	own bool
	// byICMP is set where Linux lets no rule rewrite a packet, as in a user namespace.
	byICMP bool
}

type chain struct {
	*nftables.Chain
	rules []rule
}

// rule is known by its comment and the chain that it jumps to. During an upgrade, the older agent rewrites
// any of its chains whose comments differ from its own, so a release adds chains and keeps those comments.
type rule struct {
	comment string
	exprs   []expr.Any
}

func newRule(comment string, clauses ...clause) rule { return rule{comment, slices.Concat(clauses...)} }

// name returns the name of one of the target's objects, which the nft program can read back.
func (t target) name(kind string) string {
	return kind + "-" + strings.ReplaceAll(t.addr.String(), ":", "_")
}

// leaseKind begins the name of each lease.
const leaseKind = "lease"

// lease holds the address while it is taken.
func (t target) lease() *nftables.Set { return t.addressSet(leaseKind, 1) }

// addressSet needs an ID that no other set of the target has. Without one, the library takes it from an unguarded counter.
func (t target) addressSet(kind string, id uint32) *nftables.Set {
	// An element that has run out keeps its place until it is collected.
	set := &nftables.Set{Table: table, ID: id, Name: t.name(kind), KeyType: nftables.TypeIPAddr, HasTimeout: true, Dynamic: true, Size: 64}
	if t.addr.Is6() {
		set.KeyType = nftables.TypeIP6Addr
	}
	return set
}

func (t target) sets() []*nftables.Set {
	return []*nftables.Set{t.lease(), t.sampled(), t.unconfirmed(), t.answered()}
}

func (t target) chain(name string, hook *nftables.ChainHook, priority nftables.ChainPriority, rules ...rule) chain {
	policy := nftables.ChainPolicyAccept
	return chain{&nftables.Chain{
		Table: table, Name: t.name(name), Type: nftables.ChainTypeFilter, Hooknum: hook, Priority: &priority, Policy: &policy,
	}, rules}
}

// chains returns all of the target's rules. A chain comes before those that jump to it.
func (t target) chains() []chain {
	const syn = 0x02
	f := familyOf(t.addr)
	inFamily := metaIs(expr.MetaKeyNFPROTO, f.number)
	to, from := slices.Concat(inFamily, f.dest.is(t.addr.AsSlice())), slices.Concat(inFamily, f.source.is(t.addr.AsSlice()))
	query, reply := destPort.is(word(dnsPort)), sourcePort.is(word(dnsPort))
	opening, open := tcpFlags.has([]byte{syn}, []byte{syn}), tcpFlags.has([]byte{syn}, []byte{0})
	leased, renew := in(clause{f.dest.load()}, t.lease()), update(clause{f.dest.load()}, t.lease(), leaseTime)
	take, tryTaking := slices.Concat(notrack, setMark(markTaken)), jump(t.name("take"))

	taking := []rule{
		newRule("not from a pod whose queries are dropped", inFamily, t.dropped(f.source, f.dest), goBack),
		newRule("not from a pod whose replies are dropped", inFamily, t.dropped(f.dest, f.source), goBack),
	}
	if !t.own {
		// A pod with an AWS security group has a routing table to itself, which leads to the VLAN where the group is
		// enforced. In strict mode that table is chosen by the pod's link, which fib cannot follow, but it alone leads back.
		taking = append(taking,
			newRule("not from a pod that has no route back", noRouteBack, goBack),
			newRule("not from a pod that is routed to its security group", routedBy("vlan.eth."), goBack),
		)
	}
	taking = append(taking,
		newRule("datagrams", inFamily, udp, socketAt(t.addr, dnsPort), take),
		newRule("new connections", inFamily, tcp, opening, socketAt(t.addr, dnsPort), take),
		// With a port where nobody listens, only a connection's own socket is found.
		newRule("open connections", inFamily, tcp, open, socketAt(t.addr, nobodysPort), take),
	)
	prerouting := []rule{
		newRule("renew the lease", to, fromNode, marked(markTaken), udp, destPort.is(word(nobodysPort)), renew, drop),
		newRule("take datagrams", to, udp, query, leased, tryTaking),
		newRule("take new connections", to, tcp, query, opening, leased, tryTaking),
		newRule("keep open connections", to, tcp, query, open, tryTaking),
		newRule("queries taken", to, fromPod, marked(markTaken), t.sample()),
	}
	output := []rule{
		newRule("replies by UDP", from, udp, reply, notrack),
		newRule("replies by TCP", from, tcp, reply, notrack),
		newRule("the agent's probes", to, marked(markTaken), notrack),
	}
	input := []rule{newRule("queries past the firewall", to, fromPod, marked(markTaken), t.confirm())}
	var forward []rule

	if t.own {
		// A client must hear at once that nobody answers, but Linux sends a pod only one ICMP error a
		// second. So the query itself is sent back as a reply, REFUSED, which no limit holds up. Its
		// source is set after routing, which would not pass one of the node's own. Until then its port
		// says which address that is. In the end addresses and ports are swapped, so UDP's checksum stands.
		const response, opcodeAndRD, refused = 0x8000, 0x7900, 0x8085
		tag := t.addr.AsSlice()[f.dest.size-2:]
		prerouting = append(prerouting,
			newRule("leave another server its datagrams", to, udp, query, otherSocket, take),
			newRule("leave another server its connections", to, tcp, query, otherSocket, take),
			newRule("taken", to, marked(markTaken), accept),
			newRule("connections to refuse", to, tcp, query, notrack),
			newRule("datagrams to refuse", to, udp, query, notrack),
		)
		if !t.byICMP {
			prerouting = append(prerouting, newRule("refuse pods' datagrams", to, fromPod, udp, query, dnsFlags.has(word(response), word(0)),
				setMark(markRefused), clause{dnsFlags.load(), bits(word(opcodeAndRD), word(refused)), dnsFlags.store()},
				destPort.copyFrom(sourcePort), sourcePort.set(tag), f.dest.copyFrom(f.source)))
			forward = []rule{newRule("finish a refusal", inFamily, marked(markRefused), udp, sourcePort.is(tag),
				sourcePort.set(word(dnsPort)), f.source.set(t.addr.AsSlice()), setMark(0))}
		}
		output = append(output,
			newRule("the node's datagrams", to, udp, query, notrack),
			newRule("the node's connections", to, tcp, query, notrack),
		)
		input = append(input,
			newRule("taken", to, marked(markTaken), accept),
			newRule("refuse connections", to, tcp, query, reset),
			newRule("refuse other datagrams", to, udp, query, unreachable),
			newRule("show pods no other port of the node", to, fromPod, unreachable),
		)
	}
	raw := *nftables.ChainPriorityRaw
	replyToPod := slices.Concat(from, sentHere, toPod, untracked)
	return []chain{
		{&nftables.Chain{Table: table, Name: t.name("take")}, taking},
		t.chain("prerouting", nftables.ChainHookPrerouting, raw, prerouting...),
		t.chain("forward", nftables.ChainHookForward, raw, forward...),
		t.chain("output", nftables.ChainHookOutput, raw, output...),
		t.chain("input", nftables.ChainHookInput, afterFirewalls, input...),
		t.chain("replies", nftables.ChainHookOutput, raw+1, newRule("replies sent", replyToPod, t.sample())),
		t.chain("postrouting", nftables.ChainHookPostrouting, afterFirewalls,
			newRule("replies past the firewall", replyToPod, t.confirm(), update(clause{f.source.load()}, t.answered(), answeredTime))),
	}
}
