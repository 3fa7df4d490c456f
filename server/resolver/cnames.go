package resolver

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
)

// maxCNAMEs is the longest chain of our own CNAMEs.
const maxCNAMEs = 11

// InstallCNAMEs adds the stage that every block has. It gives the name asked to the later stages, and then the target of each
// CNAME that they add to its own block's. So the stages before it see a request once, and those after it see each name.
func InstallCNAMEs(b *Builder) error {
	b.AddStage(StageFunc(resolve))
	b.entry = len(b.stages)
	return nil
}

func resolve(q *Question) Result {
	if (q.Type == dns.TypeAXFR || q.Type == dns.TypeIXFR) && !q.block.transfers {
		q.Reply.Fail(dns.RcodeRefused)
		return Answered
	}
	q.enter(q.block)
	result := q.chase()
	if result == Passed {
		q.Request.Origin.Cause = "nothing answers the name, and nothing forwards it"
		q.Request.Note(func() string { return q.Request.Origin.Cause })
		q.Reply.Fail(q.Unanswered())
		return Answered
	}
	if q.Reply.Rcode > 0xf && !q.Request.EDNS {
		q.Reply.Fail(dns.RcodeServerFailure) // the header alone cannot hold the code
	}
	return result
}

var errUnanswered = errors.New("nothing in the block takes this name: it has no forward for it")

// Unanswered returns the code for a request that no stage takes, and keeps the reason for the errors directive.
func (q *Question) Unanswered() int {
	req := q.Request
	if req.block.Unanswered == dns.RcodeServerFailure {
		req.Err = errUnanswered
	}
	return req.block.Unanswered
}

// enter puts the Question before the first of a block's stages that see each name.
func (q *Question) enter(b *block) {
	q.block, q.next = b, b.entry
	q.Request.Note(func() string {
		if b == b.handler.noBlock {
			return fmt.Sprintf("%s %s: no server block takes it", wire.Name(q.Name), dns.Type(q.Type))
		}
		step := fmt.Sprintf("%s %s: taken by the server block %s", wire.Name(q.Name), dns.Type(q.Type), b.Zone)
		if b.HasView {
			step += " with the view " + b.View
		}
		return step
	})
}

// chase answers the name, and then each target. It passes only if no stage takes the first name.
func (q *Question) chase() Result {
	name, b := q.Name, q.block
	switch result := q.Next(); {
	case result == Redirected:
		return q.followCNAMEs(b, name)
	case result == Passed && q.notSynced:
		q.Reply.Fail(dns.RcodeServerFailure)
		return Answered
	default:
		return result
	}
}

// KeepTarget is for a stage that has redirected the Question, and has the target's records too. It returns Passed if the stage
// may answer the target, which then meets no other stage. Otherwise the stage returns that result: a policy still comes first.
func (q *Question) KeepTarget() Result {
	switch {
	case q.Depth >= maxCNAMEs:
		return Redirected
	case !q.decide():
		return Waiting
	case q.overridden():
		return Redirected
	}
	q.Depth, q.notSynced = q.Depth+1, false
	return Passed
}

// cnameChain is what the code of a reply depends on, of the CNAMEs that it begins with.
type cnameChain struct {
	// first is the name asked, and block the one that took it.
	first []byte
	block *block
	// internal is set while each is a Service's, and points into that Service's cluster domain.
	internal bool
	// traits are those of all their sources.
	traits Trait
}

// followCNAMEs answers the target of the CNAME that a block gave for a name, and each further one.
func (q *Question) followCNAMEs(b *block, name []byte) Result {
	chain := cnameChain{first: name, block: b, internal: true}
	var room [maxCNAMEs + 1][]byte
	for seen := room[:0]; ; {
		next := q.chooseForTarget(b, name)
		if q.Request.pending != nil {
			return Waiting
		}
		internal := q.source == FromCluster && next == b && b.Authority.SameDomain(name, q.Name)
		chain.internal, chain.traits = chain.internal && internal, chain.traits|q.source.traits
		seen = append(seen, name)
		if q.Depth >= maxCNAMEs || slices.ContainsFunc(seen, func(earlier []byte) bool { return bytes.Equal(earlier, q.Name) }) {
			chain.endInLoop(q)
			return Answered
		}

		cnames := *q.Reply
		name, b = q.Name, next
		q.Depth, q.notSynced, q.source = q.Depth+1, false, core
		switch result := q.answerTarget(b, internal); {
		case result == Redirected:
		case result == Passed && q.notSynced:
			q.Reply.Fail(dns.RcodeServerFailure)
			return Answered
		case result == Passed || result == Answered: // a CNAME alone is an answer: the client can follow it elsewhere
			chain.end(q, &cnames)
			return Answered
		default:
			return result
		}
	}
}

