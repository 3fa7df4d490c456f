package forward

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/wire"
)

// coredns#7457.
func TestFailover(t *testing.T) {
	servfail, refused := testdns.Rcode(dns.RcodeServerFailure), testdns.Rcode(dns.RcodeRefused)
	off := func(s *config.Forward) { s.Failover = false }
	for name, c := range map[string]struct {
		first, second testdns.Handler
		stagger       time.Duration
		change        func(*config.Forward)
		want          string
		secondAsked   int
	}{
		"healthy":          {first: one, want: "NOERROR 192.0.2.1"},
		"NXDOMAIN":         {first: nxdomain, want: "NXDOMAIN SOA"},
		"silent":           {first: testdns.Silent, change: func(s *config.Forward) { s.Timeout = time.Second }, want: "NOERROR 192.0.2.2", secondAsked: 1},
		"slow":             {first: testdns.Delay(3*soon, one), stagger: time.Millisecond, want: "NOERROR 192.0.2.1"},
		"referral":         {first: refers, want: "NOERROR 192.0.2.2", secondAsked: 1},
		"both refer":       {first: refers, second: refers, want: "NOERROR NS", secondAsked: 1},
		"SERVFAIL":         {first: servfail, want: "NOERROR 192.0.2.2", secondAsked: 1},
		"REFUSED":          {first: refused, want: "NOERROR 192.0.2.2", secondAsked: 1},
		"extended code":    {first: testdns.Rcode(dns.RcodeBadCookie), want: "NOERROR 192.0.2.2", secondAsked: 1},
		"both refuse":      {first: refused, second: refused, want: "REFUSED", secondAsked: 1},
		"refused, silent":  {first: refused, second: testdns.Silent, change: func(s *config.Forward) { s.Timeout = time.Second }, want: "REFUSED", secondAsked: 1},
		"off, SERVFAIL":    {first: servfail, change: off, want: "SERVFAIL"},
		"off, slow":        {first: testdns.Delay(soon, one), stagger: time.Millisecond, change: off, want: "NOERROR 192.0.2.1"},
		"off, silent":      {first: testdns.Silent, change: func(s *config.Forward) { s.Failover, s.Timeout = false, time.Second }, want: "NOERROR 192.0.2.2", secondAsked: 1},
		"off, listed code": {first: nxdomain, change: func(s *config.Forward) { s.Failover, s.FailoverOn = false, []int{dns.RcodeNameError} }, want: "NOERROR 192.0.2.2", secondAsked: 1},
		"one attempt":      {first: servfail, change: func(s *config.Forward) { s.MaxAttempts = 1 }, want: "SERVFAIL"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if c.second == nil {
				c.second = two
			}
			second := testdns.Start(t, c.second)
			spec := ordered(testdns.Start(t, c.first), second)
			if c.change != nil {
				c.change(&spec)
			}
			equal(t, "error", newRig(t, Options{Stagger: c.stagger}).group(spec, nil).expect(www, c.want).Err, nil)
			equal(t, "queries to the second", second.Count(), c.secondAsked)
		})
	}
}

// refers is a server that does not recurse.
func refers(q *testdns.Query) *dns.Msg {
	m := q.Reply(dns.RcodeSuccess)
	m.RecursionAvailable, m.Ns = false, testdns.RRs("test. 300 NS ns.test.")
	return m
}

// Attempts here never time out, so only the early try can answer.
func TestAnyUpstreamWillDoWithoutAnOrder(t *testing.T) {
	spec := ordered(testdns.Start(t, testdns.Silent), testdns.Start(t, two))
	spec.Policy, spec.Timeout = config.RoundRobin, never
	g := newRig(t, Options{Stagger: soon}).group(spec, nil)
	for range 2 {
		g.expect(www, "NOERROR 192.0.2.2")
	}
}

