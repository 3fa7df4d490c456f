package forward

import (
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/userfile"
)

func overTCP(u *testdns.Upstream) config.Forward {
	spec := ordered(u)
	spec.ForceTCP, spec.MaxAttempts, spec.IdleTimeout = true, 1, never
	return spec
}

func overTLS(u *testdns.Upstream) config.Forward {
	spec := overTCP(u)
	spec.ForceTCP, spec.Upstreams, spec.TLS.CAFile = false, []config.Upstream{u.TLSConfig()}, u.CAFile
	return spec
}

func (a asker) streams() int {
	a.f.mu.Lock()
	defer a.f.mu.Unlock()
	return len(a.set.current.Load().list[0].pool.streams)
}

func (a asker) idleStreams() int {
	a.f.mu.Lock()
	defer a.f.mu.Unlock()
	return len(a.set.current.Load().list[0].pool.idle)
}

// inOrder answers a connection's queries one after another, as CoreDNS and dnsmasq do.
func inOrder(next testdns.Handler) testdns.Handler {
	var turns sync.Map
	return func(q *testdns.Query) *dns.Msg {
		turn, _ := turns.LoadOrStore(q.From, new(sync.Mutex))
		turn.(*sync.Mutex).Lock()
		defer turn.(*sync.Mutex).Unlock()
		return next(q)
	}
}

// holdAllBut answers www, and holds back other names until open is closed.
func holdAllBut(open <-chan struct{}) testdns.Handler {
	return func(q *testdns.Query) *dns.Msg {
		if q.Name() == www {
			return two(q)
		}
		return testdns.Gate(open, one)(q)
	}
}

// startMany starts n lookups, and returns what waits for their answers.
func (a asker) startMany(n int) (await func()) {
	var all []*Pending
	for i := range n {
		_, pending := a.start(numbered(i), pod)
		all = append(all, pending)
	}
	return func() {
		for i, pending := range all {
			equal(a.rig.t, "answer", summary(a.rig.t, numbered(i), pending.Wait(a.rig.t.Context())), "NOERROR 192.0.2.1")
		}
	}
}

func TestASlowNameHoldsUpNoOther(t *testing.T) {
	for proto, settings := range map[string]func(*testdns.Upstream) config.Forward{"tcp": overTCP, "tcp-tls": overTLS} {
		open := make(chan struct{})
		r, u := newRig(t, Options{}), testdns.Start(t, inOrder(holdAllBut(open)))
		g := r.group(settings(u), nil)
		await := g.startMany(100)
		eventually(t, "all are sent", func() bool { return u.Count() == 100 })
		g.expect(www, "NOERROR 192.0.2.2")
		close(open)
		await()

		opened := r.metric("coredns_proxy_conn_cache_misses_total", "proto="+proto)
		g.startMany(100)()
		equal(t, "opened, with enough idle", r.metric("coredns_proxy_conn_cache_misses_total", "proto="+proto), opened)
		equal(t, "reused", r.metric("coredns_proxy_conn_cache_hits_total", "proto="+proto) >= 100, true)
	}
}

// miekg/dns#1314.
func TestQueriesArePipelinedWhenDescriptorsRunOut(t *testing.T) {
	open := make(chan struct{})
	u := testdns.Start(t, holdAllBut(open))
	g := newRig(t, Options{Descriptors: 40}).group(overTCP(u), nil)
	await := g.startMany(200)
	eventually(t, "all are sent", func() bool { return u.Count() == 200 })
	g.expect(www, "NOERROR 192.0.2.2")
	close(open)
	await()
	equal(t, "connections", u.Conns(), 6)
}

func TestAFailedDialFailsOnlyOneQuery(t *testing.T) {
	u := testdns.Start(t, one)
	spec := overTLS(u)
	g := newRig(t, Options{}).group(spec, nil)
	var results [3]probeResult
	g.f.locked(func() {
		to := g.set.current.Load().list[0]
		p := &pool{upstream: to.upstream, dials: len(results)}
		for i := range results {
			results[i] = make(probeResult, 1)
			p.queue = append(p.queue, &attempt{to: to, listener: results[i], probe: true, tcp: true, transport: p, timer: time.NewTimer(never)})
		}
		p.dialled(nil, errors.New("reset"))
	})
	equal(t, "failed", [3]int{len(results[0]), len(results[1]), len(results[2])}, [3]int{1, 0, 0})
}

func TestMaxIdleConnsLimitsOnlyIdleOnes(t *testing.T) {
	open := make(chan struct{})
	u := testdns.Start(t, inOrder(holdAllBut(open)))
	spec := overTCP(u)
	spec.MaxIdleConns = 2
	g := newRig(t, Options{}).group(spec, nil)
	await := g.startMany(20)
	eventually(t, "all are sent", func() bool { return u.Count() == 20 })
	g.expect(www, "NOERROR 192.0.2.2")
	close(open)
	await()
	eventually(t, "two are left", func() bool { return g.streams() == 2 })
}

// A firewall forgets all connections at once, so the second attempt must take none of the old ones.
func TestSilentConnectionIsReplaced(t *testing.T) {
	t.Parallel()
	open := make(chan struct{})
	u := testdns.Start(t, holdAllBut(open))
	spec := overTCP(u)
	spec.MaxAttempts, spec.Timeout, spec.Health.MaxFails = 2, 2*time.Second, 0
	r := newRig(t, Options{})
	g := r.group(spec, nil)
	await := g.startMany(5)
	eventually(t, "all are sent", func() bool { return u.Count() >= 5 })
	close(open)
	await()
	forgotten := map[string]bool{}
	eventually(t, "all are idle", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		p := &g.set.current.Load().list[0].pool
		for s := range p.streams {
			forgotten[s.conn.LocalAddr().String()] = true
		}
		return p.dials == 0 && len(p.idle) == len(p.streams)
	})
	u.Handle(func(q *testdns.Query) *dns.Msg {
		if forgotten[q.From.String()] {
			return nil
		}
		return two(q)
	})
	g.expect(www, "NOERROR 192.0.2.2")
	equal(t, "timeouts", r.metric("muster_forward_unanswered_total", "cause=timeout") >= 1, true)
}

