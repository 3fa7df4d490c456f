package wire

import (
	"fmt"
	"slices"

	"github.com/miekg/dns"
)

// Record is one resource record in wire form. No name in it is compressed, so it can be changed and put anywhere.
type Record struct {
	Owner       Name
	Type, Class uint16
	TTL         uint32
	Data        string
}

// Sections holds the records of a reply, by [Section].
type Sections [3][]Record

// RecordOf converts a record of the library, which it does not change.
func RecordOf(rr dns.RR) (Record, error) {
	rr = dns.Copy(rr) // packing sets its length
	h := rr.Header()
	h.Name = dns.Fqdn(h.Name) // a line of a zone file that begins with a space has none
	buf := make([]byte, dns.Len(rr)+1)
	end, err := dns.PackRR(rr, buf, 0, nil, false)
	if err != nil {
		return Record{}, fmt.Errorf("packing %.300q: %w", rr, err)
	}
	data := end - int(h.Rdlength)
	return Record{Name(AppendLower(nil, buf[:data-fixedLen])), h.Rrtype, h.Class, h.Ttl, string(buf[data:end])}, nil
}

// SectionsOf converts the sections of a message of the library. OPT and TSIG records belong to one exchange, and are left out.
func SectionsOf(answer, authority, additional []dns.RR) (sections Sections, _ error) {
	for s, section := range [...][]dns.RR{answer, authority, additional} {
		for _, rr := range section {
			if t := rr.Header().Rrtype; t == dns.TypeOPT || t == dns.TypeTSIG {
				continue
			}
			record, err := RecordOf(rr)
			if err != nil {
				return Sections{}, err
			}
			sections[s] = append(sections[s], record)
		}
	}
	return sections, nil
}

// Target returns the name that a record points at, as the record spells it, if it has one.
func (r *Record) Target() (Name, bool) { return nameAt(r.Data, r.targetOffset()) }

// SetTarget replaces the name of [Record.Target].
func (r *Record) SetTarget(a *Arena, target Name) {
	at := r.targetOffset()
	if old, ok := nameAt(r.Data, at); ok {
		r.Data = a.Join(r.Data[:at], string(target), r.Data[at+len(old):])
	}
}

// targetOffset is the length of the data for a type without a target.
func (r *Record) targetOffset() int {
	switch r.Type {
	case dns.TypeCNAME, dns.TypeDNAME, dns.TypeNS, dns.TypePTR, dns.TypeSOA:
		return 0
	case dns.TypeMX:
		return 2
	case dns.TypeSRV:
		return 6
	case dns.TypeNAPTR:
		at := 4
		for texts := 0; texts < 3 && at < len(r.Data); texts++ {
			at += 1 + int(r.Data[at])
		}
		return at
	}
	return len(r.Data)
}

// nameAt returns the name at an offset in some data, if a whole one is there.
func nameAt(data string, at int) (Name, bool) {
	for end := at; end < len(data) && end-at < MaxName && data[end] <= MaxLabel; end += 1 + int(data[end]) {
		if data[end] == 0 {
			return Name(data[at : end+1]), true
		}
	}
	return "", false
}

// Addr returns the packed address of an A or AAAA record, and nothing for any other.
func (r *Record) Addr() string {
	if r.Class == dns.ClassINET && (r.Type == dns.TypeA && len(r.Data) == 4 || r.Type == dns.TypeAAAA && len(r.Data) == 16) {
		return r.Data
	}
	return ""
}

// Len returns the bytes that the record takes without compression.
func (r *Record) Len() int { return len(r.Owner) + fixedLen + len(r.Data) }

// Serial returns that of an SOA record, and zero for any other.
func (r *Record) Serial() uint32 {
	const numbers = 5 * 4
	if r.Type != dns.TypeSOA || len(r.Data) < numbers {
		return 0
	}
	return be.Uint32([]byte(r.Data[len(r.Data)-numbers:]))
}

// SetLen returns how many records, from the first on, are of one set.
func SetLen(records []Record) int {
	n := 1
	for n < len(records) && records[n].set() == records[0].set() {
		n++
	}
	return n
}

// setKey is what the records of a set have in common.
type setKey struct {
	owner         Name
	rrtype, class uint16
}

func (r *Record) set() setKey { return setKey{r.Owner, r.Type, r.Class} }

// mayMixTTLs reports whether the records of one set may differ in their TTLs. Of a few records it is sure.
func mayMixTTLs(section []Record) bool {
	const few = 32
	if !slices.ContainsFunc(section, func(r Record) bool { return r.TTL != section[0].TTL }) {
		return false
	}
	for i := range section {
		r := &section[i]
		if i == few || slices.ContainsFunc(section[:i], func(other Record) bool { return other.TTL != r.TTL && other.set() == r.set() }) {
			return true
		}
	}
	return false
}

// withLeastTTLs returns a section in which each record has the least TTL of its set (RFC 2181 section 5.2).
func withLeastTTLs(section []Record) []Record {
	if !mayMixTTLs(section) {
		return section
	}
	least := map[setKey]uint32{}
	for _, r := range section {
		if ttl, ok := least[r.set()]; !ok || r.TTL < ttl {
			least[r.set()] = r.TTL
		}
	}
	section = slices.Clone(section)
	for i := range section {
		if r := &section[i]; r.Type != dns.TypeRRSIG { // a signature has the TTL of the set that it signs
			r.TTL = least[r.set()]
		}
	}
	return section
}
