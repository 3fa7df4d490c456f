package main_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testmuster"
)

func TestALoopFailsItsNamesAndNotTheProcess(t *testing.T) {
	upstream := testdns.Start(t, testdns.Address("192.0.2.1", 0))
	resolvConf := writeFile(t, filepath.Join(t.TempDir(), "resolv.conf"), "")
	m := testmuster.Start(t, "--manifests", manifests(t, ""), "--upstream", resolvConf)
	const broken = webLine + "\nexample.test A => SERVFAIL"
	cases.Check(t, m.Addr, broken)

	writeFile(t, resolvConf, "nameserver "+upstream.Addr.String())
	await(t, m.Addr, "example.test A => NOERROR | A 192.0.2.1")

	upstream.Handle(testdns.Relay(netip.MustParseAddrPort(m.Addr)))
	testmuster.Eventually(t, func() error {
		if err := cases.Verify(m.Addr, broken); err != nil || m.Metric("muster_forward_upstream_looped") == 0 {
			return errors.Join(err, errors.New("no loop is reported"))
		}
		return nil
	})
	m.AwaitLog("systemd-resolved")
	m.AwaitStatus("/ready", http.StatusOK)

	upstream.Handle(testdns.Address("192.0.2.2", 0))
	await(t, m.Addr, "example.test A => NOERROR | A 192.0.2.2")

	writeFile(t, resolvConf, "nameserver "+m.Addr)
	m.AwaitLog("upstream=" + m.Addr)
	await(t, m.Addr, broken)
}

// Each block asks the other, as both may in a chain of stub domains. Only the names that go all the way round are a loop.
func TestBlocksThatForwardToEachOther(t *testing.T) {
	toFirst, toSecond := testdns.Start(t, testdns.Silent), testdns.Start(t, testdns.Silent)
	m := testmuster.Run(t, "-conf", writeFile(t, filepath.Join(t.TempDir(), "Corefile"), fmt.Sprintf(`.:0 {
	bind 127.0.0.1
	prometheus 127.0.0.1:0
	hosts /dev/null {
		192.0.2.1 first.test
		fallthrough
	}
	forward . %s
}
.:0 {
	bind 127.0.0.2
	hosts /dev/null {
		192.0.2.2 second.test
		fallthrough
	}
	forward . %s
}`, toSecond.Addr, toFirst.Addr)))
	toFirst.Handle(testdns.Relay(netip.MustParseAddrPort(m.Addrs[0])))
	toSecond.Handle(testdns.Relay(netip.MustParseAddrPort(m.Addrs[1])))
	testmuster.Eventually(t, func() error {
		if err := cases.Verify(m.Addr, "neither.test A => SERVFAIL"); err != nil || m.Metric("muster_forward_upstream_looped") != 2 {
			return errors.Join(err, errors.New("the loop is not reported for both lines"))
		}
		return nil
	})
	for _, addr := range m.Addrs {
		cases.Check(t, addr, "first.test A => NOERROR | A 192.0.2.1\nsecond.test A => NOERROR | A 192.0.2.2\nneither.test A => SERVFAIL")
	}
}

func TestFailover(t *testing.T) {
	first, second := testdns.Start(t, testdns.Silent), testdns.Start(t, testdns.Address("192.0.2.2", 60))
	args := []string{"--manifests", manifests(t, ""), "--upstream", first.Addr.String() + "," + second.Addr.String(), "--upstream-policy", "ordered"}
	m, without := testmuster.Start(t, args...), testmuster.Start(t, append(args, "--failover=false")...)
	for i, fault := range []testdns.Handler{testdns.Silent, testdns.Rcode(dns.RcodeServerFailure), testdns.Rcode(dns.RcodeRefused)} {
		first.Handle(fault)
		cases.Check(t, m.Addr, fmt.Sprintf("n%d.test A => NOERROR | A 192.0.2.2", i))
	}
	cases.Check(t, without.Addr, "example.test A => REFUSED")

	first.Handle(testdns.Zone())
	asked := 0
	testmuster.Eventually(t, func() error {
		asked++
		return cases.Verify(m.Addr, fmt.Sprintf("again%d.test A => NXDOMAIN", asked))
	})
}

func TestServeStale(t *testing.T) {
	upstream := testdns.Start(t, testdns.Address("192.0.2.1", 1))
	args := []string{"--manifests", manifests(t, ""), "--upstream", upstream.Addr.String()}
	with, without := testmuster.Start(t, args...), testmuster.Start(t, append(args, "--serve-stale=0")...)
	const known = "example.test A => NOERROR | A 192.0.2.1"
	cases.Check(t, with.Addr, known)
	cases.Check(t, without.Addr, known)

	upstream.Handle(testdns.Rcode(dns.RcodeServerFailure))
	await(t, without.Addr, "example.test A => SERVFAIL")
	if reply, err := cases.Exchange("udp", with.Addr, cases.Query("example.test A")); err != nil || len(reply.Answer) != 1 || reply.Answer[0].Header().Ttl != 30 {
		t.Errorf("got %v, %v", reply, err)
	}
}

func TestCorefileResolverAndProfiling(t *testing.T) {
	gone, upstream := testdns.Start(t, testdns.Silent), testdns.Start(t, testdns.Address("192.0.2.1", 60))
	gone.Close()
	resolver := testdns.Start(t, testdns.Zone("ns.corp.test. 60 A 127.0.0.1"))
	m := testmuster.Run(t, "-conf", writeFile(t, filepath.Join(t.TempDir(), "Corefile"), fmt.Sprintf(`.:0 {
	bind 127.0.0.1
	forward . ns.corp.test:%d {
		resolver %s %s
	}
	prometheus 127.0.0.1:0 {
		runtime_metrics
	}
	pprof 127.0.0.1:0 {
		block
	}
}`, upstream.Addr.Port(), gone.Addr, resolver.Addr)))
	await(t, m.Addr, "example.test A => NOERROR | A 192.0.2.1")
	if m.Metric("go_sched_goroutines_goroutines") == 0 {
		t.Error("the runtime's further metrics are missing")
	}
	testmuster.Eventually(t, func() error {
		if _, profile := m.Get("/debug/pprof/block?debug=1"); !strings.Contains(profile, "musterdns.io/muster") {
			return errors.New("the block profile is empty")
		}
		return nil
	})
}
