package zone

import (
	"net/netip"
	"slices"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/ptr"
)

// External publishes the outside addresses of Services as SERVICE.NAMESPACE.ZONE.
type External struct {
	// Zones may include reverse zones. PTRs point into the first that is not one.
	Zones []wire.Name
	// Apex is the label under each zone that holds its name server, ns1.
	Apex string
	TTL  uint32
	// Headless also publishes the endpoints of headless Services.
	Headless bool
	// Fallthrough are the zones where a name that does not exist is passed on.
	Fallthrough []wire.Name
}

// externalQuestion is a question in the zones of an External.
type externalQuestion struct {
	question
	external *External
}

// AnswerExternal is [Authority.AnswerClient] for the names of an External.
func (a *Authority) AnswerExternal(x *External, client *Client, reply *wire.Reply, name []byte, owner wire.Owner, qtype uint16) (Outcome, wire.Owner) {
	q := externalQuestion{question{client: client, reply: reply, name: name, owner: owner, qtype: qtype, dropped: a.Zone.dropped.Load()}, x}
	if !q.findApex(x.Zones) {
		return Passed, 0
	}
	authority := *a
	authority.TTL, authority.Fallthrough, q.Authority = x.TTL, x.Fallthrough, &authority
	if q.partial = !a.Zone.Synced(); q.partial && (a.Tenancy == TenancyEnforce || qtype == dns.TypePTR) {
		return q.unsynced(q.fallsThrough()), 0
	}
	before := reply.Count(wire.Answer)
	outcome, target := q.answer()
	if q.partial && (outcome == missing || outcome == empty) {
		return q.unsynced(q.fallsThrough()), 0
	}
	if outcome == empty {
		if q.fallsThrough() {
			return Passed, 0
		}
		outcome = Answered
	}
	if outcome == missing {
		if _, isReverse := ptr.Parse(name); q.anyDropped() && (q.lacksName("") || isReverse && !q.fallsThrough() && q.lacksAddr()) {
			return q.failDropped(), 0
		}
		if q.undecided() {
			return q.putOff(!q.fallsThrough()), 0
		}
		if q.fallsThrough() {
			return Passed, 0
		}
		reply.Rcode, outcome = dns.RcodeNameError, Answered
	}
	if reply.AA = true; reply.Count(wire.Answer) == before {
		q.addSOA(wire.Authority)
	}
	return outcome, target
}

func (q *externalQuestion) answer() (Outcome, wire.Owner) {
	labels := q.name[:len(q.name)-len(q.apex)]
	if len(labels) == 0 {
		q.answerTop()
		return Answered, 0
	}
	// The deepest name is _port._protocol.service.namespace.
	depth, service, namespace := -2, labels, labels
	for rest := labels; len(rest) > 0; _, rest = wire.NextLabel(rest) {
		depth, service, namespace = depth+1, namespace, rest
	}
	below := labels[:len(labels)-len(service)]
	reverse, isReverse := ptr.Parse(q.name)
	switch addr, whole := reverse.Addr(); {
	case string(namespace[1:]) == q.external.Apex:
		isServer := depth == 0 && string(labels[:1+labels[0]]) == serverLabel
		if isServer {
			q.addExposedNameServer(wire.Answer, q.owner, addrSize(q.qtype))
		}
		return exists(isServer || depth < 0), 0
	case isReverse && whole:
		if !q.answerExposedAddr(addr) {
			q.missedAddr()
			return missing, 0
		}
		if q.qtype != dns.TypePTR {
			return empty, 0
		}
		return Answered, 0
	case isReverse && reverse.Exact:
		return empty, 0
	case isReverse:
		return missing, 0
	case depth > 2 || !q.admitted(borrow(namespace[1:])) || !q.hasNamespace(borrow(namespace[1:])):
		return missing, 0
	case depth < 0:
		return Answered, 0
	}
	e := q.service(borrow(service))
	if x := e.exposure(); x != (exposure{}) {
		return q.answerExposed(x, below, depth)
	}
	if e != nil && q.external.Headless && (e.kind == headless || depth == 1) {
		return q.answerService(e, below, depth)
	}
	return missing, 0
}

const serverLabel = "\x03ns1"

// appendUnderApex appends a name under the Apex label, or the zone's own if that would be too long.
func (q *externalQuestion) appendUnderApex(dst []byte, label string) []byte {
	if len(label)+1+len(q.external.Apex)+len(q.apex) <= wire.MaxName {
		dst = wire.AppendLabel(append(dst, label...), q.external.Apex)
	}
	return append(dst, q.apex...)
}

