package zone

import (
	"net/netip"
	"slices"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/ptr"
)

// PodNames says which names of the form 10-1-2-3.namespace.pod exist.
type PodNames uint8

// The modes of pod names.
const (
	// PodsDisabled has none.
	PodsDisabled PodNames = iota
	// PodsInsecure has one for any address, in any namespace that exists.
	PodsInsecure
	// PodsVerified has one for each address of a Pod, in its namespace.
	PodsVerified
	// PodsUnchecked has one for any address in any namespace, as kube-dns does.
	PodsUnchecked
)

// Authority answers from a Zone under one configuration. Its fields are not
// changed once it is in use.
type Authority struct {
	Zone *Zone
	// Domains are the cluster domains. There is at least one, and PTRs point into the first.
	Domains []wire.Name
	// Clustersets is how many of the Domains, which come last, have imports in place of Services. See [Authority.SetDomains].
	Clustersets int
	// Reverse are the zones under in-addr.arpa and ip6.arpa that are served.
	Reverse []wire.Name
	// Fallthrough are the zones where a name that the cluster lacks is passed
	// on. A reverse name inside a service or pod range is not.
	Fallthrough []wire.Name
	// PassRanges lets one inside a service range that only the Zone knows be passed on, as a Corefile's fallthrough promises.
	PassRanges bool
	TTL        uint32
	Pods       PodNames

	Guard ptr.Guard
	// ServiceRanges add to those that the Zone knows.
	ServiceRanges, PodRanges ptr.Ranges

	// Own are the addresses of this server, by which it finds the Service that it runs behind.
	Own []netip.Addr

	Tenancy Tenancy
	// Trusted holds the clients that see every tenant's names.
	Trusted ptr.Ranges

	// Only, if not empty, lists the namespaces that are published. Those in Never are not.
	Only, Never []string
	// DeclaredOnly publishes a namespace only while it is declared.
	DeclaredOnly bool
	// HideEmpty hides a ClusterIP Service that has no ready endpoint.
	HideEmpty bool
	// AddressAliases serves an ExternalName that is an address as that address, as kube-dns does.
	AddressAliases bool
	// Zonal serves the endpoints of a headless Service by their topology zones too.
	Zonal bool
	// NoAAAA withholds IPv6 addresses, from answers and from glue.
	NoAAAA bool
}

// Outcome says what [Authority.Answer] did.
type Outcome uint8

// The outcomes.
const (
	// Answered means that the reply is complete, whatever its code.
	Answered Outcome = iota
	// Aliased means that a CNAME was added, whose target is still to be answered.
	Aliased
	// Passed means that the name is not the cluster's. The reply is untouched.
	Passed
	// NotSynced is Passed before the first sync: the name may yet be the cluster's,
	// so nobody else's denial of it can be believed.
	NotSynced
	// PodPending means that the answer depends on which Pod the client is, which the
	// watch may be about to tell. The reply is untouched.
	PodPending
	// NeedsGlue means that SRV records were added, whose target is an outside name. Its addresses are still to be added.
	NeedsGlue

	missing // the name does not exist; the reply is untouched
	// empty is NODATA where CoreDNS says NXDOMAIN, so it falls through like a missing name. The reply is untouched.
	empty
)

// withheldAAAA stands for AAAA under NoAAAA. It is a reserved type, which no name has.
const withheldAAAA = dns.TypeReserved

// question is one name being answered: the one asked, or the target of a CNAME.
type question struct {
	*Authority
	reply *wire.Reply
	name  []byte
	owner wire.Owner
	qtype uint16
	apex  []byte // the zone that holds name, as a suffix of it
	work  int
	// partial is set before the first sync, when only the Services that have come can be answered.
	partial bool
	// imported is set in a clusterset domain.
	imported bool
	// topologyLen is the length of the labels that begin a zonal name, and select its endpoints.
	topologyLen uint8
	// dropped is the zone's list from before the lookup.
	dropped *droppedList

	client *Client // nil sees everything
	// unidentified is set once something was looked for that only a known client could be shown.
	unidentified bool
}

// Answer adds the answer for a name, which is in lower case, to a reply that
// spells it at owner. After [Aliased] it returns the target.
func (a *Authority) Answer(reply *wire.Reply, name []byte, owner wire.Owner, qtype uint16) (Outcome, wire.Owner) {
	return a.AnswerClient(nil, reply, name, owner, qtype)
}

