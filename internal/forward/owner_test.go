package forward

import (
	"fmt"
	"net/netip"
	"runtime"
	"testing"

	"github.com/miekg/dns"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"musterdns.io/muster/internal/testdns"
	"musterdns.io/muster/internal/wire"
)

func (r *rig) owned(o *Owner, upstreams ...*testdns.Upstream) asker {
	var servers []netip.AddrPort
	for _, u := range upstreams {
		servers = append(servers, u.Addr)
	}
	g := o.Group(wire.Root, servers, caching())
	g.route.spec.Timeout = never
	return asker{g, r}
}

func TestIdlePoliciesCostNothing(t *testing.T) {
	r, u := newRig(t, Options{}), testdns.Start(t, one)
	r.owned(r.Owner("first"), u).expect(www, "NOERROR 192.0.2.1")
	r.settle()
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
	r, dead, alive := newRig(t, Options{MaxLookups: 96}), testdns.Start(t, testdns.Silent), testdns.Start(t, one)
	flood := func(namespace string) (held int, cause error) {
		owner := r.Owner(namespace)
		for range 8 {
			g := r.owned(owner, dead)
			for client := range byte(8) {
				pendings, err := g.fill(podAt(client), from(1000*int(client)))
				held, cause = held+len(pendings), err
			}
		}
		return held, cause
	}
	held, cause := flood("a")
	equal(t, "lookups of one namespace", held, 24)
	equal(t, "cause", cause, bounds[namespaceLookups].err)
	r.owned(r.Owner("b"), alive).expect(www, "NOERROR 192.0.2.1")
	r.awaitMetric(24, "muster_forward_lookups")

	for i := range 20 {
		_, cause = flood(fmt.Sprint("n", i))
	}
	equal(t, "the last cause", cause, bounds[namespaceLookups].err)
	equal(t, "lookups of all namespaces", r.metric("muster_forward_lookups"), 72)
	r.group(ordered(alive), nil).expect(www, "NOERROR 192.0.2.1")
	r.owned(r.Owner(""), alive).expect(www, "NOERROR 192.0.2.1")
}

func TestAPolicysSilentUpstreamRests(t *testing.T) {
	r, first, second := newRig(t, Options{Stagger: soon}), testdns.Start(t, testdns.Silent), testdns.Start(t, two)
	g := r.owned(r.Owner("a"), first, second)
	asksFirst := func() netip.AddrPort {
		order, _ := g.route.choose(t.Context())
		return order[0].addr
	}
	equal(t, "the first", asksFirst(), first.Addr)
	g.expect(www, "NOERROR 192.0.2.2")
	r.awaitLog("namespace=a upstream=" + first.Addr.String())
	rested := g.route.members.Load().list[0]
	rested.restUntil.Add(int64(never))
	equal(t, "the first after a failure", asksFirst(), second.Addr)
	rested.restUntil.Store(1)
	equal(t, "the first after its rest", asksFirst(), first.Addr)
}

func TestAPolicysLoopEnds(t *testing.T) {
	r, u := newRig(t, Options{}), testdns.Start(t, testdns.Silent)
	g := r.owned(r.Owner("a"), u)
	g.route.spec.Timeout = soon
	u.Handle(func(q *testdns.Query) *dns.Msg { return q.Reply(g.ask(q.Name()).Rcode) })
	g.expect(www, "SERVFAIL")
	r.settle()
}
