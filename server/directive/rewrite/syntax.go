package rewrite

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/config/corefile/syntax"
	"musterdns.io/muster/internal/config/parse"
)

// Syntax reads the directive.
var Syntax = syntax.Directive{
	Form: "rewrite [RULE...]", Repeat: syntax.Adds, Parse: parseLine,
	Differences: differences,
}

// fields holds each field's form, where KIND is exact, prefix, suffix, substring or regex.
var fields = map[string]struct {
	field Field
	form  syntax.Form
}{
	"name":  {FieldName, "name [KIND] FROM TO [answer...]"},
	"type":  {FieldType, "type FROM TO"},
	"class": {FieldClass, "class FROM TO"},
	"ttl":   {FieldTTL, "ttl [KIND] NAME SECONDS"},
	"rcode": {FieldRcode, "rcode [KIND] NAME FROM TO"},
	"cname": {FieldCNAME, "cname [KIND] FROM TO"},
	"edns0": {FieldEDNS0, "edns0 OPTION ACTION [ARGUMENT...]"},
}

// parseLine reads one rule, whose words may go on over the lines in its braces.
func parseLine(b *syntax.ServerBlock, args []string) error {
	args = append([]string(nil), args...)
	for _, s := range b.Line.Body {
		if s.Braced {
			return s.Blame("rewrite", errors.New("a rule has one pair of braces: see that it is closed"))
		}
		b.WarnUnset(s)
		args = append(args, s.Words...)
	}
	var r Rule
	if len(args) > 0 && (strings.EqualFold(args[0], "stop") || strings.EqualFold(args[0], "continue")) {
		r.Continue, args = strings.EqualFold(args[0], "continue"), args[1:]
	}
	if len(args) == 0 {
		return errors.New("the rule is missing: write one, such as rewrite name a.example b.example")
	}
	kind, err := parse.Choice(fields)(args[0])
	if err != nil {
		return err
	}
	r.Field, args = kind.field, args[1:]
	if err := kind.form.Check(args); err != nil {
		return err
	}
	match := MatchExact
	if least, _ := kind.form.Arity(); len(args) > least && r.Field != FieldEDNS0 {
		if match, err = parse.Choice(matchKinds)(args[0]); err != nil {
			return fmt.Errorf("%w: the form is %s", err, kind.form)
		}
		args = args[1:]
	}
	if err := readRule(b, &r, match, args); err != nil {
		return err
	}
	rules, _ := config.Find[Rules](b.Block)
	b.Block.Set(append(rules, r))
	return nil
}

// readRule takes the words after a rule's field and kind.
func readRule(b *syntax.ServerBlock, r *Rule, match MatchKind, args []string) (err error) {
	switch r.Field {
	case FieldEDNS0:
		r.Option, err = readOptionRule(b, args)
		return err
	case FieldType:
		return syntax.InTurn(syntax.One(&r.From, parse.Type), syntax.One(&r.To, parse.Type))(args)
	case FieldClass:
		return syntax.InTurn(syntax.One(&r.From, parse.Class), syntax.One(&r.To, parse.Class))(args)
	case FieldTTL:
		if r.MinTTL, r.MaxTTL, err = parseTTLRange(args[1]); err == nil {
			r.Pattern, err = pattern(b, r.Field, match, args[0], "")
		}
		return err
	case FieldRcode:
		r.Pattern, err = pattern(b, r.Field, match, args[0], "")
		return cmp.Or(err, syntax.InTurn(syntax.One(&r.From, parseRcodeOrNumber), syntax.One(&r.To, parseRcodeOrNumber))(args[1:]))
	}
	if r.Pattern, err = pattern(b, r.Field, match, args[0], args[1]); err != nil {
		return err
	}
	return readAnswerRules(b, r, args[2:])
}

func pattern(b *syntax.ServerBlock, field Field, match MatchKind, from, to string) (Pattern, error) {
	p := newPattern(field, match, from, to)
	if match == MatchRegex {
		compiled, err := b.Budgets.Regexp(from)
		if err != nil {
			return p, err
		}
		p.From, p.Regexp = from, compiled
	}
	if fault := p.fault(); fault != nil {
		b.Warn("the rule cannot work, since %v", fault)
	}
	return p, nil
}

func readAnswerRules(b *syntax.ServerBlock, r *Rule, args []string) error {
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
			p, err := pattern(b, FieldName, MatchRegex, args[1], args[2])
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
	if n, err := parse.Integer(0, dns.RcodeBadCookie)(text); err == nil {
		return uint16(n), nil
	}
	code, err := parse.Rcode(text)
	return uint16(code), err
}
