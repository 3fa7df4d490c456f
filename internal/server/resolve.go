package server

import (
	"bytes"
	"runtime/debug"
	"slices"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/internal/zone"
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

// maxAliases is the longest chain of our own CNAMEs.
const maxAliases = 10

// resolve answers a request, following our own CNAMEs through the table. The end
// of the chain sets the code (RFC 6604).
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
	req, reply := h.request, h.reply
	var chain [maxAliases][]byte
	for aliases := 0; ; aliases++ {
		name, result := h.name, passed
		if b == nil && req.policies != nil {
			b = t.bare
		}
		if h.explaining() {
			h.noteHop(b)
		}
		if b != nil {
			result = b.answer(h)
		}
		switch {
		case result == passed && h.unsure:
			reply.Fail(dns.RcodeServerFailure)
		case result == passed && aliases == 0:
			return passed
		case result == passed: // a CNAME alone is an answer: the client can follow it elsewhere
		case result == answered && aliases > 0 && req.by != byACL && reply.Rcode != dns.RcodeSuccess && reply.Rcode != dns.RcodeNameError && h.source != byPolicy:
			reply.Rcode = dns.RcodeServerFailure // it was not the client's query that was refused
		case result != aliased:
			return result
		case h.depth >= maxAliases || bytes.Equal(name, h.name) ||
			slices.ContainsFunc(chain[:aliases], func(earlier []byte) bool { return bytes.Equal(earlier, h.name) }):
			if h.explaining() {
				h.note("the CNAMEs lead round in a circle, or on for too long")
			}
			reply.Fail(dns.RcodeServerFailure)
		default:
			chain[aliases], b = name, t.match(h.name, req.Type)
			h.depth, h.unsure = h.depth+1, false
			continue
		}
		return answered
	}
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
	h.unsure = h.unsure || outcome == zone.Unsure
	return passed
}

func (b *block) answerFromCluster(h *hop) step {
	if b.cluster == nil {
		return passed
	}
	if h.Class != dns.ClassINET {
		if !wire.Within(b.cluster.Domains, h.name) {
			return passed
		}
		h.reply.Fail(dns.RcodeRefused)
		return answered
	}
	before := h.reply.Count(wire.Answer)
	outcome, target := b.cluster.AnswerClient(&h.who, h.reply, h.name, h.owner, h.Type)
	switch outcome {
	case zone.Passed, zone.Unsure:
		return h.pass(outcome)
	case zone.Early:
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
