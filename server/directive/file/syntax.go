package file

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/config/corefile/syntax"
	"musterdns.io/muster/internal/config/parse"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server/directive/datafile"
)

// Zones are the zones of a block's directives.
type Zones []Zone

// Directive returns the directive's name.
func (Zones) Directive() string { return "file" }

// Zone serves one zone from a file (RFC 1035 section 5). A directive with
// several zones gives one Zone for each.
type Zone struct {
	File   string
	Origin wire.Name
	// Reload is how often File is looked at. Zero never does. Any change is
	// taken, with or without a new serial, so reload_by_mtime changes nothing.
	Reload time.Duration
	// Fallthrough holds the names that go on when the zone lacks them.
	Fallthrough []wire.Name
}

// key is the same for all directives that can share one copy of the file.
func (z *Zone) key() string { return fmt.Sprint("file ", z.File, z.Origin, z.Reload) }

// Syntax reads the directive.
var Syntax = syntax.Directive{
	Form: "file FILE [ZONE...]", Repeat: syntax.Adds, Parse: parseLine,
	Finish:       finish,
	TakesSurplus: []string{"reload"},
	Differences:  differences,
}

func parseLine(b *syntax.ServerBlock, args []string) error {
	zones, err := b.ParseZones(args[1:], b.Zones)
	if err != nil {
		return err
	}
	z := Zone{File: b.Path(args[0]), Reload: time.Minute}
	err = b.Options(syntax.Options{
		"reload DURATION":        syntax.One(&z.Reload, parse.DurationIn(0, parse.Longest)),
		"reload_by_mtime":        syntax.On(new(bool)), // any change is taken
		"fallthrough [ZONE...]":  b.ZonesOrAll(&z.Fallthrough),
		"upstream [ADDRESS...]":  b.NoEffect("a CNAME's target is looked up like any name"),
		"transfer [ARGUMENT...]": syntax.Unsupported(syntax.NoTransfers),
	})
	if err != nil {
		return err
	}
	if z.Reload == 0 {
		_, err = b.Existing(z.File)
	} else {
		err = b.Awaited(z.File, "its names get SERVFAIL until it appears")
	}
	if err := cmp.Or(err, b.Budgets.Routes.Spend(len(zones))); err != nil {
		return err
	}
	all, _ := config.Find[Zones](b.Block)
	for _, z.Origin = range zones {
		if at := slices.IndexFunc(all, func(other Zone) bool { return other.Origin == z.Origin }); at >= 0 {
			b.Warn("it replaces %q for the zone %s, as in CoreDNS: give each file its own zone", all[at].File, z.Origin)
			all = slices.Delete(all, at, at+1)
		}
		all = append(all, z)
		if err := datafile.Check(b, z.key(), func(r *datafile.Reading) error { return z.read(r, func(record) {}) }); err != nil {
			return err
		}
	}
	b.Block.Set(all)
	return nil
}

// finish follows CoreDNS. The last fallthrough of a block's directives holds for all of them. And where file is the
// last directive to see a query, a name that nothing takes is refused, unless minimal turns that into SERVFAIL.
func finish(b *syntax.ServerBlock) error {
	all, _ := config.Find[Zones](b.Block)
	var last []wire.Name
	for _, z := range all {
		if z.Fallthrough != nil {
			last = z.Fallthrough
		}
	}
	for i := range all {
		all[i].Fallthrough = last
	}
	if len(all) > 0 && last == nil && !b.Has("loop") && !b.Has("forward") && !b.Has("minimal") && !b.Has("view") {
		b.Block.Unanswered = dns.RcodeRefused
	}
	return nil
}

func differences(b *syntax.ServerBlock) []string {
	all, _ := config.Find[Zones](b.Block)
	var n syntax.Notes
	n.Add(slices.ContainsFunc(all, func(z Zone) bool { return z.Reload > 0 }), "Any change to a zone file is taken, with or without a new serial.")
	return n
}
