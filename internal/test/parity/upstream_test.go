package parity

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/testdns"
)

// outside is the world beyond the cluster. # is the upstream's view, which shows who answered.
const outside = `
example.test. 300 TXT "outside"
k8s.example.test. 300 TXT "outside"
www.example.test. 300 A 192.0.2.#
www.example.test. 300 AAAA 2001:db8::#
www.example.test. 300 TXT "view #"
www.example.test. 300 MX 10 v4.example.test.
www.example.test. 300 HTTPS 1 . alpn=h2
www.example.test. 300 SRV 1 2 80 v4.example.test.
www.example.test. 300 TYPE65280 \\ 2 abcd
v4.example.test. 20 A 192.0.2.1#
zero.example.test. 0 A 192.0.2.#
week.example.test. 604800 A 192.0.2.#
mixed.example.test. 100 A 192.0.2.101
mixed.example.test. 10 A 192.0.2.102
cname.example.test. 600 CNAME v4.example.test.
inward.example.test. 60 CNAME web.shop.svc.cluster.local.
dangling.example.test. 60 CNAME nope.example.test.
aaaa-fails.example.test. 300 A 192.0.2.#
renamed.example.test. 300 A 192.0.2.#
signed.example.test. 300 A 192.0.2.#
glue.example.test. 300 A 192.0.2.#
no-soa.example.test. 300 A 192.0.2.#
subnet.example.test. 300 A 192.0.2.#
options.example.test. 300 TXT "none"
db.corp.test. 60 A 192.0.2.2#
web.shop.ext.test. 60 TXT "outside"
outside.hosts.test. 60 A 192.0.2.3#
both.hosts.test. 60 TXT "outside"
outside.zone.test. 60 A 192.0.2.3#
legacy.shop.svc.cluster.local. 60 A 192.0.2.4#
7.100.51.198.in-addr.arpa. 60 PTR real.example.test.
1.2.0.192.in-addr.arpa. 60 PTR www.example.test.
9.9.96.10.in-addr.arpa. 60 PTR printer.corp.test.`

// resolver answers as a sound recursive resolver does, but for the names in oddNames. Only view 1 knows nas.lan.
func resolver(view string) testdns.Handler {
	text := strings.NewReplacer("#", view, `\\`, `\#`).Replace(strings.TrimSpace(outside))
	records := slices.Concat(strings.Split(text, "\n"),
		testdns.Addresses("many.example.test.", 300, 60), testdns.Addresses("more.example.test.", 300, 100))
	if view == "1" {
		records = append(records, "nas.lan. 300 A 192.0.2.9")
	}
	zone := testdns.Zone(records...)
	return func(q *testdns.Query) *dns.Msg {
		m := zone(q)
		if odd := oddNames[strings.TrimSuffix(q.Name(), ".example.test.")]; odd != nil {
			odd(q, m)
		}
		return m
	}
}

// oddNames change the replies for single names under example.test.
var oddNames = map[string]func(q *testdns.Query, m *dns.Msg){
	"servfail": func(_ *testdns.Query, m *dns.Msg) { m.Rcode, m.Ns = dns.RcodeServerFailure, nil },
	"refused":  func(_ *testdns.Query, m *dns.Msg) { m.Rcode, m.Ns = dns.RcodeRefused, nil },
	"referral": func(_ *testdns.Query, m *dns.Msg) { refer(m) },
	"no-soa":   func(_ *testdns.Query, m *dns.Msg) { m.Ns = nil },
	"bare":     func(_ *testdns.Query, m *dns.Msg) { m.Ns = nil },
	"long-soa": func(_ *testdns.Query, m *dns.Msg) {
		m.Ns = testdns.RRs("example.test. 900 SOA ns.test. admin.test. 1 7200 1800 86400 10")
	},
	"aaaa-fails": func(q *testdns.Query, m *dns.Msg) {
		if q.Question[0].Qtype == dns.TypeAAAA {
			m.Rcode, m.Ns = dns.RcodeServerFailure, nil
		}
	},
	"renamed": func(_ *testdns.Query, m *dns.Msg) {
		for _, rr := range m.Answer {
			rr.Header().Name = "inner.test."
		}
	},
	"glue": func(_ *testdns.Query, m *dns.Msg) {
		m.Ns = append(m.Ns, testdns.RRs("example.test. 200 NS ns.example.test.")...)
		m.Extra = append(testdns.RRs("ns.example.test. 100 A 192.0.2.200", "v4.example.test. 100 A 192.0.2.201"), m.Extra...)
	},
	"signed": func(q *testdns.Query, m *dns.Msg) {
		do := q.IsEdns0() != nil && q.IsEdns0().Do()
		m.AuthenticatedData = do || q.AuthenticatedData
		if do && len(m.Answer) > 0 {
			m.Answer = append(m.Answer, testdns.RRs(q.Name()+" 300 RRSIG A 13 3 300 20900101000000 20200101000000 1 example.test. c2ln")...)
		}
	},
	// It tells the options that are meant for it.
	"options": func(q *testdns.Query, m *dns.Msg) {
		if opt := q.IsEdns0(); opt != nil && len(m.Answer) > 0 {
			txt := m.Answer[0].(*dns.TXT)
			txt = &dns.TXT{Hdr: txt.Hdr, Txt: txt.Txt[:1:1]}
			for _, option := range opt.Option {
				if isSubnet(option) || option.Option() >= dns.EDNS0LOCALSTART {
					txt.Txt = append(txt.Txt, option.String())
				}
			}
			m.Answer = []dns.RR{txt}
		}
	},
	"subnet": func(q *testdns.Query, m *dns.Msg) {
		if opt := q.IsEdns0(); opt != nil && len(m.Answer) > 0 && slices.ContainsFunc(opt.Option, isSubnet) {
			m.Answer = testdns.RRs(q.Name() + " 300 A 192.0.2.250")
		}
	},
}

