package config

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/miekg/dns"
)

// rewriteFields holds each field's form, where KIND is exact, prefix, suffix, substring or regex.
var rewriteFields = map[string]struct {
	field RewriteField
	form  form
}{
	"name":  {RewriteName, "name [KIND] FROM TO [answer...]"},
	"type":  {RewriteType, "type FROM TO"},
	"class": {RewriteClass, "class FROM TO"},
	"ttl":   {RewriteTTL, "ttl [KIND] NAME SECONDS"},
	"rcode": {RewriteRcode, "rcode [KIND] NAME FROM TO"},
	"cname": {RewriteCNAME, "cname [KIND] FROM TO"},
}

// rewrite reads one rule, whose words may go on over the lines in its braces.
func (b *serverBlock) rewrite(args []string) error {
	args = append([]string(nil), args...)
	for _, s := range b.directive.body {
		if s.braced {
			return s.blame("rewrite", errors.New("a rule has one pair of braces: see that it is closed"))
		}
		b.warnUnset(s)
		args = append(args, s.words...)
	}
	var r Rewrite
	if len(args) > 0 && (strings.EqualFold(args[0], "stop") || strings.EqualFold(args[0], "continue")) {
		r.Continue, args = strings.EqualFold(args[0], "continue"), args[1:]
	}
	switch {
	case len(args) == 0:
		return errors.New("the rule is missing: write one, such as rewrite name a.example b.example")
	case strings.EqualFold(args[0], "edns0"):
		return errors.New("edns0 rules are not supported, and upstreams get no EDNS options: remove the rule, or forward to a server that adds them")
	}
	kind, err := parseChoice(rewriteFields)(args[0])
	if err != nil {
		return err
	}
	r.Field, args = kind.field, args[1:]
	if err := kind.form.check(args); err != nil {
		return err
	}
	match := MatchExact
	if least, _ := kind.form.arity(); len(args) > least {
		if match, err = parseChoice(matchKinds)(args[0]); err != nil {
			return fmt.Errorf("%w: the form is %s", err, kind.form)
		}
		args = args[1:]
	}
	if err := b.readRule(&r, match, args); err != nil {
		return err
	}
	b.shared.Rules.Rewrites = append(b.shared.Rules.Rewrites, r)
	return nil
}

// readRule takes the words after a rule's field and kind.
func (b *serverBlock) readRule(r *Rewrite, match MatchKind, args []string) (err error) {
	switch r.Field {
	case RewriteType:
		return inTurn(one(&r.From, parseType), one(&r.To, parseType))(args)
	case RewriteClass:
		return inTurn(one(&r.From, parseClass), one(&r.To, parseClass))(args)
	case RewriteTTL:
		if r.MinTTL, r.MaxTTL, err = parseTTLRange(args[1]); err == nil {
			r.Pattern, err = b.pattern(r.Field, match, args[0], "")
		}
		return err
	case RewriteRcode:
		r.Pattern, err = b.pattern(r.Field, match, args[0], "")
		return cmp.Or(err, inTurn(one(&r.From, parseRcodeOrNumber), one(&r.To, parseRcodeOrNumber))(args[1:]))
	}
	if r.Pattern, err = b.pattern(r.Field, match, args[0], args[1]); err != nil {
		return err
	}
	return b.readAnswerRules(r, args[2:])
}

func (b *serverBlock) pattern(field RewriteField, match MatchKind, from, to string) (Pattern, error) {
	if match == MatchRegex {
		if err := b.budgets.weigh(from); err != nil {
			return Pattern{}, err
		}
	}
	p, err := newPattern(field, match, from, to)
	if err != nil {
		return p, err
	}
	if fault := p.fault(); fault != nil {
		b.warn("the rule cannot work, since %v", fault)
	}
	return p, nil
}

func (b *serverBlock) readAnswerRules(r *Rewrite, args []string) error {
	const forms = "after FROM and TO come answer auto, answer name REGEX TO or answer value REGEX TO"
	for first := true; len(args) > 0; first = false {
		// Only the first needs the word.
		if strings.EqualFold(args[0], "answer") && len(args) > 1 {
			args = args[1:]
		} else if first {
			return fmt.Errorf("%q is not expected here: %s", args[0], forms)
		}
		into := map[string]*[]Pattern{"name": &r.AnswerNames, "value": &r.AnswerValues}[strings.ToLower(args[0])]
		switch {
		case strings.EqualFold(args[0], "auto"):
			r.AnswerAuto, args = true, args[1:]
		case into == nil || len(args) < 3:
			return fmt.Errorf("%q is not expected here, or lacks its arguments: %s", args[0], forms)
		default:
			p, err := b.pattern(RewriteName, MatchRegex, args[1], args[2])
			if err != nil {
				return err
			}
			*into, args = append(*into, p), args[3:]
		}
	}
	if r.AnswerAuto && len(r.AnswerNames) > 0 {
		return errors.New("answer auto and answer name do not combine: keep one")
	}
	return nil
}

// parseTTLRange takes a TTL, or bounds of the form MIN-MAX, -MAX or MIN-.
func parseTTLRange(text string) (least, most uint32, err error) {
	low, high, isRange := strings.Cut(text, "-")
	if !isRange {
		high = low
	}
	from, badLow := strconv.ParseUint(cmp.Or(low, "0"), 10, 32)
	to, badHigh := strconv.ParseUint(cmp.Or(high, strconv.Itoa(noMaxTTL)), 10, 32)
	if low+high == "" || badLow != nil || badHigh != nil || from > to {
		return 0, 0, fmt.Errorf("%q is not a number of seconds, or a range such as 5-30, -30 or 5-", text)
	}
	return uint32(min(from, noMaxTTL)), uint32(min(to, noMaxTTL)), nil
}

func parseRcodeOrNumber(text string) (uint16, error) {
	if n, err := integer(0, dns.RcodeBadCookie)(text); err == nil {
		return uint16(n), nil
	}
	code, err := parseRcode(text)
	return uint16(code), err
}

func parseType(text string) (uint16, error) {
	qtype, ok := dns.StringToType[strings.ToUpper(text)]
	if !ok {
		return 0, fmt.Errorf("%q is not a record type such as A, SRV or ANY", text)
	}
	return qtype, nil
}

func parseClass(text string) (uint16, error) {
	class, ok := dns.StringToClass[strings.ToUpper(text)]
	if !ok {
		return 0, fmt.Errorf("%q is not a class such as IN, CH or ANY", text)
	}
	return class, nil
}
