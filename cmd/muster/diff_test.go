package main_test

import (
	"net/netip"
	"regexp"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testmuster"
)

func TestDiff(t *testing.T) {
	file := manifests(t, "")
	upstream := testdns.Start(t, testdns.Zone("example.test. 60 A 192.0.2.1", "7.100.51.198.in-addr.arpa. 60 PTR real.test.")).Addr.String()
	diff := func(against string, wantStatus int, wants ...string) {
		t.Helper()
		out, status := execute(t, nil, "diff", "--against", against, "--manifests", file, "--service-cidr", "10.96.0.0/12", "--upstream", upstream)
		for _, want := range wants {
			if !regexp.MustCompile(want).MatchString(out) || status != wantStatus {
				t.Errorf("want status %d and %s, got status %d:\n%s", wantStatus, want, status, out)
			}
		}
	}
	same := testmuster.Start(t, "--manifests", file, "--service-cidr", "10.96.0.0/12", "--upstream", upstream)
	diff(same.Addr, 0, `\d\d+ questions: \d+ the same, 0 different on purpose, 0 unexpected`)

	// A server with CoreDNS's habits: no guard, and NXDOMAIN above a port's name.
	unguarded := testmuster.Start(t, "--manifests", file, "--ptr-guard", "off", "--upstream", upstream)
	relay := testdns.Relay(netip.MustParseAddrPort(unguarded.Addr))
	habits := func(q *testdns.Query) *dns.Msg {
		if strings.HasPrefix(q.Name(), "_tcp.") {
			return q.Deny(dns.RcodeNameError, 30)
		}
		return relay(q)
	}
	old := testdns.Start(t, habits)
	diff(old.Addr.String(), 0, ` 0 unexpected`,
		`add it to --ptr-allow. \(3\)\n(  .*\n)*  198.51.100.7 PTR\n.*PTR outside.trap.mallory.svc.cluster.local.\n    Muster: +PTR real.test.`,
		`  198.51.100.8 PTR\n.*\n    Muster: +NXDOMAIN`,
		`or to somebody else. \(2\)\n(  .*\n)*  10.244.1.21 PTR`,
		`names below it,.*\n(  .*\n)*  _tcp.web.shop.svc.cluster.local. SRV\n.*NXDOMAIN\n    Muster: +NODATA`)

	// A wrong record has no excuse.
	old.Handle(func(q *testdns.Query) *dns.Msg {
		if q.Name() == "db-1.db.shop.svc.cluster.local." {
			return q.Deny(dns.RcodeNameError, 30)
		}
		return habits(q)
	})
	diff(old.Addr.String(), 1, `No known reason.*\n  db-1.db.shop.svc.cluster.local. A\n`, ` 1 unexpected`)

	old.Close()
	diff(old.Addr.String(), 1, `^(\[WARNING.*\n)*muster: .* does not answer`)
}