func TestARefusedRepeatDoesNotEndTheWait(t *testing.T) {
	var busy atomic.Bool
	refused, backup := make(chan struct{}), testdns.Start(t, two)
	g := newRig(t, Options{Stagger: time.Millisecond}).group(ordered(testdns.Start(t, func(q *testdns.Query) *dns.Msg {
		if q.IsProbe() || q.IsEdns0() != nil {
			return testdns.Gate(refused, testdns.Delay(soon, one))(q)
		}
		if !busy.Swap(true) {
			defer close(refused)
		}
		return q.Reply(dns.RcodeRefused)
	}), backup), nil)
	g.expect(www, "NOERROR 192.0.2.1")
	equal(t, "queries to the backup", backup.Count(), 0)
}

func TestDefaultStagger(t *testing.T) {
	r := &upstreamSet{f: &Forwarder{}}
	equal(t, "random", r.stagger(2), 200*time.Millisecond)
	equal(t, "lone", r.stagger(1), 400*time.Millisecond)
	r.spec.Policy = config.Ordered
	equal(t, "ordered", r.stagger(2), 400*time.Millisecond)
}

func TestLoneUpstreamIsAskedAgain(t *testing.T) {
	var lost atomic.Bool
	spec := ordered(testdns.Start(t, func(q *testdns.Query) *dns.Msg {
		if !q.IsProbe() && !lost.Swap(true) {
			return nil
		}
		return one(q)
	}))
	spec.Timeout = never
	newRig(t, Options{Stagger: soon}).group(spec, nil).expect(www, "NOERROR 192.0.2.1")
}

func TestOwnFailureIsExplainedAndNotKept(t *testing.T) {
	u := testdns.Start(t, testdns.Silent)
	spec := ordered(u)
	spec.Timeout = soon
	r := newRig(t, Options{})
	if err := r.group(spec, caching()).expect(www, "SERVFAIL").Err; !errors.Is(err, errTimeout) {
		t.Errorf("got %v", err)
	}
	equal(t, "attempts", r.metric("coredns_forward_requests_total"), 2)
	equal(t, "timeouts", r.metric("muster_forward_unanswered_total", "cause=timeout"), 2)
	equal(t, "durations", r.metric("coredns_proxy_request_duration_seconds", "rcode=TIMEOUT"), 2)
	equal(t, "entries", r.metric("coredns_cache_entries"), 0)
	r.awaitLog("last_client=10.1.0.1 last_name=" + www + ` error="upstream ` + u.Addr.String() + ": no reply in time")
}

func TestPolicies(t *testing.T) {
	for policy, holds := range map[config.Policy]func(first, repeats int) bool{
		config.Ordered:    func(first, _ int) bool { return first == 100 },
		config.RoundRobin: func(first, repeats int) bool { return first == 50 && repeats == 0 },
		config.Random:     func(first, repeats int) bool { return first > 10 && first < 90 && repeats > 0 },
	} {
		first := testdns.Start(t, one)
		spec := ordered(first, testdns.Start(t, two))
		spec.Policy = policy
		g, last, repeats := newRig(t, Options{}).group(spec, nil), "", 0
		for range 100 {
			from := g.ask(www).Upstream
			if from == last {
				repeats++
			}
			last = from
		}
		if !holds(first.Count(), repeats) {
			t.Errorf("policy %d: the first got %d of 100, with %d repeats", policy, first.Count(), repeats)
		}
	}
}

func TestBackupsAnswerIsKeptBriefly(t *testing.T) {
	r, primary := newRig(t, Options{}), testdns.Start(t, testdns.Rcode(dns.RcodeServerFailure))
	backup := testdns.Start(t, testdns.Zone("public.test. 300 A 192.0.2.2"))
	g := r.group(ordered(primary, backup), caching(func(c *config.Cache) { c.Denial.MinTTL = 20 * time.Second }))
	equal(t, "denial's TTL", g.expect(www, "NXDOMAIN SOA").TTL, 5)
	equal(t, "address's TTL", g.expect("public.test.", "NOERROR 192.0.2.2").TTL, 5)
	equal(t, "TTL without a cache", r.group(ordered(primary, backup), nil).expect("public.test.", "NOERROR 192.0.2.2").TTL, 5)
	r.ahead = 5 * time.Second
	backup.Close()
	g.expect("public.test.", "SERVFAIL") // nor does it come back as stale
	primary.Handle(nxdomain)
	equal(t, "the primary's denial", g.expect(www, "NXDOMAIN SOA").TTL, 30)
}

