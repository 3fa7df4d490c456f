// Package loadbalance is the directive that orders addresses. Each source rotates its own sets, so only preferred ranges need a stage.
package loadbalance

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/config/corefile/syntax"
	"musterdns.io/muster/internal/config/parse"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server/resolver"
)

// Preferred puts the addresses in these ranges first, in this order.
type Preferred []netip.Prefix

// Directive returns the directive's name.
func (Preferred) Directive() string { return "loadbalance" }

// Syntax reads the directive.
var Syntax = syntax.Directive{
	Form: "loadbalance [POLICY...]", Repeat: syntax.Adds, Parse: parseLine,
	Differences: syntax.Always("A set of addresses starts at a random one, and is not shuffled."),
}

func parseLine(b *syntax.ServerBlock, args []string) error {
	switch {
	case len(args) > 0 && strings.EqualFold(args[0], "weighted"):
		return errors.New("weighted balancing is not supported: remove the word and its file, for an even share")
	case len(args) > 1 || len(args) == 1 && !strings.EqualFold(args[0], "round_robin"):
		return fmt.Errorf("%q is not expected here: the only policy is round_robin", args[len(args)-1])
	}
	b.Block.Rotate = true
	preferred, _ := config.Find[Preferred](b.Block)
	err := b.Options(syntax.Options{"prefer RANGE...": syntax.Each(&preferred, parse.Range)})
	if len(preferred) > 0 {
		b.Block.Set(preferred)
	}
	return err
}

// Install adds the stage to a block that prefers some addresses.
var Install = resolver.InstallSettings[Preferred]

// Answer sorts the whole answer, before any of it is cut to fit the client.
func (p Preferred) Answer(q *resolver.Question) resolver.Result {
	q.Request.WholeSets = true
	response, result := q.Subquery(wire.Name(q.Name))
	if result != resolver.Answered {
		return result
	}
	q.FixOrder(response)
	p.sort(response.Sections[wire.Answer])
	p.sort(response.Sections[wire.Additional])
	return q.Respond(response)
}

// sort moves the preferred addresses to the front of their sets.
func (p Preferred) sort(records []wire.Record) {
	rank := func(record wire.Record) int {
		addr, _ := netip.AddrFromSlice([]byte(record.Addr()))
		if at := slices.IndexFunc(p, func(preferred netip.Prefix) bool { return preferred.Contains(addr.Unmap()) }); at >= 0 {
			return at
		}
		return len(p)
	}
	for len(records) > 0 {
		n := wire.SetLen(records)
		slices.SortStableFunc(records[:n], func(a, b wire.Record) int { return rank(a) - rank(b) })
		records = records[n:]
	}
}
