package load

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/miekg/dns"
)

var srvQuery = Query{Name: "db.example.", Type: dns.TypeSRV, Answers: []string{"0 50 80 a.example.", "0 50 80 b.example."}}

func rightReply(request *dns.Msg) *dns.Msg {
	m := new(dns.Msg).SetReply(request).SetEdns0(ednsSize, false)
	for _, target := range []string{"B.example.", "a.example."} {
		header := dns.RR_Header{Name: srvQuery.Name, Rrtype: dns.TypeSRV, Class: dns.ClassINET, Ttl: 5}
		m.Answer = append(m.Answer, &dns.SRV{Hdr: header, Priority: 10, Weight: 100, Port: 80, Target: target})
	}
	return m
}

func TestCheck(t *testing.T) {
	for name, spoil := range map[string]func(*dns.Msg){
		"right":          func(*dns.Msg) {},
		"not a reply":    func(m *dns.Msg) { m.Response = false },
		"other code":     func(m *dns.Msg) { m.Rcode = dns.RcodeNameError },
		"other question": func(m *dns.Msg) { m.Question[0].Qtype = dns.TypeA },
		"truncated":      func(m *dns.Msg) { m.Truncated = true },
		"no EDNS":        func(m *dns.Msg) { m.Extra = nil },
		"no records":     func(m *dns.Msg) { m.Answer = nil },
		"one missing":    func(m *dns.Msg) { m.Answer = m.Answer[:1] },
		"one twice":      func(m *dns.Msg) { m.Answer = append(m.Answer, m.Answer[0]) },
		"other owner":    func(m *dns.Msg) { m.Answer[0].Header().Name = "web.example." },
		"other port":     func(m *dns.Msg) { m.Answer[0].(*dns.SRV).Port = 81 },
		"other target":   func(m *dns.Msg) { m.Answer[0].(*dns.SRV).Target = "c.example." },
	} {
		m := rightReply(new(dns.Msg).SetQuestion(srvQuery.Name, srvQuery.Type))
		spoil(m)
		reply, err := m.Pack()
		if err != nil {
			t.Fatal(err)
		}
		if err := srvQuery.Check(reply); (err == nil) != (name == "right") {
			t.Errorf("%s: got %v", name, err)
		}
		if srvQuery.Check(reply[:len(reply)-1]) == nil {
			t.Errorf("%s: a cut reply passed", name)
		}
	}
}

func TestOnlyLoopbackIsAllowed(t *testing.T) {
	for address, want := range map[string]bool{"127.0.0.1:53": true, "127.0.1.9:53": true, "0.0.0.0:53": false, "203.0.113.1:53": false, "[::]:53": false} {
		if err := requireLoopback(netip.MustParseAddrPort(address)); (err == nil) != want {
			t.Errorf("%s: got %v", address, err)
		}
	}
}

func TestATruncatedAnswerMayHoldAnyPartOfTheSet(t *testing.T) {
	q := Query{Name: "db.example.", Type: dns.TypeA, Answers: []string{"10.0.0.1", "10.0.0.2"}, Truncated: true}
	for _, c := range []struct {
		address          string
		truncated, right bool
	}{{"10.0.0.2", true, true}, {"10.0.0.3", true, false}, {"10.0.0.2", false, false}} {
		m := new(dns.Msg).SetReply(new(dns.Msg).SetQuestion(q.Name, q.Type)).SetEdns0(ednsSize, false)
		rr, _ := dns.NewRR(q.Name + " A " + c.address)
		m.Answer, m.Truncated = []dns.RR{rr}, c.truncated
		reply, _ := m.Pack()
		if err := q.Check(reply); (err == nil) != c.right {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestAnAliasComesFirstAndOwnsTheAnswers(t *testing.T) {
	q := Query{Name: "db.example.", Type: dns.TypeA, Alias: "host.example.", Answers: []string{"10.0.0.1"}}
	for records, right := range map[string]bool{
		"db CNAME Host\nhost A 10.0.0.1": true, "": false, "db A 10.0.0.1": false, "db CNAME host": false, "db CNAME host\ndb A 10.0.0.1": false,
		"db CNAME other\nhost A 10.0.0.1": false, "other CNAME host\nhost A 10.0.0.1": false,
	} {
		m := new(dns.Msg).SetReply(new(dns.Msg).SetQuestion(q.Name, q.Type)).SetEdns0(ednsSize, false)
		parser := dns.NewZoneParser(strings.NewReader("$TTL 5\n"+records), "example.", "")
		for rr, ok := parser.Next(); ok; rr, ok = parser.Next() {
			m.Answer = append(m.Answer, rr)
		}
		reply, _ := m.Pack()
		if err := q.Check(reply); (err == nil) != right {
			t.Errorf("%q: got %v", records, err)
		}
	}
}
