package forward

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/wire"
)

func TestResolvConfIsFollowed(t *testing.T) {
	dir := t.TempDir()
	path, version := filepath.Join(dir, "resolv.conf"), 0
	// As the kubelet updates a ConfigMap volume.
	swap := func(text string) {
		version++
		target := filepath.Join(dir, fmt.Sprint(version))
		if err := errors.Join(os.WriteFile(target, []byte(text), 0o600), os.Symlink(target, path+".new"), os.Rename(path+".new", path)); err != nil {
			t.Fatal(err)
		}
	}
	swap("")
	r, spec := newRig(t, Options{Poll: 5 * time.Millisecond}), ordered()
	spec.Upstreams = []config.Upstream{{File: path}}
	g := r.group(spec, caching())
	r.awaitLog("names no nameserver")
	equal(t, "error", g.expect(www, "SERVFAIL").Err, errNoUpstream)

	for _, u := range []*testdns.Upstream{testdns.Start(t, one), testdns.Start(t, two)} {
		swap("nameserver " + u.Addr.String())
		eventually(t, "the new upstream answers", func() bool { return g.ask(www).Upstream == u.Addr.String() })
	}
	swap("nameserver 127.0.")
	r.awaitLog("keeping the last good list")
	g.expect(www, "NOERROR 192.0.2.2 cached")
	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}
	r.awaitLog("no such file")
	g.expect("next.test.", "NOERROR 192.0.2.2")
}

func TestHostIsResolvedUntilThatWorks(t *testing.T) {
	u, open := testdns.Start(t, one), make(chan struct{})
	var broken atomic.Bool
	r := newRig(t, Options{Poll: time.Millisecond, Resolve: func(_ context.Context, host string) ([]netip.Addr, error) {
		if <-open; broken.Load() || host != testdns.ServerName {
			return nil, errors.New("no such host")
		}
		return []netip.Addr{u.Addr.Addr()}, nil
	}})
	spec := overTLS(u)
	spec.Upstreams = []config.Upstream{{Host: testdns.ServerName, Port: u.TLSAddr.Port(), TLS: true}}
	_, early := r.group(spec, nil).start(www, pod)
	close(open)
	equal(t, "a query during the first lookup", summary(t, www, early.Wait(t.Context())), "NOERROR 192.0.2.1")

	broken.Store(true)
	spec.Upstreams = []config.Upstream{{Host: testdns.ServerName, Port: u.Addr.Port()}}
	g := r.group(spec, nil)
	equal(t, "error", g.expect(www, "SERVFAIL").Err, errNoUpstream)
	r.awaitLog("does not resolve")
	broken.Store(false)
	eventually(t, "it answers", func() bool { return g.ask(www).Err == nil })
}

func TestReloadKeepsState(t *testing.T) {
	r, u := newRig(t, Options{}), testdns.Start(t, one)
	spec := overTCP(u)
	g := r.group(spec, caching())
	reload := func(cache *config.Cache) {
		old := g
		g = r.group(spec, cache)
		old.Close()
		old.Close()
	}
	eventually(t, "the loop probe's connection is idle", func() bool { return g.idleStreams() == 1 && u.LoopProbes() == 1 })
	g.ask(www)
	open := make(chan struct{})
	u.Handle(testdns.Gate(open, one))
	_, before := g.start("slow.test.", pod)
	spec.Except = []wire.Name{wire.MustName("other.test")}
	for range 100 {
		reload(caching())
	}
	_, after := g.start("slow.test.", pod)
	close(open)
	equal(t, "one answer", before.Wait(t.Context()).Records, after.Wait(t.Context()).Records)
	g.expect(www, "NOERROR 192.0.2.1 cached")
	equal(t, "queries", u.Count(), 2)
	equal(t, "connections", u.Conns(), 1)

	spec.Timeout++
	reload(caching(func(c *config.Cache) { c.Success.MaxTTL = 30 * time.Second }))
	result, _ := g.at(10 * time.Second)
	equal(t, "TTL under a lowered cap", result.TTL, 20)
	r.ahead = 30 * time.Second
	g.expect(www, "NOERROR 192.0.2.1")
	reload(caching(func(c *config.Cache) { c.Success.Disabled = []wire.Name{wire.Root} }))
	g.expect(www, "NOERROR 192.0.2.1")

	g.Close()
	equal(t, "sets", len(r.sets), 0)
}

func TestReloadKeepsHealth(t *testing.T) {
	r, g, u := simple(t, one, nil)
	u.Close()
	g.ask(www)
	r.awaitMetric(0, "muster_forward_upstream_up")
	next := r.group(ordered(u), caching())
	g.Close()
	equal(t, "down", next.set.current.Load().list[0].down.Load(), true)
}

func TestLookupOutlivesItsGroup(t *testing.T) {
	open := make(chan struct{})
	g := newRig(t, Options{}).group(overTCP(testdns.Start(t, testdns.Gate(open, one))), nil)
	_, pending := g.start(www, pod)
	g.Close()
	close(open)
	equal(t, "answer", summary(t, www, pending.Wait(t.Context())), "NOERROR 192.0.2.1")
}