func isSubnet(option dns.EDNS0) bool { return option.Option() == dns.EDNS0SUBNET }

func refer(m *dns.Msg) {
	m.Rcode, m.RecursionAvailable = dns.RcodeSuccess, false
	m.Answer, m.Ns = nil, testdns.RRs("test. 300 NS ns.test.")
}

// A quirk changes an upstream's every reply m. It returns nil for silence, or if it has written the reply itself.
type quirk func(q *testdns.Query, m *dns.Msg) *dns.Msg

var quirks = map[string]quirk{
	"plain":     edit(func(*dns.Msg) {}),
	"no-tcp":    edit(func(*dns.Msg) {}), // startUpstream closes the port
	"silent":    func(*testdns.Query, *dns.Msg) *dns.Msg { return nil },
	"servfail":  func(q *testdns.Query, _ *dns.Msg) *dns.Msg { return q.Reply(dns.RcodeServerFailure) },
	"refused":   func(q *testdns.Query, _ *dns.Msg) *dns.Msg { return q.Reply(dns.RcodeRefused) },
	"referral":  edit(refer),
	"authority": edit(func(m *dns.Msg) { m.Authoritative, m.RecursionAvailable = true, false }),
	"lowercase": edit(func(m *dns.Msg) { m.Question[0].Name = strings.ToLower(m.Question[0].Name) }),
	"no-opt": edit(func(m *dns.Msg) {
		m.Extra = slices.DeleteFunc(m.Extra, func(rr dns.RR) bool { return rr.Header().Rrtype == dns.TypeOPT })
	}),
	"edns-formerr":  refuseEDNS(dns.RcodeFormatError),
	"edns-servfail": refuseEDNS(dns.RcodeServerFailure),
	"edns-notimp":   refuseEDNS(dns.RcodeNotImplemented),
	"edns-refused":  refuseEDNS(dns.RcodeRefused),
	"edns-dropped": func(q *testdns.Query, m *dns.Msg) *dns.Msg {
		if q.IsEdns0() != nil {
			return nil
		}
		return m
	},
	"slow": func(_ *testdns.Query, m *dns.Msg) *dns.Msg {
		time.Sleep(600 * time.Millisecond)
		return m
	},
	"needs-rd": func(q *testdns.Query, m *dns.Msg) *dns.Msg {
		if !q.RecursionDesired {
			return q.Reply(dns.RcodeRefused)
		}
		return m
	},
	"hangs-up": func(q *testdns.Query, m *dns.Msg) *dns.Msg {
		if q.Proto == "udp" {
			return m
		}
		q.Write(testdns.Pack(m))
		q.Hangup()
		return nil
	},
	"wrong-id-first": func(q *testdns.Query, m *dns.Msg) *dns.Msg {
		stray := q.Reply(dns.RcodeNameError)
		stray.Id++
		q.Write(testdns.Pack(stray))
		return m
	},
	"cuts":           datagram(func(msg []byte) []byte { return msg[:min(len(msg), dns.MinMsgSize)] }),
	"oversize":       datagram(func(msg []byte) []byte { return msg }),
	"trailing-bytes": datagram(func(msg []byte) []byte { return append(msg, 0, 0, 0) }),
	"miscounts": datagram(func(msg []byte) []byte {
		msg[11]++ // the low byte of ARCOUNT
		return msg
	}),
}

func edit(change func(*dns.Msg)) quirk {
	return func(_ *testdns.Query, m *dns.Msg) *dns.Msg {
		change(m)
		return m
	}
}

func refuseEDNS(rcode int) quirk {
	return func(q *testdns.Query, m *dns.Msg) *dns.Msg {
		if q.IsEdns0() != nil {
			return new(dns.Msg).SetRcode(q.Msg, rcode)
		}
		return m
	}
}

// datagram sends over UDP whatever change makes of the whole reply, and never sets TC.
func datagram(change func(msg []byte) []byte) quirk {
	return func(q *testdns.Query, m *dns.Msg) *dns.Msg {
		if q.Proto != "udp" {
			return m
		}
		q.Write(change(testdns.Pack(m)))
		return nil
	}
}

// startUpstream starts a resolver with a quirk. With "asks-back" it owns corp.test, and asks the server for other names.
func (s *instance) startUpstream(t *testing.T, name, view string) *testdns.Upstream {
	change, resolve := quirks[name], resolver(view)
	if name == "asks-back" {
		change = func(q *testdns.Query, m *dns.Msg) *dns.Msg {
			if dns.IsSubDomain("corp.test.", q.Name()) {
				return m
			}
			return testdns.Relay(s.addr)(q)
		}
	}
	if change == nil {
		t.Fatalf("there is no quirk %q", name)
	}
	u := testdns.Start(t, func(q *testdns.Query) *dns.Msg { return change(q, resolve(q)) })
	if name == "no-tcp" {
		u.RefuseTCP()
	}
	return u
}
