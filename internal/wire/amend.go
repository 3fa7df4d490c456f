package wire

import (
	"iter"
	"strings"

	"github.com/miekg/dns"
)

// Explanation is an extended error (RFC 8914) as an EDNS option. The zero value is none.
type Explanation string

// NewExplanation packs an extended error, whose text must be UTF-8 (section 2).
func NewExplanation(code uint16, text string) Explanation {
	text = strings.ToValidUTF8(text, "\uFFFD")
	option := be.AppendUint16(be.AppendUint16(nil, dns.EDNS0EDE), uint16(2+len(text)))
	return Explanation(append(be.AppendUint16(option, code), text...))
}

// Explain puts an extended error into the reply, if the client speaks EDNS. It comes after the records,
// since it is the first to be left out, which truncates the reply (RFC 8914 section 3).
func (r *Reply) Explain(why Explanation) {
	if r.cause == "" {
		r.cause = why
	}
	if r.query.EDNS && r.explanation == "" && why != "" && r.fits(len(why)) {
		r.explanation = why
		r.room -= len(why)
	}
}

// Explanation returns what [Reply.Explain] has put in.
func (r *Reply) Explanation() Explanation { return r.explanation }

// Cause returns the text of the first extended error, even if the client was not sent it.
func (r *Reply) Cause() string {
	const beforeText = 6 // the option's code and length, and the error's code
	return string(r.cause[min(len(r.cause), beforeText):])
}

// Truncate marks the reply as lacking records. It takes no more.
func (r *Reply) Truncate() { r.truncated = true }

// skip returns the offset n records after another, and whether one of them has the type.
func (r *Reply) skip(at int, n uint16, rrtype uint16) (end int, found bool) {
	for range n {
		at += nameLen(r.buf[at:]) + fixedLen
		found = found || be.Uint16(r.buf[at-fixedLen:]) == rrtype
		at += int(be.Uint16(r.buf[at-2:]))
	}
	return at, found
}

// HasAnswer reports whether one of the answers has a type.
func (r *Reply) HasAnswer(rrtype uint16) bool {
	_, found := r.skip(r.recordsStart(), r.counts[Answer], rrtype)
	return found
}

// Denies reports whether the reply is NXDOMAIN, or has an SOA in place of answers.
func (r *Reply) Denies() bool {
	if r.Rcode != dns.RcodeSuccess || r.counts[Answer] > 0 {
		return r.Rcode == dns.RcodeNameError
	}
	_, hasSOA := r.skip(r.recordsStart(), r.counts[Authority], dns.TypeSOA)
	return hasSOA
}

// Minimize takes back all but the answers, unless the reply is a failure, a denial or a referral.
func (r *Reply) Minimize() {
	if r.Rcode != dns.RcodeSuccess || r.counts[Authority]+r.counts[Additional] == 0 {
		return
	}
	end, _ := r.skip(r.recordsStart(), r.counts[Answer], dns.TypeNone)
	if _, hasSOA := r.skip(end, r.counts[Authority], dns.TypeSOA); hasSOA || r.counts[Answer] == 0 && r.counts[Authority] > 0 {
		return
	}
	r.buf, r.counts, r.truncated = r.buf[:end], [3]uint16{Answer: r.counts[Answer]}, false
}

// ttlCap is what [Reply.CapTTLs] has asked for.
type ttlCap struct {
	success, denial uint32
	from            uint16
	set             bool
}

// CapTTLs has [Reply.Finish] give one TTL to all records after the first few answers: the least among
// them, and at most the cap for that kind of reply. Of several calls, the first start and the lowest caps count.
func (r *Reply) CapTTLs(answers int, success, denial uint32) {
	if !r.ttlCap.set {
		r.ttlCap = ttlCap{success, denial, uint16(answers), true}
	}
	r.ttlCap.success, r.ttlCap.denial = min(r.ttlCap.success, success), min(r.ttlCap.denial, denial)
}

// inconclusiveTTL is what CoreDNS's cache gives a referral, and a CNAME whose target is missing.
const inconclusiveTTL = 5

func (r *Reply) applyTTLCap() {
	from := min(r.ttlCap.from, r.counts[Answer])
	start, _ := r.skip(r.recordsStart(), from, dns.TypeNone)
	authority, _ := r.skip(start, r.counts[Answer]-from, dns.TypeNone)
	ttl := r.ttlCap.success
	_, hasSOA := r.skip(authority, r.counts[Authority], dns.TypeSOA)
	switch hasAnswers := authority > start; {
	case r.Rcode == dns.RcodeNameError && hasAnswers, r.Rcode == dns.RcodeSuccess && !hasAnswers && !hasSOA && r.counts[Authority] > 0:
		ttl = min(ttl, inconclusiveTTL)
	case r.Rcode == dns.RcodeNameError || hasSOA:
		ttl = r.ttlCap.denial
	}
	for field := range r.ttlFields(start) {
		ttl = min(ttl, be.Uint32(field))
	}
	for field := range r.ttlFields(start) {
		be.PutUint32(field, ttl)
	}
}

// ttlFields yields the TTL of each record from an offset on.
func (r *Reply) ttlFields(at int) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for ; at < len(r.buf); at += int(be.Uint16(r.buf[at-2:])) {
			at += nameLen(r.buf[at:]) + fixedLen
			if !yield(r.buf[at-6 : at-2]) {
				return
			}
		}
	}
}
