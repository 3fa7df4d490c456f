package wire

import (
	"iter"
	"strconv"

	"github.com/miekg/dns"
)

// Section is a part of a reply. Records are added in the order of the sections.
type Section uint8

// The sections that hold records.
const (
	Answer Section = iota
	Authority
	Additional
)

const (
	pointerMark = 0xc000
	maxPointer  = 0x3fff
	fixedLen    = 10 // type, class, TTL and data length
)

// Owner is a name that the reply already spells in full, by its offset. Records
// point at it, which costs two bytes and repeats the client's letter case.
type Owner uint16

// Asked is the name in the question.
const Asked Owner = HeaderLen

// Reply builds one reply in a buffer of the caller's. Once a record does not
// fit, the reply is truncated and takes no more.
type Reply struct {
	Rcode          int
	AA, RA, AD, RD bool

	query     *Query
	buf       []byte
	room      int // the size that records may reach, with the OPT record set aside
	counts    [3]uint16
	truncated bool
	rotated   bool
	nsid      string

	explanation Explanation
	cause       Explanation // the first that was given, sent or not
	ttlCap      ttlCap
}

// Reset starts a reply to q of at most limit bytes, which is at least [MinUDP].
// It is written over buf, which should have that capacity.
func (r *Reply) Reset(buf []byte, q *Query, limit int) {
	*r = Reply{}
	r.query, r.room, r.RD = q, limit, q.RD
	if q.EDNS {
		r.room -= optLen
	}
	buf = be.AppendUint32(be.AppendUint64(buf[:0], 0), 0) // the header
	if q.nameLen > 0 {
		buf = be.AppendUint32(append(buf, q.Spelled()...), uint32(q.Type)<<16|uint32(q.Class))
	}
	r.buf = buf
}

// Restart is [Reply.Reset] with the same buffer and query.
func (r *Reply) Restart(limit int) { r.Reset(r.buf, r.query, limit) }

// Identify puts the server's identifier into the reply, if the client asked for
// it and there is room (RFC 5001).
func (r *Reply) Identify(nsid string) {
	if need := 4 + len(nsid); r.query.NSID && r.nsid == "" && nsid != "" && len(r.buf)+need <= r.room {
		r.nsid = nsid
		r.room -= need
	}
}

// Fail takes back all records and sets the code.
func (r *Reply) Fail(rcode int) {
	r.buf = r.buf[:r.recordsStart()]
	r.Rcode, r.AA, r.AD, r.counts, r.truncated = rcode, false, false, [3]uint16{}, false
}

func (r *Reply) recordsStart() int {
	if r.query.nameLen == 0 {
		return HeaderLen
	}
	return HeaderLen + int(r.query.nameLen) + 4
}

// Count returns the number of records in a section.
func (r *Reply) Count(s Section) int { return int(r.counts[s]) }

// Truncated reports whether a record was left out.
func (r *Reply) Truncated() bool { return r.truncated }

func (r *Reply) fits(n int) bool {
	if len(r.buf)+n > r.room {
		r.truncated = true
	}
	return !r.truncated
}

// Add appends a record of class IN, and reports whether it fitted.
func (r *Reply) Add(s Section, owner Owner, rrtype uint16, ttl uint32, rdata []byte) bool {
	if owner > maxPointer {
		return r.AddNamed(s, r.NameAt(owner), rrtype, ttl, rdata)
	}
	if !r.fits(2 + fixedLen + len(rdata)) {
		return false
	}
	if len(rdata) == 4 { // the commonest record is two words
		buf := be.AppendUint64(r.buf, uint64(pointerMark|owner)<<48|uint64(rrtype)<<32|dns.ClassINET<<16|uint64(ttl>>16))
		r.buf = be.AppendUint64(buf, uint64(ttl)<<48|4<<32|uint64(be.Uint32(rdata)))
		r.counts[s]++
		return true
	}
	r.buf = be.AppendUint16(r.buf, pointerMark|uint16(owner))
	r.appendBody(s, rrtype, ttl, rdata)
	return true
}

// AddNamed is [Reply.Add] for an owner, in lower case, that the reply may not hold yet.
func (r *Reply) AddNamed(s Section, owner []byte, rrtype uint16, ttl uint32, rdata []byte) bool {
	var scratch [MaxName]byte
	packed := r.compress(scratch[:0], owner)
	if !r.fits(len(packed) + fixedLen + len(rdata)) {
		return false
	}
	r.buf = append(r.buf, packed...)
	r.appendBody(s, rrtype, ttl, rdata)
	return true
}

