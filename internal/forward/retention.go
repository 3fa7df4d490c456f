package forward

import (
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
)

// maxBackupTTL is short because a backup may not know the primary's private names, or know them by other addresses.
const maxBackupTTL = 5 * time.Second

// retention is a group's cache settings. They apply when an entry is read, as
// well as when it is stored: another group may have stored it.
type retention config.Cache

// newRetention returns the settings for upstreams whose attempts have a timeout.
func newRetention(cache *config.Cache, timeout time.Duration) *retention {
	r := retention(*cache)
	if r.Stale.After == config.AfterTimeout {
		r.Stale.After = timeout + timeout/4 // the next upstream has its chance too
	}
	return &r
}

// caches reports whether the cache has any say over name. The receiver may be nil.
func (r *retention) caches(name []byte) bool { return r != nil && wire.Within(r.Zones, name) }

// keeps reports whether an answer of this kind is kept for name.
func (r *retention) keeps(a *answer, name []byte) bool {
	switch {
	case a.has(wire.FlagTC):
		return false
	case a.kind == success:
		return !wire.Within(r.Success.Disabled, name)
	case a.kind == denial, a.kind == failure:
		return !wire.Within(r.Denial.Disabled, name)
	}
	return false
}

// lifetime returns how long an answer is fresh.
func (r *retention) lifetime(a *answer) time.Duration {
	bounds := &r.Success
	switch {
	case a.kind == failure:
		return r.ServFail
	case a.kind == denial, a.rcode() == dns.RcodeNameError && a.records.Count(wire.Answer) == 0:
		bounds = &r.Denial
	}
	ttl := min(max(time.Duration(a.ttl)*time.Second, bounds.MinTTL), bounds.MaxTTL)
	if a.backup {
		return min(ttl, maxBackupTTL)
	}
	return ttl
}

// servesStale reports whether e may still stand in for an answer (RFC 8767). By default one
// that came with a TTL of zero may not (section 7), even if a minimum TTL has kept it.
func (r *retention) servesStale(e *entry, now instant) bool {
	life := r.lifetime(&e.answer)
	fit := e.kind == success && e.ttl > 0 || r.Stale.All && !e.failed()
	return fit && !e.backup && life > 0 && r.Stale.For > 0 && now-e.fetched < life+r.Stale.For
}

// prefers reports whether an entry that can still be served stands above a lookup's outcome.
func (r *retention) prefers(e *entry, o *outcome) bool {
	return o.err != nil || o.answer.failed() || r.Stale.PreferPositive && e.kind == success && o.answer.kind != success
}

// wantsPrefetch records a hit on e, and reports whether that hit is the one to refresh it.
func (r *retention) wantsPrefetch(e *entry, now instant, life, left time.Duration) bool {
	p := &r.Prefetch
	if p.Hits == 0 || e.kind == failure {
		return false
	}
	streak, gap := e.streak.Load(), now-instant(e.lastHit.Load())
	if gap >= p.Gap {
		streak = 0
	}
	if int(streak) < p.Hits {
		streak++
		e.streak.Store(streak)
	}
	// Coarse, so that a popular entry is seldom written to.
	if gap > p.Gap/64 {
		e.lastHit.Store(int64(now))
	}
	return int(streak) >= p.Hits && left <= life/100*time.Duration(p.Percent) &&
		!e.prefetched.Load() && e.prefetched.CompareAndSwap(false, true)
}

// fill puts the answer, with the upstream's TTLs, into an empty result. It works
// in place because copying a Result adds much to the cost of a hit.
func (a *answer) fill(result *Result) {
	result.Rcode, result.Truncated = a.rcode(), a.has(wire.FlagTC)
	result.AA, result.RA, result.AD = a.has(wire.FlagAA), a.has(wire.FlagRA), a.has(wire.FlagAD)
	if a.records.Size() > 0 {
		result.Records = &a.records
	}
}

// fillCached is fill for an answer that is served from the cache. As in CoreDNS it has AA, which old C libraries need.
func (a *answer) fillCached(result *Result, ttl time.Duration) {
	a.fill(result)
	result.TTL, result.SetTTL, result.Cached, result.AA = seconds(ttl), true, true, true
}

// seconds rounds up, so that a TTL starts at its full value and ends at 1.
func seconds(d time.Duration) uint32 { return uint32((d + time.Second - 1) / time.Second) }
