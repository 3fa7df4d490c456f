package resolver

import (
	"fmt"
	"slices"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/policy"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// decide finds the rule for the Question's name, once. Unless it returns true, the request has to wait.
func (q *Question) decide() bool {
	if !q.decided {
		passed := q.Request.lists.passed
		q.rule, q.decided = q.block.handler.ruleFor(q.Request, q.Name)
		q.listed = q.Request.lists.passed != passed
		if q.decided && q.Request.policies.MayHaveAddressRule(q.Name) {
			q.decideAddresses()
		}
	}
	return q.decided
}

// overridden reports whether the rule, which is decided, comes before the configuration's own records.
func (q *Question) overridden() bool { return q.rule != nil && !q.rule.Fallback }

// ruleFor returns the rule for a name, or nil. Unless it returns true, the request has to wait.
func (h *Handler) ruleFor(req *Request, name []byte) (*policy.Rule, bool) {
	policies, namespace := req.policies, ""
	if policies == nil || wire.Within(h.policies.options.Domains, name) {
		return nil, true
	}
	if policies.Namespaced() {
		namespace = req.Identity.Namespace(h.cluster.Zone)
		if namespace == "" && h.expectsPod(req, name) && h.resolver.awaitPod(req, h.cluster) {
			return nil, false
		}
	}
	var rule *policy.Rule
	if namespace == "" && policies.Namespaced() && policies.Unread()&zone.UnreadPods != 0 {
		rule = h.ruleWithoutPods(req, name)
	} else {
		rule = policies.Decide(namespace, name)
	}
	if rule != nil && policies.Unread() != 0 && (rule.Action == policy.Unread || rule.ForSome() && namespace == "") {
		// A rule that is not followed still meets the lists, since a hosts file or an Ingress's host may come before it.
		if waits := h.awaitPolicies(req); waits || rule.Action == policy.Unread {
			return rule, !waits
		}
	}
	if policies.HasLists() && (rule == nil || rule.Action != policy.Block) && !policies.InRange(name) {
		if refusal, decided := h.refusalFor(req, name); refusal != nil || !decided {
			return refusal, decided
		}
	}
	return rule, true
}

// expectsPod reports whether an unknown client may be about to be known.
func (h *Handler) expectsPod(req *Request, name []byte) bool {
	z := h.cluster.Zone
	return !req.Identity.Waited && z.HasPods() && !z.Restored() && h.mayBeNewPod(req, name) && !h.resolver.podWaiters.timedOutLately(req.Client, req.now)
}

// mayBeNewPod goes by the pod ranges. Without any, an address that no Pod has may be one, but waits only for a name that a namespace lists.
func (h *Handler) mayBeNewPod(req *Request, name []byte) bool {
	if len(h.cluster.PodRanges) > 0 {
		return h.cluster.PodRanges.Contains(req.Client)
	}
	if rule := req.policies.DecideForAny(name); rule == nil || !rule.ForSome() {
		return false
	}
	_, known := h.cluster.Zone.LastNamespaceAt(req.Client)
	return !known
}

// answerFromOutside gives a name to its policy's rule, or else to the block's upstreams.
func answerFromOutside(q *Question) Result {
	if !q.decide() {
		return Waiting
	}
	if q.rule == nil || q.rule.Fallback && q.block.hasStubFor(q.Name) {
		return q.answerFromUpstreams(q.block.forwards)
	}
	return q.answerByRule()
}

// answerByRule does what the Question's rule says.
func (q *Question) answerByRule() Result {
	req, h, rule := q.Request, q.block.handler, q.rule
	if rule.ForSome() && req.Identity.Namespace(h.listsFrom.cluster.Zone) == "" {
		return q.failWithoutPods()
	}
	req.Note(q.describeRule)
	if rule.Name != "" { // the rule for unread policies is no policy's
		req.Origin.Rule = &rule.Origin
	}
	if rule.Action == policy.Block {
		req.Origin.Cause = "a DNS policy blocks the name"
	}
	if rule.Action == policy.Forward {
		// A group of a policy has cache entries of its own, which no other client's query can find.
		return q.answerFromUpstreams([]forwardLine{{&everyName, rule.Group}})
	}
	q.Attribute(fromPolicy)
	if q.DataClass() != dns.ClassINET {
		q.Reply.Fail(dns.RcodeRefused)
		return Answered
	}
	if rule.Action == policy.Unlisted {
		if q.notSynced { // the name may yet be the cluster's
			q.Reply.Fail(dns.RcodeServerFailure)
			return Answered
		}
		q.unlisted, req.Origin.Cause = true, "the name is not on the client's allow-list"
		req.Count(h.resolver.audit.refused)
	}
	if rule.Action == policy.Addresses || rule.Action == policy.Hosts {
		return q.answerWithService()
	}
	if target, aliased := rule.Answer(q.Reply, q.Name, q.Owner, q.Type); aliased {
		return q.Redirect(target)
	}
	return Answered
}

// hasStubFor reports whether the configuration forwards a name to servers of its domain's own.
func (b *block) hasStubFor(name []byte) bool {
	at := slices.IndexFunc(b.forwards, func(f forwardLine) bool { return f.takes(name) })
	return at >= 0 && (b.Zone != wire.Root && !b.servesCluster() || len(b.forwards[at].From) > len(b.Zone))
}

// servesCluster reports whether the cluster has names in the block's zone. A block may have kubernetes only for its metadata.
func (b *block) servesCluster() bool {
	overlaps := func(name wire.Name) bool { return name.Covers([]byte(b.Zone)) || b.Zone.Covers([]byte(name)) }
	return b.Authority != nil && (slices.ContainsFunc(b.Authority.Domains, overlaps) || slices.ContainsFunc(b.Authority.Reverse, overlaps))
}

func (q *Question) describeRule() string {
	switch {
	case q.rule.Action == policy.Unlisted:
		return fmt.Sprintf("%s applies, and lacks %s", q.rule, wire.Name(q.Name))
	case q.rule.Field == policy.SelectorField:
		return fmt.Sprintf("%s may select the client's namespace: it is invalid, or the namespace's labels are not known", q.rule)
	case q.rule.Action == policy.Fail:
		return fmt.Sprintf("%s may cover the name, and cannot be used: the log and the policy's status say why", q.rule)
	case q.rule.Action != policy.Unread:
		return fmt.Sprintf("%s applies: %s", q.rule, q.rule.Action)
	case q.Request.policies.Unread()&zone.UnreadCluster != 0:
		return "ClusterDNSPolicies have not been read, and one may cover the name"
	}
	return "DNSPolicies have not been read, and one may cover the name"
}
