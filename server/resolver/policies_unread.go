package resolver

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/policy"
	"musterdns.io/muster/internal/sleep"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// policyTimeout is how long after a start queries wait for policies. It outlasts the 5 s
// after which a feed that has no snapshot, and cannot reach the API server, does without them.
const policyTimeout = 6 * time.Second

// ruleWithoutPods returns the rule for a client that has no identity because Pods are unread.
// If that is a namespace's, it may apply, and the answer is [Question.failWithoutPods].
func (h *Handler) ruleWithoutPods(req *Request, name []byte) *policy.Rule {
	namespace, known := h.cluster.Zone.LastNamespaceAt(req.Client)
	if ranges := h.cluster.PodRanges; known || len(ranges) > 0 && !ranges.Contains(req.Client) {
		return req.policies.Decide(namespace, name)
	}
	return req.policies.DecideForAny(name)
}

var (
	explainNewPod = wire.NewExplanation(dns.ExtendedErrorCodeNotReady, "the client is no known Pod, and may be under an allow-list")
	explainNoPods = wire.NewExplanation(dns.ExtendedErrorCodeNotReady, "Pods have not been read, so the client's DNS policy is not known")
)

// failWithoutPods is for a rule that may be for the client, which has no identity.
func (q *Question) failWithoutPods() Result {
	req, why, explanation := q.Request, "Pods have not been read", explainNoPods
	if req.policies.Unread()&zone.UnreadPods == 0 && (!req.lists.exist || !req.lists.podsUnread) {
		why, explanation = "the client may be a Pod that is not known yet", explainNewPod
	}
	req.Note(func() string {
		return fmt.Sprintf("%s may apply, but %s, so the client's namespace is not known", q.rule, why)
	})
	q.Attribute(fromPolicy)
	q.Reply.Fail(dns.RcodeServerFailure)
	q.Reply.RA = true
	q.Reply.Explain(explanation)
	return Answered
}

// awaitPolicies reports whether the request now waits for what is unread. It does at the start, and while the compiler is behind.
func (h *Handler) awaitPolicies(req *Request) bool {
	p, until := h.policies, req.Start.Add(policyTimeout)
	if end := time.Unix(0, p.waitUntil.Load()); p.zone.Unread() == req.policies.Unread() && end.Before(until) {
		until = end
	}
	if cancelled := req.deadline(); !cancelled.IsZero() && cancelled.Before(until) {
		until = cancelled
	}
	if !req.now.Before(until) || h.resolver.ctx.Err() != nil || !h.resolver.podWaiters.enter(req.Client) {
		return false
	}
	req.pending = &policyWait{h, req.policies, req.Client, until}
	return true
}

// policyWait is a query's place among the podWaiters, whose bounds it shares.
type policyWait struct {
	handler *Handler
	seen    *policy.Set
	addr    netip.Addr
	until   time.Time
}

// wait returns once other policies are in force, or the time is up.
// It outlasts its caller's context, or the next run would only wait again.
func (w *policyWait) wait(context.Context) {
	defer w.handler.resolver.podWaiters.leave(w.addr, false)
	ctx, cancel := context.WithDeadline(w.handler.resolver.ctx, w.until)
	defer cancel()
	for pause := time.Millisecond; w.handler.policies.inForce.Load() == w.seen && sleep.For(ctx, pause); {
		pause = min(2*pause, longestPoll)
	}
}
