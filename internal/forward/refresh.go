package forward

import (
	"errors"
	"net/netip"

	"musterdns.io/muster/internal/wire"
)

// store brings the cache up to date with a flight's outcome.
func (g *Group) store(key string, o *outcome, now instant) {
	if errors.Is(o.err, errUnusable) {
		g.stats.drops.Add(1)
	}
	var buf [maxKey]byte
	if old := g.f.cache.get(append(buf[:0], key...)); old != nil {
		fresh := old.kind != failure && now-old.fetched < g.keep.lifetime(&old.answer)
		// A prefetch must not trade a good answer for a part of one, or for a backup's.
		doubtful := o.err == nil && (o.answer.has(wire.FlagTC) || o.answer.backup && !old.backup)
		if g.keep.prefers(old, o) && (fresh || g.keep.servesStale(old, now)) || doubtful && fresh {
			old.retryAfter.Store(int64(now + g.keep.Stale.Recheck))
			return
		}
	}
	switch {
	case o.err != nil:
	case g.keep.keeps(o.answer, append(buf[:0], keyName(key)...)) && g.keep.lifetime(o.answer) > 0:
		e := &entry{answer: *o.answer, key: key, fetched: now, stats: g.stats}
		e.lastHit.Store(int64(now))
		g.f.cache.put(e)
	default:
		g.f.cache.forget(key) // what it said is no longer true, so it must not come back as stale
	}
}

// refresh asks for an entry to be fetched again while no client waits.
type refresh struct {
	group      *Group
	entry      *entry
	at         instant
	queryStyle queryStyle
	prefetch   bool
}

// queueRefresh leaves the work to another goroutine, so that a hit need not allocate.
func (f *Forwarder) queueRefresh(job refresh) bool {
	select {
	case f.refreshes <- job:
		return true
	default:
		return false
	}
}

func (f *Forwarder) runRefreshes() {
	for {
		select {
		case job := <-f.refreshes:
			f.startRefresh(job)
			job.entry.queued.Store(false)
		case <-f.ctx.Done():
			return
		}
	}
}

// startRefresh fetches the entry, unless that is under way. Refreshes count as one client.
func (f *Forwarder) startRefresh(job refresh) {
	set, key := job.group.set, flightKey{job.entry.key, job.queryStyle}
	if set.unavailable() != nil {
		return
	}
	f.mu.Lock()
	defer f.unlock()
	if fl := set.flights[key]; fl != nil {
		fl.cacheGroup = job.group
		return
	}
	// Since the hit, a flight may have replaced the entry or failed to.
	outdated := f.cache.get([]byte(key.entry)) != job.entry || !job.prefetch && job.at < instant(job.entry.retryAfter.Load())
	account := set.accountOf(netip.Addr{})
	if f.ctx.Err() != nil || outdated || set.admit(account, true) != admitted {
		return
	}
	if job.prefetch {
		job.group.stats.prefetches.Add(1)
	}
	p := &Pending{miss: miss{at: job.at, caches: true, tap: job.group.refreshTap}, group: job.group, account: account, answered: true}
	p.launch(key)
}
