package directive_test

import (
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testserver"
)

// checkLines closes the server, and compares the lines of its directives with expressions.
func checkLines(s *testserver.CorefileServer, want ...string) {
	s.T.Helper()
	s.Close()
	got := regexp.MustCompile(`(?m)^\[.*$`).FindAllString(s.Log.String(), -1)
	if len(got) != len(want) {
		s.T.Fatalf("there are %d lines, want %d:\n%s", len(got), len(want), strings.Join(got, "\n"))
	}
	for i := range want {
		if !regexp.MustCompile("^" + want[i] + "$").MatchString(got[i]) {
			s.T.Errorf("got  %s\nwant %s", got[i], want[i])
		}
	}
}

func TestLogAsCoreDNSDoes(t *testing.T) {
	s := testserver.StartCorefile(t, testserver.Block("log\nbufsize 1232\nrewrite name old.test www.example.test"))
	for _, question := range []string{"WEB.a.svc.cluster.local A", "old.test A edns", "no.test MX tcp", `a\010\"\032\[\255.cluster.local A`} {
		query, client := testserver.Query(question)
		query.Id = 7
		if _, _, err := client.Exchange(query, s.Addr); err != nil {
			t.Fatal(err)
		}
	}
	const head, tail = `\[INFO\] 127\.0\.0\.1:\d+ - 7 `, ` \d+\.\d+s`
	checkLines(s,
		head+`"A IN web.a.svc.cluster.local. udp 41 false 512" NOERROR qr,aa,rd 57`+tail,
		head+`"A IN old.test. udp 41 false 1232" NOERROR qr,rd,ra 53`+tail,
		head+`"MX IN no.test. tcp 25 false 65535" NXDOMAIN qr,rd,ra \d+`+tail,
		head+regexp.QuoteMeta(`"A IN a\010\"\ [\255.cluster.local. udp 38 false 512" NXDOMAIN qr,aa,rd `)+`\d+`+tail,
	)
}

func TestLogByNameAndClass(t *testing.T) {
	s := testserver.StartCorefile(t, testserver.Block(`
		log cluster.local "{name} {type} {local} {>opcode} {/no/label} {odd}" {
			class denial
		}
		log example.test "{rcode} {>rflags} {rsize}" {
			class error
		}
		acl example.test {
			block type TXT
			drop type MX
		}`))
	conn := &dns.Conn{Conn: s.Dial()}
	sendOn(s, conn, "www.example.test MX")
	s.AwaitLog("[INFO]")
	for _, question := range []string{
		"web.a.svc.cluster.local A", "web.a.svc.cluster.local AAAA", "no.cluster.local A", "www.example.test A", "no.example.test A", "www.example.test TXT", "other.test A",
	} {
		s.Ask(question)
	}
	checkLines(s, `\[INFO\] - - 0`, `\[INFO\] web.a.svc.cluster.local. AAAA 127.0.0.1 0 - {odd}`, `\[INFO\] no.cluster.local. A 127.0.0.1 0 - {odd}`, `\[INFO\] REFUSED qr,rd 34`)
}

func TestLogNeverStallsAnswers(t *testing.T) {
	reader, stalled := io.Pipe()
	s := testserver.StartCorefileWith(t, stalled, testserver.Block(`log . "{name} `+strings.Repeat("x", 8000)+`"`))
	defer reader.Close()
	for range 300 {
		s.Check("web.a.svc.cluster.local A => NOERROR aa | @ 5 A 10.96.1.1")
	}
	if s.Metric("muster_log_dropped_lines_total") == 0 {
		t.Error("no line was counted as dropped")
	}
}

func TestLogErrors(t *testing.T) {
	s := testserver.StartCorefile(t, testserver.Block(`cancel 50ms
		errors {
			consolidate 1h "i/o timeout$" warning show_first
			consolidate 1h "^invalid name"
			consolidate 1h "^no match" debug
		}
		template IN A made.test {
			match ^x
		}
		rewrite name regex ^bad\.(.*)$ ..{1}`)+"empty.test:0 {\nbind 127.0.0.1\nerrors\n}")
	s.Upstream.Handle(testdns.Silent)
	for i := range 3 {
		s.Check(fmt.Sprintf("slow%d.test A => SERVFAIL\nbad.test A => SERVFAIL\nmade.test A => SERVFAIL", i))
	}
	s.Check("empty.test MX => SERVFAIL\nweb.a.svc.cluster.local A => NOERROR aa | @ 5 A 10.96.1.1")
	checkLines(s,
		`\[WARNING\] plugin/errors: 2 slow0.test. A: i/o timeout`,
		`\[ERROR\] plugin/errors: 2 empty.test. MX: nothing in the block takes this name.*`,
		`\[WARNING\] plugin/errors: 3 errors like 'i/o timeout\$' occurred in last 1h0m0s`,
		`\[ERROR\] plugin/errors: 3 errors like '\^invalid name' occurred in last 1h0m0s`,
	)
}

func TestConsolidateEachPeriod(t *testing.T) {
	s := testserver.StartCorefile(t, ".:0 {\nbind 127.0.0.1\nerrors {\nconsolidate 10ms .\n}\n}")
	const line = "[ERROR] plugin/errors: 1 errors like '.' occurred in last 10ms\n"
	for periods := 1; periods <= 2; periods++ {
		s.Ask("x.test A")
		s.AwaitLog(strings.Repeat(line, periods))
	}
}
