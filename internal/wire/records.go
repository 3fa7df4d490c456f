package wire

import (
	"fmt"
	"slices"

	"github.com/miekg/dns"
)

// recordsBase is the offset that packed records count their pointers from. A
// reply takes them at any lower offset, so their pointers stay in reach; lower
// pointers are into the name asked.
const recordsBase = 4096

// Records are the sections of an answer for one name, packed once so that they
// can be appended to many replies, also behind a CNAME. The zero value is empty.
type Records struct {
	data   string
	counts [3]uint16
	// The first set of several addresses among the answers.
	setStart, setLen uint16
}

// Pack packs the sections of an answer for name. OPT and TSIG records belong to
// one exchange, and are left out. The members of a set all get its least TTL
// (RFC 2181 section 5.2). The records are not changed.
func Pack(name Name, answer, authority, additional []dns.RR) (Records, error) {
	sections := [...][]dns.RR{answer, authority, additional}
	size := recordsBase + 1
	for _, section := range sections {
		for _, rr := range section {
			size += dns.Len(rr)
		}
	}
	// The library's own estimate ignores compression, which a full message may need a lot of.
	buf := make([]byte, min(size, recordsBase+2*MaxMessage))
	names := map[string]int{}
	if _, err := dns.PackDomainName(name.String(), buf, HeaderLen, names, true); err != nil {
		return Records{}, fmt.Errorf("packing %s: %w", name, err)
	}
	var rs Records
	end := recordsBase
	for s, section := range sections {
		least := leastTTLs(section)
		for _, rr := range section {
			if t := rr.Header().Rrtype; t == dns.TypeOPT || t == dns.TypeTSIG {
				continue
			}
			rr = dns.Copy(rr)
			rr.Header().Name = dns.CanonicalName(rr.Header().Name) // so that it points at the question
			// A signature has the TTL of the set that it signs.
			if least != nil && rr.Header().Rrtype != dns.TypeRRSIG {
				rr.Header().Ttl = least[setOf(rr)]
			}
			var err error
			if end, err = dns.PackRR(rr, buf, end, names, true); err != nil {
				return Records{}, fmt.Errorf("packing %.300q: %w", rr, err)
			}
			rs.counts[s]++
		}
	}
	rs.data = string(buf[recordsBase:end])
	return rs, rs.scan()
}

// setKey is what the records of a set have in common.
type setKey struct {
	owner         string
	rrtype, class uint16
}

func setOf(rr dns.RR) setKey {
	h := rr.Header()
	return setKey{dns.CanonicalName(h.Name), h.Rrtype, h.Class}
}

// leastTTLs returns the least TTL of each set, or nil if all the records have the same.
func leastTTLs(section []dns.RR) map[setKey]uint32 {
	if !slices.ContainsFunc(section, func(rr dns.RR) bool { return rr.Header().Ttl != section[0].Header().Ttl }) {
		return nil
	}
	least := map[setKey]uint32{}
	for _, rr := range section {
		set := setOf(rr)
		if ttl, ok := least[set]; !ok || rr.Header().Ttl < ttl {
			least[set] = rr.Header().Ttl
		}
	}
	return least
}

// scan finds the set to rotate, and checks that [Reply.AddRecords] can walk the
// data: the library packs a record without data as such, whatever its type.
func (rs *Records) scan() error {
	var previous string // owner and type, if the last record was an address
	done := false
	data := rs.data
	for i := range int(rs.counts[Answer]) + int(rs.counts[Authority]) + int(rs.counts[Additional]) {
		ownerLen, rrtype, size := measure(data)
		skip, names := compressedNames(rrtype)
		for at := ownerLen + fixedLen + skip; names > 0; names-- {
			if at >= size {
				return fmt.Errorf("a %s record lacks its data", dns.Type(rrtype))
			}
			at += nameLen(data[at:])
		}
		head := ""
		isAddress := rrtype == dns.TypeA && size == 2+fixedLen+4 || rrtype == dns.TypeAAAA && size == 2+fixedLen+16
		if isAddress && ownerLen == 2 && i < int(rs.counts[Answer]) && be.Uint16([]byte(data[4:6])) == dns.ClassINET {
			head = data[:4]
		}
		switch {
		case done:
		case head != "" && head == previous:
			rs.setLen++
		case rs.setLen > 1:
			done = true
		default:
			rs.setStart, rs.setLen = uint16(i), 1
		}
		previous, data = head, data[size:]
	}
	return nil
}

