package forward

import (
	"fmt"
	"net/netip"
	"runtime"
	"testing"
	"time"

	"github.com/miekg/dns"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/wire"
)

func (r *rig) owned(o *Owner, upstreams ...*testdns.Upstream) asker {
	var servers []netip.AddrPort
	for _, u := range upstreams {
		servers = append(servers, u.Addr)
	}
	g := o.Group(wire.Root, servers, caching())
	g.set.spec.Timeout = never
	return asker{g, r}
}

func TestIdlePoliciesCostNothing(t *testing.T) {
	r, u := newRig(t, Options{}), testdns.Start(t, one)
	r.owned(r.Owner("first"), u).expect(www, "NOERROR 192.0.2.1")
	r.awaitIdle()
	goroutines, series := runtime.NumGoroutine(), testutil.CollectAndCount(r.Forwarder)
	for i := range 1000 {
		r.Owner(fmt.Sprint("n", i)).Group(wire.Root, []netip.AddrPort{u.Addr}, caching())
	}
	// The collector's goroutines may not have ended yet. One for each policy would be a thousand.
	equal(t, "a goroutine for each policy", runtime.NumGoroutine() > goroutines+100, false)
	r.owned(r.Owner("second"), testdns.Start(t, two)).expect(www, "NOERROR 192.0.2.2")
	equal(t, "series", testutil.CollectAndCount(r.Forwarder), series)
	equal(t, "requests", r.metric("coredns_forward_requests_total", "to=policy"), 2)
	equal(t, "probes", u.LoopProbes()+u.HealthProbes(), 0)
}

// coredns#1139. Even with the same server, a hit would tell one tenant what another has asked.
func TestOwnersShareNoCacheEntry(t *testing.T) {
	for answer, handler := range map[string]testdns.Handler{"NOERROR 192.0.2.1": one, "NXDOMAIN SOA": nxdomain} {
		r, own, u := simple(t, handler, caching())
		for _, g := range []asker{own, r.owned(r.Owner(""), u), r.owned(r.Owner("a"), u), r.owned(r.Owner("b"), u)} {
			g.expect(www, answer)
			g.expect(www, answer+" cached")
		}
		r.owned(r.Owner("a"), u).expect(www, answer+" cached")
		r.owned(r.Owner("a"), testdns.Start(t, two)).expect(www, "NOERROR 192.0.2.2")
	}
}

func TestADeadUpstreamUsesUpOnlyItsNamespace(t *testing.T) {
	const limit = 960
	r, dead, alive := newRig(t, Options{Memory: limit * bytesPerWaiter}), testdns.Start(t, testdns.Silent), testdns.Start(t, one)
	flood := func(namespace string) {
		owner := r.Owner(namespace)
		for range 4 {
			g := r.owned(owner, dead)
			for client := range byte(4) {
				_, cause := g.fill(podAt(client), from(10_000*int(client)))
				equal(t, "cause", cause, bounds[allWaiters].err)
			}
		}
	}
	flood("a")
	held, _ := r.owned(r.Owner("b"), dead).fill(pod, from(0))
	equal(t, "lookups of a second namespace", len(held), limit/2)
	r.owned(r.Owner("c"), alive).expect(www, "NOERROR 192.0.2.1")

	for i := range 20 {
		flood(fmt.Sprint("n", i))
	}
	r.owned(r.Owner(""), alive).expect(www, "NOERROR 192.0.2.1")
	held, _ = r.group(ordered(dead), nil).fill(pod, from(0))
	equal(t, "lookups at the server's own upstreams, at least half", len(held) >= limit/2, true)
}

func TestAPolicysDeadUpstreamIsSkippedUntilItRecovers(t *testing.T) {
	t.Parallel()
	r, first := newRig(t, Options{}), testdns.Start(t, testdns.Silent)
	g := r.owned(r.Owner("a"), first, testdns.Start(t, two))
	g.set.spec.Timeout, g.set.spec.Health.Interval = time.Second, time.Millisecond
	equal(t, "the backup's TTL", g.expect(www, "NOERROR 192.0.2.2").TTL, 5)
	r.awaitLog(`an upstream is down" namespace=a upstream=` + first.Addr.String())
	g.expect("next.test.", "NOERROR 192.0.2.2")
	equal(t, "queries while down", first.Count(), 1)

	first.Handle(one)
	r.awaitLog("is up again")
	g.expect("last.test.", "NOERROR 192.0.2.1")
}

func TestAnUnusedPolicysProbesEnd(t *testing.T) {
	r, u := newRig(t, Options{}), testdns.Start(t, one)
	g := r.owned(r.Owner("a"), u)
	g.set.spec.Health.Interval = time.Millisecond
	u.Close()
	g.expect(www, "SERVFAIL")
	r.awaitLog("an upstream is down")
	r.mu.Lock()
	g.set.lastLookup = time.Now().Add(-policyProbing)
	r.mu.Unlock()
	eventually(t, "nothing is known of it", g.set.current.Load().list[0].isUp)
}

func TestAPolicysLoopEnds(t *testing.T) {
	r, u := newRig(t, Options{}), testdns.Start(t, testdns.Silent)
	g := r.owned(r.Owner("a"), u)
	g.set.spec.Timeout = soon
	u.Handle(func(q *testdns.Query) *dns.Msg { return q.Reply(g.ask(q.Name()).Rcode) })
	g.expect(www, "SERVFAIL")
	r.awaitIdle()
}