// coredns#3659: a server that closes a connection loses us no query.
func TestClosedConnectionIsRetried(t *testing.T) {
	var mu sync.Mutex
	served := map[netip.AddrPort]int{}
	u := testdns.Start(t, func(q *testdns.Query) *dns.Msg {
		mu.Lock()
		defer mu.Unlock()
		if served[q.From]++; served[q.From] > 3 {
			q.Hangup()
		} else {
			q.Write(testdns.Pack(one(q)))
		}
		return nil
	})
	g := newRig(t, Options{}).group(overTCP(u), nil)
	for range 30 {
		g.expect(www, "NOERROR 192.0.2.1")
	}
	if u.Conns() < 10 {
		t.Errorf("only %d connections", u.Conns())
	}
}

func TestConnectionsEnd(t *testing.T) {
	for name, change := range map[string]func(*config.Forward){
		"idle":         func(s *config.Forward) { s.IdleTimeout = soon },
		"old":          func(s *config.Forward) { s.MaxAge = soon },
		"group closed": nil,
	} {
		spec := overTCP(testdns.Start(t, one))
		if change != nil {
			change(&spec)
		}
		g := newRig(t, Options{}).group(spec, nil)
		g.expect(www, "NOERROR 192.0.2.1")
		if change == nil {
			g.Close()
		}
		eventually(t, "the connection ends: "+name, func() bool { return g.streams() == 0 })
		g.expect(www, "NOERROR 192.0.2.1")
	}
}

func TestTLSIsVerified(t *testing.T) {
	const good, bad = "NOERROR 192.0.2.1", "SERVFAIL"
	open, strict := testdns.Start(t, one), testdns.Start(t, one)
	strict.RequireClientCertificate()
	for name, c := range map[string]struct {
		u      *testdns.Upstream
		change func(*config.Forward)
		want   string
	}{
		"by address": {open, func(*config.Forward) {}, good},
		"by name":    {open, func(s *config.Forward) { s.TLS.ServerName = testdns.ServerName }, good},
		"wrong name": {open, func(s *config.Forward) { s.TLS.ServerName = "other.test" }, bad},
		"upstream's name": {open, func(s *config.Forward) {
			s.TLS.ServerName, s.Upstreams[0].ServerName = "other.test", testdns.ServerName
		}, good},
		"unknown authority":  {open, func(s *config.Forward) { s.TLS.CAFile = strict.CAFile }, bad},
		"client certificate": {strict, func(s *config.Forward) { s.TLS.CertFile, s.TLS.KeyFile = strict.CAFile, strict.KeyFile }, good},
		"none to show":       {strict, func(*config.Forward) {}, bad},
	} {
		t.Run(name, func(t *testing.T) {
			spec := overTLS(c.u)
			c.change(&spec)
			newRig(t, Options{}).group(spec, nil).expect(www, c.want)
		})
	}
}

func TestBadFilesAreErrors(t *testing.T) {
	u, dir := testdns.Start(t, one), t.TempDir()
	missing, huge := filepath.Join(dir, "missing"), filepath.Join(dir, "huge")
	if err := os.WriteFile(huge, make([]byte, userfile.MaxResolvConf+1), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		path   string
		change func(*config.Forward)
	}{
		{missing, func(s *config.Forward) { s.TLS.CAFile = missing }},
		{u.KeyFile, func(s *config.Forward) { s.TLS.CAFile = u.KeyFile }},
		{missing, func(s *config.Forward) { s.TLS.CertFile, s.TLS.KeyFile = u.CAFile, missing }},
		{huge, func(s *config.Forward) { s.TLS.CertFile, s.TLS.KeyFile = u.CAFile, huge }},
		{missing, func(s *config.Forward) { s.Upstreams[0] = config.Upstream{File: missing} }},
		{huge, func(s *config.Forward) { s.Upstreams[0] = config.Upstream{File: huge} }},
		{dir, func(s *config.Forward) { s.Upstreams[0] = config.Upstream{File: dir} }},
	} {
		spec := overTLS(u)
		c.change(&spec)
		if _, err := newRig(t, Options{}).Group(spec, nil, Labels{}); err == nil || !strings.Contains(err.Error(), c.path) {
			t.Errorf("got %v, want an error that names %s", err, c.path)
		}
	}
	if _, _, err := LoadTLS(config.UpstreamTLS{CAFile: "/dev/zero"}); err == nil || !strings.Contains(err.Error(), "not a regular file") {
		t.Errorf("a file without end gives %v", err)
	}
}

func TestSourceAddress(t *testing.T) {
	source := netip.MustParseAddr("127.0.0.7")
	if runtime.GOOS != "linux" {
		source = netip.MustParseAddr("127.0.0.1") // the only one that others have
	}
	for _, tcp := range []bool{false, true} {
		u := testdns.Start(t, one)
		spec := ordered(u)
		spec.Source, spec.ForceTCP = source, tcp
		newRig(t, Options{}).group(spec, nil).expect(www, "NOERROR 192.0.2.1")
		equal(t, "source", u.Queries()[0].From.Addr(), source)
		equal(t, "over TCP", u.Queries()[0].Proto == "tcp", tcp)
	}
}