func (r *Reply) appendBody(s Section, rrtype uint16, ttl uint32, rdata []byte) {
	r.buf = append(appendFixed(r.buf, rrtype, ttl, len(rdata)), rdata...)
	r.counts[s]++
}

// appendFixed appends what stands between the owner and the data of a record of class IN.
func appendFixed(buf []byte, rrtype uint16, ttl uint32, dataLen int) []byte {
	return be.AppendUint16(be.AppendUint64(buf, uint64(rrtype)<<48|dns.ClassINET<<32|uint64(ttl)), uint16(dataLen))
}

// compress appends name, with a pointer for as much of it as ends the question too.
func (r *Reply) compress(dst, name []byte) []byte {
	asked := r.query.Name()
	for at := 0; name[at] != 0; at += 1 + int(name[at]) {
		if from := len(asked) - len(name[at:]); from >= 0 && string(asked[from:]) == string(name[at:]) {
			if at > 0 { // even an empty append is a call
				dst = append(dst, name[:at]...)
			}
			return be.AppendUint16(dst, pointerMark|uint16(HeaderLen+from))
		}
	}
	return append(dst, name...)
}

// AddTarget appends a record whose data is one name, such as a CNAME, and
// returns that name as the owner of further records.
func (r *Reply) AddTarget(s Section, owner Owner, rrtype uint16, ttl uint32, target []byte) (Owner, bool) {
	ok := r.Add(s, owner, rrtype, ttl, target)
	return Owner(len(r.buf) - len(target)), ok
}

// NameAt returns the spelling of an owner.
func (r *Reply) NameAt(owner Owner) []byte {
	name := r.buf[owner:]
	return name[:nameLen(name)]
}

// nameLen returns the length of the possibly compressed name that b starts with.
func nameLen[T ~string | []byte](b T) int {
	at := 0
	for b[at] != 0 {
		if b[at] > MaxLabel {
			return at + 2
		}
		at += 1 + int(b[at])
	}
	return at + 1
}

// SRVTargets yields the target of each SRV answer, so that glue can be added.
// They are spelled in full: RFC 2782 forbids compression there.
func (r *Reply) SRVTargets() iter.Seq[Owner] {
	return func(yield func(Owner) bool) {
		at := r.recordsStart()
		for range r.counts[Answer] {
			at += nameLen(r.buf[at:]) + fixedLen
			if be.Uint16(r.buf[at-fixedLen:]) == dns.TypeSRV && !yield(Owner(at+6)) {
				return
			}
			at += int(be.Uint16(r.buf[at-2:]))
		}
	}
}

// Finish completes the reply and returns its bytes.
func (r *Reply) Finish() []byte {
	if r.ttlCap.set {
		r.applyTTLCap()
	}
	q, buf, additional := r.query, r.buf, r.counts[Additional]
	if q.EDNS {
		additional++
		buf = be.AppendUint64(append(buf, 0), uint64(dns.TypeOPT)<<48|uint64(min(max(q.Size, MinUDP), MaxQuery))<<32|uint64(byte(r.Rcode>>4))<<24|uint64(bit(q.DO, FlagDO)))
		if r.nsid == "" {
			buf = be.AppendUint16(buf, uint16(len(r.explanation)))
		} else {
			buf = be.AppendUint16(be.AppendUint16(buf, uint16(4+len(r.nsid)+len(r.explanation))), dns.EDNS0NSID)
			buf = append(be.AppendUint16(buf, uint16(len(r.nsid))), r.nsid...)
		}
		if r.explanation != "" {
			buf = append(buf, r.explanation...)
		}
	}
	flags := FlagQR | uint16(q.Opcode)<<11 | uint16(r.Rcode&0xf) |
		bit(r.AA, FlagAA) | bit(r.truncated, FlagTC) | bit(r.RD, FlagRD) | bit(r.RA, FlagRA) | bit(r.AD, FlagAD) | bit(q.CD, FlagCD)
	be.PutUint64(buf, uint64(q.ID)<<48|uint64(flags)<<32|uint64(bit(q.nameLen > 0, 1))<<16|uint64(r.counts[Answer]))
	be.PutUint32(buf[8:], uint32(r.counts[Authority])<<16|uint32(additional))
	return buf
}

func bit(set bool, mask uint16) uint16 {
	if set {
		return mask
	}
	return 0
}

// RcodeName returns the name of a reply's code, or its number.
func RcodeName(rcode int) string {
	if rcode == dns.RcodeBadVers {
		return "BADVERS" // it shares its number with BADSIG
	}
	if name, ok := dns.RcodeToString[rcode]; ok {
		return name
	}
	return strconv.Itoa(rcode)
}
