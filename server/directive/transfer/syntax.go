package transfer

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/config/corefile/syntax"
	"musterdns.io/muster/internal/config/parse"
	"musterdns.io/muster/internal/wire"
)

// Rules are a block's directives, in file order.
type Rules []Rule

// Directive returns the directive's name.
func (Rules) Directive() string { return "transfer" }

// Rule says who may copy the zones that lie in some domains.
type Rule struct {
	Zones []wire.Name
	// To are the secondaries. Their ports are only for NOTIFY.
	To []netip.AddrPort
	// ToAll lets any client copy the zones.
	ToAll bool
	// Notify is false on an agent: a secondary is told by the replicas, and not by every node.
	Notify bool
	// Source is the address to send NOTIFY from. The zero value leaves that to the system.
	Source netip.Addr
}

// find returns the rule with the closest zone, or nil.
func (rules Rules) find(name []byte) (found *Rule) {
	var closest wire.Name
	for i := range rules {
		if zone := wire.Closest(rules[i].Zones, name); len(zone) > len(closest) {
			found, closest = &rules[i], zone
		}
	}
	return found
}

func (r *Rule) allows(client netip.Addr) bool {
	return r.ToAll || slices.ContainsFunc(r.To, func(to netip.AddrPort) bool { return to.Addr().WithZone("") == client })
}

// Syntax reads the directive.
var Syntax = syntax.Directive{
	Form: "transfer [ZONE...]", Repeat: syntax.Adds, Parse: parseLine,
	Risks: syntax.Always(
		"A cluster's zone has the records that the secondary's own queries would get, so a reverse zone has PTRs. Only a zone's apex is transferred.",
		fmt.Sprintf("There are at most %d transfers at a time, and %d to one address.", maxTransfers, maxTransfersOfAddr)),
}

func parseLine(b *syntax.ServerBlock, args []string) (err error) {
	rule := Rule{Notify: !b.IsAgent}
	if rule.Zones, err = b.ParseZones(args, b.Zones); err != nil {
		return err
	}
	err = b.Options(syntax.Options{
		"to ADDRESS...": func(args []string) error {
			addrs := slices.DeleteFunc(slices.Clone(args), func(word string) bool { return word == "*" })
			rule.ToAll = rule.ToAll || len(addrs) < len(args)
			return syntax.Each(&rule.To, parse.ServerAddr)(addrs)
		},
		"source ADDRESS": syntax.One(&rule.Source, parse.Addr),
	})
	if err != nil {
		return err
	}
	if len(rule.To) == 0 && !rule.ToAll {
		return errors.New("it names no secondary: add the option to, with their addresses or *")
	}
	rules, _ := config.Find[Rules](b.Block)
	b.Block.Set(append(rules, rule))
	return nil
}
