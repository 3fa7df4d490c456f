package wire

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/miekg/dns"
)

// Message sizes.
const (
	// MaxQuery is the longest query that any transport takes.
	MaxQuery = 4096
	// MinUDP is what every client accepts over UDP (RFC 1035 section 4.2.1).
	MinUDP = 512
	// MaxUDP is the most that an IPv4 datagram carries.
	MaxUDP = 65507
	// MaxMessage is the most that TCP's length prefix allows.
	MaxMessage = 65535
	// HeaderLen is the size of the header that every message starts with.
	HeaderLen = 12

	optLen = 11 // an OPT record without options
)

// Header bits.
const (
	FlagQR     = 1 << 15
	OpcodeMask = 0xf << 11
	FlagAA     = 1 << 10
	FlagTC     = 1 << 9
	FlagRD     = 1 << 8
	FlagRA     = 1 << 7
	FlagAD     = 1 << 5
	FlagCD     = 1 << 4

	FlagDO = 1 << 15 // in the OPT record
)

var be = binary.BigEndian

// Query is a parsed query. It holds no reference to the message, so a copy
// outlives the receive buffer.
type Query struct {
	ID          uint16
	Type, Class uint16
	Opcode      uint8
	RD, AD, CD  bool

	EDNS    bool
	DO      bool
	NSID    bool // the client asks who answers (RFC 5001)
	Version uint8
	Size    uint16 // the UDP size that the client stated
	// Options are the EDNS options that are meant for whoever answers, such as a subnet, in wire form.
	Options string

	// Client is who asks, which decides its subset of a set that is cut. Parse leaves it alone.
	Client netip.Addr

	nameLen        uint8
	lower, spelled [MaxName + 8]byte // a word fits at any offset
}

// Name returns the name asked, in lower case. It is empty when the message had
// no readable question.
func (q *Query) Name() []byte { return q.lower[:q.nameLen] }

// Spelled returns the name asked, in the client's letter case.
func (q *Query) Spelled() []byte { return q.spelled[:q.nameLen] }

// SetName replaces the name asked. The name is in wire form and not compressed.
func (q *Query) SetName(name []byte) {
	name = name[:min(len(name), MaxName)]
	q.nameLen = uint8(len(name))
	if len(name) < 8 {
		var word [8]byte
		copy(word[:], name)
		q.setWord(0, word[:])
		return
	}
	last := len(name) - 8
	for at := 0; at < last; at += 8 {
		q.setWord(uint8(at), name[at:])
	}
	q.setWord(uint8(last), name[last:])
}

func (q *Query) setWord(at uint8, from []byte) {
	word := binary.NativeEndian.Uint64(from)
	binary.NativeEndian.PutUint64(q.spelled[at:], word)
	binary.NativeEndian.PutUint64(q.lower[at:], lowerWord(word))
}

// lowerWord puts the ASCII letters among eight bytes in lower case.
func lowerWord(word uint64) uint64 { return word | capitals(word)>>2 }

// capitals sets the highest bit of each of eight bytes that is an ASCII capital, and no other.
func capitals(word uint64) uint64 {
	const each, high = 0x0101010101010101, 0x8080808080808080
	low := word &^ high // so that no sum carries into the next byte
	fromA, pastZ := low+each*(0x80-'A'), low+each*(0x7f-'Z')
	return fromA &^ pastZ &^ word & high
}

// UDPLimit returns the size of the largest datagram that the client accepts.
func (q *Query) UDPLimit() int { return min(max(int(q.Size), MinUDP), MaxUDP) }

// Parse reads msg. It returns false for a message that must get no reply, and
// otherwise a code: anything but NOERROR is the whole answer.
func (q *Query) Parse(msg []byte) (rcode int, reply bool) {
	if len(msg) < HeaderLen {
		return 0, false
	}
	flags := be.Uint16(msg[2:])
	if flags&FlagQR != 0 {
		return 0, false // replying to replies lets two servers be set on each other
	}
	q.ID, q.Opcode = be.Uint16(msg), uint8(flags&OpcodeMask>>11)
	q.RD, q.AD, q.CD = flags&FlagRD != 0, flags&FlagAD != 0, flags&FlagCD != 0

	read := msg[:min(len(msg), MaxQuery)]
	wellFormed := (q.parseUsual(read) || q.parseAny(read)) && len(msg) <= MaxQuery
	switch {
	case q.Opcode != dns.OpcodeQuery:
		return dns.RcodeNotImplemented, true
	case q.Version != 0:
		return dns.RcodeBadVers, true
	case !wellFormed:
		return dns.RcodeFormatError, true
	}
	return dns.RcodeSuccess, true
}

