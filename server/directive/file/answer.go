package file

import (
	"slices"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server/resolver"
)

// match is what a zone has for a name.
type match struct {
	node   span
	exists bool
	// encloser is where the name's closest encloser starts in it, if the name has no records of its own.
	encloser int
	// wildcard is set if the node is that of the encloser's wildcard.
	wildcard bool
}

// answer walks down from the origin to the name (RFC 1034 section 4.3.2).
func (z *zoneData) answer(q *lookup, fallsThrough bool) (resolver.Result, error) {
	q.within = nil
	if !wire.Name(z.origin).Covers(q.Name) { // the target of a CNAME
		return z.answerMatch(q, match{node: z.lookupName(q.Name), exists: true})
	}
	var keyBuf keyBuffer
	var starts [wire.MaxName/2 + 1]uint8
	key, above := appendKey(keyBuf[:0], z.origin), len(q.Name)-len(z.origin)
	m := match{node: z.apex, exists: true}
	for _, at := range slices.Backward(appendLabelStarts(starts[:0], q.Name, above)) {
		if z.find(m.node, dns.TypeDNAME).len() > 0 {
			return z.redirect(q, m.node, above), nil
		}
		parentKey := len(key)
		key = appendKeyLabel(key, q.Name[at:])
		m.node, m.exists = z.lookup(key)
		// Only the wildcard under the closest name that exists counts (RFC 4592 section 3.3.1). As in CoreDNS
		// it also covers a name that only has names below it, such as the parent of an _acme-challenge.
		if !m.exists || at == 0 && m.node.len() == 0 {
			node, found := z.lookup(append(key[:parentKey], '*', 0))
			m.encloser = above
			if found {
				m.node, m.exists, m.wildcard = node, true, true
				q.NoteWildcard(q.Name[above:])
			}
			break
		}
		// A DS record is the parent's own.
		if z.find(m.node, dns.TypeNS).len() > 0 && (at > 0 || q.Type != dns.TypeDS) {
			return resolver.Answered, z.refer(q, q.Name[at:], m.node)
		}
		above = int(at)
	}
	if fallsThrough && !m.wildcard && !z.hasData(m.node) && !z.asksApexRecords(q, m.node) {
		return resolver.Passed, nil
	}
	return z.answerMatch(q, m)
}

func (z *zoneData) asksApexRecords(q *lookup, node span) bool {
	return node == z.apex && (q.Type == dns.TypeSOA || q.Type == dns.TypeNS)
}

func (z *zoneData) answerMatch(q *lookup, m match) (resolver.Result, error) {
	q.Reply.AA = true
	if cname := z.find(m.node, dns.TypeCNAME); cname.len() > 0 && q.Type != dns.TypeCNAME && !z.asksApexRecords(q, m.node) {
		_, ttl, target := z.record(cname.from)
		result := z.alias(q, target, ttl)
		if z.signs(q) {
			z.eachSignature(m.node, dns.TypeCNAME, func(i int) {
				_, ttl, data := z.record(i)
				q.Reply.Add(wire.Answer, q.Owner, dns.TypeRRSIG, ttl, data)
			})
		}
		return result, nil
	}
	rrtype := q.Type
	if rrtype == dns.TypeANY && m.node.len() > 0 {
		rrtype = z.typeAt(m.node.from) // RFC 8482 section 4.1
	}
	if set := z.find(m.node, rrtype); set.len() > 0 {
		return resolver.Answered, z.addSet(q, m, set)
	}
	return resolver.Answered, z.deny(q, m)
}

