package forward

import (
	"errors"
	"net/netip"
	"sync"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
)

// Labels are a group's labels on the coredns_cache_* metrics.
type Labels struct{ Server, Zones, View string }

// Question is what a client asks, and how. Upstreams are asked the same way.
type Question struct {
	// Name is in wire form and in lower case. It is not kept after the call.
	Name                []byte
	Type, Class         uint16
	DO, CD, NoRecursion bool
	// Options are the client's EDNS options, in wire form, and OwnOptions are those of the configuration. Like the Name, those are not kept.
	Options    string
	OwnOptions wire.Options
	View       ViewKey

	// The rest has no bearing on the answer, and so none on the cache.
	EDNS, AD, TCP bool
	// Spelled is the client's own name as it came, which may show a loop.
	Spelled []byte
}

// queryStyle is how a question is asked. Upstreams have quirks, so a client that would get
// its answer by itself must not depend on the lookup of one that asks in another way.
type queryStyle struct{ edns, ad, tcp bool }

func (q *Question) queryStyle() queryStyle {
	return queryStyle{edns: q.EDNS, ad: q.AD || q.EDNS, tcp: q.TCP}
}

// Result is the outcome of a lookup.
type Result struct {
	// Records is nil when there are none.
	Records *wire.Records
	Rcode   int
	// TTL and SetTTL are as in [wire.Render].
	TTL    uint32
	SetTTL bool
	// The upstream's flags. Only a client that set DO or AD should see AD (RFC 6840 section 5.8).
	AA, RA, AD, Truncated bool
	// Cached marks an answer from the cache, and Stale one of those that has expired.
	Cached, Stale bool
	// Upstream is the ip:port that gave an answer that is not from the cache, or that was the last to fail.
	Upstream string
	// Err says why a SERVFAIL or REFUSED is our own and not an upstream's.
	Err error
}

var errTransfer = errors.New("zone transfers are not forwarded")

func servFail(err error) Result { return Result{Rcode: dns.RcodeServerFailure, Err: err} }

// Group is one forwarding rule: a set of upstreams, and how long their answers are kept.
type Group struct {
	f     *Forwarder
	set   *upstreamSet
	keep  *retention  // nil without a cache
	stats *cacheStats // likewise
	once  sync.Once

	refreshTap Tap
}

// Group returns a group for spec. With a nil cache nothing is kept and TTLs pass
// unchanged. If an open group has the same upstream settings, the two share
// their health, connections and lookups: on a reload, close the old one last.
func (f *Forwarder) Group(spec config.Forward, cache *config.Cache, labels Labels) (*Group, error) {
	fresh, err := newUpstreamSet(f, spec)
	if err != nil {
		return nil, err
	}
	f.configMu.Lock()
	defer f.configMu.Unlock()
	if f.ctx.Err() != nil {
		return nil, errClosed
	}
	g := &Group{f: f, set: f.sets[fresh.key]}
	if g.set == nil {
		g.set, f.sets[fresh.key] = fresh, fresh
		fresh.start()
		f.resize()
	}
	g.set.groups++
	if cache != nil {
		g.keep = newRetention(cache, fresh.spec.Timeout)
		if f.stats[labels] == nil {
			f.stats[labels] = newCacheStats()
		}
		g.stats = f.stats[labels]
		g.stats.groups++
	}
	return g, nil
}

// Close gives up the group's hold on its upstreams. Lookups in flight run to
// their end, and one that races with Close is still answered.
func (g *Group) Close() {
	g.once.Do(func() {
		g.f.configMu.Lock()
		defer g.f.configMu.Unlock()
		if g.stats != nil {
			g.stats.groups--
		}
		if g.set.groups--; g.set.groups == 0 {
			delete(g.f.sets, g.set.key)
			g.set.stop()
			g.f.resize()
		}
	})
}

// Lookup answers q at once, or else returns a Pending. It never blocks. The asker is nil if nobody taps the lookup.
func (g *Group) Lookup(q Question, client netip.Addr, now time.Time, asker Asker) (result Result, pending *Pending) {
	var buf [maxKey]byte
	key := appendKey(buf[:0], g.set.current.Load().identity, &q)
	at := now.Sub(g.f.epoch)
	caches := g.keep.caches(q.Name)
	q.AD = q.AD || caches // a later client may want that bit of the entry
	for {
		var found, stale *entry
		if caches {
			found = g.f.cache.get(key)
		}
		if found != nil && g.keep.keeps(&found.answer, q.Name) {
			if life := g.keep.lifetime(&found.answer); at-found.fetched < life && life > 0 {
				found.fillCached(&result, g.hit(found, &q, at, life))
				return result, nil
			}
			if g.keep.servesStale(found, at) {
				stale = found
			}
		}
		if stale != nil && g.skipsWait(stale, &q, at) {
			g.stats.hits[stale.metricType()].Inc()
			return g.serveStale(stale), nil
		}
		switch {
		case g.f.probes.recognise(q.Name, g.set):
			return servFail(ErrLoop), nil
		case q.Type == dns.TypeAXFR || q.Type == dns.TypeIXFR:
			return Result{Rcode: dns.RcodeRefused, Err: errTransfer}, nil
		}
		m := miss{client: client.Unmap(), at: at, caches: caches, stale: stale}
		if asker != nil {
			m.tap = asker.Tap()
		}
		var overtaken bool
		result, pending, overtaken = g.miss(key, &q, m, found)
		if overtaken {
			continue
		}
		if caches {
			g.stats.misses.Add(1)
		}
		return result, pending
	}
}

// hit records a hit on a fresh entry, and returns the TTL to show.
func (g *Group) hit(e *entry, q *Question, now instant, life time.Duration) time.Duration {
	left := life - max(now-e.fetched, 0) // the caller's clock may have been read before the entry came
	e.touch()
	g.stats.hits[e.metricType()].Inc()
	if g.keep.wantsPrefetch(e, now, life, left) && !g.f.queueRefresh(refresh{g, e, now, q.queryStyle(), true}) {
		e.prefetched.Store(false)
	}
	if g.keep.KeepTTL {
		return life
	}
	return left
}

// skipsWait reports whether a stale entry is served without waiting for the
// upstreams: they have just failed, or the settings say to refresh it meanwhile.
func (g *Group) skipsWait(e *entry, q *Question, now instant) bool {
	if now < instant(e.retryAfter.Load()) {
		return true
	}
	if g.keep.Stale.After > 0 {
		return false
	}
	if e.queued.CompareAndSwap(false, true) && !g.f.queueRefresh(refresh{g, e, now, q.queryStyle(), false}) {
		e.queued.Store(false)
	}
	return true
}

func (g *Group) serveStale(e *entry) (result Result) {
	e.touch()
	g.stats.stale.Add(1)
	e.fillCached(&result, g.keep.Stale.TTL)
	result.Stale = true
	return result
}
