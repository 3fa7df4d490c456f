package directive_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testmuster"
	"musterdns.io/muster/internal/test/testserver"
)

func sendOn(s *testserver.CorefileServer, conn *dns.Conn, question string) {
	s.T.Helper()
	query, _ := testserver.Query(question)
	if err := conn.WriteMsg(query); err != nil {
		s.T.Fatal(err)
	}
}

func TestDirectivesFitEachClient(t *testing.T) {
	var hosts, zone strings.Builder
	zone.WriteString("@ 60 SOA ns admin 1 1 1 1 60\n")
	for i := range 100 {
		fmt.Fprintf(&hosts, "10.0.0.%d big.lan\n", i)
		fmt.Fprintf(&zone, "* 60 A 10.0.0.%d\n", i)
	}
	s := testserver.StartCorefile(t, testserver.Block(`cache
		bufsize 1232
		rewrite name big.test big.example.test
		autopath DIR/resolv.conf
		template IN A made.test {
			answer "{{ .Name }} 60 CNAME big.example.test"
		}
		hosts DIR/hosts lan
		file DIR/db zone.test`), "hosts", hosts.String(), "db", zone.String(), "resolv.conf", "search a.svc.cluster.local")
	for _, name := range []string{"BIG.test", "Made.test", "Big.example.test.a.svc.cluster.local", "big.LAN", "X.zone.test"} {
		if reply := s.Ask(name + " A tcp"); reply.Truncated || len(reply.Answer) < 100 {
			t.Errorf("%s over TCP: %d answers, TC %v", name, len(reply.Answer), reply.Truncated)
		}
		for option, limit := range map[string]int{"": 512, "edns": 1232} {
			conn := &dns.Conn{Conn: s.Dial(), UDPSize: dns.MaxMsgSize}
			sendOn(s, conn, name+" A "+option)
			var reply dns.Msg
			msg, err := conn.ReadMsgHeader(nil)
			if err == nil {
				err = reply.Unpack(msg)
			}
			switch {
			case err != nil:
				t.Errorf("%s %s: %v", name, option, err)
			case !reply.Truncated || len(msg) > limit || len(msg) <= limit-16:
				t.Errorf("%s %s: %d bytes of %d, TC %v", name, option, len(msg), limit, reply.Truncated)
			case reply.Answer[0].Header().Name != name+"." || (reply.IsEdns0() != nil) != (option != ""):
				t.Errorf("%s %s: the first record is %v, and OPT is %v", name, option, reply.Answer[0], reply.IsEdns0())
			}
		}
	}
}

func TestPreferRanges(t *testing.T) {
	last := testdns.RRs(testdns.Addresses("big.example.test.", 60, 100)...)[99].(*dns.A).A.String()
	s := testserver.StartCorefile(t, testserver.Block("loadbalance round_robin {\nprefer 203.0.113.0/24 198.51.100.0/24 "+last+"/32\n}"))
	for range 20 {
		var order []string
		for _, rr := range s.Ask("three.example.test A").Answer {
			order = append(order, rr.(*dns.A).A.String())
		}
		if got := strings.Join(order, " "); got != "203.0.113.1 198.51.100.1 192.0.2.1" {
			t.Fatalf("the order is %s", got)
		}
		if reply := s.Ask("big.example.test A"); !reply.Truncated || reply.Answer[0].(*dns.A).A.String() != last {
			t.Fatalf("a cut reply starts with %v, TC %v", reply.Answer[0], reply.Truncated)
		}
	}
}

func TestWhoami(t *testing.T) {
	s := testserver.StartCorefile(t, ".:0 {\nbind 127.0.0.1\nwhoami\nheader {\nresponse set ra\nresponse clear rd\n}\n}")
	conn := &dns.Conn{Conn: s.Dial()}
	sendOn(s, conn, "Me.test A")
	reply, err := conn.ReadMsg()
	if err != nil {
		t.Fatal(err)
	}
	want := fmt.Sprintf("NOERROR aa | extra: @ 0 A 127.0.0.1 | extra: _udp.Me.test. 0 SRV 0 0 %d .", netip.MustParseAddrPort(conn.LocalAddr().String()).Port())
	if got := testserver.Summary(reply); got != want || !reply.RecursionAvailable || reply.RecursionDesired {
		t.Errorf("got %v, want %s with RA and without RD", reply, want)
	}
}

