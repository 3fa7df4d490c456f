package conformance

import (
	"net"
	"regexp"
	"slices"
	"strings"

	"github.com/miekg/dns"
)

// catch names a fault and the checks that must catch it.
type catch struct {
	name   string
	checks string // a pattern for the start of an ID
	fault  fault
}

// catches holds a fault for every check. Each leaves alone what its checks take as given.
func catches(s *suite) []catch {
	edit := func(name, checks string, edit func(q, m *dns.Msg)) catch {
		return catch{name, checks, fault{edit: edit}}
	}
	return []catch{
		edit("wrong addresses", `setup/|mcs/(cluster-set-ip/address|headless/(addresses|hostname|two-label)|local/same-name)|spec/2.3.1/(address|dual-stack|node-port|namespaces)|spec/2.4.1/(addresses|hostname|dual-stack)|`+
			`spec/2.1/tolerate|spec/2.5/target|e2e/(01|05|09|15|22)|extras/(srv/address|member/(conditions|no-ports)|external-name/chain)`,
			func(_, m *dns.Msg) { spoilAddresses(m.Answer) }),
		edit("one record of many", `spec/2.4.1/shared|spec/2.4.2/srv|e2e/06|extras/srv/(service|headless|member)|wire/size/tcp|mcs/headless/(bare-)?srv`,
			func(_, m *dns.Msg) { m.Answer = m.Answer[:min(1, len(m.Answer))] }),
		edit("a record twice", `extras/member/in-two-slices|mcs/cluster-set-ip/bare-srv`, func(q, m *dns.Msg) {
			if len(m.Answer) > 1 || len(m.Answer) > 0 && q.Question[0].Qtype == dns.TypeSRV {
				m.Answer = append(m.Answer, m.Answer[0])
			}
		}),
		edit("a wildcard", `spec/2.1/ready|spec/2.[34].2/unnamed-port|spec/2.4.1/(no-endpoints|none-ready)|e2e/(03|07|13|14)|`+
			`extras/(srv/wrong|member/one-name|zone/(namespaces|no-wildcards)|external-name/nothing|pod-name)|wire/negative/no-name$|mcs/local/no`, invent),
		edit("an endless cache", `spec/2.3.1/(created|deleted)|spec/2.4.1/changed|e2e/10|mcs/(cluster-set-ip/deleted|headless/none-ready)`, endlessCache()),
		edit("case-sensitive names", `spec/2.1/case`, denyIf(func(name string) bool { return name != strings.ToLower(name) })),
		edit("no assigned names", `spec/2.(1|4.3)/assigned|extras/member/(dashed-name|of-cluster-ip)`,
			denyIf(regexp.MustCompile(`^[0-9a-f]+(-[0-9a-f]*){3,}\.`).MatchString)),
		edit("an old schema", `spec/2.2/`, each(func(rr *dns.TXT) { rr.Txt = []string{"1.0.1"} })),
		edit("another schema", `mcs/version`, each(func(rr *dns.TXT) { rr.Txt = []string{"2.0.0"} })),
		edit("an address for a cluster", `mcs/headless/no-cluster-name`, inventForEmpty),
		edit("wrong ports", `spec/2.3.2/(srv|service-port)|mcs/cluster-set-ip/srv`, each(func(rr *dns.SRV) { rr.Port = 8080 })),
		edit("wrong PTRs", `spec/2.[34].3/ptr|extras/member/dashed-ptr`, each(func(rr *dns.PTR) { rr.Ptr = "x" + rr.Ptr })),
		edit("wrong CNAMEs", `spec/2.5/(cname|outside)`, each(func(rr *dns.CNAME) { rr.Target += "test." })),
		edit("wrong glue", `spec/2.[34].2/additional`, func(_, m *dns.Msg) { spoilAddresses(m.Extra) }),
		edit("no IPv6 glue", `extras/srv/glue`, func(_, m *dns.Msg) { m.Extra = without(m.Extra, dns.TypeAAAA) }),
		edit("PTRs for the unready", `extras/member/unready-ptr`, forge(s.shared.peers[s.cluster.primary()].below("sick"))),
		edit("forged PTRs", `hijack/`, forge(strings.ToUpper(s.inZone("forged.x."+s.other+".svc")))),
		edit("an empty apex", `extras/zone/(soa|ns)`, func(_, m *dns.Msg) { m.Answer = nil }),
		edit("no AA", `extras/zone/authoritative`, func(_, m *dns.Msg) { m.Authoritative = false }),
		edit("empty truncation", `extras/zone/partial`, func(_, m *dns.Msg) {
			if m.Truncated {
				m.Answer = nil
			}
		}),

		edit("RD always", `wire/header/flags`, func(_, m *dns.Msg) { m.RecursionDesired = true }),
		edit("a lower-case question", `wire/header/question`, func(_, m *dns.Msg) { m.Question[0].Name = strings.ToLower(m.Question[0].Name) }),
		edit("mixed TTLs", `wire/records/one-ttl`, func(_, m *dns.Msg) {
			for i, rr := range m.Answer {
				rr.Header().Ttl += uint32(i)
			}
		}),
		edit("compressed targets", `wire/records/srv-target`, func(_, m *dns.Msg) {
			for i, rr := range m.Answer {
				if rr.Header().Rrtype == dns.TypeSRV {
					m.Answer[i] = &dns.RFC3597{Hdr: *rr.Header(), Rdata: "000000640050" + "c00c"}
				}
			}
		}),
		edit("NXDOMAIN for NODATA", `wire/negative/(no-data|empty)`, func(_, m *dns.Msg) {
			if len(m.Answer) == 0 {
				m.Rcode = dns.RcodeNameError
			}
		}),
		edit("no SOA", `wire/negative/soa`, func(_, m *dns.Msg) { m.Ns = nil }),
		edit("SERVFAIL for denials", likeCoreDNS, func(_, m *dns.Msg) {
			if len(m.Answer) == 0 {
				m.Rcode = dns.RcodeServerFailure
			}
		}),
		edit("an address for a loop", `wire/cname/loop`, inventForEmpty),
		edit("always NOERROR", `wire/(edns/version|odd/(opcode|two-questions|cut-short))`, func(_, m *dns.Msg) { m.Rcode = dns.RcodeSuccess }),
		edit("a fixed OPT", `wire/edns/(absent|present)`, func(_, m *dns.Msg) {
			m.Extra = without(m.Extra, dns.TypeOPT)
			m.SetEdns0(usualSize, false)
		}),
		edit("an echoed OPT", `wire/edns/unknown-option`, func(q, m *dns.Msg) { m.Extra = q.Extra }),
		edit("no TC", `wire/size/plain`, func(_, m *dns.Msg) { m.Truncated = false }),
		edit("oversized replies", `wire/size/edns`, func(_, m *dns.Msg) {
			if m.Truncated {
				m.Answer = append(m.Answer, m.Answer...)
			}
		}),
		edit("tiny sizes honoured", `wire/size/tiny`, func(q, m *dns.Msg) {
			if opt := q.IsEdns0(); opt != nil && opt.UDPSize() < dns.MinMsgSize {
				m.Truncated, m.Answer = true, nil
			}
		}),
		{"replies to replies", `wire/odd/response`, fault{answersResponses: true}},
		{"one query a connection", `wire/tcp/pipelined`, fault{closesAfterOne: true}},
		{"one read a query", `wire/tcp/in-pieces`, fault{wantsWholeWrites: true}},
	}
}

