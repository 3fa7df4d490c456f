package telemetry

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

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

// PTRAudit reports what the PTR guard refuses, and namespaces that capture names.
// Answering does neither, so this walks the zone after it has changed.
type PTRAudit struct {
	log     *slog.Logger
	total   *prometheus.CounterVec
	present *prometheus.GaugeVec
	// applied has the clusters of a new configuration.
	applied chan []*zone.Authority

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

// NewPTRAudit registers the audit's metrics.
func NewPTRAudit(registry prometheus.Registerer, log *slog.Logger) *PTRAudit {
	a := &PTRAudit{
		log: log, applied: make(chan []*zone.Authority, 1), warned: map[string]bool{},
		total: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "muster_ptr_refused_claims_total", Help: "Claims to a reverse name that the guard has refused.",
		}, []string{"reason"}),
		present: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "muster_ptr_refused_claims", Help: "Claims to a reverse name that the guard refuses now.",
		}, []string{"reason"}),
	}
	registry.MustRegister(a.total, a.present)
	return a
}

// Apply has the audit go on with other clusters. Its caller makes one call at a time.
func (a *PTRAudit) Apply(authorities []*zone.Authority) {
	select {
	case <-a.applied:
	default:
	}
	a.applied <- authorities
}

// Run audits until ctx ends.
func (a *PTRAudit) Run(ctx context.Context) {
	var authorities []*zone.Authority
	for ctx.Err() == nil {
		select {
		case authorities = <-a.applied:
		default:
		}
		var zones []*zone.Zone
		for _, authority := range authorities {
			zones = append(zones, authority.Zone)
		}
		changes := zone.Subscribe(zone.AnyChange&^zone.PolicyChange|zone.NoKeys, zones...)
		start, unfinished := time.Now(), false
		if !slices.ContainsFunc(zones, func(z *zone.Zone) bool { return !z.Synced() }) {
			a.checkNamespaces(authorities)
			unfinished = a.checkClaims(authorities)
		}
		sleep.For(ctx, min(max(auditShare*time.Since(start), auditPeriod), time.Minute))
		if !unfinished {
			select {
			case <-changes.Wake():
			case authorities = <-a.applied:
			case <-ctx.Done():
			}
		}
		changes.Close()
	}
}

func (a *PTRAudit) checkNamespaces(authorities []*zone.Authority) {
	for _, name := range capturing {
		published := slices.ContainsFunc(authorities, func(authority *zone.Authority) bool { return authority.Publishes(name) })
		if published && !a.warned[name] {
			a.log.Warn("a namespace can capture other names: through the search list, its Service x answers for x."+name,
				"namespace", name, "fix", "delete it, or add it to --reserved-namespaces")
		}
		a.warned[name] = published
	}
}

// checkClaims counts and logs each refusal once while it lasts, and reports
// whether it needs another round. A refusal must be seen twice, because a slice
// can arrive a moment before its Pod.
func (a *PTRAudit) checkClaims(authorities []*zone.Authority) (unfinished bool) {
	current := map[refusalKey]refusalState{}
	for _, authority := range authorities {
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
			a.total.WithLabelValues(key.verdict.String()).Add(float64(state.claims - state.reported))
			state.reported = state.claims
		}
		current[key] = state
		totals[key.verdict] += state.reported
	}
	for _, verdict := range []ptr.Verdict{ptr.InServiceRange, ptr.Taken, ptr.Unproven} {
		a.total.WithLabelValues(verdict.String())
		a.present.WithLabelValues(verdict.String()).Set(float64(totals[verdict]))
	}
	a.refusals = current
	return unfinished
}

func (a *PTRAudit) logRefusal(state refusalState) {
	reason, allow := state.first.Reason(state.mode)
	level := slog.LevelWarn
	if strings.HasPrefix(state.first.Slice+"/", "default/kubernetes/") && state.first.Verdict == ptr.Unproven {
		level = slog.LevelInfo // every cluster has this one, which the API server writes itself
	}
	a.log.Log(context.Background(), level, "refusing a claim to a reverse name; its forward records stand",
		"slice", state.first.Slice, "address", state.first.Addr, "claims", state.claims, "reason", reason, "allowed_by", allow)
}
