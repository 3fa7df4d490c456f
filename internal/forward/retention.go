package forward

import (
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
)

// maxBackupDenial is short because a backup may not know the primary's private names.
const maxBackupDenial = 5 * time.Second

// retention is a group's cache settings. They apply when an entry is read, as
// well as when it is stored: another group may have stored it.
type retention config.Cache

// caches reports whether the cache has any say over name. The receiver may be nil.
func (r *retention) caches(name []byte) bool { return r != nil && wire.Within(r.Zones, name) }

// keeps reports whether an answer of this kind is kept for name.
func (r *retention) keeps(a *answer, name []byte) bool {
	switch a.kind {
	case success:
		return !wire.Within(r.Success.Disabled, name)
	case denial:
		return !wire.Within(r.Denial.Disabled, name)
	case failure:
		return a.rcode == dns.RcodeServerFailure && !wire.Within(r.Denial.Disabled, name)
	}
	return false
}

// lifetime returns how long an answer is fresh.
func (r *retention) lifetime(a *answer) time.Duration {
	ttl := time.Duration(a.ttl) * time.Second
	switch a.kind {
	case success:
		return min(max(ttl, r.Success.MinTTL), r.Success.MaxTTL)
	case failure:
		return r.ServFail
	}
	ttl = min(max(ttl, r.Denial.MinTTL), r.Denial.MaxTTL)
	if a.backup {
		return min(ttl, maxBackupDenial)
	}
	return ttl
}

// servesStale reports whether e may still stand in for an answer (RFC 8767).
// One that came with a TTL of zero may not (section 7), even if a minimum TTL has kept it.
func (r *retention) servesStale(e *entry, now instant) bool {
	life := r.lifetime(&e.answer)
	return e.kind == success && e.ttl > 0 && life > 0 && r.Stale.For > 0 && now-e.fetched < life+r.Stale.For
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
	result.Rcode, result.AD = int(a.rcode), a.ad
	if a.records.Size() > 0 {
		result.Records = &a.records
	}
}

// fillCached is fill for an answer that is served from the cache.
func (a *answer) fillCached(result *Result, ttl time.Duration) {
	a.fill(result)
	result.TTL, result.SetTTL, result.Cached = seconds(ttl), true, true
}

// seconds rounds up, so that a TTL starts at its full value and ends at 1.
func seconds(d time.Duration) uint32 { return uint32((d + time.Second - 1) / time.Second) }
