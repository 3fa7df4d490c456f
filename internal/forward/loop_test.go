package forward

import (
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/testdns"
	"musterdns.io/muster/internal/wire"
)

// serve makes an upstream act as our own listener, in front of the group.
func (a asker) serve(q *testdns.Query) *dns.Msg {
	return q.Reply(a.resolve(question(q.Name(), q.Question[0].Qtype)).Rcode)
}

// coredns#2087.
func TestLoopDisablesTheUpstreamUntilMended(t *testing.T) {
	for _, name := range []string{"own listener", "through a relay", "through another group"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, u := newRig(t, Options{LoopRecheck: soon}), testdns.Start(t, testdns.Silent)
			spec := ordered(u)
			spec.From, spec.Timeout = wire.MustName("example.test"), time.Second
			g := r.group(spec, nil)
			switch name {
			case "own listener":
				u.Handle(g.serve)
			case "through a relay":
				u.Handle(testdns.Relay(testdns.Start(t, g.serve).Addr))
			default:
				u.Handle(r.group(ordered(testdns.Start(t, two)), nil).serve)
			}
			// The first probe was lost, as when our listener opens late.
			r.awaitMetric(1, "muster_forward_upstream_looped", "to="+u.Addr.String())
			r.awaitLog("/run/systemd/resolve/resolv.conf")
			equal(t, "error", g.expect(www, "SERVFAIL").Err, errAllLoop)
			equal(t, "queries", u.Count(), 0)

			u.Handle(one)
			r.awaitLog("no longer loops")
			g.expect(www, "NOERROR 192.0.2.1")
		})
	}
}

func TestLoopThatAppearsLater(t *testing.T) {
	r, first := newRig(t, Options{LoopRecheck: soon, Stagger: soon}), testdns.Start(t, one)
	g := r.group(ordered(first, testdns.Start(t, two)), nil)
	eventually(t, "the first probe arrives", func() bool { return first.LoopProbes() == 1 })
	first.Handle(g.serve)
	g.expect(www, "NOERROR 192.0.2.2")
	r.awaitMetric(1, "muster_forward_upstream_looped")
	asked := first.Count()
	g.expect("next.test.", "NOERROR 192.0.2.2")
	equal(t, "queries while disabled", first.Count(), asked)
}

// CVE-2026-26018: only a probe that is under way counts, and its name cannot be guessed.
func TestWhatIsNoLoop(t *testing.T) {
	names := make(chan string, startProbes)
	r, u := newRig(t, Options{LoopRecheck: time.Millisecond}), testdns.Start(t, func(q *testdns.Query) *dns.Msg {
		names <- q.Name()
		return nil
	})
	spec := ordered(u)
	spec.From, spec.Timeout = wire.MustName("corp.test"), soon
	g := r.group(spec, nil)
	ended, next := <-names, <-names
	if ended == next || !strings.HasSuffix(ended, ".corp.test.") {
		t.Fatalf("probes for %s and %s", ended, next)
	}
	for _, name := range []string{ended, ended, ended, r.probes.prefix + "guess.corp.test."} {
		equal(t, "error", g.resolve(question(name, dns.TypeHINFO)).Err, errOwnProbe)
	}
	<-names
	equal(t, "looped", r.metric("muster_forward_upstream_looped"), 0)
	r.logMu.Lock()
	equal(t, "log", r.logged.String(), "")
	r.logMu.Unlock()

	// Another server's probe is a name like any other.
	_, other, _ := simple(t, one, nil)
	other.expect(ended, "NOERROR 192.0.2.1")
}
