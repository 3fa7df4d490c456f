// Package cancel is the directive that bounds how long a query waits.
package cancel

import (
	"time"

	"musterdns.io/muster/internal/config/corefile/syntax"
	"musterdns.io/muster/internal/config/parse"
	"musterdns.io/muster/server/resolver"
)

// Timeout is the longest that a query waits for upstreams.
type Timeout time.Duration

// Directive returns the directive's name.
func (Timeout) Directive() string { return "cancel" }

// Syntax reads the directive.
var Syntax = syntax.Directive{
	Form: "cancel [DURATION]", Repeat: syntax.LastCounts, Parse: parseLine,
}

func parseLine(b *syntax.ServerBlock, args []string) error {
	timeout := 5001 * time.Millisecond
	b.SkipOptions()
	err := syntax.InTurn(syntax.One(&timeout, parse.DurationIn(time.Millisecond, parse.Longest)))(args)
	b.Block.Set(Timeout(timeout))
	return err
}

// Install adds the stage to a block that has the directive.
var Install = resolver.InstallSettings[Timeout]

// Answer sets the request's timeout.
func (t Timeout) Answer(q *resolver.Question) resolver.Result {
	q.Request.Timeout = time.Duration(t)
	return resolver.Passed
}
