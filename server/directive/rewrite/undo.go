package rewrite

import (
	"slices"
	"strings"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server/resolver"
)

// undo applies a rule to the response. After it has changed a CNAME's target, which is then the last answer, it returns true.
func (rule *appliedRule) undo(a *wire.Arena, r *resolver.Response) (redirected bool, _ error) {
	switch rule.Field {
	case FieldName:
		r.AD = false
		return false, rule.undoName(a, &r.Sections)
	case FieldTTL:
		for _, records := range r.Sections {
			for i := range records {
				records[i].TTL = min(max(records[i].TTL, rule.MinTTL), rule.MaxTTL)
			}
		}
	case FieldRcode:
		if r.Rcode == int(rule.From) {
			r.Rcode, r.AD = int(rule.To), false
		}
	case FieldCNAME:
		return rule.redirect(a, r)
	}
	return false, nil
}

// redirect changes the first CNAME that the rule matches, and drops all that came of its old target.
func (rule *appliedRule) redirect(a *wire.Arena, r *resolver.Response) (bool, error) {
	answers := r.Sections[wire.Answer]
	for i := range answers {
		old, ok := answers[i].Target()
		if !ok || answers[i].Type != dns.TypeCNAME {
			continue
		}
		if text, matches := rule.Pattern.change(a, a.Text(old)); matches {
			target, err := parseRewritten(a, text)
			if err != nil {
				return false, err
			}
			answers[i].SetTarget(a, target)
			r.Sections = wire.Sections{wire.Answer: answers[:i+1]}
			r.Rcode, r.Truncated, r.AD = dns.RcodeSuccess, false, false
			return true, nil
		}
	}
	return false, nil
}

// change applies a pattern to the text of a name in a record, which stays as it is unless the pattern matches.
func (p *Pattern) change(a *wire.Arena, text string) (changed string, matches bool) {
	if changed, matches = p.replace(a, a.Lower(text)); !matches {
		return text, false
	}
	return dns.Fqdn(changed), true
}

func (rule *appliedRule) undoName(a *wire.Arena, sections *wire.Sections) (err error) {
	var owner, restored wire.Name // the last, which the rest of its set has too
	for _, records := range sections {
		for i := range records {
			record := &records[i]
			if record.Owner != owner {
				owner = record.Owner
				if restored, err = rule.restore(a, owner, rule.AnswerNames); err != nil {
					return err
				}
			}
			record.Owner = restored
			if old, ok := record.Target(); ok {
				target, err := rule.restore(a, old, rule.AnswerValues)
				if err != nil {
					return err
				}
				if target != old {
					record.SetTarget(a, target)
				}
			}
		}
	}
	return nil
}

// restore returns a name of the response as the client should see it.
func (rule *appliedRule) restore(a *wire.Arena, name wire.Name, answerRules []Pattern) (wire.Name, error) {
	if len(answerRules) > 0 {
		before := a.Text(name)
		text := before
		for i := range slices.Backward(answerRules) {
			text, _ = answerRules[i].change(a, text)
		}
		if text != before { // it may be too long for a name, until it is restored
			return parseRewritten(a, rule.restoreText(a, text))
		}
	}
	p := &rule.Pattern
	switch {
	case !rule.restores():
		return name, nil
	case name == rule.after && (p.Kind != MatchSuffix || p.fromName != "" && p.inverse.fromName != ""): // most owners
		return rule.before, nil
	}
	lower := lazyName{name: wire.Name(a.Lower(string(name)))}
	if p.Kind == MatchSuffix {
		if restored, matches, err := p.inverse.rewrite(a, &lower); matches {
			return restored, err
		}
	} else if strings.HasSuffix(string(lower.name), string(rule.after[1:])) {
		if text := rule.restoreText(a, lower.textIn(a)); text != lower.text {
			return parseRewritten(a, text)
		}
	}
	return name, nil
}

// restores reports whether the rule undoes its own change in the names of a response.
func (rule *appliedRule) restores() bool { return rule.AnswerAuto || rule.Pattern.Kind == MatchExact }

// restoreText undoes the rule's own change in a name's text, which is in lower case.
// As in CoreDNS, a dot must come before the rewritten name, so the root stands only for itself.
func (rule *appliedRule) restoreText(a *wire.Arena, text string) string {
	switch {
	case !rule.restores():
	case rule.Pattern.Kind == MatchSuffix:
		text, _ = rule.Pattern.inverse.change(a, text)
	default:
		if labels, ok := strings.CutSuffix(text, a.Text(rule.after)); ok && (labels == "" || strings.HasSuffix(labels, ".")) {
			return a.Join(labels, a.Text(rule.before))
		}
	}
	return text
}
