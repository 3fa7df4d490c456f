package wire

import (
	"fmt"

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

// Pack is [Sections.Pack] for records of the library.
func Pack(name Name, answer, authority, additional []dns.RR) (Records, error) {
	sections, err := SectionsOf(answer, authority, additional)
	if err != nil {
		return Records{}, err
	}
	return sections.Pack(name)
}

// Pack packs the sections of an answer for name. The records of a set all get its least TTL.
func (sections *Sections) Pack(name Name) (rs Records, err error) {
	var names compressor
	names.first, names.firstAt = name, HeaderLen
	msg := make([]byte, recordsBase, recordsBase+MinUDP)
	for s, section := range sections {
		for _, record := range withLeastTTLs(section) {
			if msg, err = names.appendRecord(msg, &record); err != nil {
				return Records{}, err
			}
			if len(msg) > recordsBase+2*MaxMessage {
				return Records{}, fmt.Errorf("the records of %s are far too large for a message", name)
			}
			rs.counts[s]++
		}
	}
	rs.data = string(msg[recordsBase:])
	return rs, rs.scan()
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
	// Rotate starts a set of addresses at a random record, and cuts it to the client's subset if it does not fit.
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
			if record := i - int(rs.setStart); turn > 0 && Section(s) == Answer && record >= 0 && record < int(rs.setLen) {
				from += ((record+turn)%int(rs.setLen) - record) * size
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