// AnswerClient is [Authority.Answer] from what a client may see.
func (a *Authority) AnswerClient(client *Client, reply *wire.Reply, name []byte, owner wire.Owner, qtype uint16) (Outcome, wire.Owner) {
	var q question // a literal would be built aside and copied, which stalls
	q.Authority, q.client, q.reply, q.name, q.owner, q.qtype = a, client, reply, name, owner, qtype
	q.dropped = a.Zone.dropped.Load()
	if a.NoAAAA && qtype == dns.TypeAAAA {
		q.qtype = withheldAAAA
	}
	inDomain := q.findApex(a.Domains)
	if q.findApex(a.Reverse) {
		return q.answerReverse(), 0
	}
	if !inDomain {
		return Passed, 0
	}
	if q.partial = !a.Zone.Synced(); q.partial && a.Tenancy == TenancyEnforce {
		return q.unsynced(q.fallsThrough()), 0
	}
	q.imported = a.Clustersets > 0 && a.isClusterset(q.apex)
	importsUnread := q.imported && !a.Zone.importsRead.Load() // they may be read during the lookup
	before := reply.Count(wire.Answer)
	outcome, target := q.answerForward()
	if outcome == missing || outcome == empty {
		switch {
		case q.partial:
			return q.unsynced(q.fallsThrough()), 0
		case q.qtype == dns.TypeSOA: // CoreDNS does not look the name up, so a probe may ask for any
			outcome = Answered
		case outcome == missing && importsUnread && q.fallsThrough():
			return NotSynced, 0
		case outcome == missing && importsUnread:
			return q.failImportsUnread(), 0
		case outcome == missing && q.anyDropped() && q.lacksClusterName():
			return q.failDropped(), 0
		case outcome == missing && q.undecided():
			return q.putOff(true), 0
		case q.fallsThrough():
			return Passed, 0
		}
	}
	return q.complete(outcome, before), target
}

// SameDomain reports whether a name lies in a cluster domain, and another in that domain too.
func (a *Authority) SameDomain(name, other []byte) bool {
	q := question{name: name}
	return q.findApex(a.Domains) && wire.Name(borrow(q.apex)).Covers(other)
}

// Deny adds NODATA for a name in a cluster domain.
func (a *Authority) Deny(reply *wire.Reply, name []byte) {
	q := question{Authority: a, reply: reply, name: name}
	q.findApex(a.Domains)
	q.complete(Answered, reply.Count(wire.Answer))
}

// findApex reports whether one of the zones holds the name more closely than the apex so far.
func (q *question) findApex(zones []wire.Name) (found bool) {
	for _, zone := range zones {
		if len(zone) > len(q.apex) && zone.Covers(q.name) {
			q.apex, found = q.name[len(q.name)-len(zone):], true
		}
	}
	return found
}

func (q *question) fallsThrough() bool { return wire.Within(q.Fallthrough, q.name) }

func (q *question) unsynced(fallsThrough bool) Outcome {
	if fallsThrough {
		return NotSynced
	}
	q.reply.Fail(dns.RcodeServerFailure)
	return Answered
}

// complete makes the reply authoritative, and a denial if it gained no answer.
func (q *question) complete(outcome Outcome, answersBefore int) Outcome {
	q.reply.AA = true
	if outcome == missing {
		q.reply.Rcode = dns.RcodeNameError
	}
	if outcome == missing || outcome == empty {
		outcome = Answered
	}
	if q.reply.Count(wire.Answer) == answersBefore {
		q.reply.AddSOA(wire.Authority, q.apex, q.Zone.serial.Load(), q.Zone.denialTTL(q.TTL))
	}
	return outcome
}

// admits reports whether the names in a namespace are served, should there be any.
func (a *Authority) admits(name string) bool {
	if len(a.Only) > 0 && !slices.Contains(a.Only, name) || slices.Contains(a.Never, name) {
		return false
	}
	if a.DeclaredOnly {
		ns, _ := a.Zone.namespaces.Load(name)
		return ns.declared
	}
	return true
}

func exists(yes bool) Outcome {
	if yes {
		return Answered
	}
	return missing
}

// Publishes reports whether a namespace exists, and the names in it are served.
func (a *Authority) Publishes(namespace string) bool {
	return a.admits(namespace) && a.Zone.hasNamespace(namespace)
}
