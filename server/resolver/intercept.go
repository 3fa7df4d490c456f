package resolver

import (
	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
)

// Intercept is [Question.Subquery] for the Question's own name, by a stage that leaves most replies alone. If stands says so of
// the reply, that stays where it is, at no cost, and there is no Response. A stage must still be ready to get one that would stand.
func (q *Question) Intercept(stands func(*wire.Reply) bool) (*Response, Result) {
	if q.Reply.Count(wire.Answer) > 0 { // a failure would write over the CNAMEs
		return q.Subquery(q.KeepName())
	}
	question, empty := *q, *q.Reply
	if result := q.chase(); result != Answered || stands(q.Reply) {
		return nil, result
	}
	response := q.response()
	*q, *q.Reply = question, empty
	q.next = len(q.block.stages)
	return response, Answered
}

// AskAgain answers the Question's name for another type, as if the client had asked for that. The Response is empty unless the result is Answered.
func (q *Question) AskAgain(qtype uint16) (*Response, Result) {
	return q.subquery(q.KeepName(), qtype, q.Depth, func(sub *Question) {
		sub.primary = q.primary
		sub.enter(q.block.handler.choose(sub))
	})
}

// FailedHere reports whether a response is a failure of this server's own, and not one that an upstream has sent.
func (q *Question) FailedHere(r *Response) bool {
	req := q.Request
	switch r.Rcode {
	case dns.RcodeServerFailure:
		return r.ownFailure || req.Err != nil || q.primary && (req.Source == fromPolicy || req.Source.Has(FailsIfMissing))
	case dns.RcodeNameError:
		return r.unlisted
	case dns.RcodeRefused:
		return req.Err != nil
	}
	return false
}

// Undecided reports whether a response failed because the server does not know the answer yet. No stage may turn that into a denial.
func (r *Response) Undecided() bool { return r.ownFailure }
