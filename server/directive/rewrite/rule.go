package rewrite

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
)

// Rules are the directives of a block, in file order.
type Rules []Rule

// Directive returns the directive's name.
func (Rules) Directive() string { return "rewrite" }

// Rule changes a query before it is answered, or its reply afterwards.
type Rule struct {
	Field Field
	// Continue goes on to the next rule after this one has applied.
	Continue bool

	// Pattern holds FROM and TO for a name or a CNAME target, and NAME for a TTL or a code.
	Pattern Pattern
	// From and To are types, classes or codes.
	From, To uint16
	// MinTTL and MaxTTL clamp every TTL. Without an upper bound, MaxTTL is [noMaxTTL].
	MinTTL, MaxTTL uint32

	// AnswerAuto undoes a name rule in the reply. An exact rule always does.
	AnswerAuto bool
	// AnswerNames change the owners of the reply's records, and AnswerValues the
	// names in their data. They are of kind [MatchRegex].
	AnswerNames, AnswerValues []Pattern

	// Option is set for [FieldEDNS0].
	Option *OptionRule
}

// noMaxTTL is the highest TTL (RFC 2181 section 8).
const noMaxTTL = 1<<31 - 1

// Field is what a Rule changes.
type Field uint8

// The fields.
const (
	FieldName Field = iota
	FieldType
	FieldClass
	FieldTTL
	FieldRcode
	FieldCNAME
	FieldEDNS0
)

// MatchKind says how a Pattern is compared with a name.
type MatchKind uint8

// The kinds.
const (
	MatchExact MatchKind = iota
	MatchPrefix
	MatchSuffix
	MatchSubstring
	MatchRegex
)

// matchKinds holds the kinds by their words in a Corefile.
var matchKinds = map[string]MatchKind{
	"exact": MatchExact, "prefix": MatchPrefix, "suffix": MatchSuffix, "substring": MatchSubstring, "regex": MatchRegex,
}

// Pattern matches a name's text, in lower case and with its final dot, and may give another.
type Pattern struct {
	Kind MatchKind
	// To is empty in a pattern that only matches. After a Regexp, {1} in it is the first group.
	From, To string
	Regexp   *regexp.Regexp
}

// newPattern reads the FROM and TO of a rule for a field, as they are written, but compiles no regular expression.
// For a TTL or a code, to is empty. An answer rule's field is [FieldName].
func newPattern(field Field, kind MatchKind, from, to string) Pattern {
	p := Pattern{Kind: kind, From: strings.ToLower(from), To: strings.ToLower(to)}
	// As in CoreDNS, even a prefix ends in a dot, except in the rules for CNAME targets.
	if field != FieldCNAME || kind == MatchExact || kind == MatchSuffix {
		p.From = dns.Fqdn(p.From)
		if field == FieldName || field == FieldCNAME {
			p.To = dns.Fqdn(p.To)
		}
	}
	return p
}

// fault says why a pattern can never match or give a name. CoreDNS starts with such a rule.
func (p *Pattern) fault() (err error) {
	switch p.Kind {
	case MatchExact:
		if _, err = wire.ParseName(p.From); err == nil && p.To != "" {
			_, err = wire.ParseName(p.To)
		}
	case MatchRegex:
		for _, use := range groupReference.FindAllStringSubmatch(p.To, -1) {
			if n, _ := strconv.Atoi(use[1]); n > p.Regexp.NumSubexp() {
				return fmt.Errorf("%q uses the group %s, but %q has %d", p.To, use[0], p.From, p.Regexp.NumSubexp())
			}
		}
	}
	return err
}

// groupReference matches {1} and its like in the To of a Pattern.
var groupReference = regexp.MustCompile(`\{([0-9]{1,4})\}`)

func (p *Pattern) matches(text []byte) bool {
	spare := len(text) - len(p.From)
	switch p.Kind {
	case MatchExact:
		return string(text) == p.From
	case MatchPrefix:
		return spare >= 0 && string(text[:len(p.From)]) == p.From
	case MatchSuffix:
		return spare >= 0 && string(text[spare:]) == p.From
	case MatchSubstring:
		return bytes.Contains(text, []byte(p.From))
	}
	return p.Regexp.Match(text)
}

// replace returns what a pattern makes of a name's text, which it matches.
func (p *Pattern) replace(text string) string {
	switch p.Kind {
	case MatchExact:
		return p.To
	case MatchPrefix:
		return p.To + text[len(p.From):]
	case MatchSuffix:
		return text[:len(text)-len(p.From)] + p.To
	case MatchSubstring:
		return strings.ReplaceAll(text, p.From, p.To)
	}
	// One pass, so that a {2} in the client's name stays as it is.
	groups := p.Regexp.FindStringSubmatch(text)
	return groupReference.ReplaceAllStringFunc(p.To, func(reference string) string {
		n, _ := strconv.Atoi(reference[1 : len(reference)-1]) // it has only digits
		if n >= len(groups) {
			return reference
		}
		return groups[n]
	})
}