func (q *externalQuestion) answerTop() {
	switch q.qtype {
	case dns.TypeSOA:
		q.addSOA(wire.Answer)
	case dns.TypeNS:
		if server, ok := q.reply.AddTarget(wire.Answer, q.owner, dns.TypeNS, q.TTL, q.appendUnderApex(nil, serverLabel)); ok {
			q.addExposedNameServer(wire.Additional, server, 4)
			q.addExposedNameServer(wire.Additional, server, 16)
		}
	}
}

func (q *externalQuestion) addSOA(s wire.Section) {
	ttl := q.TTL
	if s == wire.Authority {
		ttl = q.Zone.denialTTL(ttl)
	}
	var buf [2*wire.MaxName + 20]byte
	rdata := q.appendUnderApex(q.appendUnderApex(buf[:0], serverLabel), wire.MailboxLabels)
	q.reply.AddNamed(s, q.apex, dns.TypeSOA, ttl, wire.AppendSOANumbers(rdata, q.Zone.serial.Load(), ttl))
}

// addExposed adds the addresses of one size.
func (q *externalQuestion) addExposed(s wire.Section, owner wire.Owner, x exposure, size int) {
	if size == 4 || size == 16 && !q.NoAAAA {
		wire.AddAddresses(q.reply, s, owner, q.TTL, x.ofSize(size), 1+size, size)
	}
}

// answerExposed answers the name of a Service, or the depth labels below it.
func (q *externalQuestion) answerExposed(x exposure, below []byte, depth int) (Outcome, wire.Owner) {
	var buf portBuf
	var port []byte
	if depth == 2 { // a single label may be any, as a wildcard would have it
		port = portLabels(&buf, below)
	}
	switch {
	case len(port) > 0 && x.ports.count(port) == 0:
		return missing, 0
	case q.qtype == dns.TypeSRV:
		targets, service := 1, bytesOf(string(x.host))
		if x.host == "" {
			targets, service = len(slices.Collect(x.each())), q.name[len(below):]
		}
		q.addSRVs(&srvSet{weight: srvWeight(targets * x.ports.count(port)), service: service}, nil, x.ports, port, nil)
		for target := range q.reply.SRVTargets() {
			if x.host != "" && !q.reply.Truncated() {
				return NeedsGlue, target
			}
			q.addExposed(wire.Additional, target, x, 4)
			q.addExposed(wire.Additional, target, x, 16)
			break // they all have the one target
		}
	case x.host != "":
		return q.answerAlias(x.host)
	default:
		q.addExposed(wire.Answer, q.owner, x, addrSize(q.qtype))
	}
	return Answered, 0
}

// answerExposedAddr adds the PTRs of an outside address, and reports whether it has any.
func (q *externalQuestion) answerExposedAddr(addr netip.Addr) (found bool) {
	// Anyone who may write a Service can list any address, so those of the cluster are not to be had.
	if q.Guard.Mode != ptr.Off && q.inCluster(addr) {
		return false
	}
	at := slices.IndexFunc(q.external.Zones, func(zone wire.Name) bool {
		_, isReverse := ptr.Parse(bytesOf(string(zone)))
		return !isReverse
	})
	packed := addr.AsSlice()
	var exposed []*entry
	for id := range q.Zone.addrs.Candidates(addrKey(packed)) {
		if e := q.Zone.services.withID(id); at >= 0 && slices.Contains(slices.Collect(e.exposure().each()), string(packed)) {
			exposed = append(exposed, e)
		}
	}
	slices.SortFunc(exposed, compareEntries) // most clients take the first record, so replicas must agree on it
	for _, e := range slices.Compact(exposed) {
		target := e.key() + string(q.external.Zones[at])
		if namespace, _ := splitKey(e.key()); q.admits(namespace) && !q.withholdsEntry(e) && len(target) <= wire.MaxName {
			if found = true; q.qtype == dns.TypePTR {
				q.reply.Add(wire.Answer, q.owner, dns.TypePTR, q.TTL, bytesOf(target))
			}
		}
	}
	return found
}

// inCluster reports whether an address is a Service's or a Pod's, or lies in their ranges.
func (q *externalQuestion) inCluster(addr netip.Addr) bool {
	h := q.validateVisible(addr, addr.AsSlice(), nil, nil)
	probe := q.question
	probe.qtype = dns.TypeNULL // it adds no record
	return h.evidence.ServiceRange || h.evidence.Owned || q.PodRanges.Contains(addr) || probe.answerAddr(addr)
}
