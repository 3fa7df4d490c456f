package rewrite

import (
	"slices"
	"strings"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server/resolver"
)

// undo applies a rule to the response. After it has changed a CNAME's target, which is then the last answer, it returns true.
func (rule appliedRule) undo(r *resolver.Response) (redirected bool, _ error) {
	switch rule.Field {
	case FieldName:
		r.AD = false
		return false, rule.undoName(&r.Sections)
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
		return rule.redirect(r)
	}
	return false, nil
}

// redirect changes the first CNAME that the rule matches, and drops all that came of its old target.
func (rule appliedRule) redirect(r *resolver.Response) (bool, error) {
	answers := r.Sections[wire.Answer]
	for i := range answers {
		old, ok := answers[i].Target()
		if !ok || answers[i].Type != dns.TypeCNAME {
			continue
		}
		if text := old.String(); rule.Pattern.change(&text) {
			target, err := parseRewritten(text)
			if err != nil {
				return false, err
			}
			answers[i].SetTarget(target)
			r.Sections = wire.Sections{wire.Answer: answers[:i+1]}
			r.Rcode, r.Truncated, r.AD = dns.RcodeSuccess, false, false
			return true, nil
		}
	}
	return false, nil
}

// change applies a pattern to the text of a name in a record, and reports whether it matched.
func (p *Pattern) change(name *string) bool {
	text := strings.ToLower(*name)
	if !p.matches([]byte(text)) {
		return false
	}
	*name = dns.Fqdn(p.replace(text))
	return true
}

func (rule appliedRule) undoName(sections *wire.Sections) (err error) {
	var owner, restored wire.Name // the last, which the rest of its set has too
	for _, records := range sections {
		for i := range records {
			record := &records[i]
			if record.Owner != owner {
				owner = record.Owner
				if restored, err = rule.restore(owner, rule.AnswerNames); err != nil {
					return err
				}
			}
			record.Owner = restored
			if target, ok := record.Target(); ok {
				if target, err = rule.restore(target, rule.AnswerValues); err != nil {
					return err
				}
				record.SetTarget(target)
			}
		}
	}
	return nil
}

// restore returns a name of the response as the client should see it.
func (rule appliedRule) restore(name wire.Name, answerRules []Pattern) (wire.Name, error) {
	before := name.String()
	text := before
	for i := range slices.Backward(answerRules) {
		answerRules[i].change(&text)
	}
	switch p := &rule.Pattern; {
	case !rule.AnswerAuto && p.Kind != MatchExact:
	case p.Kind == MatchSuffix:
		(&Pattern{Kind: MatchSuffix, From: p.To, To: p.From}).change(&text)
	case rule.after == ".":
	case dns.IsSubDomain(rule.after, text):
		(&Pattern{Kind: MatchSuffix, From: rule.after, To: rule.before}).change(&text)
	}
	if text == before {
		return name, nil
	}
	return parseRewritten(text)
}
