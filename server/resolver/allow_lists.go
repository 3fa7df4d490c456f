package resolver

import (
	"net/netip"

	"musterdns.io/muster/internal/policy"
	"musterdns.io/muster/zone"
)

// An allow-list is applied twice. [Handler.ruleFor] refuses an outside name before any stage answers it, as it does a blocked one.
// [Question.fetch] is the only way to an upstream or its cache, and takes no name that the list lacks, whatever led there.
// It looks the name up in the list unless [Question.decide] has found that very name there.

// clientLists is what a run has found out about its client's allow-lists.
type clientLists struct {
	policy.Lists
	found, exist bool
	// namespace is empty if the client has no identity. mayBePod is then set if it may yet get one.
	namespace string
	mayBePod  bool
	// podsUnread is as the policies had it.
	podsUnread bool
	// passed counts the names that the lists have let through.
	passed int
}

// listsOf returns the allow-lists of a request's client, or nil if nobody has any.
func (h *Handler) listsOf(req *Request) *clientLists {
	c := &req.lists
	if !c.found {
		c.found = true
		h.findLists(req, c)
	}
	if !c.exist {
		return nil
	}
	return c
}

func (h *Handler) findLists(req *Request, c *clientLists) {
	set := req.policies
	if h.listsFrom != h && h.listsFrom != nil {
		set = h.listsFrom.policies.inForce.Load()
	}
	if c.exist = set.HasLists(); !c.exist {
		return
	}
	cluster := h.listsFrom.cluster
	c.namespace, c.mayBePod, c.podsUnread = req.Identity.Namespace(cluster.Zone), false, set.Unread()&zone.UnreadPods != 0
	if c.namespace != "" {
		c.Lists = set.ListsOf(c.namespace)
		return
	}
	switch last, known := cluster.Zone.LastNamespaceAt(req.Client); {
	case known: // a node's address, or a Pod's in the snapshot
		c.Lists, c.mayBePod = set.ListsOf(last), last != ""
	case mayBePod(cluster, req.Client):
		c.Lists, c.mayBePod = set.ListsOfAnyPod(), true
	default:
		c.Lists = set.ListsOf("")
	}
}

// mayBePod reports whether an address that no Pod is known to have may be a new one's. Without pod ranges, nearly any may.
func mayBePod(cluster *zone.Authority, addr netip.Addr) bool {
	switch {
	case cluster.Trusted.Contains(addr):
		return false
	case len(cluster.PodRanges) > 0:
		return cluster.PodRanges.Contains(addr)
	}
	return addr != netip.AddrFrom4([4]byte{127, 0, 0, 1}) && addr != netip.IPv6Loopback()
}

// refusalFor returns the rule by which an allow-list keeps the client from a name, or nil. Unless it returns true, the request has to wait.
func (h *Handler) refusalFor(req *Request, name []byte) (*policy.Rule, bool) {
	lists := h.listsOf(req)
	if lists == nil {
		return nil, true
	}
	if rule := lists.Refusal(name); rule != nil {
		return rule, !lists.mayBePod || !rule.ForSome() || !h.awaitIdentity(req)
	}
	if rule := lists.AuditRefusal(name); rule != nil {
		if lists.mayBePod && !lists.podsUnread && h.awaitIdentity(req) {
			return nil, false
		}
		req.noteAudited(name, rule)
	}
	lists.passed++
	return nil, true
}

// awaitIdentity reports whether the request now waits to learn which Pod its client is.
func (h *Handler) awaitIdentity(req *Request) bool {
	if req.lists.podsUnread {
		return h.listsFrom == h && h.awaitPolicies(req)
	}
	return !req.Identity.Waited && !h.resolver.podWaiters.timedOutLately(req.Client, req.now) && h.resolver.awaitPod(req, h.listsFrom.cluster)
}

// mayLeave returns Passed if the Question's name may go to an upstream. Otherwise it has answered the name, or has to wait.
func (q *Question) mayLeave() Result {
	req, h := q.Request, q.block.handler
	if req.policies == nil && h.listsFrom == h {
		return Passed
	}
	// Only a name of the cluster that has fallen through gets here while policies are unread.
	rule := req.policies.UnreadRule()
	decided := true
	if rule != nil {
		decided = !h.awaitPolicies(req)
	} else if !q.decided || !q.listed {
		rule, decided = h.refusalFor(req, q.Name)
	}
	switch {
	case !decided:
		return Waiting
	case rule != nil:
		q.rule = rule
		return q.answerByRule()
	case req.traced() && req.lists.exist:
		for _, entry := range req.lists.Allowing(q.Name) {
			req.Note(func() string { return "the name is allowed: " + entry })
		}
	}
	return Passed
}

// clientOptions returns the client's EDNS options that an upstream may get. Under an allow-list they could carry data out.
func (req *Request) clientOptions() string {
	if req.Options == "" {
		return ""
	}
	if lists := req.block.handler.listsOf(req); lists != nil && lists.Enforced() {
		return ""
	}
	return req.Options
}
