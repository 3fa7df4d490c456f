package server

import (
	"errors"
	"slices"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/route"
	"musterdns.io/muster/internal/wire"
)

// Some rules have to see an answer before the client does. For them the one
// engine answers a name aside, into a reply of its own, which is unpacked to a
// draft, changed, and only then fitted to the client.

// draft is an answer that can still be changed.
type draft struct {
	dns.Msg
	why    wire.Explanation
	rotate bool
	// shuffled is set when its source gave a set a random order.
	shuffled bool
	// undecided is set for a SERVFAIL of Muster's own, which no CNAME before it may hide.
	undecided bool
}

// maxAsides bounds the work of one run, since rules can lead back to themselves in more than one way.
const maxAsides = 64

var errTooInvolved = errors.New("rewrites, templates or CNAMEs lead round in a circle, or on for too long")

// aside answers a name from a stage of a block, which may be nil, as if it stood
// behind depth CNAMEs. Only with answered is the draft more than empty.
func (t *table) aside(req *request, b *block, from stage, name wire.Name, depth int) (*draft, step) {
	d := new(draft)
	if req.run.asides++; req.run.asides > maxAsides || depth > maxAliases {
		d.Rcode, d.undecided, req.err = dns.RcodeServerFailure, true, errTooInvolved
		return d, answered
	}
	buf := borrowBuffer()
	defer buffers.Put(buf)
	// Names may get shorter on the way back, and what is preferred may come last.
	limit := min(2*req.limit()+wire.MinUDP, wire.MaxMessage)
	if rules := req.block.rules; rules != nil && len(rules.Prefer) > 0 {
		limit = wire.MaxMessage
	}
	query := req.Query
	query.SetName([]byte(name))
	var reply wire.Reply
	reply.Reset(buf[:], &query, limit)
	h := hop{request: req, reply: &reply, name: query.Name(), owner: wire.Asked, stage: from, depth: depth}
	if result := t.chase(&h, b); result != answered {
		return d, result
	}
	m, err := wire.Unpack(reply.Finish())
	if err != nil {
		d.Rcode, req.err = dns.RcodeServerFailure, err
		return d, answered
	}
	d.Msg, d.why, d.shuffled = *m, reply.Explanation(), reply.Rotated()
	d.Rcode = reply.Rcode // without EDNS the message has no room for an extended one
	d.undecided = d.Rcode == dns.RcodeServerFailure &&
		(h.unsure || h.source == byKubernetes || h.source == byExternal || errors.Is(req.err, errTooInvolved))
	d.Extra = slices.DeleteFunc(d.Extra, func(rr dns.RR) bool { return rr.Header().Rrtype == dns.TypeOPT })
	return d, answered
}

// asideTarget is aside for the target of a CNAME, whose source gets no credit.
func (t *table) asideTarget(req *request, b *block, from stage, name wire.Name, depth int) (*draft, step) {
	defer func(by writer) { req.by = by }(req.by)
	return t.aside(req, b, from, name, depth)
}

// emit adds a draft to the reply, as the answer for the hop's name.
func (h *hop) emit(d *draft) step {
	h.orderForCut(d)
	records, err := wire.Pack(wire.Name(h.name), d.Answer, d.Ns, d.Extra)
	if err != nil {
		return h.fail(err)
	}
	reply := h.reply
	h.unsure = h.unsure || d.undecided
	if d.Rcode != dns.RcodeSuccess && d.Rcode != dns.RcodeNameError && records.Size() == 0 {
		reply.Fail(d.Rcode)
	}
	reply.Rcode, reply.AA, reply.RA = d.Rcode, reply.AA || d.Authoritative, reply.RA || d.RecursionAvailable
	reply.AD = d.AuthenticatedData && h.owner == wire.Asked
	reply.AddRecords(&records, h.owner, wire.Render{Rotate: d.rotate || d.shuffled})
	if d.Truncated {
		reply.Truncate()
	}
	reply.Explain(d.why)
	return answered
}

// extend follows one of a draft's answers through the table, if it is a CNAME. A target that is
// missing or fails leaves the code alone, as in CoreDNS: musl drops a good A answer beside a failed AAAA.
func (t *table) extend(h *hop, d *draft, at int) step {
	if at >= len(d.Answer) || d.Rcode != dns.RcodeSuccess || h.Type == dns.TypeCNAME || h.Type == dns.TypeANY {
		return answered
	}
	cname, ok := d.Answer[at].(*dns.CNAME)
	if !ok {
		return answered
	}
	target, err := wire.ParseName(cname.Target)
	if err != nil {
		return answered // packing the draft will say so
	}
	rest, result := t.asideTarget(h.request, t.match([]byte(target), h.Type), fromTheTop, target, h.depth+1)
	switch {
	case result == passed: // a CNAME alone is an answer
	case result != answered:
		return result
	case rest.undecided:
		*d = draft{Msg: dns.Msg{MsgHdr: dns.MsgHdr{Rcode: rest.Rcode}}, why: rest.why, undecided: true}
	default:
		d.shuffled = d.shuffled || rest.shuffled
		d.Answer = slices.Concat(d.Answer[:at+1], rest.Answer, d.Answer[at+1:])
		d.Truncated, d.RecursionAvailable = d.Truncated || rest.Truncated, d.RecursionAvailable || rest.RecursionAvailable
	}
	return answered
}

