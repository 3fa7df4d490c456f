// Package header is the directive that sets and clears flags.
package header

import (
	"cmp"

	"musterdns.io/muster/internal/config/corefile/syntax"
	"musterdns.io/muster/internal/config/parse"
	"musterdns.io/muster/server/resolver"
)

// Changes are those to the flags of queries and of replies.
type Changes struct{ Query, Response Flags }

// Directive returns the directive's name.
func (*Changes) Directive() string { return "header" }

// Flags says what becomes of each flag.
type Flags struct{ AA, RA, RD Change }

// Change is what becomes of one flag.
type Change uint8

// The changes.
const (
	Kept Change = iota
	Set
	Cleared
)

// apply returns a flag after the change.
func (c Change) apply(flag bool) bool { return c == Set || flag && c == Kept }

// Syntax reads the directive.
var Syntax = syntax.Directive{
	Form: "header", Repeat: syntax.FirstCounts, Parse: parseLine,
}

func parseLine(b *syntax.ServerBlock, _ []string) error {
	if len(b.Line.Body) == 0 {
		return syntax.ErrNoOptions
	}
	h := new(Changes)
	b.Block.Set(h)
	change := func(flags *Flags, to Change, names []string) error {
		var chosen []*Change
		err := syntax.Each(&chosen, parse.Choice(map[string]*Change{"aa": &flags.AA, "ra": &flags.RA, "rd": &flags.RD}))(names)
		for _, flag := range chosen {
			*flag = to
		}
		return err
	}
	of := func(flags *Flags) syntax.Setter {
		return func(args []string) error {
			to, err := parse.Choice(map[string]Change{"set": Set, "clear": Cleared})(args[0])
			return cmp.Or(err, change(flags, to, args[1:]))
		}
	}
	old := func(to Change) syntax.Setter {
		return func(args []string) error {
			b.Warn("CoreDNS dropped this form in 1.12.4: put the word response before it")
			return change(&h.Response, to, args)
		}
	}
	return b.Options(syntax.Options{
		"query set|clear FLAG...": of(&h.Query), "response set|clear FLAG...": of(&h.Response),
		"set FLAG...": old(Set), "clear FLAG...": old(Cleared),
	})
}

// Install adds the stage to a block that has the directive.
var Install = resolver.InstallSettings[*Changes]

// Answer changes the flags for upstreams, and those of the reply on its way back.
func (c *Changes) Answer(q *resolver.Question) resolver.Result {
	q.Request.NoRecursion = !c.Query.RD.apply(true)
	result := q.Next()
	if reply := q.Reply; result == resolver.Answered && !q.Request.Source.Has(resolver.Unedited) {
		reply.AA, reply.RA, reply.RD = c.Response.AA.apply(reply.AA), c.Response.RA.apply(reply.RA), c.Response.RD.apply(c.Query.RD.apply(reply.RD))
	}
	return result
}
