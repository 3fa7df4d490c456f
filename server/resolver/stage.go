package resolver

import (
	"github.com/miekg/dns"

	"musterdns.io/muster/internal/policy"
	"musterdns.io/muster/internal/wire"
)

// Stage is one step in answering a name.
type Stage interface {
	Answer(q *Question) Result
}

// StageFunc is a Stage without settings.
type StageFunc func(q *Question) Result

// Answer calls the function.
func (f StageFunc) Answer(q *Question) Result { return f(q) }

// Result says what a stage did with a Question.
type Result uint8

// The results.
const (
	// Passed means that the name goes on to the next stage. The reply is untouched.
	Passed Result = iota
	// Answered means that the reply is complete, whatever its code.
	Answered
	// Redirected means that a CNAME was added, and the Question has moved to its target.
	Redirected
	// Waiting means that the request must be run again once an upstream or the Pod watch has been heard.
	Waiting
	// Dropped means that the request gets no reply.
	Dropped
)

// Question is one name being answered: the one asked, the target of a CNAME, or that of a subquery.
type Question struct {
	Request *Request
	Reply   *wire.Reply
	// Name is in lower case, and Owner is where the reply spells it.
	Name        []byte
	Owner       wire.Owner
	Type, Class uint16
	// Depth counts the CNAMEs before the name, also those in another reply.
	Depth int

	block  *block
	memory *runMemory
	// next is the block's next stage, and rank is the present one's place in the order of all stages.
	next, rank int
	// source is what answered the latest name. If the Question is primary, the whole reply is attributed to it.
	source  *Source
	primary bool
	// notSynced is set when the name may be the cluster's, which has not synced.
	notSynced bool
	// rule is the policy's rule for the name, once that is decided.
	rule    *policy.Rule
	decided bool
	// listed is set if the decision has found that the allow-lists let the name through.
	listed bool
	// unlisted is set once an allow-list has refused the name, or one that it led to. No CNAME before it may hide that.
	unlisted bool
	// scope is set only if the Handler has views or metadata.
	scope labelScope
}

// start prepares a Question for the name that a reply has in its question section.
func (q *Question) start(req *Request, reply *wire.Reply, query *wire.Query) {
	q.Request, q.Reply, q.Name, q.Owner, q.Type, q.Class = req, reply, query.Name(), wire.Asked, query.Type, query.Class
	q.Depth, q.source, q.primary, q.notSynced, q.decided, q.unlisted = 0, core, true, false, false, false
}

// Next gives the name to the block's remaining stages, until one does not pass. A stage
// calls it to see the reply on its way back, and then returns a result in their place.
func (q *Question) Next() Result {
	for stages := q.block.stages; q.next < len(stages); {
		s := &stages[q.next]
		q.next, q.rank = q.next+1, s.rank
		if s.yields && q.Request.policies != nil {
			if !q.decide() {
				return Waiting
			}
			if q.overridden() {
				continue
			}
		}
		if result := s.Answer(q); result != Passed {
			return result
		}
	}
	return Passed
}

// DataClass returns the class whose records answer the Question. Java's JNDI asks for the class ANY.
func (q *Question) DataClass() uint16 {
	if q.Class == dns.ClassANY {
		return dns.ClassINET
	}
	return q.Class
}

// NotSynced reports whether the name may yet be the cluster's, so that nobody else's denial of it can be believed.
func (q *Question) NotSynced() bool { return q.notSynced }

// Source returns what answered the latest name.
func (q *Question) Source() *Source { return q.source }

// Attribute names the source of the answer. The source of a reply is that of its first name.
func (q *Question) Attribute(source *Source) {
	q.source = source
	if q.primary {
		q.Request.Source = source
	}
	q.Request.Note(func() string { return "answered by " + source.plugin.String() })
}

// Redirect moves the Question to the target of a CNAME, which the reply spells in lower case.
func (q *Question) Redirect(target wire.Owner) Result {
	q.Name, q.Owner, q.primary, q.decided = q.Reply.NameAt(target), target, false, false
	q.Request.Note(func() string { return "following the CNAME to " + wire.Name(q.Name).String() })
	return Redirected
}

// Fail answers SERVFAIL, and keeps the reason for the errors directive.
func (q *Question) Fail(err error) Result {
	q.Reply.Fail(dns.RcodeServerFailure)
	q.Request.Err = err
	return Answered
}
