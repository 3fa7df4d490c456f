package forward

import (
	"testing"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/wire"
)

// at looks www up at an exact time after its entry was fetched.
func (a asker) at(age time.Duration) (Result, *Pending) {
	a.rig.t.Helper()
	q := question(www, dns.TypeA)
	e := a.f.cache.get(appendKey(nil, a.set.current.Load().identity, &q))
	if e == nil {
		a.rig.t.Fatal("nothing was kept")
		return Result{}, nil
	}
	return a.Lookup(q, pod, a.f.epoch.Add(e.fetched+age), nil)
}

func denying(rcode int, soa string, answers ...string) testdns.Handler {
	return func(q *testdns.Query) *dns.Msg {
		m := q.Reply(rcode, answers...)
		m.Ns = testdns.RRs(soa)
		return m
	}
}

func TestLifetimes(t *testing.T) {
	const nx, ok = dns.RcodeNameError, dns.RcodeSuccess
	example := []wire.Name{wire.MustName("example.test")}
	for name, c := range map[string]struct {
		upstream testdns.Handler
		cache    func(*config.Cache)
		seconds  uint32 // zero: not kept
	}{
		"address":              {upstream: one, seconds: 300},
		"least TTL of a chain": {upstream: testdns.Zone(www+" 20 CNAME b.test.", "b.test. 300 A 192.0.2.1"), seconds: 20},
		"capped":               {upstream: testdns.Address("192.0.2.1", 86400), seconds: 3600},
		"raised":               {testdns.Address("192.0.2.1", 0), func(c *config.Cache) { c.Success.MinTTL = 5 * time.Second }, 5},
		"TTL 0":                {upstream: testdns.Address("192.0.2.1", 0)},
		"TTL with its top bit": {upstream: testdns.Address("192.0.2.1", 1<<31), seconds: 3600},
		"SOA's TTL":            {upstream: denying(nx, "test. 7 SOA a. b. 1 1 1 1 20"), seconds: 7},
		"SOA's minimum":        {upstream: denying(ok, "test. 20 SOA a. b. 1 1 1 1 9"), seconds: 9},
		"denial capped":        {upstream: nxdomain, seconds: 30},
		"dangling CNAME":       {upstream: denying(nx, "test. 20 SOA a. b. 1 1 1 1 20", www+" 4 CNAME b.test.")},
		"NXDOMAIN without SOA": {upstream: testdns.Rcode(nx)},
		"NODATA without SOA":   {upstream: testdns.Rcode(ok), seconds: 5},
		"referral":             {upstream: refers},
		"unfinished chain":     {upstream: func(q *testdns.Query) *dns.Msg { return q.Reply(ok, www+" 60 CNAME b.test.") }},
		"SERVFAIL":             {upstream: testdns.Rcode(dns.RcodeServerFailure), seconds: 1},
		"SERVFAIL off":         {upstream: testdns.Rcode(dns.RcodeServerFailure), cache: func(c *config.Cache) { c.ServFail = 0 }},
		"REFUSED":              {upstream: testdns.Rcode(dns.RcodeRefused)},
		"success disabled":     {upstream: one, cache: func(c *config.Cache) { c.Success.Disabled = example }},
		"denial disabled":      {upstream: nxdomain, cache: func(c *config.Cache) { c.Denial.Disabled = example }},
		"only denial disabled": {one, func(c *config.Cache) { c.Denial.Disabled = example }, 300},
		"inside the zones":     {one, func(c *config.Cache) { c.Zones = example }, 300},
		"outside the zones":    {upstream: one, cache: func(c *config.Cache) { c.Zones = []wire.Name{wire.MustName("other.test")} }},
	} {
		t.Run(name, func(t *testing.T) {
			cache := caching()
			if c.cache != nil {
				c.cache(cache)
			}
			r, g, u := simple(t, c.upstream, cache)
			first := g.ask(www)
			equal(t, "upstream", first.Upstream, u.Addr.String())
			if c.seconds == 0 {
				equal(t, "entries", r.metric("coredns_cache_entries"), 0)
				return
			}
			life := time.Duration(c.seconds) * time.Second
			for age, ttl := range map[time.Duration]uint32{-time.Second: c.seconds, 0: c.seconds, life - time.Second: 1, life - 1: 1} {
				result, _ := g.at(age)
				equal(t, "result at "+age.String(), result, Result{Records: result.Records, Rcode: first.Rcode, AA: true, RA: true, TTL: ttl, SetTTL: true, Cached: true})
			}
			if result, pending := g.at(life); pending == nil {
				t.Fatalf("served after its lifetime: %+v", result)
			}
		})
	}
}

func TestFirstReplyIsCappedToo(t *testing.T) {
	_, g, _ := simple(t, one, caching(func(c *config.Cache) { c.Success.MaxTTL, c.KeepTTL = 30*time.Second, true }))
	equal(t, "TTL", render(t, www, g.ask(www)).Answer[0].Header().Ttl, 30)
	result, _ := g.at(20 * time.Second)
	equal(t, "TTL with KeepTTL", result.TTL, 30)
}

