package testdns

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/miekg/dns"
)

// RRs parses records in zone-file form. It panics at a bad one.
func RRs(records ...string) []dns.RR {
	var rrs []dns.RR
	for _, text := range records {
		rr, err := dns.NewRR(text)
		if err != nil || rr == nil {
			panic(fmt.Sprintf("bad record %q: %v", text, err))
		}
		rrs = append(rrs, rr)
	}
	return rrs
}

// Reply returns a reply to q with that code and those answers.
func (q *Query) Reply(rcode int, answers ...string) *dns.Msg {
	m := new(dns.Msg).SetRcode(q.Msg, rcode)
	m.RecursionAvailable, m.Answer = true, RRs(answers...)
	if opt := q.IsEdns0(); opt != nil {
		m.SetEdns0(1232, opt.Do())
	} else if rcode > 0xf {
		m.Rcode = dns.RcodeServerFailure // an extended code needs an OPT record
	}
	return m
}

// Deny returns NXDOMAIN or NODATA, by rcode, with an SOA that lets it be kept for ttl seconds.
func (q *Query) Deny(rcode, ttl int) *dns.Msg {
	m := q.Reply(rcode)
	m.Ns = RRs(fmt.Sprintf(". %d SOA ns.test. admin.test. 1 7200 1800 86400 %d", ttl, ttl))
	return m
}

// Silent never replies.
func Silent(*Query) *dns.Msg { return nil }

// Rcode replies with that code and no records.
func Rcode(rcode int) Handler {
	return func(q *Query) *dns.Msg { return q.Reply(rcode) }
}

// Address gives every name that one IPv4 address, and NODATA for other types.
func Address(ip string, ttl int) Handler {
	return func(q *Query) *dns.Msg {
		if q.Question[0].Qtype != dns.TypeA {
			return q.Deny(dns.RcodeSuccess, ttl)
		}
		return q.Reply(dns.RcodeSuccess, fmt.Sprintf("%s %d A %s", q.Name(), ttl, ip))
	}
}

// Zone answers from records as a resolver would: it follows CNAMEs, and denies
// with an SOA of 60 seconds.
func Zone(records ...string) Handler {
	byName := map[string][]dns.RR{}
	for _, rr := range RRs(records...) {
		name := dns.CanonicalName(rr.Header().Name)
		byName[name] = append(byName[name], rr)
	}
	return func(q *Query) *dns.Msg {
		m, name := q.Deny(dns.RcodeSuccess, 60), q.Name()
		for hop := 0; name != "" && hop < 16; hop++ {
			rrs := byName[name]
			if name = ""; rrs == nil {
				m.Rcode = dns.RcodeNameError
			}
			for _, rr := range rrs {
				if rr.Header().Rrtype == q.Question[0].Qtype {
					m.Answer, m.Ns = append(m.Answer, dns.Copy(rr)), nil
				} else if alias, ok := rr.(*dns.CNAME); ok {
					m.Answer, name = append(m.Answer, dns.Copy(rr)), dns.CanonicalName(alias.Target)
				}
			}
		}
		return m
	}
}

// Addresses returns n different A records for name.
func Addresses(name string, ttl, n int) []string {
	records := make([]string, n)
	for i := range records {
		records[i] = fmt.Sprintf("%s %d A 198.18.%d.%d", name, ttl, i>>8, i&0xff)
	}
	return records
}

// Gate holds back every query but the probes until open is closed.
func Gate(open <-chan struct{}, next Handler) Handler {
	return func(q *Query) *dns.Msg {
		if !q.IsProbe() {
			select {
			case <-open:
			case <-q.Done:
				return nil
			}
		}
		return next(q)
	}
}

// Delay holds back every query but the probes for d.
func Delay(d time.Duration, next Handler) Handler {
	return func(q *Query) *dns.Msg {
		if !q.IsProbe() {
			select {
			case <-time.After(d):
			case <-q.Done:
				return nil
			}
		}
		return next(q)
	}
}

// Relay passes each query on to a server of the test's, over UDP. That makes a loop.
func Relay(to netip.AddrPort) Handler {
	return func(q *Query) *dns.Msg {
		reply, err := dns.Exchange(q.Copy(), to.String())
		if err != nil {
			return nil
		}
		return reply
	}
}
