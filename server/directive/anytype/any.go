// Package anytype is the any directive, which gives queries of type ANY a static answer.
package anytype

import (
	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config/corefile/syntax"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server/resolver"
)

// Enabled is the directive's presence. It has no settings.
type Enabled struct{}

// Directive returns the directive's name.
func (Enabled) Directive() string { return "any" }

// Syntax reads the directive.
var Syntax = syntax.Directive{
	Form: "any", Repeat: syntax.Adds, Parse: parseLine,
}

func parseLine(b *syntax.ServerBlock, _ []string) error {
	b.Block.Set(Enabled{})
	return b.Options(nil)
}

// Install adds the stage to a block that has the directive.
var Install = resolver.InstallSettings[Enabled]

var source = resolver.NewSource("any", resolver.Unedited)

// Answer gives one HINFO record (RFC 8482 section 4.2).
func (Enabled) Answer(q *resolver.Question) resolver.Result {
	if q.Type != dns.TypeANY || q.DataClass() != dns.ClassINET {
		return resolver.Passed
	}
	q.Reply.Add(wire.Answer, q.Owner, dns.TypeHINFO, 8482, []byte("\x0dANY obsoleted\x0cSee RFC 8482"))
	q.Attribute(source)
	return resolver.Answered
}
