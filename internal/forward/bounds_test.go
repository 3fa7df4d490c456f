package forward

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/testdns"
)

// fill asks until a query is refused, and returns the Pendings before it and the cause.
func (a asker) fill(client netip.Addr, name func(int) string) ([]*Pending, error) {
	a.rig.t.Helper()
	var held []*Pending
	for i := range 100_000 {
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

// spareOf170Mi is what a pod with CoreDNS's usual limit has for the bounds.
const spareOf170Mi = 106 << 20

// silentButAlive never answers, but for alive.test.
func silentButAlive(q *testdns.Query) *dns.Msg {
	if q.Name() == "alive.test." {
		return one(q)
	}
	return nil
}

// coredns#2593: a flood at a silent upstream holds a bounded amount, and harms nobody else.
func TestFloodIsShedFairly(t *testing.T) {
	for _, descriptors := range []int{1 << 20, 100} {
		const limit = 500
		r, u := newRig(t, Options{Memory: limit * bytesPerWaiter, Descriptors: descriptors}), testdns.Start(t, one)
		spec := ordered(u)
		spec.Timeout = never
		dead, healthy := r.group(spec, caching()), r.group(ordered(testdns.Start(t, two)), caching())
		dead.ask(www)
		u.Handle(silentButAlive)

		held, cause := dead.fill(pod, from(0))
		equal(t, "one client's lookups", len(held), limit)
		equal(t, "cause", cause, bounds[allWaiters].err)
		for i := range 20_000 {
			dead.start(numbered(1000+i), pod)
		}
		equal(t, "lookups", r.metric("muster_forward_lookups"), limit)
		equal(t, "shed", r.metric("muster_forward_shed_total", "bound=waiters"), 20_001)
		equal(t, "rejects", r.metric("coredns_forward_max_concurrent_rejects_total"), 20_001)
		dead.expect(www, "NOERROR 192.0.2.1 cached")

		eventually(t, "the flood has arrived", func() bool { return u.Count() > limit })
		_, other := dead.start("alive.test.", podAt(2))
		equal(t, "another client", summary(t, "alive.test.", other.Wait(t.Context())), "NOERROR 192.0.2.1")
		equal(t, "the query that gave way", held[limit-1].Wait(t.Context()).Rcode, dns.RcodeRefused)

		for n := range byte(9) {
			held, _ = dead.fill(podAt(10+n), from(100_000*(1+int(n))))
		}
		if len(held) < limit/10-1 || len(held) > limit/10 {
			t.Errorf("the last of ten clients got %d of %d places", len(held), limit)
		}
		equal(t, "waiters", r.metric("muster_forward_waiters"), limit)
		healthy.expect(www, "NOERROR 192.0.2.2")
		r.ahead = 301 * time.Second
		for range 3 { // it may first be given the places that are left
			if result, pending := dead.start(www, podAt(18)); pending == nil {
				equal(t, "when refused", summary(t, www, result), "NOERROR 192.0.2.1 cached")
				r.ahead = 0
			}
		}
		equal(t, "was refused", r.ahead, 0)
	}
}

func TestBoundsFollowTheMemory(t *testing.T) {
	for name, c := range map[string]struct {
		memory        int64
		written, want int
	}{
		"170Mi":               {spareOf170Mi, 0, 9045},
		"as written":          {spareOf170Mi, 5000, 5000},
		"above the default":   {12 << 20, 3000, 3000},
		"more than would fit": {12 << 20, 100_000, 4096},
	} {
		r, spec := newRig(t, Options{Memory: c.memory}), ordered(testdns.Start(t, testdns.Silent))
		spec.MaxConcurrent, spec.Timeout = c.written, never
		held, _ := r.group(spec, nil).fill(pod, from(0))
		equal(t, name, len(held), c.want)
		if c.want < c.written {
			r.awaitLog("max_concurrent=100000 in_force=4096")
		}
		r.Close()
	}
}

func TestAWaitingLookupIsSmall(t *testing.T) {
	const lookups = 4000
	spec := ordered(testdns.Start(t, testdns.Silent))
	spec.Upstreams[0] = testdns.At(unread(t))
	g := newRig(t, Options{Memory: spareOf170Mi}).group(spec, nil)
	before := liveHeap()
	g.startMany(lookups)
	if each := (liveHeap() - before) / lookups; each > 1200 {
		t.Errorf("each holds %d bytes", each)
	}
}

// unread returns the address of a socket that takes datagrams, at no cost to the heap.
func unread(t *testing.T) netip.AddrPort {
	conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn.LocalAddr().(*net.UDPAddr).AddrPort()
}

func TestWaitersOfOneNameAreBounded(t *testing.T) {
	r := newRig(t, Options{Memory: 100 * bytesPerWaiter})
	g := r.group(ordered(testdns.Start(t, testdns.Silent)), nil)
	all, _ := g.fill(pod, always(www))
	equal(t, "waiters", len(all), 100)
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	for _, pending := range all {
		equal(t, "error", pending.Wait(gone).Err, context.Canceled)
	}
	equal(t, "waiters, with the one that pays for the lookup", r.metric("muster_forward_waiters"), 1)
	r.Close()
	equal(t, "clients remembered", len(g.set.clients), 0)
}

func TestMaxConcurrent(t *testing.T) {
	open := make(chan struct{})
	spec := ordered(testdns.Start(t, testdns.Gate(open, one)))
	spec.MaxConcurrent = 10
	r := newRig(t, Options{})
	g := r.group(spec, nil)
	held, cause := g.fill(pod, from(0))
	equal(t, "lookups", len(held), 10)
	equal(t, "cause", cause, bounds[groupLookups].err)
	if _, pending := g.start(numbered(0), pod); pending == nil {
		t.Error("joining a lookup counted as one")
	}
	others, _ := g.fill(podAt(2), from(100))
	equal(t, "another client's lookups", len(others), 5)
	equal(t, "lookups in all", r.metric("muster_forward_lookups"), 10)
	close(open)
	r.awaitIdle()
	g.expect(www, "NOERROR 192.0.2.1")
}

func TestAccountsStayInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var all account
	sets, clients := make([]account, 3), make([]account, 12)
	for i := range clients {
		clients[i].parent, sets[i%3].parent = &sets[i%3], &all
	}
	for range 10_000 {
		if c := &clients[random.IntN(len(clients))]; c.held > 0 && random.IntN(2) == 0 {
			c.shrink()
		} else {
			c.grow()
		}
		for _, a := range []*account{&all, &sets[0], &sets[1], &sets[2]} {
			sum := 0
			for rank, child := range a.children {
				if sum += child.held; child.rank != rank || child.held == 0 || rank > 0 && child.held > a.children[rank-1].held {
					t.Fatalf("the child at %d has rank %d and holds %d", rank, child.rank, child.held)
				}
			}
			equal(t, "sum", sum, a.held)
		}
	}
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