func TestWithoutCacheTTLsPassUnchanged(t *testing.T) {
	_, g, u := simple(t, testdns.Zone(www+" 20 CNAME b.test.", "b.test. 86400 A 192.0.2.1"), nil)
	for range 2 {
		m := render(t, www, g.expect(www, "NOERROR CNAME 192.0.2.1"))
		equal(t, "TTLs", [2]uint32{m.Answer[0].Header().Ttl, m.Answer[1].Header().Ttl}, [2]uint32{20, 86400})
	}
	equal(t, "queries", u.Count(), 2)
}

// CVE-2024-0874, and coredns#8290 for the upstreams.
func TestKeyHoldsQuestionBitsAndUpstreams(t *testing.T) {
	r, g, u := simple(t, nxdomain, caching())
	name := []byte(wire.MustName(www))
	questions := []Question{
		{Name: name, Type: dns.TypeA, Class: dns.ClassINET},
		{Name: name, Type: dns.TypeAAAA, Class: dns.ClassINET},
		{Name: name, Type: dns.TypeA, Class: dns.ClassCHAOS},
		{Name: name, Type: dns.TypeA, Class: dns.ClassINET, DO: true},
		{Name: name, Type: dns.TypeA, Class: dns.ClassINET, CD: true},
		{Name: name, Type: dns.TypeA, Class: dns.ClassINET, NoRecursion: true},
		{Name: name, Type: dns.TypeA, Class: dns.ClassINET, Options: "\xfd\xe9\x00\x01x"},
	}
	for i, q := range questions {
		q.EDNS = true
		equal(t, "cached at first", g.resolve(q).Cached, false)
		equal(t, "cached next", g.resolve(q).Cached, true)
		sent := u.Queries()[i]
		equal(t, "question", sent.Question[0], dns.Question{Name: www, Qtype: q.Type, Qclass: q.Class})
		equal(t, "RD, DO, CD", [3]bool{sent.RecursionDesired, sent.IsEdns0().Do(), sent.CheckingDisabled}, [3]bool{!q.NoRecursion, q.DO, q.CD})
		equal(t, "options", len(sent.IsEdns0().Option), len(q.Options)/5)
		equal(t, "size", sent.IsEdns0().UDPSize(), 1232)
	}
	r.group(ordered(testdns.Start(t, two)), caching()).expect(www, "NOERROR 192.0.2.2")
	g.expect(www, "NXDOMAIN SOA cached")
}

// coredns#2430: each client gets its own spelling, whatever the upstream's.
func TestLetterCase(t *testing.T) {
	_, g, _ := simple(t, func(q *testdns.Query) *dns.Msg {
		m := q.Reply(dns.RcodeSuccess, "WWW.EXAMPLE.test. 60 A 192.0.2.1")
		m.Question[0].Name = "www.Example.TEST."
		return m
	}, caching())
	for _, spelled := range []string{"wWw.eXample.tesT.", www} {
		equal(t, "owner", render(t, spelled, g.ask(spelled)).Answer[0].Header().Name, spelled)
	}
}

// coredns#3586: stale data only once a refresh fails.
func TestStaleFollowsTheUpstream(t *testing.T) {
	r, g, u := simple(t, nxdomain, caching(func(c *config.Cache) { c.Stale.Recheck = time.Minute }))
	next := func(h testdns.Handler) { u.Handle(h); r.ahead += 301 * time.Second }
	g.expect(www, "NXDOMAIN SOA")
	next(one)
	g.expect(www, "NOERROR 192.0.2.1")
	next(two)
	g.expect(www, "NOERROR 192.0.2.2")

	next(testdns.Rcode(dns.RcodeServerFailure))
	equal(t, "stale TTL", g.expect(www, "NOERROR 192.0.2.2 cached").TTL, 30)
	asked := u.Count()
	g.expect(www, "NOERROR 192.0.2.2 cached")
	equal(t, "queries before the recheck", u.Count(), asked)
	next(testdns.Rcode(dns.RcodeRefused))
	g.expect(www, "NOERROR 192.0.2.2 cached")
	equal(t, "queries after the recheck", u.Count(), asked+1)

	next(one)
	g.expect(www, "NOERROR 192.0.2.1")
	u.Close()
	r.ahead += time.Hour
	g.expect(www, "NOERROR 192.0.2.1 cached")
	r.ahead += 301 * time.Second
	g.expect(www, "SERVFAIL")
	equal(t, "served stale", r.metric("coredns_cache_served_stale_total"), 4)
}