func each[T dns.RR](spoil func(T)) func(q, m *dns.Msg) {
	return func(_, m *dns.Msg) {
		for _, rr := range m.Answer {
			if rr, ok := rr.(T); ok {
				spoil(rr)
			}
		}
	}
}

func spoilAddresses(section []dns.RR) {
	for _, rr := range section {
		switch rr := rr.(type) {
		case *dns.A:
			rr.A[len(rr.A)-3] ^= 0x80
		case *dns.AAAA:
			rr.AAAA[8] ^= 0x80
		}
	}
}

func without(section []dns.RR, rrtype uint16) []dns.RR {
	return slices.DeleteFunc(section, func(rr dns.RR) bool { return rr.Header().Rrtype == rrtype })
}

func headerFor(q *dns.Msg) dns.RR_Header {
	return dns.RR_Header{Name: q.Question[0].Name, Rrtype: q.Question[0].Qtype, Class: dns.ClassINET}
}

// invent makes every name exist.
func invent(q, m *dns.Msg) {
	if m.Rcode != dns.RcodeNameError {
		return
	}
	m.Rcode = dns.RcodeSuccess
	switch h := headerFor(q); h.Rrtype {
	case dns.TypeA:
		m.Answer = []dns.RR{&dns.A{Hdr: h, A: net.ParseIP("203.0.113.1")}}
	case dns.TypeAAAA:
		m.Answer = []dns.RR{&dns.AAAA{Hdr: h, AAAA: net.ParseIP("2001:db8::1")}}
	case dns.TypeSRV:
		m.Answer = []dns.RR{&dns.SRV{Hdr: h, Port: 80, Target: "invented.test."}}
	}
}

// inventForEmpty gives an answer to every reply that has none.
func inventForEmpty(q, m *dns.Msg) {
	if len(m.Answer) == 0 {
		m.Rcode = dns.RcodeNameError
		invent(q, m)
	}
}

// forge gives every address that has no PTR this one.
func forge(target string) func(q, m *dns.Msg) {
	return func(q, m *dns.Msg) {
		if h := headerFor(q); h.Rrtype == dns.TypePTR && len(m.Answer) == 0 {
			m.Rcode, m.Answer = dns.RcodeSuccess, []dns.RR{&dns.PTR{Hdr: h, Ptr: target}}
		}
	}
}

func denyIf(matches func(name string) bool) func(q, m *dns.Msg) {
	return func(q, m *dns.Msg) {
		if matches(q.Question[0].Name) {
			m.Rcode, m.Answer = dns.RcodeNameError, nil
		}
	}
}

// endlessCache repeats its first reply to each question.
func endlessCache() func(q, m *dns.Msg) {
	kept := map[dns.Question]*dns.Msg{}
	return func(q, m *dns.Msg) {
		if kept[q.Question[0]] == nil {
			kept[q.Question[0]] = m.Copy()
		}
		m.Rcode, m.Answer = kept[q.Question[0]].Rcode, kept[q.Question[0]].Answer
	}
}
