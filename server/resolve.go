package server

import (
	"runtime/debug"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// respond writes the reply to a request over buf, which has room for the largest
// message. It returns nil if the request must wait, which req.pending then says,
// or gets no reply.
func (t *table) respond(req *request, reply *wire.Reply, buf []byte) (msg []byte) {
	defer func() {
		if cause := recover(); cause != nil {
			t.server.panicked(cause, debug.Stack())
			reply.Reset(buf, &req.Query, req.limit())
			if reply.Fail(dns.RcodeServerFailure); req.pending == nil {
				msg = reply.Finish()
			}
		}
	}()
	msg = t.run(req, reply, buf)
	if t.observed && req.pending == nil && !req.explaining() {
		t.observe(req, reply, msg)
	}
	return msg
}

// run is one try at a request, from the top.
func (t *table) run(req *request, reply *wire.Reply, buf []byte) []byte {
	req.beginRun()
	reply.Reset(buf, &req.Query, req.limit())
	switch {
	case !t.admits(req.client.Addr()):
		if req.explaining() {
			req.note("the client is not in --allow-from")
		}
		reply.Fail(dns.RcodeRefused)
	case req.IsStatusProbe() && t.server.options.ProbeRcode != nil:
		reply.Fail(t.server.options.ProbeRcode(req.ID))
	case req.rcode != dns.RcodeSuccess:
		reply.Fail(req.rcode)
	default:
		if t.policies != nil {
			req.policies = t.policies.inForce.Load()
		}
		if req.block = t.match(req.Name(), req.Type); req.block == nil && req.policies != nil {
			req.block = t.bare
		}
		if req.block != nil && req.block.rules != nil {
			return t.respondByRules(req, reply, buf)
		}
		if req.block == nil && req.explaining() {
			req.note("no server block takes the name")
		}
		if req.block == nil || req.Type == dns.TypeAXFR || req.Type == dns.TypeIXFR {
			reply.Fail(dns.RcodeRefused)
		} else if t.resolve(req, reply) != answered {
			return nil
		}
	}
	return reply.Finish()
}

// step says how far the answer to one name has come.
type step uint8

const (
	answered step = iota // the reply is complete
	aliased              // a CNAME was added, and the hop has moved to its target
	waiting              // an upstream has been asked, or the Pod watch is waited for
	passed               // nothing took the name, and the reply is untouched
	silenced             // an ACL drops the request
)

// hop is one name being answered: the one asked, or the target of a CNAME.
type hop struct {
	*request
	reply *wire.Reply
	name  []byte     // in lower case
	owner wire.Owner // where the reply spells it
	// unsure is set when the name may be the cluster's, which has not synced.
	unsure bool
	// depth counts the CNAMEs before the name, also those in another reply.
	depth int
	stage stage
	// source is what answered the latest name.
	source writer
}

// resolve answers a request, following our own CNAMEs through the table.
func (t *table) resolve(req *request, reply *wire.Reply) step {
	var h hop
	h.request, h.reply, h.name, h.owner = req, reply, req.Name(), wire.Asked
	result := t.chase(&h, req.block)
	if result == passed {
		if req.explaining() {
			req.note("nothing answers the name, and nothing forwards it")
		}
		reply.Fail(req.unanswered())
		return answered
	}
	return result
}

// chase answers a hop from a block, which may be nil, and then each target. It passes only if nothing takes the first name.
func (t *table) chase(h *hop, b *block) step {
	name := h.name
	b = t.orBare(h, b)
	switch result := b.visit(h); {
	case result == aliased:
		return t.followAliases(h, b, name)
	case result == passed && h.unsure:
		h.reply.Fail(dns.RcodeServerFailure)
		return answered
	default:
		return result
	}
}

// orBare returns a block, or for none the one in which only policies apply.
func (t *table) orBare(h *hop, b *block) *block {
	if b == nil && h.policies != nil {
		return t.bare
	}
	return b
}

// visit is answer for a block that may be nil.
func (b *block) visit(h *hop) step {
	if h.explaining() {
		h.noteHop(b)
	}
	if b == nil {
		return passed
	}
	return b.answer(h)
}

// answer gives a name to the block's sources in turn.
func (b *block) answer(h *hop) step {
	if b.rules != nil {
		return b.answerByRules(h)
	}
	if result := b.answerFromCluster(h); result != passed {
		return result
	}
	rule, decided := b.decide(h)
	if !decided {
		return waiting
	}
	return b.answerFromOutside(h, rule)
}

// credit names the source of the reply, which is that of its first record.
func (h *hop) credit(by writer) {
	h.source = by
	if h.owner == wire.Asked {
		h.by = by
	}
	if h.explaining() {
		h.note("answered by %s", writerNames[by])
	}
}

// follow moves the hop to the target of a CNAME, which the reply spells in lower case.
func (h *hop) follow(target wire.Owner) step {
	h.name, h.owner = h.reply.NameAt(target), target
	if h.explaining() {
		h.note("following the CNAME to %s", wire.Name(h.name))
	}
	return aliased
}

// pass leaves a name that the zone did not take to later sources, and remembers if it yet may.
func (h *hop) pass(outcome zone.Outcome) step {
	h.unsure = h.unsure || outcome == zone.NotSynced
	return passed
}

// dataClass returns the class whose records answer a hop. Java's JNDI asks for the class ANY.
func (h *hop) dataClass() uint16 {
	if h.Class == dns.ClassANY {
		return dns.ClassINET
	}
	return h.Class
}

func (b *block) answerFromCluster(h *hop) step {
	if b.cluster == nil {
		return passed
	}
	if h.dataClass() != dns.ClassINET {
		if !wire.Within(b.cluster.Domains, h.name) {
			return passed
		}
		h.reply.Fail(dns.RcodeRefused)
		return answered
	}
	before := h.reply.Count(wire.Answer)
	outcome, target := b.cluster.AnswerClient(&h.who, h.reply, h.name, h.owner, h.Type)
	switch outcome {
	case zone.Passed, zone.NotSynced:
		return h.pass(outcome)
	case zone.PodPending:
		if h.awaitPod(b.table.server, b.cluster) {
			return waiting
		}
		return b.answerFromCluster(h)
	}
	if h.credit(byKubernetes); h.explaining() {
		h.noteCluster(outcome, before)
	}
	h.reply.RA = h.reply.RA || b.AlwaysRA
	if outcome == zone.Aliased {
		return h.follow(target)
	}
	return answered
}
