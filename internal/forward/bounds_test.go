package forward

import (
	"context"
	"errors"
	"net/netip"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/testdns"
)

// fill asks until a query is refused, and returns the Pendings before it and the cause.
func (a asker) fill(client netip.Addr, name func(int) string) ([]*Pending, error) {
	a.rig.t.Helper()
	var held []*Pending
	for i := range 10_000 {
		result, pending := a.start(name(i), client)
		if pending == nil {
			equal(a.rig.t, "code", result.Rcode, dns.RcodeRefused)
			return held, result.Err
		}
		held = append(held, pending)
	}
	a.rig.t.Fatal("nothing was refused")
	return nil, nil
}

func always(name string) func(int) string { return func(int) string { return name } }

func from(n int) func(int) string { return func(i int) string { return numbered(n + i) } }

// coredns#6203 and CVE-2023-30464: one outstanding query for each question.
func TestIdenticalMissesCostOneQuery(t *testing.T) {
	open := make(chan struct{})
	r, g, u := simple(t, testdns.Gate(open, one), nil)
	var waiters sync.WaitGroup
	for i := range 1000 {
		_, pending := g.start(www, pod)
		if pending == nil {
			t.Fatalf("query %d was refused", i)
		}
		waiters.Go(func() {
			if result := pending.Wait(t.Context()); result.Records == nil {
				t.Errorf("no answer: %+v", result)
			}
		})
	}
	close(open)
	waiters.Wait()
	equal(t, "queries", u.Count(), 1)
	equal(t, "merged", r.metric("muster_forward_merged_total"), 999)
	equal(t, "waiters", r.metric("muster_forward_waiters"), 0)
}

func TestNoQuerySlipsBetweenFlightAndCache(t *testing.T) {
	_, g, u := simple(t, one, caching())
	var clients sync.WaitGroup
	for range 8 {
		clients.Go(func() {
			for i := range 200 {
				g.ask(numbered(i))
			}
		})
	}
	clients.Wait()
	equal(t, "queries", u.Count(), 200)
}

// coredns#2593: a flood at a silent upstream holds a bounded amount, and harms nobody else.
func TestFloodIsShedFairly(t *testing.T) {
	r, dead, u := simple(t, one, caching())
	dead.ask(www)
	u.Handle(func(q *testdns.Query) *dns.Msg {
		if q.Name() == "alive.test." {
			return one(q)
		}
		return nil
	})
	healthy := r.group(ordered(testdns.Start(t, two)), caching())

	held, cause := dead.fill(pod, from(0))
	equal(t, "one client's lookups", len(held), 512)
	equal(t, "cause", cause, bounds[clientLookups].err)
	for i := range 20_000 {
		dead.start(numbered(1000+i), pod)
	}
	equal(t, "lookups", r.metric("muster_forward_lookups"), 512)
	equal(t, "shed", r.metric("muster_forward_shed_total", "bound=client_lookups"), 20_001)
	equal(t, "rejects", r.metric("coredns_forward_max_concurrent_rejects_total"), 20_001)

	dead.expect(www, "NOERROR 192.0.2.1 cached")
	if _, pending := dead.start(numbered(0), pod); pending == nil {
		t.Error("joining a lookup counted against the client's lookups")
	}
	eventually(t, "the flood has arrived", func() bool { return r.metric("coredns_proxy_conn_cache_misses_total", "to="+u.Addr.String()) > 512 })
	if _, pending := dead.start("alive.test.", podAt(2)); pending == nil {
		t.Error("another client was refused")
	}

	for n := range byte(20) {
		_, cause = dead.fill(podAt(10+n), from(100_000*(1+int(n))))
	}
	equal(t, "cause with many clients", cause, bounds[groupLookups].err)
	if lookups := r.metric("muster_forward_lookups"); lookups > 768 {
		t.Errorf("one group holds %v lookups", lookups)
	}
	healthy.expect(www, "NOERROR 192.0.2.2")
	r.ahead = 301 * time.Second
	dead.expect(www, "NOERROR 192.0.2.1 cached")
}