func TestDirectivesCountAQueryOnce(t *testing.T) {
	s := testserver.StartCorefile(t, testserver.Block(`autopath @kubernetes
		acl corp.test {
			drop type MX
			filter type TXT
			block type SRV
		}
		template ANY A made.test {
			answer "{{ .Name }} 60 CNAME www.example.test"
		}
		hosts DIR/none lan`))
	conn := &dns.Conn{Conn: s.Dial()}
	sendOn(s, conn, "api.corp.test MX")
	sendOn(s, conn, "api.corp.test TXT")
	if reply, err := conn.ReadMsg(); err != nil || reply.Question[0].Qtype != dns.TypeTXT {
		t.Errorf("the first reply is %v, %v: the query before it should have been dropped", reply, err)
	}
	// The first two wait for the upstream, and so run more than once.
	for _, question := range []string{"made.test A", "www.example.test.a.svc.cluster.local A 127.0.0.2", "api.a.svc.cluster.local SRV 127.0.0.2", "x.lan A"} {
		s.Ask(question)
	}
	s.Close()
	s.CheckMetric(1, "coredns_template_matches_total", "dns://127.0.0.1:0", "made.test.", "IN", "A")
	s.CheckMetric(1, "coredns_autopath_success_total")
	s.CheckMetric(3, "coredns_acl_allowed_requests_total")
	for _, verb := range []string{"dropped", "filtered", "blocked"} {
		s.CheckMetric(1, "coredns_acl_"+verb+"_requests_total", "corp.test.")
	}
	for plugin, want := range map[string]float64{"template": 1, "forward": 1, "acl": 2, "hosts": 1} {
		s.CheckMetric(want, "coredns_dns_responses_total", plugin)
	}
}

func TestDirectivesOfStockCorefilesDoNotAllocate(t *testing.T) {
	s := testserver.StartCorefile(t, testserver.Block(`cache 30
		loadbalance
		errors
		log . {
			class error
		}
		bufsize 1232
		nsid
		chaos
		hosts DIR/none {
			192.0.2.9 node *.wild.test
			fallthrough
		}
		template ANY ANY internal.cloudapp.net {
			match "^(?:[^.]+\.){4,}internal\.cloudapp\.net\.$"
			rcode NXDOMAIN
			fallthrough
		}
		template ANY ANY reddog.microsoft.com {
			rcode NXDOMAIN
		}
		rewrite name exact.test www.example.test
		rewrite name prefix old new
		rewrite name suffix .old.test .new.test answer auto`))
	s.Upstream.Handle(testdns.Address("192.0.2.1", 3600))
	conn, buf := s.Dial(), make([]byte, 4096)
	raced := testmuster.HasRaceDetector()
	for _, question := range []string{
		"web.a.svc.cluster.local A", "web.a.svc.cluster.local AAAA", "www.example.test.a.svc.cluster.local A", "_peer._tcp.set.a.svc.cluster.local SRV",
		"out.a.svc.cluster.local A", "www.example.test A", "vm.internal.cloudapp.net A", "a.b.c.d.internal.cloudapp.net A", "x.reddog.microsoft.com A",
		"node A", "a-name-that-is-longer-than-a-small-buffer.wild.test A", "192.0.2.9 PTR",
	} {
		query, _ := testserver.Query(question + " edns")
		msg := testdns.Pack(query)
		allocs := testmuster.Allocations(func() {
			if _, err := conn.Write(msg); err != nil {
				t.Fatal(err)
			}
			if _, err := conn.Read(buf); err != nil || buf[3]&0xf == dns.RcodeServerFailure {
				t.Fatalf("%s: % x, %v", question, buf[:4], err)
			}
		})
		if allocs > 0 && raced && strings.Contains(question, "cloudapp") {
			t.Logf("%s: not judged, since the race detector empties the pools of package regexp", question)
		} else if allocs > 0 {
			t.Errorf("%s: %v allocations", question, allocs)
		}
	}
}

// The library would read the backslash as an escape, were the record ever turned into its text.
func TestDirectivesChangeNoRecordData(t *testing.T) {
	const value = `a\065b`
	s := testserver.StartCorefile(t, testserver.Block("rewrite name other.test www.example.test"))
	s.Upstream.Handle(func(q *testdns.Query) *dns.Msg {
		return q.Reply(dns.RcodeSuccess, q.Name()+` 60 CAA 0 issue "a\\065b"`)
	})
	for _, name := range []string{"www.example.test", "other.test"} {
		if reply := s.Ask(name + " CAA"); len(reply.Answer) != 1 || reply.Answer[0].(*dns.CAA).Value != value {
			t.Errorf("got %v", reply)
		}
	}
}
