package server

import (
	"context"
	"net/netip"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/policy"
	"musterdns.io/muster/internal/sleep"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// policyPatience is how long after a start queries wait for policies. It outlasts the 5 s
// after which a feed that has no snapshot, and cannot reach the API server, does without them.
const policyPatience = 6 * time.Second

// decideWithoutPods returns the rule for a client that has no identity because Pods are unread.
// If that is a namespace's, it may apply, and the answer is [hop.failWithoutPods].
func (t *table) decideWithoutPods(h *hop) *policy.Rule {
	namespace, known := t.cluster.Zone.LastNamespaceAt(h.who.Addr)
	if ranges := t.cluster.PodRanges; known || len(ranges) > 0 && !ranges.Contains(h.who.Addr) {
		return h.policies.Decide(namespace, h.name)
	}
	return h.policies.DecideForAny(h.name)
}

var explainNoPods = wire.NewExplanation(dns.ExtendedErrorCodeNotReady, "Pods have not been read, so the client's DNS policy is not known")

func (h *hop) failWithoutPods(rule *policy.Rule) step {
	if h.explaining() {
		h.note("%s may apply, but Pods have not been read, so the client's namespace is not known", rule)
	}
	h.credit(byPolicy)
	h.reply.Fail(dns.RcodeServerFailure)
	h.reply.RA = true
	h.reply.Explain(explainNoPods)
	return answered
}

func (h *hop) noteRule(rule *policy.Rule) {
	switch {
	case rule.Action == policy.Fail:
		h.note("%s may cover the name, and cannot be used: the log and the policy's status say why", rule)
	case rule.Action != policy.Unread:
		h.note("%s applies: %s", rule, rule.Action)
	case h.policies.Unread()&zone.UnreadCluster != 0:
		h.note("ClusterDNSPolicies have not been read, and one may cover the name")
	default:
		h.note("DNSPolicies have not been read, and one may cover the name")
	}
}

// awaitPolicies reports whether the request now waits for what is unread. It does at the start, and while the compiler is behind.
func (t *table) awaitPolicies(req *request) bool {
	p, until := t.policies, req.start.Add(policyPatience)
	if end := time.Unix(0, p.waitUntil.Load()); p.zone.Unread() == req.policies.Unread() && end.Before(until) {
		until = end
	}
	if cancelled := req.deadline(); !cancelled.IsZero() && cancelled.Before(until) {
		until = cancelled
	}
	if !req.now.Before(until) || t.server.ctx.Err() != nil || !t.server.podWaiters.enter(req.who.Addr) {
		return false
	}
	req.pending = &policyWait{t, req.policies, req.who.Addr, until}
	return true
}

// policyWait is a query's place among the podWaiters, whose bounds it shares.
type policyWait struct {
	table *table
	seen  *policy.Set
	addr  netip.Addr
	until time.Time
}

// wait returns once other policies are in force, or the time is up.
// It outlasts its caller's context, or the next run would only wait again.
func (w *policyWait) wait(context.Context) {
	defer w.table.server.podWaiters.leave(w.addr, false)
	ctx, cancel := context.WithDeadline(w.table.server.ctx, w.until)
	defer cancel()
	for pause := time.Millisecond; w.table.policies.inForce.Load() == w.seen && sleep.For(ctx, pause); {
		pause = min(2*pause, longestPoll)
	}
}
