// Package bufsize is the directive that keeps replies over UDP small.
package bufsize

import (
	"musterdns.io/muster/internal/config/corefile/syntax"
	"musterdns.io/muster/internal/config/parse"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server/resolver"
)

// Size lowers the UDP size that a client states.
type Size uint16

// Directive returns the directive's name.
func (Size) Directive() string { return "bufsize" }

// Syntax reads the directive.
var Syntax = syntax.Directive{
	Form: "bufsize [BYTES]", Repeat: syntax.FirstCounts, Parse: parseLine,
}

func parseLine(b *syntax.ServerBlock, args []string) error {
	size := 1232
	err := syntax.InTurn(syntax.One(&size, parse.Integer(wire.MinUDP, 4096)))(args)
	b.Block.Set(Size(size))
	b.SkipOptions()
	return err
}

// Install adds the stage to a block that has the directive.
var Install = resolver.InstallSettings[Size]

// Answer starts the reply again within the size, so it comes before all that write to it.
func (s Size) Answer(q *resolver.Question) resolver.Result {
	if req := q.Request; req.Size > uint16(s) {
		req.Size = uint16(s)
		q.Reply.Restart(req.Limit())
	}
	return resolver.Passed
}
