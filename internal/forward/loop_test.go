package forward

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/testdns"
	"musterdns.io/muster/internal/wire"
)

// serve makes an upstream act as our own listener, in front of the group.
func (a asker) serve(q *testdns.Query) *dns.Msg {
	asked := question(q.Name(), q.Question[0].Qtype)
	asked.Spelled = make([]byte, len(asked.Name))
	_, _ = dns.PackDomainName(q.Question[0].Name, asked.Spelled, 0, nil, false) // it has been unpacked
	result := a.resolve(asked)
	m := q.Reply(result.Rcode)
	m.Answer = render(a.rig.t, q.Name(), result).Answer
	return m
}

// looping returns a group whose first probe is lost, as when our listener opens late.
func looping(t *testing.T, policy config.Policy, others ...*testdns.Upstream) (*rig, asker, *testdns.Upstream) {
	r, u := newRig(t, Options{LoopRecheck: soon}), testdns.Start(t, testdns.Silent)
	spec := ordered(append([]*testdns.Upstream{u}, others...)...)
	spec.From, spec.Timeout, spec.Policy = wire.MustName("example.test"), 2*time.Second, policy
	return r, r.group(spec, nil), u
}

// coredns#2087.
func TestALoopFailsAtOnceAndDoesNotMultiply(t *testing.T) {
	for _, name := range []string{"own listener", "through a relay", "through another group"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, g, u := looping(t, config.Ordered)
			switch name {
			case "own listener":
				u.Handle(g.serve)
			case "through a relay":
				u.Handle(testdns.Relay(testdns.Start(t, g.serve).Addr))
			default:
				back := testdns.Start(t, g.serve)
				u.Handle(r.group(ordered(back), nil).serve)
				r.awaitMetric(1, "muster_forward_upstream_looped", "to="+back.Addr.String())
			}
			r.awaitMetric(1, "muster_forward_upstream_looped", "to="+u.Addr.String())
			r.awaitLog("/run/systemd/resolve/resolv.conf")
			before := asked(u, www)
			equal(t, "known for a loop", errors.Is(g.expect(www, "SERVFAIL").Err, ErrLoop), true)
			equal(t, "queries", asked(u, www)-before, 1)

			u.Handle(one)
			g.expect(www, "NOERROR 192.0.2.1")
			r.awaitLog("no longer loops")
		})
	}
}

func asked(u *testdns.Upstream, name string) (times int) {
	for _, q := range u.Queries() {
		if q.Name() == name {
			times++
		}
	}
	return times
}

func TestNamesThatLoopCostNoOthers(t *testing.T) {
	t.Parallel()
	r, g, u := looping(t, config.Ordered)
	open := make(chan struct{})
	u.Handle(func(q *testdns.Query) *dns.Msg {
		if q.Name() == www {
			return testdns.Gate(open, testdns.Zone(www+" 60 CNAME db.example.test.", "db.example.test. 60 A 192.0.2.1"))(q)
		}
		return g.serve(q)
	})
	r.awaitMetric(1, "muster_forward_upstream_looped")
	g.expect("gone.example.test.", "SERVFAIL")
	_, first := g.start(www, pod)
	_, second := g.start(www, pod)
	close(open)
	for _, pending := range []*Pending{first, second} {
		equal(t, "target", render(t, www, pending.Wait(t.Context())).Answer[0].(*dns.CNAME).Target, "db.example.test.")
	}
	equal(t, "up", r.metric("muster_forward_upstream_up"), 1)
}

func TestAnotherUpstreamAnswersForOneThatLoops(t *testing.T) {
	for policy, want := range map[config.Policy]int{config.Ordered: 10, config.Random: 0} {
		r, g, u := looping(t, policy, testdns.Start(t, two))
		u.Handle(g.serve)
		r.awaitMetric(1, "muster_forward_upstream_looped")
		for range 10 {
			g.expect(www, "NOERROR 192.0.2.2")
		}
		equal(t, "queries", asked(u, www), want)
	}
}

func TestLoopThatAppearsLater(t *testing.T) {
	r, first := newRig(t, Options{LoopRecheck: soon}), testdns.Start(t, one)
	spec := ordered(first, testdns.Start(t, two))
	spec.Timeout = time.Second
	g := r.group(spec, nil)
	eventually(t, "the first probe arrives", func() bool { return first.LoopProbes() == 1 })
	first.Handle(g.serve)
	g.expect(www, "NOERROR 192.0.2.2")
	r.awaitMetric(1, "muster_forward_upstream_looped")
}

func TestAProbeOnAnotherLineIsNoLoop(t *testing.T) {
	r, outside := newRig(t, Options{}), testdns.Start(t, one)
	probed := make(chan struct{}, 1)
	other := r.group(ordered(outside), nil)
	g := r.group(ordered(testdns.Start(t, func(q *testdns.Query) *dns.Msg {
		defer signal(probed)
		return other.serve(q)
	})), nil)
	<-probed
	g.expect(www, "NOERROR 192.0.2.1")
	equal(t, "looped", r.metric("muster_forward_upstream_looped"), 0)
}

// CVE-2026-26018: only a probe that is under way counts, and its name cannot be guessed.
func TestWhatIsNoLoop(t *testing.T) {
	names := make(chan string, startProbes)
	r, u := newRig(t, Options{LoopRecheck: time.Millisecond}), testdns.Start(t, func(q *testdns.Query) *dns.Msg {
		if q.Question[0].Qtype != dns.TypeHINFO {
			return one(q)
		}
		names <- q.Name()
		return nil
	})
	spec := ordered(u)
	spec.From, spec.Timeout = wire.MustName("corp.test"), time.Second
	g := r.group(spec, nil)
	ended, next := <-names, <-names
	if ended == next || !strings.HasSuffix(ended, ".corp.test.") {
		t.Fatalf("probes for %s and %s", ended, next)
	}
	for _, name := range []string{ended, r.probes.prefix + "guess.corp.test."} {
		g.expect(name, "NOERROR 192.0.2.1")
	}
	<-names
	equal(t, "looped", r.metric("muster_forward_upstream_looped"), 0)
}
