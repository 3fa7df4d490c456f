// Package chaos is the directive that answers the TXT names of class CH that describe a server.
package chaos

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/config/corefile/syntax"
	"musterdns.io/muster/internal/config/machine"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server/resolver"
)

// Settings are those of the directive.
type Settings struct {
	// Version is empty for Muster's own.
	Version string
	Authors []string
}

// Directive returns the directive's name.
func (*Settings) Directive() string { return "chaos" }

// Syntax reads the directive.
var Syntax = syntax.Directive{
	Form: "chaos [VERSION] [AUTHOR...]", Repeat: syntax.FirstCounts, Parse: parseLine,
	Differences: syntax.Always("The version is Muster's unless the directive gives one, and the only authors are those that it gives."),
}

func parseLine(b *syntax.ServerBlock, args []string) error {
	const most = 255 // of one string in a TXT record
	args = slices.Clone(args)
	for i, arg := range args {
		if len(arg) > most {
			b.Warn("a text is cut to %d bytes", most)
			args[i] = arg[:most]
		}
	}
	c := &Settings{}
	if len(args) > 0 {
		c.Version, c.Authors = args[0], slices.Compact(slices.Sorted(slices.Values(args[1:])))
	}
	b.Block.Set(c)
	return b.Options(nil)
}

// answers holds the records of each name.
type answers map[wire.Name]*wire.Records

// Install adds the stage to a block that has the directive.
func Install(b *resolver.Builder) error {
	s, ok := config.Find[*Settings](b.Block)
	if !ok {
		return nil
	}
	packed, err := s.pack("muster-" + b.Version)
	if err != nil {
		return fmt.Errorf("chaos: %w", err)
	}
	b.AddStage(packed)
	return nil
}

var source = resolver.NewSource("chaos", resolver.Unedited)

func (s *Settings) pack(version string) (answers, error) {
	versions, hosts, authors := []string{cmp.Or(s.Version, version)}, []string{machine.Hostname()}, s.Authors
	if len(authors) == 0 {
		authors = []string{"The Muster authors"}
	}
	packed := answers{}
	for name, texts := range map[string][]string{
		"version.bind.": versions, "version.server.": versions, "hostname.bind.": hosts, "id.server.": hosts, "authors.bind.": authors,
	} {
		var answer []dns.RR
		for _, text := range texts {
			header := dns.RR_Header{Name: name, Rrtype: dns.TypeTXT, Class: dns.ClassCHAOS}
			answer = append(answer, &dns.TXT{Hdr: header, Txt: []string{text[:min(len(text), 255)]}})
		}
		records, err := wire.Pack(wire.MustName(name), answer, nil, nil)
		if err != nil {
			return nil, err
		}
		packed[wire.MustName(name)] = &records
	}
	return packed, nil
}

func (a answers) Answer(q *resolver.Question) resolver.Result {
	if q.Class != dns.ClassCHAOS || q.Type != dns.TypeTXT {
		return resolver.Passed
	}
	records := a[wire.Name(q.Name)]
	if records == nil {
		return resolver.Passed
	}
	q.Reply.AddRecords(records, q.Owner, wire.Render{})
	q.Attribute(source)
	return resolver.Answered
}
