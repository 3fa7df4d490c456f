package resolver

import (
	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// InstallCluster adds the stage that answers from the zone, to a block that serves a cluster.
func InstallCluster(b *Builder) error {
	if b.Authority != nil {
		b.AddStage(StageFunc(answerFromCluster))
	}
	return nil
}

func answerFromCluster(q *Question) Result {
	cluster, reply := q.block.Authority, q.Reply
	if q.DataClass() != dns.ClassINET {
		if !wire.Within(cluster.Domains, q.Name) {
			return Passed
		}
		reply.Fail(dns.RcodeRefused)
		return Answered
	}
	before := reply.Count(wire.Answer)
	outcome, target := cluster.AnswerClient(&q.Request.Identity, reply, q.Name, q.Owner, q.Type)
	result := q.FromZone(StageFunc(answerFromCluster), FromCluster, outcome, target)
	if result == Answered || result == Redirected {
		reply.RA = reply.RA || q.block.AlwaysRA
	}
	if q.Request.traced() && outcome == zone.Answered && reply.Count(wire.Answer) == before {
		q.noteDenial()
	}
	return result
}

// FromZone turns what the zone did for a stage into the stage's result. If the zone needs
// to know the client's Pod, and the request cannot wait for that, the stage is asked again.
func (q *Question) FromZone(stage Stage, source *Source, outcome zone.Outcome, target wire.Owner) Result {
	switch outcome {
	case zone.Passed:
		return Passed
	case zone.NotSynced:
		q.notSynced = true
		return Passed
	case zone.PodPending:
		if q.block.handler.resolver.awaitPod(q.Request, q.block.Authority) {
			return Waiting
		}
		return stage.Answer(q)
	}
	q.Attribute(source)
	if outcome == zone.Aliased {
		return q.Redirect(target)
	}
	return Answered
}

func (q *Question) noteDenial() {
	switch req := q.Request; {
	case q.Reply.Rcode == dns.RcodeServerFailure && !req.Identity.Unidentified && !q.block.Authority.Zone.Synced():
		req.Note(func() string { return "the cluster has not synced" })
	case q.Reply.Rcode == dns.RcodeNameError:
		req.Note(func() string { return "the cluster has no such name for this client" })
	case q.Reply.Rcode == dns.RcodeSuccess:
		req.Note(func() string { return "the name exists, and has no record of this type" })
	}
}
