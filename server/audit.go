package server

import (
	"log/slog"
	"slices"
	"strings"
	"time"

	"musterdns.io/muster/internal/sleep"
	"musterdns.io/muster/ptr"
	"musterdns.io/muster/zone"
)

const (
	// auditPeriod is the least time between two rounds.
	auditPeriod = 250 * time.Millisecond
	// auditShare keeps the walk of a large zone to this fraction of a core.
	auditShare = 500
	// maxRefusalLines is how many slices one round logs. The others' turn comes later.
	maxRefusalLines = 50
)

// capturing are the namespaces whose names end other names that pods look up.
// The search list turns example.com into example.com.svc.cluster.local. The list
// is short on purpose: dev and app are top-level domains too, and everyday namespaces.
var capturing = []string{"com", "net", "org", "svc"}

// auditor reports what the PTR guard refuses, and namespaces that capture names.
// Answering does neither, so this walks the zone after it has changed.
type auditor struct {
	*Server
	refusals map[refusalKey]refusalState
	warned   map[string]bool
}

type refusalKey struct {
	slice   string
	verdict ptr.Verdict
}

type refusalState struct {
	first    zone.Refusal
	mode     ptr.Mode
	claims   int
	reported int // how many of them were counted
}

func (s *Server) audit() {
	a := auditor{Server: s, warned: map[string]bool{}}
	for s.ctx.Err() == nil {
		r := s.routing.Load()
		var zones []*zone.Zone
		for _, authority := range r.authorities {
			zones = append(zones, authority.Zone)
		}
		changes := zone.Subscribe(zone.AnyChange&^zone.PolicyChange|zone.NoKeys, zones...)
		start, unfinished := time.Now(), false
		if !slices.ContainsFunc(zones, func(z *zone.Zone) bool { return !z.Synced() }) {
			a.checkNamespaces(r)
			unfinished = a.checkClaims(r)
		}
		sleep.For(s.ctx, min(max(auditShare*time.Since(start), auditPeriod), time.Minute))
		if !unfinished {
			select {
			case <-changes.Wake():
			case <-s.applied:
			case <-s.ctx.Done():
			}
		}
		changes.Close()
	}
}

func (a *auditor) checkNamespaces(r *routing) {
	for _, name := range capturing {
		published := slices.ContainsFunc(r.authorities, func(authority *zone.Authority) bool { return authority.Publishes(name) })
		if published && !a.warned[name] {
			a.log.Warn("a namespace can capture other names: through the search list, its Service x answers for x."+name,
				"namespace", name, "mend", "delete it, or add it to --reserved-namespaces")
		}
		a.warned[name] = published
	}
}

// checkClaims counts and logs each refusal once while it lasts, and reports
// whether it needs another round. A refusal must be seen twice, because a slice
// can arrive a moment before its Pod.
func (a *auditor) checkClaims(r *routing) (unfinished bool) {
	current := map[refusalKey]refusalState{}
	for _, authority := range r.authorities {
		found := map[refusalKey]refusalState{}
		for refusal := range authority.Refusals() {
			key := refusalKey{refusal.Slice, refusal.Verdict}
			state, ok := found[key]
			if !ok {
				state = refusalState{first: refusal, mode: authority.Guard.Mode}
			}
			state.claims++
			found[key], current[key] = state, state
		}
	}

	lines, totals := 0, map[ptr.Verdict]int{}
	for key, state := range current {
		before, seen := a.refusals[key]
		state.reported = min(before.reported, state.claims)
		switch {
		case !seen || state.reported == 0 && lines == maxRefusalLines:
			unfinished = true
		case state.reported == 0:
			lines++
			a.logRefusal(state)
			fallthrough
		default:
			a.metrics.refused.WithLabelValues(key.verdict.String()).Add(float64(state.claims - state.reported))
			state.reported = state.claims
		}
		current[key] = state
		totals[key.verdict] += state.reported
	}
	for _, verdict := range []ptr.Verdict{ptr.InServiceRange, ptr.Taken, ptr.Unproven} {
		a.metrics.refused.WithLabelValues(verdict.String())
		a.metrics.refusal.WithLabelValues(verdict.String()).Set(float64(totals[verdict]))
	}
	a.refusals = current
	return unfinished
}

func (a *auditor) logRefusal(state refusalState) {
	reason, allow := state.first.Reason(state.mode)
	level := slog.LevelWarn
	if strings.HasPrefix(state.first.Slice+"/", "default/kubernetes/") && state.first.Verdict == ptr.Unproven {
		level = slog.LevelInfo // every cluster has this one, which the API server writes itself
	}
	a.log.Log(a.ctx, level, "refusing a claim to a reverse name; its forward records stand",
		"slice", state.first.Slice, "address", state.first.Addr, "claims", state.claims, "reason", reason, "allowed_by", allow)
}
