package forward

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/test/testdns"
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
func looping(t *testing.T, stagger time.Duration, policy config.Policy, others ...*testdns.Upstream) (*rig, asker, *testdns.Upstream) {
	r, u := newRig(t, Options{LoopRecheck: soon, Stagger: stagger}), testdns.Start(t, testdns.Silent)
	spec := ordered(append([]*testdns.Upstream{u}, others...)...)
	spec.From, spec.Timeout, spec.Policy = wire.MustName("example.test"), 2*time.Second, policy
	return r, r.group(spec, nil), u
}

// coredns#2087.
func TestALoopIsKnownAndDoesNotMultiply(t *testing.T) {
	for _, name := range []string{"own listener", "through a relay", "through another group"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, g, u := looping(t, soon, config.Ordered)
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
			// In a loop of two lines either may be the one to know.
			err := g.expect(www, "SERVFAIL").Err
			equal(t, fmt.Sprint("known for a loop, with the error ", err), errors.Is(err, ErrLoop) || err == nil && name == "through another group", true)
			equal(t, "at most the query and its repeat", asked(u, www)-before <= 2, true)

			u.Handle(one)
			g.expect("next.example.test.", "NOERROR 192.0.2.1")
			eventually(t, "the name that looped works", func() bool { return g.ask(www).Records != nil })
			r.awaitLog("no longer loops")
		})
	}
}

// Each failure sends the other line on to its second upstream, which leads back here.
func TestALoopOfTwoLinesEnds(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{LoopRecheck: soon, Stagger: soon})
	var lines [2]asker
	var upstreams [4]*testdns.Upstream
	for i := range upstreams {
		upstreams[i] = testdns.Start(t, testdns.Silent)
	}
	for i := range lines {
		spec := ordered(upstreams[2*i], upstreams[2*i+1])
		spec.Timeout = 2 * time.Second
		lines[i] = r.group(spec, nil)
	}
	for i, u := range upstreams {
		u.Handle(lines[1-i/2].serve)
	}
	r.awaitMetric(4, "muster_forward_upstream_looped")
	lines[0].expect(www, "SERVFAIL")
	eventually(t, "the name is no longer asked", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, line := range lines {
			for key := range line.set.flights {
				if keyName(key.entry) == string(wire.MustName(www)) {
					return false
				}
			}
		}
		return true
	})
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
	r, g, u := looping(t, soon, config.Ordered)
	open := make(chan struct{})
	var caseMatters atomic.Bool
	u.Handle(func(q *testdns.Query) *dns.Msg {
		if q.Name() == www && (q.Question[0].Name == www || !caseMatters.Load()) {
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
	caseMatters.Store(true)
	eventually(t, "a server that minds the case answers", func() bool { return g.ask(www).Records != nil })
}

func TestAnotherUpstreamAnswersForOneThatLoops(t *testing.T) {
	for policy, want := range map[config.Policy]bool{config.Ordered: true, config.Random: false} {
		r, g, u := looping(t, time.Second, policy, testdns.Start(t, two))
		u.Handle(g.serve)
		r.awaitMetric(1, "muster_forward_upstream_looped")
		for range 3 {
			g.expect(www, "NOERROR 192.0.2.2")
		}
		equal(t, "asked", asked(u, www) > 0, want)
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

func TestARewrittenProbeIsNoLoop(t *testing.T) {
	r, g, u := looping(t, never, config.Ordered)
	probed := make(chan struct{}, 1)
	u.Handle(func(q *testdns.Query) *dns.Msg {
		if renamed, ok := strings.CutSuffix(q.Name(), ".example.test."); ok {
			defer signal(probed)
			return q.Reply(g.resolve(question(renamed+".new.test.", q.Question[0].Qtype)).Rcode)
		}
		return one(q)
	})
	<-probed
	g.expect("www.new.test.", "NOERROR 192.0.2.1")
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