func measure(record string) (ownerLen int, rrtype uint16, size int) {
	ownerLen = nameLen(record)
	fixed := record[ownerLen : ownerLen+fixedLen]
	return ownerLen, uint16(fixed[0])<<8 | uint16(fixed[1]), ownerLen + fixedLen + (int(fixed[8])<<8 | int(fixed[9]))
}

// compressedNames says where a type's data holds names that may be compressed
// (RFC 3597 section 4).
func compressedNames(rrtype uint16) (skip, names int) {
	switch rrtype {
	case dns.TypeCNAME, dns.TypeNS, dns.TypePTR, dns.TypeMB, dns.TypeMD, dns.TypeMF, dns.TypeMG, dns.TypeMR:
		return 0, 1
	case dns.TypeSOA, dns.TypeMINFO:
		return 0, 2
	case dns.TypeMX:
		return 2, 1
	}
	return 0, 0
}

// Size returns the bytes that the records hold.
func (rs *Records) Size() int { return len(rs.data) }

// Count returns the number of records in a section.
func (rs *Records) Count(s Section) int { return int(rs.counts[s]) }

// Render says how packed records appear in one reply.
type Render struct {
	// TTL replaces every record's own, if SetTTL is true.
	TTL    uint32
	SetTTL bool
	// Rotate starts a set of addresses at a random member, and cuts it to the client's subset if it does not fit.
	Rotate bool
}

// AddRecords appends as many of the records as fit. The owner spells the name
// that they were packed for, and the reply holds only answers so far.
func (r *Reply) AddRecords(rs *Records, owner Owner, how Render) {
	base := len(r.buf)
	if base > recordsBase {
		r.truncated = true
		return
	}
	turn := 0
	if how.Rotate {
		turn = r.Turn(int(rs.setLen))
	}
	at := 0
	for s, count := range rs.counts {
		for i := range int(count) {
			ownerLen, rrtype, size := measure(rs.data[at:])
			if !r.fits(size) {
				return
			}
			if how.Rotate && Section(s) == Answer && i == int(rs.setStart) && rs.setLen > 1 && int(rs.setLen)*size > r.Room() {
				r.addSubset(rs.data[at:][:int(rs.setLen)*size], size, owner, base, how)
				return
			}
			from := at
			if member := i - int(rs.setStart); turn > 0 && Section(s) == Answer && member >= 0 && member < int(rs.setLen) {
				from += ((member+turn)%int(rs.setLen) - member) * size
			}
			r.buf = append(r.buf, rs.data[from:from+size]...)
			r.counts[s]++
			record := r.buf[base+at:]
			at += size

			relocate(record, owner, base)
			if how.SetTTL {
				be.PutUint32(record[ownerLen+4:], how.TTL)
			}
			skip, names := compressedNames(rrtype)
			for rdata := record[ownerLen+fixedLen+skip:]; names > 0; names-- {
				rdata = rdata[relocate(rdata, owner, base):]
			}
		}
	}
}

// addSubset appends the client's subset of packed address records, which share their owner and TTL.
func (r *Reply) addSubset(set string, size int, owner Owner, base int, how Render) {
	var head [2 + fixedLen]byte
	copy(head[:], set)
	relocate(head[:], owner, base)
	if !how.SetTTL {
		how.TTL = be.Uint32(head[2+4:])
	}
	AddAddresses(r, Answer, Owner(be.Uint16(head[:])&maxPointer), how.TTL, set, size, size-len(head))
}

// relocate moves the pointer of a packed name, if it has one, to where its
// target stands in this reply. It returns the name's length.
func relocate(name []byte, owner Owner, base int) int {
	at := 0
	for name[at] != 0 {
		if name[at] > MaxLabel {
			target := int(be.Uint16(name[at:]) & maxPointer)
			if target < recordsBase {
				target += int(owner) - HeaderLen
			} else {
				target += base - recordsBase
			}
			be.PutUint16(name[at:], pointerMark|uint16(target))
			return at + 2
		}
		at += 1 + int(name[at])
	}
	return at + 1
}
