package forward

import (
	"errors"
	"log/slog"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/sleep"
)

const (
	// maxProbeWait is how long a health probe waits, unless attempts wait less.
	maxProbeWait = time.Second
	// policyProbing is how long a policy's upstream is probed after the last lookup. Nothing tells when the policy is gone.
	policyProbing = 5 * time.Minute
)

// suspect is called, under the Forwarder's mu, when the upstream has failed to reply.
func (u *upstream) suspect() {
	signal(u.checkLoop)
	if u.probing || u.set.spec.Health.MaxFails == 0 || u.ctx.Err() != nil {
		return
	}
	u.probing = true
	since := time.Now()
	u.set.f.spawn(func() { u.watchHealth(since) })
}

// markUp is called, under the Forwarder's mu, for any sign of life.
func (u *upstream) markUp() {
	u.lastReply = time.Now()
	u.down.Store(false)
}

// watchHealth probes the upstream from a failure until its next reply, whatever the code.
func (u *upstream) watchHealth(since time.Time) {
	set, health := u.set, u.set.spec.Health
	q := probeQuery(health.Name, dns.TypeNS, !health.NoRecursion)
	for fails := 0; ; {
		probing, heard := u.updateHealth(since, fails > health.MaxFails)
		if heard && fails > health.MaxFails {
			u.logState(slog.LevelInfo, "an upstream is up again")
		}
		if !probing {
			return
		}
		err := u.probe(u.ctx, q, min(maxProbeWait, set.spec.Timeout))
		if err != nil && u.ctx.Err() == nil && !errors.Is(err, errNoSocket) {
			set.f.metrics.probeFailed(u.series)
			if fails++; fails == health.MaxFails+1 {
				if probing, _ = u.updateHealth(since, true); !probing {
					return
				}
				u.logState(slog.LevelWarn, "an upstream is down", "error", err)
			}
		}
		if err != nil {
			sleep.For(u.ctx, health.Interval)
		}
	}
}

// updateHealth sets the upstream's state, and reports whether probing goes on. It ends at any
// reply, since some servers answer their clients but not the probe.
func (u *upstream) updateHealth(since time.Time, failing bool) (probing, heard bool) {
	set := u.set
	set.f.mu.Lock()
	defer set.f.mu.Unlock()
	heard = u.lastReply.After(since)
	unused := set.owner != nil && time.Since(set.lastLookup) > policyProbing
	// A probe through a loop would only come back and wait for itself.
	u.probing = !heard && !unused && !u.looped.Load() && u.ctx.Err() == nil
	u.down.Store(u.probing && failing)
	return u.probing, heard
}

func (u *upstream) logState(level slog.Level, message string, attrs ...any) {
	set, log := u.set, u.set.f.log
	attrs = append([]any{"upstream", u.label, "domain", set.spec.From.String()}, attrs...)
	if set.owner != nil {
		log, attrs = set.f.policyLog, append([]any{"namespace", set.owner.namespace}, attrs...)
	}
	log.print(level, message, attrs...)
}
