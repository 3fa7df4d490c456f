// Package nsid is the directive that tells a client which server has answered (RFC 5001).
package nsid

import (
	"cmp"
	"strings"

	"musterdns.io/muster/internal/config/corefile/syntax"
	"musterdns.io/muster/internal/config/machine"
	"musterdns.io/muster/server/resolver"
)

// ID is what the server calls itself.
type ID string

// Directive returns the directive's name.
func (ID) Directive() string { return "nsid" }

// Syntax reads the directive.
var Syntax = syntax.Directive{
	Form: "nsid [TEXT...]", Repeat: syntax.Once, Parse: parseLine,
}

func parseLine(b *syntax.ServerBlock, args []string) error {
	b.Block.Set(ID(cmp.Or(strings.Join(args, " "), machine.Hostname())))
	return b.Options(nil)
}

// Install adds the stage to a block that has the directive.
var Install = resolver.InstallSettings[ID]

// Answer puts the ID into the reply, if the client has asked for it.
func (id ID) Answer(q *resolver.Question) resolver.Result {
	q.Reply.Identify(string(id))
	return resolver.Passed
}
