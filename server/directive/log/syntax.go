package log

import (
	"slices"
	"strings"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/config/corefile/syntax"
	"musterdns.io/muster/internal/config/parse"
	"musterdns.io/muster/internal/wire"
)

// Rules are in file order. The first whose Zone holds a name decides.
type Rules []Rule

// Directive returns the directive's name.
func (Rules) Directive() string { return "log" }

// Rule writes a line for the queries in a zone whose replies are of some classes.
type Rule struct {
	Zone    wire.Name
	Classes Classes
	Format  Format
}

// Classes is a set of kinds of reply.
type Classes uint8

// The classes.
const (
	Success Classes = 1 << iota
	Denial
	Error
	All = Success | Denial | Error
)

// Syntax reads the directive.
var Syntax = syntax.Directive{
	Form: "log [NAME...] [FORMAT]", Repeat: syntax.Adds, Parse: parseLine,
	Differences: syntax.Always("Sizes are the bytes on the wire. Lines are dropped, and counted, once 1 MiB of them waits for standard output."),
}

func parseLine(b *syntax.ServerBlock, args []string) (err error) {
	rule, format := Rule{Classes: All}, "{common}"
	if last := len(args) - 1; last >= 0 && strings.Contains(args[last], "{") {
		if last == 0 {
			b.Warn("CoreDNS takes a lone format for a name, and logs nothing: put a dot before it")
		}
		format, args = args[last], args[:last]
	}
	if rule.Format, err = ParseFormat(b, format); err != nil {
		return err
	}
	if len(args) == 1 && strings.EqualFold(args[0], "stdout") {
		b.Warn("stdout is taken for a name, as in CoreDNS, so nothing else is logged: remove it")
	}
	if slices.Contains(args, "") { // which CoreDNS takes for the root
		args = nil
	}
	zones, err := b.ParseZones(args, []wire.Name{wire.Root})
	if err != nil {
		return err
	}
	var classes []Classes
	names := map[string]Classes{"success": Success, "denial": Denial, "error": Error, "all": All}
	if err := b.Options(syntax.Options{"class CLASS...": syntax.Each(&classes, parse.Choice(names))}); err != nil {
		return err
	}
	if len(classes) > 0 {
		rule.Classes = 0
	}
	for _, class := range classes {
		rule.Classes |= class
	}
	rules, _ := config.Find[Rules](b.Block)
	for _, rule.Zone = range zones {
		rules = append(rules, rule)
	}
	b.Block.Set(rules)
	return nil
}
