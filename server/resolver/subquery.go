package resolver

import (
	"errors"
	"fmt"
	"strings"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
)

// Response is an answer that a stage can still change, before it is fitted to the client. Its records are in wire form.
// That of a subquery lasts for one run of the request.
type Response struct {
	wire.Sections
	Rcode                 int
	AA, RA, AD, Truncated bool
	Explanation           wire.Explanation
	// Rotate starts its first set of addresses at a random one.
	Rotate bool

	// shuffled is set when its source gave a set a random order.
	shuffled bool
	// ownFailure is set for a SERVFAIL of Muster's own, which no CNAME before it may hide.
	ownFailure bool
	// unlisted is as in a Question.
	unlisted bool
}

// runMemory holds what the stages and subqueries of one run make. The next run writes over it.
type runMemory struct {
	arena     wire.Arena
	responses []Response
}

func (m *runMemory) reset() {
	m.arena.Reset()
	m.responses = m.responses[:0]
}

// Arena has the memory for names, texts and records that are not needed after this run of the request.
func (q *Question) Arena() *wire.Arena { return &q.memory.arena }

// KeepName returns the Question's name, which lasts for this run of the request.
func (q *Question) KeepName() wire.Name { return q.Arena().Name(q.Name) }

// NewResponse returns an empty response, which lasts for this run of the request.
func (q *Question) NewResponse() *Response {
	m := q.memory
	m.responses = append(m.responses, Response{}) // if that moves them, the earlier ones stay in use where they were
	return &m.responses[len(m.responses)-1]
}

// NoteRewrite has the trace and the record of the request show what the Question was rewritten to.
func (q *Question) NoteRewrite(name wire.Name, qtype uint16) {
	req := q.Request
	if req.traced() {
		name = wire.Name(strings.Clone(string(name))) // a trace is described after its run
		req.Note(func() string { return fmt.Sprintf("rewritten to %s %s", name, dns.Type(qtype)) })
	}
	req.Origin.SetRewrite(name, qtype)
}

// maxSubqueries bounds the work of one run, since stages can lead back to themselves in more than one way.
const maxSubqueries = 64

var errTooDeep = errors.New("rewrites, templates or CNAMEs lead round in a circle, or on for too long")

// Subquery has the block's later stages answer a name in place of the Question's, and follows their CNAMEs.
// Those stages do not see the Question itself afterwards. The Response is empty unless the result is Answered.
func (q *Question) Subquery(name wire.Name) (*Response, Result) { return q.continueIn(name, false) }

// SubqueryForSearch is Subquery for a name further down the client's search list. If a policy has a
// rule for it, it goes on in its own block: the policy's upstreams must not get a stub domain's names.
func (q *Question) SubqueryForSearch(name wire.Name) (*Response, Result) {
	h := q.block.handler
	q.Request.Source, q.Request.Err = core, nil
	switch rule, decided := h.ruleFor(q.Request, []byte(name)); {
	case !decided:
		return q.NewResponse(), Waiting
	case rule != nil:
		return q.continueIn(name, true)
	}
	return q.Subquery(name)
}

func (q *Question) continueIn(name wire.Name, ownBlock bool) (*Response, Result) {
	q.next = len(q.block.stages)
	return q.subquery(name, q.Type, q.Depth, func(sub *Question) {
		b := q.block
		if ownBlock {
			b = b.handler.choose(sub)
		}
		sub.block, sub.next, sub.primary = b, b.after(q.rank), q.primary
	})
}

// Lookup answers a name as it would the target of a CNAME. The Response is empty unless the result is Answered.
func (q *Question) Lookup(name wire.Name, qtype uint16) (*Response, Result) {
	return q.subquery(name, qtype, q.Depth+1, func(sub *Question) {
		sub.primary = false
		sub.enter(q.block.handler.choose(sub))
	})
}

