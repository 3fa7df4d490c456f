package wire

import (
	"errors"
	"fmt"
	"hash/maphash"
	"math"
	"sync"

	"github.com/miekg/dns"
)

// Response is what an upstream said, with its records ready to be appended to replies.
type Response struct {
	Records Records
	// Rcode includes the upper bits from the OPT record.
	Rcode int
	// EDNS is set if it had an OPT record.
	EDNS bool
	// Cut is set if it ends within a record, and Short if it ends between two,
	// before the answers and authority that its header counts. The whole records are kept.
	Cut, Short bool
	// HasData is set if an answer has the type asked. HasSOA and HasNS are about the authority section.
	HasData, HasSOA, HasNS bool
	// TTL is the least of any record and of an authority SOA's minimum (RFC 2308 section 5).
	// It is the highest possible if there is no record.
	TTL uint32
}

const maxPacked = 2 * MaxMessage

var (
	errBadName  = errors.New("a name is malformed")
	errBadData  = errors.New("a record's data is malformed")
	errTooLarge = fmt.Errorf("its records take more than %d KiB when packed again", maxPacked>>10+1)
)

// ReadResponse reads a message whose one question is not compressed, and is in lower case.
// The result does not refer to msg.
//
// It only moves names: all other data passes byte for byte (RFC 3597). OPT and TSIG
// records belong to one exchange, and are left out.
func ReadResponse(msg []byte, question string) (Response, error) {
	p := repackers.Get().(*repacker)
	defer repackers.Put(p)
	p.reset(question[:len(question)-4])
	qtype := be.Uint16(msg[HeaderLen+len(question)-4:])
	r := Response{Rcode: int(msg[3] & 0xf), TTL: math.MaxUint32}
	at := HeaderLen + len(question)
	for section := Answer; section <= Additional && !r.Cut; section++ {
		for range be.Uint16(msg[6+2*section:]) {
			if at == len(msg) {
				r.Short = r.Short || section != Additional
				break
			}
			record, err := p.record(msg, at)
			if r.Cut = errors.Is(err, errCut); r.Cut {
				break
			}
			if err != nil {
				return Response{}, err
			}
			r.note(section, record, qtype)
			at = record.end
		}
	}
	r.Records.data = string(p.out)
	return r, r.Records.scan()
}

// recordHead is what a Response needs to know of one record.
type recordHead struct {
	rrtype uint16
	ttl    uint32
	data   []byte
	end    int // in the message
}

func (r *Response) note(section Section, record recordHead, qtype uint16) {
	switch record.rrtype {
	case dns.TypeOPT:
		r.EDNS, r.Rcode = true, r.Rcode&0xf|int(record.ttl>>24)<<4
		return
	case dns.TypeTSIG:
		return
	}
	r.Records.counts[section]++
	r.TTL = min(r.TTL, record.ttl)
	switch {
	case section == Answer:
		r.HasData = r.HasData || record.rrtype == qtype || qtype == dns.TypeANY
	case section == Authority && record.rrtype == dns.TypeNS:
		r.HasNS = true
	case section == Authority && record.rrtype == dns.TypeSOA && len(record.data) >= 4:
		r.HasSOA, r.TTL = true, min(r.TTL, be.Uint32(record.data[len(record.data)-4:]))
	}
}

// repacker copies records from a message into the form of [Records].
type repacker struct {
	out      []byte
	question string
	// names has the offset of each name that was written, by its hash. The seed is secret.
	names map[uint64]uint16
	seed  maphash.Seed
	name  [MaxName]byte
}

var repackers = sync.Pool{New: func() any { return &repacker{names: map[uint64]uint16{}, seed: maphash.MakeSeed()} }}

func (p *repacker) reset(question string) {
	p.out, p.question = p.out[:0], question
	clear(p.names)
}

