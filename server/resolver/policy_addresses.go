package resolver

import (
	"github.com/miekg/dns"

	"musterdns.io/muster/internal/policy"
	"musterdns.io/muster/zone"
)

// decideAddresses lets the rules for A and AAAA alone take the place of the Question's rule for every type.
func (q *Question) decideAddresses() {
	req, h := q.Request, q.block.handler
	if q.Type != dns.TypeA && q.Type != dns.TypeAAAA {
		return
	}
	namespace := ""
	if req.policies.Namespaced() {
		if namespace = req.Identity.Namespace(h.cluster.Zone); namespace == "" && req.policies.Unread()&zone.UnreadPods != 0 {
			namespace, _ = h.cluster.Zone.LastNamespaceAt(req.Client) // its rules may apply, and are not followed
		}
	}
	q.rule = req.policies.DecideAddresses(namespace, q.Name, q.rule)
	if req.traced() {
		*req.Identity.Notes = append(*req.Identity.Notes, req.policies.DescribeHosts(namespace, q.Name, q.rule)...)
	}
}

// answerWithService answers a query for A or AAAA with the addresses of the rule's Service.
func (q *Question) answerWithService() Result {
	req, h, rule := q.Request, q.block.handler, q.rule
	req.Note(func() string { return "the name has the addresses of " + rule.Service().String() })
	// An administrator has chosen the controller for all clients. An alias shows no more than its CNAME would.
	for h.cluster.AnswerWithService(&req.Identity, q.Reply, q.Name, q.Owner, q.Type, rule.Service(), rule.Action == policy.Hosts) == zone.PodPending {
		if h.resolver.awaitPod(req, h.cluster) {
			return Waiting
		}
	}
	if q.Reply.Rcode == dns.RcodeServerFailure {
		req.Origin.Cause = "the Service of a DNS policy is missing, or has no address"
	}
	q.Reply.RA = true // without RA or AA, some resolvers take a denial for a lame server's
	return Answered
}