// subquery answers a name into a reply of its own, from the stage that place chooses.
func (q *Question) subquery(name wire.Name, qtype uint16, depth int, place func(sub *Question)) (*Response, Result) {
	req := q.Request
	req.subqueries++
	if req.subqueries > maxSubqueries || depth > maxCNAMEs {
		req.Err = errTooDeep
		return &Response{Rcode: dns.RcodeServerFailure, ownFailure: true}, Answered
	}
	s := spares.Get().(*spare)
	defer spares.Put(s)
	limit := min(2*req.Limit()+wire.MinUDP, wire.MaxMessage) // names may get shorter on the way back
	if req.WholeSets {
		limit = wire.MaxMessage
	}
	s.query = req.Query
	s.query.SetName([]byte(name))
	s.query.Type, s.query.Class = qtype, q.Class
	sub, reply := &s.question, &s.reply
	reply.Reset(s.buf[:], &s.query, limit)
	sub.start(req, reply, &s.query)
	sub.Depth, sub.scope, sub.memory = depth, q.scope, q.memory
	place(sub)
	if result := sub.chase(); result != Answered {
		return q.NewResponse(), result
	}
	return sub.response(), Answered
}

// response returns what the Question's reply holds.
func (q *Question) response() *Response {
	r, reply := q.NewResponse(), q.Reply
	if err := reply.ReadSections(&r.Sections, q.Arena()); err != nil {
		r.Rcode, q.Request.Err = dns.RcodeServerFailure, err
		return r
	}
	r.Rcode, r.AA, r.RA, r.AD, r.Truncated = reply.Rcode, reply.AA, reply.RA, reply.AD, reply.Truncated()
	r.Explanation, r.shuffled, r.ownFailure, r.unlisted = reply.Explanation(), reply.Rotated(), q.failedItself(), q.unlisted
	return r
}

// Extend follows one of a response's answers, if it is a CNAME, and puts the target's answers behind it. A target that
// is missing or fails leaves the code alone, as in CoreDNS: musl drops a good A answer beside a failed AAAA.
// One that an allow-list refuses gives NXDOMAIN, for every type alike.
func (q *Question) Extend(r *Response, at int) Result {
	answers := r.Sections[wire.Answer]
	if at >= len(answers) || answers[at].Type != dns.TypeCNAME || r.Rcode != dns.RcodeSuccess || q.Type == dns.TypeCNAME || q.Type == dns.TypeANY {
		return Answered
	}
	target, ok := answers[at].Target()
	if !ok {
		return Answered // Respond will say so
	}
	rest, result := q.Lookup(wire.Name(q.Arena().Lower(string(target))), q.Type)
	switch {
	case result == Passed: // a CNAME alone is an answer
	case result != Answered:
		return result
	case rest.ownFailure:
		*r = Response{Rcode: rest.Rcode, Explanation: rest.Explanation, ownFailure: true}
	default:
		if rest.unlisted {
			r.Rcode, r.Explanation, r.unlisted = rest.Rcode, rest.Explanation, true
			r.Sections[wire.Authority] = rest.Sections[wire.Authority]
		}
		r.Sections[wire.Answer] = q.Arena().Insert(answers, at+1, rest.Sections[wire.Answer]...)
		r.Truncated, r.RA, r.shuffled = r.Truncated || rest.Truncated, r.RA || rest.RA, r.shuffled || rest.shuffled
	}
	return Answered
}

// FixOrder keeps the present order of a response's records, however random. If they
// do not all fit, it first puts them in the order that leaves the client the same ones each time.
func (q *Question) FixOrder(r *Response) {
	if !r.shuffled {
		return
	}
	r.shuffled = false
	q.Reply.MarkRotated()
	if !q.Reply.Fits(&r.Sections, q.KeepName(), q.Owner) {
		q.Reply.SortForClient(r.Sections[wire.Answer])
		q.Reply.SortForClient(r.Sections[wire.Additional])
	}
}

// Respond adds a response to the reply, as the answer to the Question.
func (q *Question) Respond(r *Response) Result {
	reply, rotate := q.Reply, r.Rotate || r.shuffled
	q.FixOrder(r)
	q.notSynced, q.unlisted = q.notSynced || r.ownFailure, r.unlisted
	isEmpty := len(r.Sections[wire.Answer])+len(r.Sections[wire.Authority])+len(r.Sections[wire.Additional]) == 0
	if r.Rcode != dns.RcodeSuccess && r.Rcode != dns.RcodeNameError && isEmpty {
		reply.Fail(r.Rcode)
	}
	if err := reply.AddSections(&r.Sections, q.KeepName(), q.Owner, rotate); err != nil {
		return q.Fail(err)
	}
	reply.Rcode, reply.AA, reply.RA, reply.AD = r.Rcode, reply.AA || r.AA, reply.RA || r.RA, r.AD && q.Owner == wire.Asked
	if r.Truncated {
		reply.Truncate()
	}
	reply.Explain(r.Explanation)
	return Answered
}
