// Package external is the k8s_external directive, which publishes the outside addresses of Services
// as SERVICE.NAMESPACE.ZONE. The records themselves come from the zone, whose packed layout they share.
package external

import (
	"fmt"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/config/corefile/syntax"
	"musterdns.io/muster/internal/config/parse"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server/resolver"
	"musterdns.io/muster/zone"
)

// Settings are those of the directive.
type Settings zone.External

// Directive returns the directive's name.
func (*Settings) Directive() string { return "k8s_external" }

// Syntax reads the directive.
var Syntax = syntax.Directive{
	Form: "k8s_external [ZONE...]", Repeat: syntax.LastCounts, Parse: parseLine,
	Finish:      finish,
	Risks:       syntax.Always("A Service with both addresses and a host name gives only the addresses."),
	Differences: syntax.Always("Its ttl holds for all of its records."),
}

func parseLine(b *syntax.ServerBlock, args []string) error {
	zones, err := b.ParseZones(args, b.Zones)
	if err != nil {
		return err
	}
	e := &Settings{Zones: zones, Apex: "dns", TTL: 5}
	b.Block.Set(e)
	return b.Options(syntax.Options{
		"apex LABEL": syntax.One(&e.Apex, func(text string) (string, error) {
			if _, err := parse.Domain(text); err != nil || strings.Contains(text, ".") {
				return "", fmt.Errorf("%q is not one label, such as dns", text)
			}
			return strings.ToLower(text), nil
		}),
		"ttl SECONDS":           syntax.One(&e.TTL, parse.TTL),
		"headless":              syntax.On(&e.Headless),
		"fallthrough [ZONE...]": b.ZonesOrAll(&e.Fallthrough),
	})
}

func finish(b *syntax.ServerBlock) error {
	if b.Block.Cluster == nil {
		return b.Uses["k8s_external"].Errorf("k8s_external: it needs a kubernetes directive in the same block: add one")
	}
	b.Block.Cluster.Source.ExternalAddrs = true
	return nil
}

type stage struct {
	external *zone.External
	cluster  *zone.Authority
}

// Install adds the stage to a block that has the directive.
func Install(b *resolver.Builder) error {
	if s, ok := config.Find[*Settings](b.Block); ok {
		b.AddYieldingStage(&stage{(*zone.External)(s), b.Authority})
	}
	return nil
}

var source = resolver.NewSource("k8s_external", resolver.OwnRecords|resolver.Services|resolver.KeepsCNAME)

func (s *stage) Answer(q *resolver.Question) resolver.Result {
	if q.DataClass() != dns.ClassINET {
		return resolver.Passed
	}
	outcome, target := s.cluster.AnswerExternal(s.external, &q.Request.Identity, q.Reply, q.Name, q.Owner, q.Type)
	result := q.FromZone(s, source, outcome, target)
	if outcome == zone.NeedsGlue {
		return addGlue(q, target)
	}
	return result
}

// addGlue adds the addresses of an outside name that the reply spells at target, and the CNAMEs
// that lead to them. If their lookup fails or is blocked, the reply is an answer without them.
func addGlue(q *resolver.Question, target wire.Owner) resolver.Result {
	name := wire.Name(q.Reply.NameAt(target))
	var glue []wire.Record
	for _, qtype := range [...]uint16{dns.TypeA, dns.TypeAAAA} {
		response, result := q.Lookup(name, qtype)
		if result == resolver.Waiting {
			return result
		}
		q.FixOrder(response)
		earlier := glue
		for _, r := range response.Sections[wire.Answer] {
			if !slices.ContainsFunc(earlier, func(other wire.Record) bool {
				return r.Owner == other.Owner && r.Type == other.Type && r.Data == other.Data
			}) {
				glue = append(glue, r)
			}
		}
	}
	if err := q.Reply.AddSections(&wire.Sections{wire.Additional: glue}, name, target, false); err != nil {
		return q.Fail(err)
	}
	return resolver.Answered
}
