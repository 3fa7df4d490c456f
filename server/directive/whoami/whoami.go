// Package whoami is the directive that tells a client its own address, for the names that nothing else takes.
package whoami

import (
	"encoding/binary"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config/corefile/syntax"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server/resolver"
)

// Enabled is the directive's presence. It has no settings.
type Enabled struct{}

// Directive returns the directive's name.
func (Enabled) Directive() string { return "whoami" }

// Syntax reads the directive.
var Syntax = syntax.Directive{
	Form: "whoami", Repeat: syntax.Adds, Parse: parseLine,
}

func parseLine(b *syntax.ServerBlock, _ []string) error {
	b.Block.Set(Enabled{})
	return b.Options(nil)
}

// Install adds the stage to a block that has the directive.
var Install = resolver.InstallSettings[Enabled]

var source = resolver.NewSource("whoami", 0)

// Answer puts the client's address, port and protocol into the additional section.
func (Enabled) Answer(q *resolver.Question) resolver.Result {
	if q.NotSynced() || q.DataClass() != dns.ClassINET {
		return resolver.Passed
	}
	client := q.Request.Remote
	q.Reply.AA = true
	rrtype := dns.TypeA
	if client.Addr().Is6() {
		rrtype = dns.TypeAAAA
	}
	q.Reply.Add(wire.Additional, q.Owner, rrtype, 0, client.Addr().AsSlice())
	if owner := append(wire.AppendLabel(nil, "_"+q.Request.Protocol()), q.Name...); len(owner) <= wire.MaxName {
		q.Reply.AddNamed(wire.Additional, owner, dns.TypeSRV, 0, append(binary.BigEndian.AppendUint16(make([]byte, 4), client.Port()), 0))
	}
	q.Attribute(source)
	return resolver.Answered
}