func (q *Query) forgetBody() {
	q.nameLen, q.Type, q.Class = 0, 0, 0
	q.EDNS, q.DO, q.NSID, q.Version, q.Size, q.Options = false, false, false, 0, 0, ""
}

// parseUsual takes what stub resolvers send: one uncompressed question and at
// most one OPT record. It declines everything else, well formed or not.
func (q *Query) parseUsual(msg []byte) bool {
	q.forgetBody()
	const oneQuestion = 1 << 48
	counts := be.Uint64(msg[4:])
	if counts&^1 != oneQuestion {
		return false
	}
	body := msg[HeaderLen:]
	end := 0
	for end < len(body) && body[end] != 0 {
		if body[end] > MaxLabel {
			return false
		}
		end += 1 + int(body[end])
	}
	end++
	if end > MaxName || end+4 > len(body) {
		return false
	}
	q.SetName(body[:end])
	q.Type, q.Class = be.Uint16(body[end:]), be.Uint16(body[end+2:])
	if counts == oneQuestion {
		return end+4 == len(body)
	}
	return q.parseOPT(body[end+4:])
}

func (q *Query) parseOPT(opt []byte) bool {
	if len(opt) < optLen || opt[0] != 0 || be.Uint16(opt[1:]) != dns.TypeOPT || int(be.Uint16(opt[9:])) != len(opt)-optLen {
		return false
	}
	q.EDNS, q.Size, q.Version, q.DO = true, be.Uint16(opt[3:]), opt[6], be.Uint16(opt[7:])&FlagDO != 0
	for options := opt[optLen:]; len(options) > 0; {
		if len(options) < 4 || 4+int(be.Uint16(options[2:])) > len(options) {
			return false
		}
		switch be.Uint16(options) {
		case dns.EDNS0NSID:
			q.NSID = true
		case dns.EDNS0COOKIE, dns.EDNS0PADDING:
		default:
			return false // it may have a structure to check
		}
		options = options[4+int(be.Uint16(options[2:])):]
	}
	return true
}

// parseAny takes the unusual. Of a message that it refuses it keeps the question, by which
// the client knows the reply, and the OPT record: a FORMERR without one would say that we
// know no EDNS (RFC 6891 section 7).
func (q *Query) parseAny(msg []byte) bool {
	q.forgetBody()
	// The counts come first, so that a message cannot make us allocate at will.
	questions, answers, authority, additional := be.Uint16(msg[4:]), be.Uint16(msg[6:]), be.Uint16(msg[8:]), be.Uint16(msg[10:])
	asks := questions == 1 && q.parseQuestion(msg)
	if questions > 2 || answers > 1 || authority > 1 || additional > 2 {
		return false
	}
	m, err := Unpack(msg)
	wellFormed := err == nil && asks
	for _, rr := range m.Extra {
		if h := rr.Header(); h.Rrtype == dns.TypeOPT {
			wellFormed = wellFormed && !q.EDNS && h.Name == "." // RFC 6891 section 6.1.1
			q.EDNS, q.Size, q.Version, q.DO = true, h.Class, uint8(h.Ttl>>16), h.Ttl&FlagDO != 0
		}
	}
	if !wellFormed {
		return false
	}
	if opt := m.IsEdns0(); opt != nil {
		q.NSID = slices.ContainsFunc(opt.Option, func(option dns.EDNS0) bool { return option.Option() == dns.EDNS0NSID })
		q.Options = endToEnd(opt)
	}
	return true
}

// maxOptions bounds what a query's options add to a cache entry. A subnet takes 24 bytes.
const maxOptions = 256

// endToEnd packs the options that do not concern one hop alone.
func endToEnd(opt *dns.OPT) string {
	opt.Option = slices.DeleteFunc(opt.Option, func(option dns.EDNS0) bool {
		return slices.Contains([]uint16{dns.EDNS0NSID, dns.EDNS0COOKIE, dns.EDNS0PADDING, dns.EDNS0TCPKEEPALIVE}, option.Option())
	})
	var buf [optLen + maxOptions]byte
	end, err := dns.PackRR(opt, buf[:], 0, nil, false)
	if err != nil {
		return ""
	}
	return string(buf[optLen:end])
}

// parseQuestion reads the first question, whose name may be compressed.
func (q *Query) parseQuestion(msg []byte) bool {
	r := reader{msg: msg, at: HeaderLen}
	text, fields, err := r.head(4)
	if err != nil {
		return false
	}
	var name [MaxName]byte
	n, err := dns.PackDomainName(text, name[:], 0, nil, false)
	if err != nil {
		return false
	}
	q.SetName(name[:n])
	q.Type, q.Class = be.Uint16(fields), be.Uint16(fields[2:])
	return true
}
