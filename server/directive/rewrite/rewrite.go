// Package rewrite is the directive that changes a query before it is answered, or its reply afterwards.
package rewrite

import (
	"fmt"
	"slices"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server/resolver"
)

// Install adds the stage to a block that has the directive. It yields to policies, or a rewrite would lead round a blocked name.
func Install(b *resolver.Builder) error {
	if s, ok := config.Find[Rules](b.Block); ok {
		b.AddYieldingStage(s)
	}
	return nil
}

// Answer has the later stages answer what the rules make of a question, and undoes them in the response.
func (rules Rules) Answer(q *resolver.Question) resolver.Result {
	w, err := rules.apply(q)
	if result := q.AwaitClient(); result != resolver.Passed {
		return result
	}
	if err != nil {
		return q.Fail(err)
	}
	if w == nil {
		return resolver.Passed
	}
	q.Request.Note(func() string { return fmt.Sprintf("rewritten to %s %s", w.name, dns.Type(w.qtype)) })
	q.Request.Origin.Rule = w
	// The reply has written its question, so only the stages see this.
	defer func(qtype, class uint16) { q.Type, q.Class = qtype, class }(q.Type, q.Class)
	q.Type, q.Class = w.qtype, w.class

	response, result := q.Subquery(w.name)
	if result == resolver.Passed && q.Depth == 0 {
		response.Rcode, result = q.Unanswered(), resolver.Answered // a rule may have another code for it
	}
	if result != resolver.Answered {
		return result
	}
	for _, rule := range slices.Backward(w.applied) {
		redirected, err := rule.undo(response)
		if err != nil {
			return q.Fail(err)
		}
		if !redirected {
			continue
		}
		if result := q.Extend(response, len(response.Sections[wire.Answer])-1); result != resolver.Answered {
			return result
		}
	}
	return q.Respond(response)
}

// rewritten is a question after the rules.
type rewritten struct {
	name         wire.Name
	qtype, class uint16
	applied      []appliedRule
}

func (w *rewritten) String() string {
	return fmt.Sprintf("rewrite to %s %s", w.name, dns.Type(w.qtype))
}

type appliedRule struct {
	*Rule
	before, after string // the name's text
}

// apply returns nil if no rule applies, but for those that change EDNS options. That allocates nothing, unless a rule has a regular expression.
func (rules Rules) apply(q *resolver.Question) (w *rewritten, err error) {
	name, qtype, class := q.Name, q.Type, q.Class
	buf := wire.BorrowText()
	defer wire.ReturnText(buf)
	text := wire.AppendText(buf[:0], name)
	for i := range rules {
		rule := &rules[i]
		if rule.Field == FieldEDNS0 {
			if applied, err := rule.Option.apply(q, name, qtype); err != nil || applied && !rule.Continue {
				return w, err
			}
			continue
		}
		if !rule.applies(text, qtype, class) {
			continue
		}
		if w == nil {
			w = &rewritten{name: wire.Name(name)}
		}
		before := string(text)
		switch rule.Field {
		case FieldName:
			if w.name, err = parseRewritten(rule.Pattern.replace(before)); err != nil {
				return nil, err
			}
			name = []byte(w.name)
			text = wire.AppendText(buf[:0], name)
		case FieldType:
			qtype = rule.To
		case FieldClass:
			class = rule.To
		}
		w.qtype, w.class, w.applied = qtype, class, append(w.applied, appliedRule{rule, before, string(text)})
		if !rule.Continue {
			break
		}
	}
	return w, nil
}

func parseRewritten(text string) (wire.Name, error) {
	name, err := wire.ParseName(text)
	if err != nil {
		return "", fmt.Errorf("invalid name after rewrite: %w", err)
	}
	return name, nil
}

func (rule *Rule) applies(text []byte, qtype, class uint16) bool {
	switch rule.Field {
	case FieldType:
		return qtype == rule.From
	case FieldClass:
		return class == rule.From
	case FieldCNAME:
		return true // only the reply can tell
	}
	return rule.Pattern.matches(text)
}
