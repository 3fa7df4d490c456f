// Package minimal is the directive that leaves the authority and additional sections out of positive replies.
package minimal

import (
	"musterdns.io/muster/internal/config/corefile/syntax"
	"musterdns.io/muster/server/resolver"
)

// Enabled is the directive's presence. It has no settings.
type Enabled struct{}

// Directive returns the directive's name.
func (Enabled) Directive() string { return "minimal" }

// Syntax reads the directive.
var Syntax = syntax.Directive{
	Form: "minimal", Repeat: syntax.Adds, Parse: parseLine,
}

func parseLine(b *syntax.ServerBlock, _ []string) error {
	b.Block.Set(Enabled{})
	return b.Options(nil)
}

// Install adds the stage to a block that has the directive.
var Install = resolver.InstallSettings[Enabled]

// Answer trims the reply on its way back.
func (Enabled) Answer(q *resolver.Question) resolver.Result {
	result := q.Next()
	if result == resolver.Answered && !q.Request.Source.Has(resolver.Unedited) {
		q.Reply.Minimize()
	}
	return result
}