func TestDeadUpstreamIsSkippedUntilItRecovers(t *testing.T) {
	t.Parallel()
	r, first := newRig(t, Options{}), testdns.Start(t, testdns.Silent)
	spec := ordered(first, testdns.Start(t, two))
	spec.Timeout = time.Second
	g, to := r.group(spec, nil), "to="+first.Addr.String()
	g.expect(www, "NOERROR 192.0.2.2")
	r.awaitMetric(0, "muster_forward_upstream_up", to)
	r.awaitLog("an upstream is down")
	for _, name := range []string{"coredns_forward_healthcheck_failures_total", "coredns_proxy_healthcheck_failures_total"} {
		if n := r.metric(name, to); n < 3 {
			t.Errorf("down after %v failed probes", n)
		}
	}
	g.expect(www, "NOERROR 192.0.2.2")
	equal(t, "queries while down", first.Count(), 1)

	first.Handle(one)
	r.awaitMetric(1, "muster_forward_upstream_up", to)
	r.awaitLog("is up again")
	eventually(t, "the first answers", func() bool { return g.ask(www).Upstream == first.Addr.String() })
}

func TestAllUpstreamsDown(t *testing.T) {
	for _, failFast := range []bool{false, true} {
		r, u := newRig(t, Options{}), testdns.Start(t, one)
		spec := ordered(u)
		spec.FailFast = failFast
		g := r.group(spec, nil)
		u.Close()
		g.expect(www, "SERVFAIL")
		r.awaitMetric(0, "muster_forward_upstream_up")
		before := r.metric("coredns_forward_healthcheck_broken_total")
		equal(t, "failed fast", errors.Is(g.expect(www, "SERVFAIL").Err, errAllDown), failFast)
		equal(t, "broken", r.metric("coredns_forward_healthcheck_broken_total"), before+1)
	}
}

func TestHealthSettings(t *testing.T) {
	probes := make(chan *testdns.Query, 1)
	spec := ordered(testdns.Start(t, func(q *testdns.Query) *dns.Msg {
		if q.Question[0].Qtype == dns.TypeNS {
			select {
			case probes <- q:
			default:
			}
		}
		return nil
	}))
	spec.Timeout, spec.Health.MaxFails = soon/4, 0
	r := newRig(t, Options{})
	r.group(spec, nil).expect(www, "SERVFAIL")
	equal(t, "probes when off", len(probes), 0)

	spec.Health.MaxFails, spec.Health.Name, spec.Health.NoRecursion = 1, wire.MustName("ping.test"), true
	r.group(spec, nil).expect(www, "SERVFAIL")
	probe := <-probes
	equal(t, "name", probe.Name(), "ping.test.")
	equal(t, "RD", probe.RecursionDesired, false)
}

func TestAnyReplyEndsProbing(t *testing.T) {
	r, u := newRig(t, Options{}), testdns.Start(t, testdns.Silent)
	spec := ordered(u)
	spec.Timeout = soon
	g := r.group(spec, nil)
	g.expect(www, "SERVFAIL")
	r.awaitMetric(0, "muster_forward_upstream_up")
	u.Handle(func(q *testdns.Query) *dns.Msg {
		if q.IsHealthProbe() {
			return nil
		}
		return one(q)
	})
	eventually(t, "it is up, and left alone", func() bool {
		probes := u.HealthProbes()
		g.ask(www)
		time.Sleep(3 * soon)
		return u.HealthProbes() == probes && r.metric("muster_forward_upstream_up") == 1
	})
}
