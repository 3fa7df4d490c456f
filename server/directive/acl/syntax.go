package acl

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/config/corefile/syntax"
	"musterdns.io/muster/internal/config/parse"
	"musterdns.io/muster/internal/wire"
)

// Lists are the directives of a block.
type Lists []List

// Directive returns the directive's name.
func (Lists) Directive() string { return "acl" }

// List holds the rules for the names in some zones. The first rule that
// matches, in the first List that has one, decides. Without one a query is allowed.
type List struct {
	Zones []wire.Name
	Rules []Rule
}

// Rule matches the queries of some types from some clients. An empty list matches all.
type Rule struct {
	Action Action
	Types  []uint16
	Nets   []netip.Prefix
}

// Action is what becomes of a query.
type Action uint8

// The actions.
const (
	Allow  Action = iota
	Block         // REFUSED
	Filter        // an empty NOERROR
	Drop          // no reply
)

// Syntax reads the directive.
var Syntax = syntax.Directive{
	Form: "acl [ZONE...]", Repeat: syntax.Adds, Parse: parseLine,
}

func parseLine(b *syntax.ServerBlock, args []string) (err error) {
	var acl List
	if acl.Zones, err = b.ParseZones(args, b.Zones); err != nil {
		return err
	}
	rule := func(action Action) syntax.Setter {
		return func(args []string) error {
			p, err := parseRule(action, args)
			acl.Rules = append(acl.Rules, p)
			return err
		}
	}
	err = b.Options(syntax.Options{
		"allow [SECTION...]": rule(Allow), "block [SECTION...]": rule(Block),
		"filter [SECTION...]": rule(Filter), "drop [SECTION...]": rule(Drop),
	})
	if len(acl.Rules) == 0 {
		b.Warn("it has no effect, since it has no rule")
	}
	lists, _ := config.Find[Lists](b.Block)
	b.Block.Set(append(lists, acl))
	return err
}

// parseRule reads sections of the form type TYPE... and net RANGE..., where * is all.
func parseRule(action Action, args []string) (Rule, error) {
	p := Rule{Action: action}
	sections := map[string]syntax.Setter{"type": syntax.Each(&p.Types, parse.Type), "net": syntax.Each(&p.Nets, parse.Range)}
	isSection := func(word string) bool { return sections[strings.ToLower(word)] != nil }
	all := map[string]bool{}
	for len(args) > 0 {
		name, values := strings.ToLower(args[0]), args[1:]
		if end := slices.IndexFunc(values, isSection); end >= 0 {
			values = values[:end]
		}
		if !isSection(name) || len(values) == 0 {
			return p, fmt.Errorf("%q is not expected here, or lacks its values: a rule has type TYPES and net RANGES", args[0])
		}
		named := slices.DeleteFunc(slices.Clone(values), func(word string) bool { return word == "*" })
		if err := sections[name](named); err != nil {
			return p, err
		}
		all[name], args = all[name] || len(named) < len(values), args[1+len(values):]
	}
	if all["type"] {
		p.Types = nil
	}
	if all["net"] {
		p.Nets = nil
	}
	return p, nil
}
