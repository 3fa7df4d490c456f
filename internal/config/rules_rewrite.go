package config

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
)

// Rewrite changes a query before it is answered, or its reply afterwards.
type Rewrite struct {
	Field RewriteField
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
}

// noMaxTTL is the highest TTL (RFC 2181 section 8).
const noMaxTTL = 1<<31 - 1

// RewriteField is what a Rewrite changes.
type RewriteField uint8

// The fields.
const (
	RewriteName RewriteField = iota
	RewriteType
	RewriteClass
	RewriteTTL
	RewriteRcode
	RewriteCNAME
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

// newPattern reads the FROM and TO of a rule for a field, as they are written.
// For a TTL or a code, to is empty. An answer rule's field is [RewriteName].
func newPattern(field RewriteField, kind MatchKind, from, to string) (Pattern, error) {
	p := Pattern{Kind: kind, From: strings.ToLower(from), To: strings.ToLower(to)}
	// As in CoreDNS, even a prefix ends in a dot, except in the rules for CNAME targets.
	if field != RewriteCNAME || kind == MatchExact || kind == MatchSuffix {
		if p.From = dns.Fqdn(p.From); field == RewriteName || field == RewriteCNAME {
			p.To = dns.Fqdn(p.To)
		}
	}
	var err error
	if kind == MatchRegex {
		p.From = from
		p.Regexp, err = compileRegexp(from)
	}
	return p, err
}

// fault says why a pattern can never match or give a name. CoreDNS starts with such a rule.
func (p *Pattern) fault() (err error) {
	switch p.Kind {
	case MatchExact:
		if _, err = wire.ParseName(p.From); err == nil && p.To != "" {
			_, err = wire.ParseName(p.To)
		}
	case MatchRegex:
		for _, use := range GroupReference.FindAllStringSubmatch(p.To, -1) {
			if n, _ := strconv.Atoi(use[1]); n > p.Regexp.NumSubexp() {
				return fmt.Errorf("%q uses the group %s, but %q has %d", p.To, use[0], p.From, p.Regexp.NumSubexp())
			}
		}
	}
	return err
}

// GroupReference matches {1} and its like in the To of a Pattern.
var GroupReference = regexp.MustCompile(`\{([0-9]{1,4})\}`)

// maxRegexp is CoreDNS's limit too.
const maxRegexp = 10000

// compileRegexp compiles a regular expression of a Corefile.
func compileRegexp(text string) (*regexp.Regexp, error) {
	if len(text) > maxRegexp {
		return nil, fmt.Errorf("a regular expression has %d characters, and may have %d", len(text), maxRegexp)
	}
	re, err := regexp.Compile(text)
	if err != nil {
		return nil, fmt.Errorf("%.200q is not a regular expression: %w", text, err)
	}
	return re, nil
}
