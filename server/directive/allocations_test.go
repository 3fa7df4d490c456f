package directive_test

import (
	"strings"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testmuster"
	"musterdns.io/muster/internal/test/testserver"
)

// The whole process is measured, so the loop, the counters and the record of each query are too.
func TestRewrittenAndMadeUpAnswersDoNotAllocate(t *testing.T) {
	s := testserver.StartCorefile(t, testserver.Block(`cache 30
		loadbalance
		errors
		rewrite name exact.test web.a.svc.cluster.local
		rewrite name outside.test www.example.test
		rewrite name suffix .auto.test .svc.cluster.local answer auto
		rewrite name suffix .bare.test .svc.cluster.local
		hosts DIR/none {
			192.0.2.9 node.test
			fallthrough
		}
		template IN A fixed.test {
			answer "{{ .Name }} 60 IN A 192.0.2.7" "{{ .Name }} 60 IN A 192.0.2.8"
		}
		template IN ANY alias.test {
			answer "{{ .Name }} 60 IN CNAME web.a.svc.cluster.local"
		}
		template ANY ANY gone.test {
			rcode NXDOMAIN
			authority "{{ .Zone }} 60 {{ .Class }} SOA ns.{{ .Zone }} admin.{{ .Zone }} (1 60 60 60 60)"
			ederror 21 "not here"
		}
		template IN A ip.test {
			match ^ip-(?P<a>[0-9]+)-([0-9]+)[.]ip[.]test[.]$
			answer "{{ .Name }} 60 IN A 10.0.{{ .Group.a }}.{{ index .Match 2 }}"
		}`)+strings.Replace(testserver.Block(`rewrite stop {
			name regex (.*)\.regex\.test\.$ {1}.svc.cluster.local.
			answer name (.*)\.svc\.cluster\.local\.$ {1}.regex.test.
		}`), ".:0", "regex.test:0", 1))
	s.Upstream.Handle(testdns.Address("192.0.2.1", 3600))
	conn, buf := s.Dial(), make([]byte, 4096)
	raced := testmuster.HasRaceDetector()
	for _, c := range []struct {
		question       string
		rcode, answers int
		// most counts the bounds of groups, which package regexp allocates for each match.
		most float64
	}{
		{question: "exact.test A", answers: 1},
		{question: "exact.test AAAA"},
		{question: "outside.test A", answers: 1},
		{question: "Web.A.auto.test A", answers: 1},
		{question: "_http._tcp.web.a.auto.test SRV", answers: 1},
		{question: "set.a.auto.test A", answers: 1},
		{question: "out.a.auto.test A", answers: 2},
		{question: "a-name-that-is-longer-than-a-small-buffer.a.auto.test A", rcode: dns.RcodeNameError},
		{question: "web.a.bare.test A", answers: 1},
		{question: "node.test A", answers: 1},
		{question: "a-name-that-is-longer-than-a-small-buffer.fixed.test A", answers: 2},
		{question: "x.alias.test A", answers: 2},
		{question: "x.gone.test MX", rcode: dns.RcodeNameError},
		{question: "out.a.svc.cluster.local A", answers: 2},
		{question: "web.a.regex.test A", answers: 1, most: 2},
		{question: "ip-1-2.ip.test A", answers: 1, most: 1},
	} {
		query, _ := testserver.Query(c.question + " edns")
		msg := testdns.Pack(query)
		allocs := testmuster.Allocations(func() {
			if _, err := conn.Write(msg); err != nil {
				t.Fatal(err)
			}
			if _, err := conn.Read(buf); err != nil || int(buf[3]&0xf) != c.rcode || int(buf[7]) != c.answers {
				t.Fatalf("%s: % x, %v", c.question, buf[:8], err)
			}
		})
		if raced && c.most > 0 {
			t.Logf("%s: not judged, since the race detector empties the pools of package regexp", c.question)
		} else if allocs > c.most {
			t.Errorf("%s: %v allocations", c.question, allocs)
		}
	}
}
