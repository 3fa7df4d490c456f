package config

import (
	"errors"
	"math"
	"strings"
)

func (b *serverBlock) template(args []string) (err error) {
	var t Template
	if err := inTurn(one(&t.Class, parseClass), one(&t.Type, parseType))(args[:2]); err != nil {
		return err
	}
	if t.Zones, err = b.parseZones(args[2:], b.zones); err != nil {
		return err
	}
	noExpressions := unsupported("select names with match, and compute records with Go's templates")
	err = b.options(options{
		"match REGEX...":        each(&t.Match, b.budgets.regexp),
		"answer RECORD...":      each(&t.Answer, b.record),
		"authority RECORD...":   each(&t.Authority, b.record),
		"additional RECORD...":  each(&t.Additional, b.record),
		"rcode RCODE":           one(&t.Rcode, parseRcode),
		"fallthrough [ZONE...]": b.zonesOrAll(&t.Fallthrough),
		"ederror CODE [TEXT]": func(args []string) error {
			code, err := integer(0, math.MaxUint16)(args[0])
			t.ExtendedError = &ExtendedError{Code: uint16(code), Text: strings.Join(args[1:], "")}
			return err
		},
		"upstream [ADDRESS...]": b.idle("a CNAME's target is looked up like any name"),
		"expr [EXPRESSION...]":  noExpressions,
		"var [EXPRESSION...]":   noExpressions,
	})
	b.shared.Rules.Templates = append(b.shared.Rules.Templates, t)
	return err
}

func (b *serverBlock) record(text string) (*RecordTemplate, error) {
	if err := b.budgets.directives.spend(1); err != nil {
		return nil, err
	}
	if strings.Contains(text, ".Meta") {
		b.warn(".Meta is always empty, since Muster has no metadata")
	}
	t, err := parseRecordTemplate(text)
	if err != nil {
		return nil, err
	}
	// With any other fault CoreDNS starts too, and fails only the queries that reach the record.
	if fault := t.fault(); errors.Is(fault, errMethod) {
		return nil, fault
	} else if fault != nil {
		b.warn("its queries get SERVFAIL, since %v", fault)
	}
	return t, nil
}
