package server

import (
	"errors"
	"slices"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/policy"
	"musterdns.io/muster/internal/route"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// stage says where a name enters the rules of a block.
type stage uint8

const (
	fromTheTop stage = iota
	afterRewrite
	afterAutopath
)

// answerByRules is answer for a block with rules, in CoreDNS's order.
func (b *block) answerByRules(h *hop) step {
	r, from := b.rules, h.stage
	h.stage = fromTheTop // for the target of a CNAME
	var q route.Question
	q.Reply, q.Name, q.Owner, q.Type, q.Class, q.Rotate = h.reply, h.name, h.owner, h.Type, h.dataClass(), b.Rotate
	if from == fromTheTop && r.answerByRote(h, &q) {
		return answered
	}
	rule, decided := b.decide(h)
	if !decided {
		return waiting
	}
	if from == fromTheTop && !overrides(rule) { // or a rewrite would lead round a block
		if rewriting := r.Rewrite(h.name, h.Type, h.Class); rewriting != nil {
			return b.answerRewritten(h, rewriting)
		}
	}
	// The target of a CNAME is a whole name, and not a client's first try.
	if from < afterAutopath && h.depth == 0 && r.Searches(h.name) {
		if later := b.searchesAfter(h); len(later) > 0 {
			return b.answerBySearch(h, later)
		}
	}
	if len(r.ACLs) > 0 {
		if result := r.guard(h); result != passed {
			return result
		}
	}
	name, before := h.name, h.reply.Count(wire.Answer)
	result, fromCluster := b.answerFromRecords(h, &q, rule)
	if result == answered || result == aliased {
		// Of the cluster's records only dns-version has a TTL of its own.
		plain := fromCluster && result == answered && h.Type != dns.TypeTXT && h.Type != dns.TypeANY
		if c := r.TTLCap; c != nil && (!plain || !c.ClusterFits) && wire.Within(c.Zones, name) {
			h.reply.CapTTLs(before, c.Success, c.Denial)
		}
	}
	if result == passed {
		result = b.answerFromOutside(h, rule)
	}
	if result == passed && !h.unsure && r.AnswerWhoami(&q, h.client, h.protocol()) != route.Passed {
		h.credit(byWhoami)
		return answered
	}
	return result
}

// answerFromRecords gives a name to the block's own records.
func (b *block) answerFromRecords(h *hop, q *route.Question, rule *policy.Rule) (result step, fromCluster bool) {
	r := b.rules
	if overrides(rule) { // an endpoint outside the known ranges has a reverse name too
		return b.answerFromCluster(h), true
	}
	if match := r.MatchTemplate(h.name, h.Type, h.Class); match.Template != nil {
		return b.answerFromTemplate(h, match), false
	}
	if r.AnswerHosts(q) != route.Passed {
		h.credit(byHosts)
		return answered, false
	}
	if result = b.answerFromExternal(h); result != passed {
		return result, false
	}
	if result = b.answerFromCluster(h); result != passed || len(r.Files) == 0 {
		return result, true
	}
	return b.answerFromFiles(h, q), false
}

func (req *request) protocol() string {
	if req.tcp {
		return "tcp"
	}
	return "udp"
}

func (r *blockRules) answerByRote(h *hop, q *route.Question) bool {
	switch {
	case r.AnswerLocal(q) != route.Passed:
		if h.credit(byLocal); r.IsLocalAlias(h.name) {
			h.run.count(r.table.server.ruleMetrics.localhost.WithLabelValues())
		}
	case r.AnswerAny(q) != route.Passed:
		h.credit(byAny)
	case r.AnswerChaos(q) != route.Passed:
		h.credit(byChaos)
	default:
		return false
	}
	return true
}

var (
	explainBlocked  = wire.NewExplanation(dns.ExtendedErrorCodeBlocked, "")
	explainFiltered = wire.NewExplanation(dns.ExtendedErrorCodeFiltered, "")
)

// guard applies the ACLs, and passes what they allow.
func (r *blockRules) guard(h *hop) step {
	action, zone := r.Judge(h.name, h.Type, h.client.Addr())
	if action == config.ACLAllow {
		h.run.count(r.allowed)
		return passed
	}
	h.run.uncount(r.allowed)
	h.run.count(r.table.server.ruleMetrics.acl[action].WithLabelValues(r.label, zone, ""))
	if h.explaining() {
		h.note("an ACL of the zone %s stops the query", zone)
	}
	if h.depth > 0 {
		return answered // the client may have the CNAMEs that led here
	}
	h.by = byACL
	switch action {
	case config.ACLDrop:
		return silenced
	case config.ACLFilter:
		h.reply.Explain(explainFiltered)
	default:
		h.reply.Fail(dns.RcodeRefused)
		h.reply.Explain(explainBlocked)
	}
	return answered
}

var errNoMatch = errors.New("no match of the template holds for this name, and it has no fallthrough")

func (b *block) answerFromTemplate(h *hop, t route.TemplateMatch) step {
	h.credit(byTemplate)
	if t.Regexp == nil {
		return h.fail(errNoMatch)
	}
	class, qtype := t.Words(h.Type, h.Class)
	h.run.count(b.rules.table.server.ruleMetrics.templates.WithLabelValues(b.rules.label, t.Zone, "", class, qtype))
	var why wire.Explanation
	if t.ExtendedError != nil {
		why = wire.NewExplanation(t.ExtendedError.Code, t.ExtendedError.Text)
	}
	if !t.HasRecords() {
		h.reply.Rcode, h.reply.AA = t.Rcode, t.Rcode != dns.RcodeServerFailure
		h.reply.Explain(why)
		return answered
	}

	query := &dns.Msg{
		MsgHdr:   dns.MsgHdr{Id: h.ID, RecursionDesired: h.RD, AuthenticatedData: h.AD, CheckingDisabled: h.CD},
		Question: []dns.Question{{Name: wire.Name(h.name).String(), Qtype: h.Type, Qclass: h.Class}},
	}
	if h.EDNS {
		query.SetEdns0(h.Size, h.DO)
	}
	m, err := t.Execute(query, h.client.Addr())
	if err != nil {
		return h.fail(err)
	}
	d := &draft{Msg: *m, why: why, rotate: b.Rotate}
	isAddress := h.Type == dns.TypeA || h.Type == dns.TypeAAAA
	for i := range slices.Backward(m.Answer) {
		if i < len(m.Answer)-1 && !isAddress {
			break
		}
		if result := b.rules.table.extend(h, d, i); result != answered {
			return result
		}
	}
	return h.emit(d)
}

func (b *block) answerFromExternal(h *hop) step {
	if b.rules.external == nil || b.cluster == nil || h.dataClass() != dns.ClassINET {
		return passed
	}
	outcome, target := b.cluster.AnswerExternal(b.rules.external, &h.who, h.reply, h.name, h.owner, h.Type)
	switch outcome {
	case zone.Passed, zone.NotSynced:
		return h.pass(outcome)
	case zone.PodPending:
		if h.awaitPod(b.table.server, b.cluster) {
			return waiting
		}
		return b.answerFromExternal(h)
	}
	h.credit(byExternal)
	switch outcome {
	case zone.Aliased:
		return h.follow(target)
	case zone.NeedsGlue:
		return b.table.addGlue(h, target)
	}
	return answered
}

func (b *block) answerFromFiles(h *hop, q *route.Question) step {
	before := h.reply.Count(wire.Answer)
	q.DO = h.DO
	outcome, err := b.rules.AnswerFile(q)
	switch {
	case err != nil:
		return h.fail(err)
	case outcome == route.Passed:
		return passed
	case h.unsure && h.reply.Count(wire.Answer) == before:
		h.reply.Fail(dns.RcodeServerFailure) // the cluster may yet have the name
		return answered
	}
	h.credit(byFile)
	if outcome != route.Aliased {
		return answered
	}
	// As in CoreDNS, a target that the file has meets no other directive. A policy still comes first.
	result := h.follow(q.Owner)
	if !q.TargetIsInFile() || h.depth >= maxAliases {
		return result
	}
	switch rule, decided := b.decide(h); {
	case !decided:
		return waiting
	case overrides(rule):
		return result
	}
	h.depth, h.unsure, q.Name = h.depth+1, false, h.name
	return b.answerFromFiles(h, q)
}

// fail answers SERVFAIL, and keeps the reason for the errors directive.
func (h *hop) fail(err error) step {
	h.reply.Fail(dns.RcodeServerFailure)
	h.err = err
	return answered
}
