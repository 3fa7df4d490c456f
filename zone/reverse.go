package zone

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/ptr"
)

// answerReverse answers a name under in-addr.arpa or ip6.arpa.
func (q *question) answerReverse() Outcome {
	name, ok := ptr.Parse(q.name)
	if !ok {
		return Passed
	}
	// Only a known range makes a miss ours. Ranges are never guessed.
	configured := len(q.name) == len(q.apex)
	bits := max(q.ServiceRanges.Zone(name), q.PodRanges.Zone(name))
	learned := q.Zone.serviceRanges.Load().Zone(name)
	fallsThrough := bits < 0 && (learned < 0 || q.PassRanges) && q.fallsThrough()
	if bits = max(bits, learned); bits >= 0 && len(name.Zone(bits)) > len(q.apex) {
		q.apex = name.Zone(bits)
	}
	if q.partial = !q.Zone.Synced(); q.partial && q.Tenancy == TenancyEnforce {
		return q.unsynced(fallsThrough)
	}

	before := q.reply.Count(wire.Answer)
	addr, whole := name.Addr()
	found := whole && q.answerAddr(addr)
	if whole && !found {
		q.missedAddr()
	}
	switch {
	case found && (q.qtype == dns.TypePTR || !fallsThrough):
	case q.partial:
		return q.unsynced(fallsThrough)
	case !found && q.undecided():
		return q.putOff(!fallsThrough)
	case fallsThrough && (!configured || q.qtype == dns.TypeTXT):
		return Passed
	case whole && q.anyDropped() && q.lacksAddr():
		return q.failDropped()
	case len(q.name) == len(q.apex):
		q.answerApex()
	case (whole || !name.Exact) && q.qtype != dns.TypeSOA:
		return q.complete(missing, before)
	}
	// Part of an address is NODATA, which never wrongly denies the names below it (RFC 8020).
	return q.complete(Answered, before)
}

// claim is a Service's word that an address is its own, or one of its endpoints'.
type claim struct {
	*entry
	endpoint endpoint // the zero value for a cluster IP
}

// rank puts the claims with a hostname before the others.
func (c claim) rank() int {
	if c.endpoint.part != "" && c.endpoint.hostname() != "" {
		return 0
	}
	return 1
}

// sameName reports whether two claims to an address, both of endpoints or both of cluster IPs, give the same PTR.
func (c claim) sameName(other claim) bool {
	var own, others labelBuf
	return c.id == other.id && (c.endpoint.part == "" || string(c.endpoint.label(&own)) == string(other.endpoint.label(&others)))
}

// maxClaims is how many of one Service's claims to one address are validated, so
// that repeating it does not slow down the PTR of its true owner.
const maxClaims = 32

// claimsTo appends the published claims to an address. Services come in no order, and the claims of each by label.
func (a *Authority) claimsTo(claims []claim, addr []byte) []claim {
	key := addrKey(addr)
	for id := range a.Zone.addrs.Candidates(key) {
		e := a.Zone.services.withID(id)
		if e == nil || !e.served() {
			continue
		}
		if namespace, _ := splitKey(e.key()); !a.admits(namespace) {
			continue
		}
		if e.kind == clusterIP && e.addrs().ofSize(len(addr)) == string(addr) {
			claims = append(claims, claim{entry: e})
		}
		endpoints := e.withHash(e.byAddr(), uint32(key))
		for _, r := range endpoints[:min(len(endpoints), maxClaims)] {
			if m := e.endpoint(r); m.addr() == string(addr) {
				claims = append(claims, claim{e, m})
			}
		}
	}
	return claims
}

// answerAddr adds an address's PTRs, and reports whether it has any.
//
// A cluster IP has its Service's name alone. Otherwise each endpoint counts. Most clients
// take the first record, so hostnames come before dashed names, in an order that replicas agree on.
func (q *question) answerAddr(addr netip.Addr) bool {
	var addrBuf [16]byte
	var claimBuf [32]claim
	packed := packAddr(&addrBuf, addr)
	claims := q.claimsTo(claimBuf[:0], packed)
	if q.limited() {
		// First of all, since a hidden claim must not outrank a visible one, nor have it refused.
		claims = slices.DeleteFunc(claims, func(c claim) bool { return q.withholdsEntry(c.entry) })
	}

	ofEndpoint := func(c claim) bool { return c.endpoint.part != "" }
	if q.partial || slices.ContainsFunc(claims, func(c claim) bool { return !ofEndpoint(c) }) { // the guard needs the whole cluster
		claims = slices.DeleteFunc(claims, ofEndpoint)
	} else if len(claims) > 0 {
		var pods [8]Pod
		validation := q.validateVisible(addr, packed, claims, pods[:0])
		claims = slices.DeleteFunc(claims, func(c claim) bool {
			verdict := validation.judge(c)
			if verdict != ptr.Accepted && q.client.noting() {
				q.noteRefusal(c, addr, verdict)
			}
			return verdict != ptr.Accepted
		})
	}
	if len(claims) == 0 || q.qtype != dns.TypePTR {
		return len(claims) > 0
	}

	if len(claims) > 1 {
		slices.SortStableFunc(claims, func(a, b claim) int { return cmp.Or(a.rank()-b.rank(), compareKeys(a.key(), b.key())) })
	}
	for i, c := range claims {
		if q.reply.Truncated() {
			break
		}
		if !slices.ContainsFunc(claims[:i], c.sameName) {
			q.addPTR(c)
		}
	}
	return true
}

func (q *question) noteRefusal(c claim, addr netip.Addr, verdict ptr.Verdict) {
	namespace, service := splitKey(c.key())
	reason, allow := Refusal{Addr: addr, Verdict: verdict, Distrusted: c.endpoint.is(distrustedPart)}.Reason(q.Guard.Mode)
	q.client.note("the PTR guard refuses the claim of the Service " + namespace + "/" + service + " to " + addr.String() +
		": " + reason + " (" + allow + " would allow it)")
}

// Reason says why a guard in some mode refuses a claim, and which flag would allow it.
func (r Refusal) Reason(mode ptr.Mode) (reason, allowedBy string) {
	switch verified := mode == ptr.Verified; {
	case r.Verdict == ptr.Taken && verified:
		return "a Pod in another namespace holds the address", "--ptr-guard off"
	case r.Verdict == ptr.Taken:
		return "a slice that Kubernetes' controller keeps has the address", "--ptr-guard off"
	case r.Verdict == ptr.Unproven && verified:
		return "no Pod in the slice's namespace holds the address", "--ptr-allow " + r.Addr.String()
	case r.Verdict == ptr.Unproven && r.Distrusted:
		return "its namespace keeps making the claim anew, so it counts only once it has stood for " + provenAge.String(), "--ptr-guard verified"
	case r.Verdict == ptr.Unproven:
		return "Kubernetes' controller does not keep the slice", "--ptr-allow " + r.Addr.String()
	}
	return "the address lies in a service range", "--ptr-guard off"
}

func (q *question) addPTR(c claim) {
	var label labelBuf
	var buf [2 * wire.MaxName]byte
	target := buf[:0]
	if c.endpoint.part != "" {
		target = wire.AppendLabel(target, c.endpoint.label(&label))
	}
	if target = append(append(append(target, c.key()...), svcLabel...), q.Domains[0]...); len(target) <= wire.MaxName {
		q.reply.Add(wire.Answer, q.owner, dns.TypePTR, q.TTL, target)
	}
}
