package diff

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/zone"
)

// Answer is what a server said, as far as it is compared.
type Answer struct {
	Rcode   int
	Records []Record // sorted
	// Partial means that not even TCP had room for all records.
	Partial bool
	// Refresh is that field of an SOA, by which kube-dns is known.
	Refresh uint32
	Err     error
}

// Record is a record without its TTL, in lower case. An SRV's data is its port and target.
type Record struct{ Owner, Type, Data string }

func ask(ctx context.Context, server netip.AddrPort, q zone.Question) Answer {
	query := new(dns.Msg).SetQuestion(q.Name.String(), q.Type).SetEdns0(1232, false)
	var reply *dns.Msg
	var err error
	for _, network := range []string{"udp", "udp", "tcp"} {
		if err == nil && reply != nil && (network == "udp" || !reply.Truncated) {
			continue
		}
		reply, _, err = (&dns.Client{Net: network, Timeout: 3 * time.Second}).ExchangeContext(ctx, query, server.String())
	}
	if err != nil {
		return Answer{Err: err}
	}
	a := Answer{Rcode: reply.Rcode, Partial: reply.Truncated}
	for _, rr := range reply.Answer {
		data := strings.TrimPrefix(rr.String(), rr.Header().String())
		switch rr := rr.(type) {
		case *dns.SRV:
			data = fmt.Sprint(rr.Port, " ", rr.Target)
		case *dns.SOA:
			data, a.Refresh = rr.Ns, rr.Refresh
		}
		a.Records = append(a.Records, Record{strings.ToLower(rr.Header().Name), dns.Type(rr.Header().Rrtype).String(), strings.ToLower(data)})
	}
	slices.SortFunc(a.Records, func(a, b Record) int { return strings.Compare(a.Type+" "+a.Data, b.Type+" "+b.Data) })
	a.Records = slices.Compact(a.Records)
	return a
}

// denies reports whether the answer is NXDOMAIN or NODATA.
func (a Answer) denies() bool {
	return a.Err == nil && len(a.Records) == 0 && (a.Rcode == dns.RcodeSuccess || a.Rcode == dns.RcodeNameError)
}

// holds reports whether the answer has all of the other's records.
func (a Answer) holds(other Answer) bool {
	return !slices.ContainsFunc(other.Records, func(r Record) bool { return !slices.Contains(a.Records, r) })
}

// String returns the code, or the first few records. Names are escaped.
func (a Answer) String() string {
	const shown = 4
	switch {
	case a.Err != nil:
		return "no reply"
	case len(a.Records) == 0 && a.Rcode == dns.RcodeSuccess:
		return "NODATA"
	}
	var parts []string
	if a.Rcode != dns.RcodeSuccess {
		parts = append(parts, dns.RcodeToString[a.Rcode])
	}
	for _, r := range a.Records[:min(len(a.Records), shown)] {
		parts = append(parts, r.Type+" "+r.Data)
	}
	if len(a.Records) > shown {
		parts = append(parts, fmt.Sprintf("and %d more", len(a.Records)-shown))
	}
	return strings.Join(parts, ", ")
}
