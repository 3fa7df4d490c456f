package server

import (
	"bytes"
	"errors"
	"slices"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
)

// maxAliases is the longest chain of our own CNAMEs.
const maxAliases = 11

// aliasChain is what the code of a reply depends on, of the CNAMEs that it begins with.
type aliasChain struct {
	// first is the name asked, and block the one that took it.
	first []byte
	block *block
	// internal is set while each is a Service's, and points into that Service's cluster domain.
	internal          bool
	ofService, ofFile bool
}

// followAliases answers the target of the CNAME that a block gave for a name, and each further one.
func (t *table) followAliases(h *hop, b *block, name []byte) step {
	chain := aliasChain{first: name, block: b, internal: true}
	var room [maxAliases + 1][]byte
	for seen := room[:0]; ; {
		next := t.match(h.name, h.Type)
		internal := h.source == byKubernetes && next == b && b.cluster.SameDomain(name, h.name)
		chain.internal = chain.internal && internal
		chain.ofService = chain.ofService || h.source == byKubernetes || h.source == byExternal
		chain.ofFile = chain.ofFile || h.source == byFile
		seen = append(seen, name)
		if h.depth >= maxAliases || slices.ContainsFunc(seen, func(earlier []byte) bool { return bytes.Equal(earlier, h.name) }) {
			chain.endInCircle(h)
			return answered
		}

		aliases := *h.reply
		name, b = h.name, t.orBare(h, next)
		h.depth, h.unsure, h.source = h.depth+1, false, byCore
		switch result := b.answerTarget(h, internal); {
		case result == aliased:
		case result == passed && h.unsure:
			h.reply.Fail(dns.RcodeServerFailure)
			return answered
		case result == passed || result == answered: // a CNAME alone is an answer: the client can follow it elsewhere
			chain.end(h, &aliases)
			return answered
		default:
			return result
		}
	}
}

// answerTarget is visit for the target of a CNAME. As in CoreDNS, the cluster
// has the first word on an internal one, before rewrites, ACLs, templates and hosts.
func (b *block) answerTarget(h *hop, internal bool) step {
	if !internal || b.rules == nil {
		return b.visit(h)
	}
	if h.explaining() {
		h.noteHop(b)
	}
	if result := b.answerFromCluster(h); result != passed {
		return result
	}
	return b.answer(h)
}

var (
	explainCircle  = wire.NewExplanation(dns.ExtendedErrorCodeOther, "the CNAMEs lead round in a circle, or on for too long")
	explainMissing = wire.NewExplanation(dns.ExtendedErrorCodeOther, "the target of the CNAME does not exist")
	explainRefused = wire.NewExplanation(dns.ExtendedErrorCodeOther, "the lookup of the CNAME's target was refused")
	explainFailed  = wire.NewExplanation(dns.ExtendedErrorCodeOther, "the lookup of the CNAME's target failed")
)

func (c *aliasChain) endInCircle(h *hop) {
	if h.explaining() {
		h.note("the CNAMEs lead round in a circle, or on for too long")
	}
	if c.internal {
		c.deny(h)
	} else {
		h.fail(errTooInvolved)
	}
	h.explainIfRoom(explainCircle)
}

// deny makes the reply NODATA. At a CNAME without addresses glibc would end its search list.
func (c *aliasChain) deny(h *hop) {
	h.reply.Fail(dns.RcodeSuccess)
	c.block.cluster.Deny(h.reply, c.first)
}

// end sets the code once the last target is answered. Aliases is the reply as it was before that.
//
// By RFC 6604 the code is the target's. But musl drops a good A answer if the AAAA beside it is an
// error or NXDOMAIN, and CoreDNS hides those behind a Service's CNAME, so pods have come to depend on it.
func (c *aliasChain) end(h *hop, aliases *wire.Reply) {
	reply, rcode := h.reply, h.reply.Rcode
	// The cluster fails only while it cannot know the answer.
	ownFailure := rcode == dns.RcodeServerFailure && (h.unsure || h.source == byKubernetes || h.source == byExternal || errors.Is(h.err, errTooInvolved))
	switch {
	case h.by == byACL || h.source == byPolicy || ownFailure:
		return
	case c.internal && reply.Count(wire.Answer) <= aliases.Count(wire.Answer) && !reply.Truncated():
		c.deny(h)
	case rcode == dns.RcodeSuccess:
	case !c.ofService && (rcode == dns.RcodeNameError || rcode == dns.RcodeServerFailure):
		return
	case !c.ofService && !c.ofFile:
		reply.Rcode = dns.RcodeServerFailure // it was not the client's query that was refused
		return
	case rcode == dns.RcodeNameError:
		reply.Rcode = dns.RcodeSuccess
	default:
		recursive, why := reply.RA, reply.Explanation()
		*reply = *aliases // a failure takes records back, and leaves their bytes
		reply.RA = recursive
		h.explainIfRoom(why)
	}
	if rcode != dns.RcodeSuccess {
		h.noteHiddenCode(rcode)
	}
}

// noteHiddenCode keeps the cause of an answer without addresses for whoever looks.
func (h *hop) noteHiddenCode(rcode int) {
	if h.explaining() {
		h.note("the target gave %s, and behind this CNAME that is NOERROR", rcodeName(rcode))
	}
	switch rcode {
	case dns.RcodeNameError:
		h.explainIfRoom(explainMissing)
	case dns.RcodeRefused:
		h.explainIfRoom(explainRefused)
	default:
		h.explainIfRoom(explainFailed)
	}
}

// explainIfRoom adds an extended error that is not worth a retry over TCP.
func (h *hop) explainIfRoom(why wire.Explanation) {
	if len(why) <= h.reply.Room() {
		h.reply.Explain(why)
	}
}
