package route

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
)

// Rewriting is a query after the rewrite rules, and what they will do to its reply.
type Rewriting struct {
	Name        wire.Name
	Type, Class uint16
	// Err is set if a rule gave something that is no name.
	Err     error
	applied []appliedRule
}

type appliedRule struct {
	*config.Rewrite
	before, after string // the name's text
}

// Rewrite runs the rewrite rules. It returns nil if none applies.
func (r *Rules) Rewrite(name []byte, qtype, qclass uint16) *Rewriting {
	if len(r.Rewrites) == 0 {
		return nil
	}
	buf := textBuffers.Get().(*textBuffer)
	defer textBuffers.Put(buf)
	text := AppendText(buf[:0], name)
	var w *Rewriting
	for i := range r.Rewrites {
		rule := &r.Rewrites[i]
		if !applies(rule, text, qtype, qclass) {
			continue
		}
		if w == nil {
			w = &Rewriting{Name: wire.Name(name)}
		}
		before := string(text)
		switch rule.Field {
		case config.RewriteName:
			if w.Name, w.Err = wire.ParseName(replace(&rule.Pattern, before)); w.Err != nil {
				w.Err = fmt.Errorf("invalid name after rewrite: %w", w.Err)
				return w
			}
			text = AppendText(buf[:0], []byte(w.Name))
		case config.RewriteType:
			qtype = rule.To
		case config.RewriteClass:
			qclass = rule.To
		}
		w.Type, w.Class, w.applied = qtype, qclass, append(w.applied, appliedRule{rule, before, string(text)})
		if !rule.Continue {
			break
		}
	}
	return w
}

func applies(rule *config.Rewrite, text []byte, qtype, qclass uint16) bool {
	switch rule.Field {
	case config.RewriteType:
		return qtype == rule.From
	case config.RewriteClass:
		return qclass == rule.From
	case config.RewriteCNAME:
		return true // only the reply can tell
	}
	return matches(&rule.Pattern, text)
}

func matches(p *config.Pattern, text []byte) bool {
	spare := len(text) - len(p.From)
	switch p.Kind {
	case config.MatchExact:
		return string(text) == p.From
	case config.MatchPrefix:
		return spare >= 0 && string(text[:len(p.From)]) == p.From
	case config.MatchSuffix:
		return spare >= 0 && string(text[spare:]) == p.From
	case config.MatchSubstring:
		return bytes.Contains(text, []byte(p.From))
	}
	return p.Regexp.Match(text)
}

// replace returns what a pattern makes of a name's text, which it matches.
func replace(p *config.Pattern, text string) string {
	switch p.Kind {
	case config.MatchExact:
		return p.To
	case config.MatchPrefix:
		return p.To + text[len(p.From):]
	case config.MatchSuffix:
		return text[:len(text)-len(p.From)] + p.To
	case config.MatchSubstring:
		return strings.ReplaceAll(text, p.From, p.To)
	}
	// One pass, so that a {2} in the client's name stays as it is.
	groups := p.Regexp.FindStringSubmatch(text)
	return config.GroupReference.ReplaceAllStringFunc(p.To, func(reference string) string {
		n, _ := strconv.Atoi(reference[1 : len(reference)-1]) // it has only digits
		if n >= len(groups) {
			return reference
		}
		return groups[n]
	})
}

// Undo applies the rules to the reply, the last one first. After it has changed
// a CNAME's target, it calls follow to go on from there; if that returns false, so does Undo.
func (w *Rewriting) Undo(m *dns.Msg, follow func() bool) bool {
	for _, rule := range slices.Backward(w.applied) {
		switch rule.Field {
		case config.RewriteName:
			rule.undoName(m)
		case config.RewriteTTL:
			for _, rr := range slices.Concat(m.Answer, m.Ns, m.Extra) {
				rr.Header().Ttl = min(max(rr.Header().Ttl, rule.MinTTL), rule.MaxTTL)
			}
		case config.RewriteRcode:
			if m.Rcode == int(rule.From) {
				m.Rcode, m.AuthenticatedData = int(rule.To), false
			}
		case config.RewriteCNAME:
			if rule.redirect(m) && !follow() {
				return false
			}
		}
	}
	return true
}

// redirect changes the first CNAME that the rule matches, and drops all that came of its old target.
func (rule appliedRule) redirect(m *dns.Msg) bool {
	for i, rr := range m.Answer {
		if cname, ok := rr.(*dns.CNAME); ok && change(&cname.Target, &rule.Pattern) {
			m.Answer, m.Ns, m.Extra = m.Answer[:i+1], nil, nil
			m.Rcode, m.Truncated, m.AuthenticatedData = dns.RcodeSuccess, false, false
			return true
		}
	}
	return false
}

// change applies a pattern to a name in a record, and reports whether it matched.
func change(name *string, p *config.Pattern) bool {
	text := strings.ToLower(*name)
	if !matches(p, []byte(text)) {
		return false
	}
	*name = dns.Fqdn(replace(p, text))
	return true
}

func (rule appliedRule) undoName(m *dns.Msg) {
	m.AuthenticatedData = false
	for _, rr := range slices.Concat(m.Answer, m.Ns, m.Extra) {
		rule.restore(&rr.Header().Name, rule.AnswerNames)
		if target := targetOf(rr); target != nil {
			rule.restore(target, rule.AnswerValues)
		}
	}
}

func (rule appliedRule) restore(name *string, answerRules []config.Pattern) {
	for i := range slices.Backward(answerRules) {
		change(name, &answerRules[i])
	}
	switch p := &rule.Pattern; {
	case !rule.AnswerAuto && p.Kind != config.MatchExact:
	case p.Kind == config.MatchSuffix:
		change(name, &config.Pattern{Kind: config.MatchSuffix, From: p.To, To: p.From})
	case rule.after == ".":
	case dns.IsSubDomain(rule.after, *name):
		change(name, &config.Pattern{Kind: config.MatchSuffix, From: rule.after, To: rule.before})
	}
}

// targetOf returns the name in a record's data, if it has one.
func targetOf(rr dns.RR) *string {
	switch rr := rr.(type) {
	case *dns.CNAME:
		return &rr.Target
	case *dns.DNAME:
		return &rr.Target
	case *dns.SRV:
		return &rr.Target
	case *dns.MX:
		return &rr.Mx
	case *dns.NS:
		return &rr.Ns
	case *dns.SOA:
		return &rr.Ns
	case *dns.PTR:
		return &rr.Ptr
	case *dns.NAPTR:
		return &rr.Replacement
	}
	return nil
}
