package directive_test

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testserver"
)

// tellOptions answers with the EDNS options that the query has.
func tellOptions(q *testdns.Query) *dns.Msg {
	text := "plain"
	if opt := q.IsEdns0(); opt != nil {
		text = "edns"
		for _, option := range opt.Option {
			text += fmt.Sprintf(" %d=%s", option.Option(), strings.TrimPrefix(option.String(), fmt.Sprint(option.Option(), ":")))
		}
	}
	return q.Reply(dns.RcodeSuccess, fmt.Sprintf("%s 60 TXT %q", q.Name(), text))
}

func TestRewriteOfEDNSOptions(t *testing.T) {
	const own = " 8=198.51.100.0/24/0 65001=0x01"
	// Each has what the upstream gets for a client without EDNS, and for one with options of its own.
	for rules, want := range map[string][2]string{
		"subnet set 20 56 revert":         {"edns 8=127.0.16.0/20/0", "edns 8=127.0.16.0/20/0 65001=0x01"},
		"subnet append 32 128":            {"edns 8=127.0.23.7/32/0", "edns" + own},
		"subnet replace 0 0":              {"edns", "edns 8=0.0.0.0/0/0 65001=0x01"},
		"subnet unset":                    {"edns", "edns 65001=0x01"},
		"nsid set":                        {"edns 3=", "edns" + own + " 3="},
		"local set 0xfde9 ab":             {"edns 65001=0x6162", "edns 8=198.51.100.0/24/0 65001=0x6162"},
		"local append 65001 0xff":         {"edns 65001=0xff", "edns" + own + " 65001=0xff"},
		"local append 65001 {qtype}":      {"edns 65001=0x0010", "edns" + own},
		"local unset 65001":               {"edns", "edns 8=198.51.100.0/24/0"},
		"local set 2000 {qname}":          {"edns 2000=0x412e", "edns" + own + " 2000=0x412e"},
		"local set 2000 {client_ip}":      {"edns 2000=0x7f001707", "edns" + own + " 2000=0x7f001707"},
		"local set 2000 {client_port}":    {"edns 2000=0x0102", "edns" + own + " 2000=0x0102"},
		"local set 2000 {server_ip}":      {"edns 2000=0x7f000001", "edns" + own + " 2000=0x7f000001"},
		"local set 2000 {protocol}":       {"edns 2000=0x746370", "edns" + own + " 2000=0x746370"},
		"local set 2000 {view/name}":      {"plain", "edns" + own},
		"subnet replace 8 8; nsid set":    {"edns 3=", "edns 8=127.0.0.0/8/0 65001=0x01"},
		"local set 2000 0x; subnet unset": {"edns 2000=0x", "edns" + own + " 2000=0x"},
	} {
		s := testserver.StartCorefile(t, testserver.Block("rewrite edns0 "+strings.ReplaceAll(rules, "; ", "\nrewrite edns0 ")))
		s.Upstream.Handle(tellOptions)
		for i, query := range []*dns.Msg{cases.Query("a TXT"), cases.Query("a TXT").SetEdns0(1232, false)} {
			query.Question[0].Name = "A."
			if opt := query.IsEdns0(); opt != nil {
				opt.Option = []dns.EDNS0{
					&dns.EDNS0_SUBNET{Code: dns.EDNS0SUBNET, Family: 1, SourceNetmask: 24, Address: net.IPv4(198, 51, 100, 0)},
					&dns.EDNS0_LOCAL{Code: 65001, Data: []byte{1}},
				}
			}
			reply := askAs(s, query, "127.0.23.7:258")
			if got := testserver.Summary(reply); got != fmt.Sprintf("NOERROR | @ 60 TXT %q", want[i]) || (reply.IsEdns0() != nil) != (i == 1) {
				t.Errorf("%s gives %s, want %s", rules, got, want[i])
			}
		}
	}
}

// askAs asks as gRPC's Query does, so that the client can have any address.
func askAs(s *testserver.CorefileServer, query *dns.Msg, client string) *dns.Msg {
	s.T.Helper()
	msg, _ := s.Query(s.T.Context(), testdns.Pack(query), netip.MustParseAddrPort(client))
	reply := new(dns.Msg)
	if err := reply.Unpack(msg); err != nil {
		s.T.Fatal(err)
	}
	return reply
}

func TestEDNSOptionsBesideOtherRules(t *testing.T) {
	s := testserver.StartCorefile(t, testserver.Block(`metadata
		rewrite continue edns0 subnet set 24 36
		rewrite continue name old.test n
		rewrite continue edns0 local set 2000 {kubernetes/client-namespace}
		rewrite edns0 local set 2001 {qname}`))
	s.Upstream.Handle(tellOptions)
	s.Check(`old.test TXT 127.0.0.2 => NOERROR | @ 60 TXT "edns 8=127.0.0.0/24/0 2000=0x61 2001=0x6e2e"`)
	if got := testserver.Summary(askAs(s, cases.Query("old.test TXT"), "[2001:db8:ffff::1]:1")); !strings.Contains(got, `"edns 8=[2001:db8:f000::]/36/0 2001=0x6e2e"`) {
		t.Errorf("a client of IPv6 gives %s", got)
	}

	s.Use(testserver.Block(strings.Repeat("rewrite continue edns0 local append 2000 "+strings.Repeat("x", 1000)+"\n", 3)))
	s.Check("a.test TXT => SERVFAIL")
}

func TestSubnetsShareNoAnswers(t *testing.T) {
	s := testserver.StartCorefile(t, inView(".", "", "", patient+"rewrite edns0 subnet set 24 56"))
	checkApart(s, "127.0.1.1", "127.0.2.1", "127.0.3.1")
	if first, next := testserver.Summary(s.Ask("www.example.test A 127.0.1.1")), testserver.Summary(s.Ask("www.example.test A 127.0.1.2")); first[len(first)-1] != next[len(next)-1] {
		t.Errorf("one subnet gets %s and %s", first, next)
	}
	s.CheckMetric(3, "coredns_cache_misses_total")
}
