package file

import (
	"slices"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
)

// sections collects records of a zone for one reply, so that their names can be compressed.
type sections struct {
	*zoneData
	withSignatures bool
	records        wire.Sections
}

func (z *zoneData) sectionsFor(q *lookup) *sections {
	return &sections{zoneData: z, withSignatures: z.signs(q)}
}

func (z *zoneData) signs(q *lookup) bool { return q.Request.DO && z.signed }

// put adds one of a name's sets under an owner, with its signatures if they are wanted.
func (s *sections) put(section wire.Section, owner []byte, node span, rrtype uint16) {
	set, name := s.find(node, rrtype), wire.Name(owner)
	for i := set.from; i < set.to; i++ {
		s.records[section] = append(s.records[section], s.ownedBy(name, i))
	}
	if s.withSignatures {
		s.eachSignature(node, rrtype, func(i int) { s.records[section] = append(s.records[section], s.ownedBy(name, i)) })
	}
}

func (z *zoneData) eachSignature(node span, covered uint16, use func(i int)) {
	set := z.find(node, dns.TypeRRSIG)
	for i := set.from; i < set.to; i++ {
		if _, _, data := z.record(i); len(data) >= 2 && be.Uint16(data) == covered {
			use(i)
		}
	}
}

func (z *zoneData) ownedBy(owner wire.Name, i int) wire.Record {
	rrtype, ttl, data := z.record(i)
	return wire.Record{Owner: owner, Type: rrtype, Class: dns.ClassINET, TTL: ttl, Data: string(data)}
}

// putGlue adds the addresses that the zone has for the hosts that a set names.
func (s *sections) putGlue(set span) {
	seen := map[span]bool{}
	for i := set.from; i < set.to; i++ {
		rrtype, _, data := s.record(i)
		at := 0
		switch rrtype {
		case dns.TypeNS:
		case dns.TypeMX, dns.TypeSVCB, dns.TypeHTTPS:
			at = 2
		case dns.TypeSRV:
			at = 6
		default:
			return
		}
		text, _, err := dns.UnpackDomainName(data, at)
		if err != nil {
			continue
		}
		host := []byte(wire.MustName(text))
		if node := s.lookupName(host); !seen[node] {
			seen[node] = true
			s.put(wire.Additional, host, node, dns.TypeA)
			s.put(wire.Additional, host, node, dns.TypeAAAA)
		}
	}
}

// putProofs adds the NSEC record that each name has, or else the one that covers it (RFC 4035 section 3.1.3).
func (s *sections) putProofs(names ...[]byte) {
	if s.find(s.apex, dns.TypeNSEC).len() == 0 {
		return
	}
	var done []int
	for _, name := range names {
		// Glue has no NSEC.
		i := s.lookupName(name).to - 1
		for i >= s.apex.from && s.typeAt(i) != dns.TypeNSEC {
			i--
		}
		if i >= s.apex.from && !slices.Contains(done, i) {
			done = append(done, i)
			node, _ := s.lookup(s.key(i))
			s.put(wire.Authority, []byte(nameOfKey(s.key(i))), node, dns.TypeNSEC)
		}
	}
}

// addTo adds as many of the records as fit.
func (s *sections) addTo(q *lookup) error {
	return q.Reply.AddSections(&s.records, wire.Name(q.Name), q.Owner, q.rotate)
}