// answerRewritten answers what the rewrite rules made of the hop's question, in the same block.
func (b *block) answerRewritten(h *hop, w *route.Rewriting) step {
	if w.Err != nil {
		return h.fail(w.Err)
	}
	if h.explaining() {
		h.note("rewritten to %s %s", w.Name, dns.Type(w.Type))
	}
	// The replies have written their questions, so only the sources see this.
	defer func(qtype, class uint16) { h.Type, h.Class = qtype, class }(h.Type, h.Class)
	h.Type, h.Class = w.Type, w.Class

	t, aside := b.rules.table, (*table).aside
	if h.owner != wire.Asked {
		aside = (*table).asideTarget
	}
	d, result := aside(t, h.request, b, afterRewrite, w.Name, h.depth)
	if result == passed && h.depth == 0 {
		d.Rcode, result = h.unanswered(), answered // a rule may have another code for it
	}
	follow := func() bool {
		result = t.extend(h, d, len(d.Answer)-1)
		return result == answered
	}
	if result != answered || !w.Undo(&d.Msg, follow) {
		return result
	}
	return h.emit(d)
}

// searchesAfter returns the names that the client would try after the hop's.
func (b *block) searchesAfter(h *hop) []wire.Name {
	var own []wire.Name
	if b.rules.Autopath.Kubernetes {
		if b.cluster != nil {
			own = b.cluster.SearchDomains(&h.who, h.name)
		}
		if own == nil {
			return nil
		}
	}
	return b.rules.SearchesAfter(h.name, own)
}

// answerBySearch answers the hop's name, or else the first of the later ones that
// exists. As in CoreDNS, each stays in this block and meets no rewrite. Only
// existence decides, so every type of query stops at the same name.
func (b *block) answerBySearch(h *hop, later []wire.Name) step {
	t := b.rules.table
	// Where file is the last source, CoreDNS also searches on past a name that nothing takes.
	stops := func(s step) bool { return s != answered && (s != passed || b.Unanswered != dns.RcodeRefused) }
	first, result := t.aside(h.request, b, afterAutopath, wire.Name(h.name), h.depth)
	if stops(result) {
		return result
	}
	firstPassed := result == passed
	// The hosts and template directives say SERVFAIL for a name that they lack.
	lacks := func(d *draft) bool {
		return d.Rcode == dns.RcodeNameError || d.Rcode == dns.RcodeServerFailure && (h.by == byHosts || h.by == byTemplate)
	}
	by, err, found := h.by, h.err, first
	for _, name := range later {
		if result == answered && !lacks(found) {
			break
		}
		if h.explaining() {
			h.note("autopath goes on to %s", name)
		}
		rule, decided := b.decide(&hop{request: h.request, name: []byte(name)})
		if !decided {
			return waiting
		}
		taker := b
		if rule != nil { // a policy's upstreams must not get a stub domain's names
			taker = t.match([]byte(name), h.Type)
		}
		h.by, h.err = byCore, nil
		if found, result = t.aside(h.request, taker, afterAutopath, name, h.depth); stops(result) {
			break
		}
	}
	switch {
	case result == passed || result == answered && lacks(found):
		h.by, h.err = by, err
		if firstPassed {
			return passed
		}
		return h.emit(first) // the client goes on by itself
	case result != answered:
		return result
	case found != first && len(found.Answer) > 0:
		// With no answers there is no CNAME either: glibc would take one for the end of its search.
		target := found.Answer[0].Header()
		header := dns.RR_Header{Name: wire.Name(h.name).String(), Rrtype: dns.TypeCNAME, Class: dns.ClassINET, Ttl: target.Ttl}
		found.Answer = slices.Insert(found.Answer, 0, dns.RR(&dns.CNAME{Hdr: header, Target: target.Name}))
	}
	if found.AuthenticatedData = found.AuthenticatedData && found == first; found.Rcode == dns.RcodeSuccess {
		h.run.count(t.server.ruleMetrics.searches.WithLabelValues(b.rules.label))
	}
	return h.emit(found)
}

// resolvePreferring is resolve with the preferred addresses first, before any is cut.
func (t *table) resolvePreferring(req *request, reply *wire.Reply) step {
	d, result := t.aside(req, req.block, fromTheTop, wire.Name(req.Name()), 0)
	if result == passed {
		d.Rcode = req.unanswered()
	} else if result != answered {
		return result
	}
	h := hop{request: req, reply: reply, name: req.Name(), owner: wire.Asked}
	h.orderForCut(d)
	d.shuffled = false
	req.block.rules.SortPreferred(d.Answer)
	req.block.rules.SortPreferred(d.Extra)
	return h.emit(d)
}
