package forward

import (
	"errors"
	"fmt"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
)

const (
	// ednsSize fits the least MTU of IPv6, so replies are not fragmented (RFC 9715).
	ednsSize = 1232
	// maxDatagram is the longest reply that is taken over UDP.
	maxDatagram = 4096
	// briefTTL is for a reply that has nothing to take a TTL from.
	briefTTL = 5
)

// query is a message for an upstream.
type query struct {
	question string // in wire form, with type and class
	options  string // of EDNS
	flags    uint16
	size     uint16 // the UDP size to state; zero is no EDNS
	do       bool
	marked   bool // see loop.go
}

// queryFor returns the query for a cache key. With EDNS it sets AD in order to learn that
// bit (RFC 6840 section 5.7). Without, it adds that only for a client or a cache that wants it.
func queryFor(key string, how queryStyle) query {
	end := keyQuestion + len(keyName(key)) + 4
	q := query{question: key[keyQuestion:end], options: key[end:], do: key[keyFlags]&keyDO != 0}
	if key[keyFlags]&keyNoRecursion == 0 {
		q.flags |= wire.FlagRD
	}
	if key[keyFlags]&keyCD != 0 {
		q.flags |= wire.FlagCD
	}
	if how.edns {
		q.size = ednsSize
	}
	if how.ad {
		q.flags |= wire.FlagAD
	}
	return q
}

func probeQuery(name wire.Name, qtype uint16, recurse bool) query {
	q := query{question: string(be.AppendUint16(be.AppendUint16([]byte(name), qtype), dns.ClassINET))}
	if recurse {
		q.flags = wire.FlagRD
	}
	return q
}

func (q *query) append(dst []byte, id uint16) []byte {
	dst = be.AppendUint16(be.AppendUint16(dst, id), q.flags)
	dst = append(dst, 0, 1, 0, 0, 0, 0, 0, byte(min(q.size, 1)))
	start := len(dst)
	if dst = append(dst, q.question...); q.marked {
		mark(dst[start : len(dst)-4])
	}
	if q.size == 0 {
		return dst
	}
	dst = be.AppendUint16(be.AppendUint16(append(dst, 0), dns.TypeOPT), q.size)
	var flags uint32
	if q.do {
		flags = wire.FlagDO
	}
	dst = be.AppendUint16(be.AppendUint32(dst, flags), uint16(len(q.options)))
	return append(dst, q.options...)
}

// reply is an upstream's message.
type reply struct {
	answer
	// code is the whole response code, which the answer may not hold.
	code int
	edns bool
	// incomplete is set if TCP may have more: the message is truncated, or lacks records that it counts.
	incomplete bool
}

var (
	errMismatch = errors.New("the message is no reply to the query")
	errUnusable = errors.New("the reply is unusable")
)

// parseReply reads a message that has the query's id. It changes msg, and the result does not refer to it.
func parseReply(question string, msg []byte) (*reply, error) {
	flags := be.Uint16(msg[2:])
	if flags&(wire.FlagQR|wire.OpcodeMask) != wire.FlagQR {
		return nil, errMismatch
	}
	body := msg[wire.HeaderLen:]
	// Servers reject a query, or truncate their reply, with a bare header. Without a question it is never cached.
	switch rcode, bare := int(flags&0xf), be.Uint16(msg[4:]) == 0 || len(body) == 0; {
	case bare && isFailure(rcode):
		return &reply{answer: answer{flags: flags &^ wire.FlagTC, kind: rejection}, code: rcode}, nil
	case bare && flags&wire.FlagTC != 0:
		return &reply{answer: answer{flags: flags, kind: withoutSOA}, code: rcode, incomplete: true}, nil
	}
	if be.Uint16(msg[4:]) != 1 || len(body) < len(question) {
		return nil, errMismatch
	}
	// In place, since the records' names point here.
	if wire.AppendLower(body[:0], body[:len(question)-4]); string(body[:len(question)]) != question {
		return nil, errMismatch
	}
	response, err := wire.ReadResponse(msg, question)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errUnusable, err)
	}
	r := &reply{code: response.Rcode, edns: response.EDNS}
	if r.flags = flags; response.Cut {
		r.flags |= wire.FlagTC
	}
	r.incomplete = r.has(wire.FlagTC) || response.Short
	r.take(&response)
	return r, nil
}

func isFailure(rcode int) bool { return rcode != dns.RcodeSuccess && rcode != dns.RcodeNameError }

// take gives the answer its records, and says what kind they make it.
func (a *answer) take(response *wire.Response) {
	a.records, a.ttl = response.Records, response.TTL
	empty := response.Rcode == dns.RcodeSuccess && a.records.Count(wire.Answer) == 0
	switch {
	case response.Rcode == dns.RcodeServerFailure:
		a.kind, a.records = failure, wire.Records{}
	case isFailure(response.Rcode):
		a.kind, a.records = rejection, wire.Records{}
	case response.HasData && response.Rcode == dns.RcodeSuccess:
		a.kind = success
	case response.Rcode == dns.RcodeNameError && a.records.Count(wire.Answer) > 0:
		// CoreDNS does not keep this either, so a CNAME works as soon as its target exists.
		a.kind, a.ttl = withoutSOA, min(a.ttl, briefTTL)
	case response.HasSOA:
		a.kind = denial
	case empty && response.HasNS && !a.has(wire.FlagAA|wire.FlagRA):
		a.kind, a.ttl = referral, min(a.ttl, briefTTL)
	case empty:
		a.kind, a.ttl = denial, min(a.ttl, briefTTL)
	default:
		a.kind = withoutSOA
	}
}

// refusesEDNS reports whether a reply to a query with EDNS may be about that alone.
// RFC 6891 (section 7) asks for FORMERR, but servers use every code.
func (r *reply) refusesEDNS() bool {
	return r.code == dns.RcodeFormatError || r.code == dns.RcodeNotImplemented || r.code > 0xf || isFailure(r.code) && !r.edns
}