// record appends the record at an offset. After errCut nothing was appended.
func (p *repacker) record(msg []byte, at int) (head recordHead, err error) {
	owner, at, err := expandName(p.name[:0], msg, at)
	if err != nil {
		return head, err
	}
	if at+fixedLen > len(msg) {
		return head, errCut
	}
	fixed := msg[at : at+fixedLen]
	at += fixedLen
	head = recordHead{rrtype: be.Uint16(fixed), ttl: be.Uint32(fixed[4:]), end: at + int(be.Uint16(fixed[8:]))}
	if head.end > len(msg) {
		return head, errCut
	}
	if head.data = msg[at:head.end]; head.rrtype == dns.TypeOPT || head.rrtype == dns.TypeTSIG {
		return head, nil
	}
	p.appendName(AppendLower(owner[:0], owner), true) // in lower case it points at the question
	p.out = append(p.out, fixed...)
	start := len(p.out)
	if err := p.appendData(msg[:head.end], at, head.rrtype); err != nil {
		return head, err
	}
	if len(p.out) > maxPacked || len(p.out)-start > math.MaxUint16 {
		return head, errTooLarge
	}
	be.PutUint16(p.out[start-2:], uint16(len(p.out)-start))
	return head, nil
}

// appendData appends the data that runs from an offset to the end of msg.
func (p *repacker) appendData(msg []byte, at int, rrtype uint16) error {
	skip, names := compressedNames(rrtype)
	compress := names > 0
	if !compress {
		skip, names = expandedNames(rrtype, msg[at:])
	}
	if at+skip > len(msg) {
		return errBadData
	}
	p.out = append(p.out, msg[at:at+skip]...)
	at += skip
	for range names {
		name, end, err := expandName(p.name[:0], msg, at)
		if err != nil {
			return errBadData
		}
		p.appendName(name, compress)
		at = end
	}
	p.out = append(p.out, msg[at:]...)
	return nil
}

// expandedNames says where a type's data holds names that some servers compress, and that
// must be written in full (RFC 3597 section 4).
func expandedNames(rrtype uint16, data []byte) (skip, names int) {
	switch rrtype {
	case dns.TypeDNAME, dns.TypeNSEC, dns.TypeNXT:
		return 0, 1
	case dns.TypeRP:
		return 0, 2
	case dns.TypeAFSDB, dns.TypeRT, dns.TypeKX, dns.TypeSVCB, dns.TypeHTTPS:
		return 2, 1
	case dns.TypePX:
		return 2, 2
	case dns.TypeSRV:
		return 6, 1
	case dns.TypeSIG, dns.TypeRRSIG:
		return 18, 1
	case dns.TypeNAPTR:
		skip = 4
		for texts := 3; texts > 0 && skip < len(data); texts-- {
			skip += 1 + int(data[skip])
		}
		return skip, 1
	}
	return 0, 0
}

// appendName writes a name, with a pointer to the question or to an earlier name if it may.
func (p *repacker) appendName(name []byte, compress bool) {
	for name[0] != 0 {
		if from := len(p.question) - len(name); compress && from >= 0 && p.question[from:] == string(name) {
			p.out = be.AppendUint16(p.out, pointerMark|uint16(HeaderLen+from))
			return
		}
		hash := maphash.Bytes(p.seed, name)
		earlier, known := p.names[hash]
		if known && compress {
			p.out = be.AppendUint16(p.out, pointerMark|earlier)
			return
		}
		if at := recordsBase + len(p.out); !known && at <= maxPointer {
			p.names[hash] = uint16(at)
		}
		p.out = append(p.out, name[:1+name[0]]...)
		name = name[1+name[0]:]
	}
	p.out = append(p.out, 0)
}

// expandName appends the name at an offset, and returns the offset behind it.
func expandName(dst, msg []byte, at int) (name []byte, end int, err error) {
	for pointers := 0; at < len(msg); {
		switch size := int(msg[at]); {
		case size >= pointerMark>>8 && at+2 <= len(msg):
			if pointers++; pointers == 1 {
				end = at + 2
			}
			if at = int(be.Uint16(msg[at:]) & maxPointer); pointers > MaxName/2 {
				return nil, 0, errBadName
			}
		case size >= pointerMark>>8 || size <= MaxLabel && at+1+size > len(msg):
			return nil, 0, errCut
		case size > MaxLabel || len(dst)+1+size > MaxName:
			return nil, 0, errBadName
		default:
			dst = append(dst, msg[at:at+1+size]...)
			if at += 1 + size; size > 0 {
				continue
			}
			if pointers == 0 {
				end = at
			}
			return dst, end, nil
		}
	}
	return nil, 0, errCut
}
