package diff

import (
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
)

// answer is what a server said, as far as it is compared.
type answer struct {
	rcode   int
	records []record // sorted
	// partial means that not even TCP had room for all records.
	partial bool
	// ttl is the lowest of the records'.
	ttl uint32
	// refresh is that field of an SOA, by which kube-dns is known.
	refresh uint32
	// from is the address that asked.
	from netip.Addr
	// err is why there was no reply.
	err error
	// logged means that the code is from a log, which has no records.
	logged bool
}

// record is a record without its TTL, in lower case but for a TXT's data. An SRV's data is its port and target.
type record struct{ owner, rrtype, data string }

func newAnswer(reply *dns.Msg) answer {
	a := answer{rcode: reply.Rcode, partial: reply.Truncated, ttl: math.MaxUint32}
	for _, rr := range reply.Answer {
		data := strings.ToLower(strings.TrimPrefix(rr.String(), rr.Header().String()))
		switch rr := rr.(type) {
		case *dns.SRV:
			data = fmt.Sprint(rr.Port, " ", strings.ToLower(rr.Target))
		case *dns.SOA:
			data, a.refresh = strings.ToLower(rr.Ns), rr.Refresh
		case *dns.TXT:
			data = strings.TrimPrefix(rr.String(), rr.Header().String())
		case *dns.RFC3597: // its text has another header, with the TTL
			data = rr.Rdata
		}
		a.ttl = min(a.ttl, rr.Header().Ttl)
		a.records = append(a.records, record{strings.ToLower(rr.Header().Name), dns.Type(rr.Header().Rrtype).String(), data})
	}
	slices.SortFunc(a.records, compareRecords)
	a.records = slices.Compact(a.records)
	return a
}

func compareRecords(a, b record) int {
	return slices.Compare([]string{a.rrtype, a.data, a.owner}, []string{b.rrtype, b.data, b.owner})
}

// equals reports whether a client would get the same from both.
func (a answer) equals(other answer) bool {
	switch {
	case a.fails() || other.fails():
		return a.fails() && other.fails()
	case a.partial && other.partial: // each has its own choice of records
		return a.rcode == other.rcode
	}
	return a.rcode == other.rcode && slices.Equal(a.records, other.records)
}

// fails reports whether there was no reply, or SERVFAIL. Behind a dead upstream, which of the two a client sees depends on its timeout.
func (a answer) fails() bool { return a.err != nil || a.rcode == dns.RcodeServerFailure }

// denies reports whether the answer is NXDOMAIN or NODATA.
func (a answer) denies() bool {
	return a.err == nil && len(a.records) == 0 && (a.rcode == dns.RcodeSuccess || a.rcode == dns.RcodeNameError)
}

func (a answer) has(is func(record) bool) bool { return slices.ContainsFunc(a.records, is) }

func (a answer) contains(r record) bool {
	_, found := slices.BinarySearchFunc(a.records, r, compareRecords)
	return found
}

// holds reports whether the answer has all of the other's records.
func (a answer) holds(other answer) bool {
	return !other.has(func(r record) bool { return !a.contains(r) })
}

// only returns the answer with some of its records.
func (a answer) only(is func(record) bool) answer {
	a.records = slices.DeleteFunc(slices.Clone(a.records), func(r record) bool { return !is(r) })
	return a
}

// String returns the code, or the first few records. Names are escaped.
func (a answer) String() string {
	const shown = 4
	switch {
	case a.err != nil:
		return "no reply"
	case a.logged:
		return wire.RcodeName(a.rcode) + ", in the log"
	case len(a.records) == 0 && a.rcode == dns.RcodeSuccess:
		return "NODATA"
	}
	var parts []string
	if a.rcode != dns.RcodeSuccess {
		parts = append(parts, wire.RcodeName(a.rcode))
	}
	for _, r := range a.records[:min(len(a.records), shown)] {
		parts = append(parts, r.rrtype+" "+r.data)
	}
	if len(a.records) > shown {
		parts = append(parts, fmt.Sprintf("and %d more", len(a.records)-shown))
	}
	return strings.Join(parts, ", ")
}