func TestWaitersAreBounded(t *testing.T) {
	r, g, _ := simple(t, testdns.Silent, nil)
	all, cause := g.fill(pod, always(www))
	equal(t, "one client's waiters", len(all), 1280)
	equal(t, "cause", cause, bounds[clientWaiters].err)
	more, cause := g.fill(podAt(2), always(www))
	all = append(all, more...)
	equal(t, "one lookup's waiters", len(all), 1500)
	equal(t, "cause", cause, bounds[mergedWaiters].err)
	for n := range byte(20) {
		more, cause = g.fill(podAt(10+n), always("other.test."))
		all = append(all, more...)
	}
	equal(t, "one group's waiters", len(all), 1920)
	equal(t, "cause", cause, bounds[groupWaiters].err)
	r.group(ordered(testdns.Start(t, two)), nil).expect(www, "NOERROR 192.0.2.2")

	gone, cancel := context.WithCancel(t.Context())
	cancel()
	for _, pending := range all {
		equal(t, "error", pending.Wait(gone).Err, context.Canceled)
	}
	equal(t, "waiters", r.metric("muster_forward_waiters"), 0)
	equal(t, "clients remembered", len(g.route.waiters.clients), 0)
}

func TestOverallBounds(t *testing.T) {
	for b, options := range map[bound]Options{allLookups: {MaxLookups: 2}, allWaiters: {MaxWaiters: 2}} {
		r := newRig(t, options)
		_, cause := r.group(ordered(testdns.Start(t, testdns.Silent)), nil).fill(pod, from(0))
		equal(t, "cause in the same group", cause, bounds[b].err)
		equal(t, "cause", r.group(ordered(testdns.Start(t, one)), nil).expect(www, "REFUSED").Err, bounds[b].err)
	}
}

func TestMaxConcurrent(t *testing.T) {
	open := make(chan struct{})
	spec := ordered(testdns.Start(t, testdns.Gate(open, one)))
	spec.MaxConcurrent = 2
	g := newRig(t, Options{}).group(spec, nil)
	held, cause := g.fill(pod, from(0))
	equal(t, "lookups", len(held), 2)
	equal(t, "cause", cause, bounds[groupLookups].err)
	close(open)
	held[0].Wait(t.Context())
	g.expect(www, "NOERROR 192.0.2.1")
}

func TestCloseEndsLookups(t *testing.T) {
	r, g, u := simple(t, testdns.Silent, nil)
	_, pending := g.start(www, pod)
	r.Close()
	equal(t, "pending", pending.Wait(t.Context()).Rcode, dns.RcodeServerFailure)
	equal(t, "later", g.ask(www).Err, errClosed)
	if _, err := r.Group(ordered(u), nil, Labels{}); !errors.Is(err, errClosed) {
		t.Errorf("a new group: %v", err)
	}
}

// BenchmarkFullBounds reports the live memory with the cache, the lookups and the waiters all full.
func BenchmarkFullBounds(b *testing.B) {
	live := func() float64 {
		heap := liveHeap()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return float64(heap+int64(stats.StackInuse)) / (1 << 20)
	}
	for b.Loop() {
		before, r := live(), newRig(b, Options{Stagger: time.Millisecond})
		stats := newCacheStats()
		for i := range 100_000 {
			r.cache.put(entryOf(numbered(i), 20, stats))
		}
		var waiters sync.WaitGroup
		for range 8 {
			g := r.group(ordered(testdns.Start(b, testdns.Silent)), caching())
			for i := range 4000 {
				if _, pending := g.start(numbered(i%1000), podAt(byte(i))); pending != nil {
					waiters.Go(func() { pending.Wait(b.Context()) })
				}
			}
		}
		r.awaitMetric(2*r.metric("muster_forward_lookups"), "coredns_forward_requests_total")
		b.ReportMetric(live()-before, "MiB")
		b.ReportMetric(r.metric("muster_forward_lookups"), "lookups")
		b.ReportMetric(r.metric("muster_forward_waiters"), "waiters")
		r.Close()
		waiters.Wait()
	}
}