func TestWhatIsNeverStale(t *testing.T) {
	for name, c := range map[string]struct {
		answers []testdns.Handler
		off     bool
		minTTL  time.Duration
	}{
		"a denial":                       {answers: []testdns.Handler{nxdomain}},
		"an address since denied":        {answers: []testdns.Handler{one, nxdomain}},
		"one since denied without SOA":   {answers: []testdns.Handler{one, testdns.Rcode(dns.RcodeNameError)}},
		"one since replaced, with TTL 0": {answers: []testdns.Handler{one, testdns.Address("192.0.2.2", 0)}},
		"TTL 0, kept by a minimum":       {answers: []testdns.Handler{testdns.Address("192.0.2.2", 0)}, minTTL: 5 * time.Second},
		"anything, when it is off":       {answers: []testdns.Handler{one}, off: true},
	} {
		t.Run(name, func(t *testing.T) {
			cache := caching()
			cache.Success.MinTTL = c.minTTL
			if c.off {
				cache.Stale.For = 0
			}
			r, g, u := simple(t, one, cache)
			for _, answer := range c.answers {
				u.Handle(answer)
				equal(t, "cached", g.ask(www).Cached, false)
				r.ahead += 301 * time.Second
			}
			u.Close()
			g.expect(www, "SERVFAIL")
		})
	}
}

// With serve_stale written, a search list's denials must outlast an outage too, or musl never gets to the name.
func TestWrittenServeStaleCoversAll(t *testing.T) {
	for want, handler := range map[string]testdns.Handler{"NXDOMAIN SOA cached": nxdomain, "NOERROR 192.0.2.2 cached": testdns.Address("192.0.2.2", 0)} {
		r, g, u := simple(t, handler, caching(func(c *config.Cache) { c.Stale.All, c.Success.MinTTL = true, 5*time.Second }))
		g.ask(www)
		u.Close()
		r.ahead += 301 * time.Second
		g.expect(www, want)
	}
}

func TestPreferPositive(t *testing.T) {
	r, g, u := simple(t, one, caching(func(c *config.Cache) { c.Stale.PreferPositive = true }))
	g.ask(www)
	u.Handle(nxdomain)
	r.ahead += 301 * time.Second
	g.expect(www, "NOERROR 192.0.2.1 cached")
	r.ahead += time.Hour
	g.expect(www, "NXDOMAIN SOA")
}

func TestByDefaultStaleWaitsForATimeout(t *testing.T) {
	equal(t, "wait", newRetention(new(config.NewCache()), 4*time.Second).Stale.After, 5*time.Second)
}

func TestStaleWhileTheRefreshIsSlow(t *testing.T) {
	for _, after := range []time.Duration{0, soon} {
		r, g, u := simple(t, one, caching(func(c *config.Cache) { c.Stale.After = after }))
		g.ask(www)
		open := make(chan struct{})
		u.Handle(testdns.Gate(open, two))
		r.ahead += 301 * time.Second
		g.expect(www, "NOERROR 192.0.2.1 cached")
		if _, pending := g.start(www, pod); pending != nil {
			t.Fatal("a later client waits for a refresh that is known to be slow")
		}
		close(open)
		eventually(t, "the refresh finishes", func() bool { return summary(t, www, g.ask(www)) == "NOERROR 192.0.2.2 cached" })
		equal(t, "queries", u.Count(), 2)
	}
}

func prefetching(c *config.Cache) {
	c.Prefetch = config.Prefetch{Hits: 3, Gap: time.Minute, Percent: 10}
}

func TestPrefetch(t *testing.T) {
	r, g, u := simple(t, one, caching(prefetching))
	g.ask(www)
	u.Handle(two)
	// Popular but young; then old, but after a gap.
	for _, age := range []time.Duration{1, 2, 3, 4, 275, 276} {
		g.at(age * time.Second)
	}
	q := question(www, dns.TypeA)
	equal(t, "prefetched too early", r.cache.get(appendKey(nil, g.set.current.Load().identity, &q)).prefetched.Load(), false)
	r.ahead = 280 * time.Second
	g.expect(www, "NOERROR 192.0.2.1 cached")
	eventually(t, "the prefetch finishes", func() bool { return summary(t, www, g.ask(www)) == "NOERROR 192.0.2.2 cached" })
	equal(t, "queries", u.Count(), 2)
	equal(t, "prefetches", r.metric("coredns_cache_prefetch_total"), 1)
	equal(t, "misses", r.metric("coredns_cache_misses_total"), 1)
}

func TestPrefetchKeepsAGoodAnswer(t *testing.T) {
	for _, backup := range []testdns.Handler{nxdomain, testdns.Rcode(dns.RcodeServerFailure)} {
		r, primary := newRig(t, Options{}), testdns.Start(t, one)
		g := r.group(ordered(primary, testdns.Start(t, backup)), caching(prefetching))
		g.ask(www)
		primary.Close()
		for range 3 {
			g.at(280 * time.Second)
		}
		r.awaitMetric(1, "coredns_cache_prefetch_total")
		r.awaitIdle()
		result, _ := g.at(290 * time.Second)
		equal(t, "answer", summary(t, www, result), "NOERROR 192.0.2.1 cached")
	}
}