func (z *zoneData) deny(q *lookup, m match) error {
	if !m.exists {
		q.Reply.Rcode = dns.RcodeNameError
	}
	_, ttl, soa := z.record(z.find(z.apex, dns.TypeSOA).from)
	ttl = min(ttl, be.Uint32(soa[len(soa)-4:])) // RFC 2308 section 3
	if !z.signs(q) {
		q.Reply.AddNamed(wire.Authority, z.origin, dns.TypeSOA, ttl, soa)
		return nil
	}
	s := z.sectionsFor(q)
	s.put(wire.Authority, z.origin, z.apex, dns.TypeSOA)
	if m.exists && !m.wildcard {
		s.putProofs(q.Name)
	} else {
		s.putProofs(q.Name, append([]byte(wildcardLabel), q.Name[m.encloser:]...))
	}
	for i, r := range s.records[wire.Authority] {
		s.records[wire.Authority][i].TTL = min(r.TTL, ttl)
	}
	return s.addTo(q)
}

// packedSet is the whole reply for a set's own name.
type packedSet struct {
	set span
	wire.Records
}

// maxKeptExtra bounds the name servers and glue that are kept with a packed set.
// Every set may name the same large ones, which would multiply the zone's size.
const maxKeptExtra = 512

// addSet adds the answer, the zone's name servers, and the addresses of the names in the answer.
func (z *zoneData) addSet(q *lookup, m match, set span) error {
	slot, usual := &z.packed[set.from%len(z.packed)], !m.wildcard && !z.signs(q)
	packed := slot.Load()
	if packed == nil || packed.set != set || !usual {
		s := z.sectionsFor(q)
		s.put(wire.Answer, q.Name, m.node, z.typeAt(set.from))
		size := 0
		for _, r := range s.records[wire.Answer] {
			size += r.Len()
		}
		if set != z.find(z.apex, dns.TypeNS) {
			s.put(wire.Authority, z.origin, z.apex, dns.TypeNS)
		}
		if m.wildcard && s.withSignatures {
			s.putProofs(q.Name)
		}
		s.putGlue(set)
		records, err := s.records.Pack(wire.Name(q.Name))
		if err != nil {
			return err
		}
		packed = &packedSet{set, records}
		if usual && records.Size() <= size+maxKeptExtra {
			slot.Store(packed)
		}
	}
	q.Reply.AddRecords(&packed.Records, q.Owner, wire.Render{Rotate: q.rotate})
	return nil
}

// refer answers a name at or below a delegation.
func (z *zoneData) refer(q *lookup, cut []byte, node span) error {
	s := z.sectionsFor(q)
	s.put(wire.Authority, cut, node, dns.TypeNS)
	switch { // RFC 4035 section 3.1.4
	case !s.withSignatures:
	case z.find(node, dns.TypeDS).len() > 0:
		s.put(wire.Authority, cut, node, dns.TypeDS)
	default:
		s.putProofs(cut)
	}
	s.putGlue(z.find(node, dns.TypeNS))
	return s.addTo(q)
}

// redirect answers a name below a DNAME, whose own name starts at an offset in it (RFC 6672 section 3.2).
func (z *zoneData) redirect(q *lookup, node span, at int) resolver.Result {
	add := func(i int) {
		rrtype, ttl, data := z.record(i)
		q.Reply.AddNamed(wire.Answer, q.Name[at:], rrtype, ttl, data)
	}
	dname := z.find(node, dns.TypeDNAME).from
	q.Reply.AA = true
	add(dname)
	if z.signs(q) {
		z.eachSignature(node, dns.TypeDNAME, add)
	}
	_, ttl, suffix := z.record(dname)
	if at+len(suffix) > wire.MaxName {
		q.Reply.Rcode = dns.RcodeYXDomain
		return resolver.Answered
	}
	return z.alias(q, slices.Concat(q.Name[:at], suffix), ttl)
}

// alias adds a CNAME, whose target is answered next unless the CNAME is what was asked for.
func (z *zoneData) alias(q *lookup, target []byte, ttl uint32) resolver.Result {
	owner, fitted := q.Reply.AddTarget(wire.Answer, q.Owner, dns.TypeCNAME, ttl, target)
	if !fitted || q.Type == dns.TypeCNAME || q.Type == dns.TypeANY {
		return resolver.Answered
	}
	q.target = owner
	if z.hasData(z.lookupName(target)) {
		q.within = z
	}
	return resolver.Redirected
}