// answerTarget gives the target of a CNAME to a block. As in CoreDNS, the cluster
// has the first word on an internal one, before rewrites, ACLs, templates and hosts.
func (q *Question) answerTarget(b *block, internal bool) Result {
	q.enter(b)
	if internal {
		if result := answerFromCluster(q); result != Passed {
			return result
		}
	}
	return q.Next()
}

const loopText = "the CNAMEs lead round in a circle, or on for too long"

var (
	explainCNAMELoop = wire.NewExplanation(dns.ExtendedErrorCodeOther, loopText)
	explainMissing   = wire.NewExplanation(dns.ExtendedErrorCodeOther, "the target of the CNAME does not exist")
	explainRefused   = wire.NewExplanation(dns.ExtendedErrorCodeOther, "the lookup of the CNAME's target was refused")
	explainFailed    = wire.NewExplanation(dns.ExtendedErrorCodeOther, "the lookup of the CNAME's target failed")
)

func (c *cnameChain) endInLoop(q *Question) {
	q.Request.Note(func() string { return loopText })
	if c.internal {
		c.deny(q)
	} else {
		q.Fail(errTooDeep)
	}
	q.explainIfRoom(explainCNAMELoop)
}

// deny makes the reply NODATA. At a CNAME without addresses glibc would end its search list.
func (c *cnameChain) deny(q *Question) {
	q.Reply.Fail(dns.RcodeSuccess)
	c.block.Authority.Deny(q.Reply, c.first)
}

// failedItself reports whether the reply is a SERVFAIL of Muster's own, which no CNAME before it may hide.
func (q *Question) failedItself() bool {
	return q.Reply.Rcode == dns.RcodeServerFailure && (q.notSynced || q.source.Has(Services) || errors.Is(q.Request.Err, errTooDeep))
}

// end sets the code once the last target is answered. Cnames is the reply as it was before that.
//
// By RFC 6604 the code is the target's. But musl drops a good A answer if the AAAA beside it is an
// error or NXDOMAIN, and CoreDNS hides those behind a Service's CNAME, so pods have come to depend on it.
func (c *cnameChain) end(q *Question, cnames *wire.Reply) {
	reply, rcode := q.Reply, q.Reply.Rcode
	switch {
	case q.source == fromPolicy || q.unlisted || q.failedItself():
		return
	case c.internal && reply.Count(wire.Answer) <= cnames.Count(wire.Answer) && !reply.Truncated():
		c.deny(q)
	case rcode == dns.RcodeSuccess:
	case c.traits&Services == 0 && (rcode == dns.RcodeNameError || rcode == dns.RcodeServerFailure):
		return
	case c.traits&KeepsCNAME == 0:
		reply.Rcode = dns.RcodeServerFailure // it was not the client's query that was refused
		return
	case rcode == dns.RcodeNameError:
		reply.Rcode = dns.RcodeSuccess
	default:
		recursive, why := reply.RA, reply.Explanation()
		*reply = *cnames // a failure takes records back, and leaves their bytes
		reply.RA = recursive
		q.explainIfRoom(why)
	}
	if rcode != dns.RcodeSuccess {
		q.explainHiddenCode(rcode)
	}
}

// explainHiddenCode keeps the cause of an answer without addresses for whoever looks.
func (q *Question) explainHiddenCode(rcode int) {
	q.Request.Note(func() string {
		return "the target gave " + wire.RcodeName(rcode) + ", and behind this CNAME that is NOERROR"
	})
	switch rcode {
	case dns.RcodeNameError:
		q.explainIfRoom(explainMissing)
	case dns.RcodeRefused:
		q.explainIfRoom(explainRefused)
	default:
		q.explainIfRoom(explainFailed)
	}
}

// explainIfRoom adds an extended error that is not worth a retry over TCP.
func (q *Question) explainIfRoom(why wire.Explanation) {
	if len(why) <= q.Reply.Room() {
		q.Reply.Explain(why)
	}
}
