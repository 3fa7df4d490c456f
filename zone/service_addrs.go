package zone

import (
	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
)

var explainNoAddrs = wire.NewExplanation(dns.ExtendedErrorCodeOther, "the Service that a DNS policy gives for this name is missing, or has no address")

// AnswerWithService answers a query for A or AAAA of a name outside the cluster with the addresses of a Service, which is
// given by its full name. It returns [Answered] or [PodPending]. With forAll, neither tenancy nor the configuration hides the Service.
func (a *Authority) AnswerWithService(client *Client, reply *wire.Reply, name []byte, owner wire.Owner, qtype uint16, service wire.Name, forAll bool) Outcome {
	var q question
	q.Authority, q.client, q.reply, q.name, q.owner, q.qtype = a, client, reply, name, owner, qtype
	if a.NoAAAA && qtype == dns.TypeAAAA {
		q.qtype = withheldAAAA
	}
	_, rest := wire.NextLabel(bytesOf(string(service)))
	namespace, rest := wire.NextLabel(rest)
	key := string(service[:len(service)-len(rest)])
	var e *entry
	if forAll {
		e = a.Zone.service(key)
	} else if (a.Tenancy != TenancyEnforce || a.Zone.Synced()) && q.admitted(borrow(namespace)) {
		e = q.service(key)
	}

	before := reply.Count(wire.Answer)
	switch {
	case e == nil && q.undecided() && !client.Waited:
		return PodPending
	case e == nil || !forAll && a.hides(e):
		return q.fail(explainNoAddrs, "the cluster has no such Service for this client")
	case e.kind == clusterIP:
		q.answerClusterIP(e, nil, nil)
	case e.kind == headless && e.endpointCount > 0:
		q.answerHeadless(e, nil, nil)
	default:
		return q.fail(explainNoAddrs, "the Service has neither a cluster IP nor a ready endpoint")
	}
	if reply.Count(wire.Answer) == before && !reply.Truncated() {
		reply.AddSOA(wire.Authority, name, a.Zone.serial.Load(), a.Zone.denialTTL(a.TTL))
		if client.noting() {
			client.note("the Service has no address of this family")
		}
	}
	reply.AA = reply.AA || owner == wire.Asked
	return Answered
}
