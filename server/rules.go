package server

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/route"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// ruleSet is a config.Rules at work, on all the addresses of its block.
type ruleSet struct {
	*route.Rules
	external *zone.External
	failures *errorLog // nil without the errors directive
}

// blockRules is a ruleSet on one address.
type blockRules struct {
	*ruleSet
	table *table
	label string // the server label of metrics
	local netip.Addr
	// allowed counts what the ACLs let through.
	allowed counter
}

// compileRules gives a block its rules, if it has any. They are closed with the routing.
func (r *routing) compileRules(b *block, t *table, listen config.Listen, label string) error {
	if b.Rules == nil {
		return nil
	}
	s, set := t.server, r.rules[b.Rules]
	if set == nil {
		compiled, err := route.Compile(b.Rules, "muster-"+s.options.Version, s.log)
		if err != nil {
			return fmt.Errorf("in the block %s: %w", b.Zone, err)
		}
		set = &ruleSet{Rules: compiled, external: (*zone.External)(b.Rules.External), failures: newErrorLog(b.Rules.Errors, s.queryLog, s.log)}
		if r.rules == nil {
			r.rules = map[*config.Rules]*ruleSet{}
		}
		r.rules[b.Rules] = set
	}
	b.rules = &blockRules{ruleSet: set, table: t, label: label, local: listen.Addr}
	if len(set.ACLs) > 0 {
		b.rules.allowed = s.ruleMetrics.acl[config.ACLAllow].WithLabelValues(label, "")
	}
	return nil
}

func (r *routing) closeRules() {
	for _, set := range r.rules {
		set.Close()
		set.failures.flush()
	}
}

var errUnanswered = errors.New("nothing in the block takes this name: it has no forward for it")

// unanswered returns the code for a request that nothing has taken.
func (req *request) unanswered() int {
	if req.block.Unanswered == dns.RcodeServerFailure {
		req.err = errUnanswered
	}
	return req.block.Unanswered
}

// respondByRules is respond for a block with rules. What concerns the request
// as a whole is up to the block that took it, wherever its CNAMEs lead.
func (t *table) respondByRules(req *request, reply *wire.Reply, buf []byte) (msg []byte) {
	rules := req.block.rules
	if rules.BufSize != 0 && req.Size > rules.BufSize {
		req.Size = rules.BufSize
		reply.Reset(buf, &req.Query, req.limit())
	}
	reply.Identify(rules.NSID)

	result := answered
	switch {
	case req.Type == dns.TypeAXFR || req.Type == dns.TypeIXFR:
		reply.Fail(dns.RcodeRefused)
	case len(rules.Prefer) > 0:
		result = t.resolvePreferring(req, reply)
	default:
		result = t.resolve(req, reply)
	}
	if result == waiting {
		return nil
	}
	if result == answered {
		rules.amend(req, reply)
		msg = reply.Finish()
	}
	if req.explaining() {
		return msg
	}
	// This was the last run, so from here on things happen once.
	req.run.commit()
	if req.err != nil && rules.failures != nil {
		rules.failures.add(req, reply.Rcode)
	}
	if len(rules.Logs) > 0 && !t.isProbe(req) {
		rules.logQuery(req, reply, msg)
	}
	return msg
}

// amend has the last word on a reply.
func (r *blockRules) amend(req *request, reply *wire.Reply) {
	if reply.Rcode > 0xf && !req.EDNS {
		reply.Fail(dns.RcodeServerFailure) // the header alone cannot hold the code
	}
	switch req.by {
	case byCore, byLocal, byAny, byChaos, byACL: // these answer before header and minimal see the query
		return
	}
	if r.Minimal {
		reply.Minimize()
	}
	flags := &r.Header.Response
	reply.AA, reply.RA, reply.RD = flags.AA.Apply(reply.AA), flags.RA.Apply(reply.RA), flags.RD.Apply(r.Header.Query.RD.Apply(reply.RD))
}
