package diff

// This file has the questions that a configuration implies.

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"regexp"
	"strings"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server/directive/file"
	"musterdns.io/muster/server/directive/hosts"
	"musterdns.io/muster/server/directive/rewrite"
	"musterdns.io/muster/server/directive/template"
	"musterdns.io/muster/zone"
)

const (
	// maxPerDirective bounds the questions of one directive in all blocks. A list of blocked hosts can have a million names.
	maxPerDirective = 20_000
	// maxServices bounds the Services whose names are tried in each pattern of a rewrite.
	maxServices = 5000
	// A pattern is asked for a few names that it turns into existing ones. If there are none, its TO may be wrong, so more are tried.
	hitsPerPattern, triesPerPattern = 3, 50
)

// madeUpLabel stands where any label will do.
const madeUpLabel = "muster-diff"

// implied collects a configuration's questions.
type implied struct {
	*questionList
	block *config.Block
	// asked and leftOut count questions by directive.
	asked, leftOut map[string]int
	// fillers are what is put in a pattern's open parts.
	fillers [][]string
	// exists has the names that Muster has records for.
	exists map[string]bool
}

func (l *questionList) addCorefile(m *muster) {
	c := &implied{questionList: l, asked: map[string]int{}, leftOut: map[string]int{}, exists: map[string]bool{}}
	for _, a := range m.clusters {
		c.addServices(a)
	}
	for _, c.block = range m.blocks {
		c.addHosts()
		c.addZones()
		c.addTemplates()
		c.addForwards()
	}
	for _, c.block = range m.blocks { // last, since a rule may lead to any of the others' names
		rules, _ := config.Find[rewrite.Rules](c.block)
		for i := range rules {
			c.addRule(&rules[i])
		}
	}
	for _, name := range []string{"hosts", "file", "template", "forward", "rewrite"} {
		if c.leftOut[name] > 0 {
			l.notes = append(l.notes, fmt.Sprintf("Of the questions that %s implies, %d are past the limit of %d, and were not asked.", name, c.leftOut[name], maxPerDirective))
		}
	}
}

func (c *implied) addServices(a *zone.Authority) {
	for name := range a.Services() {
		text := name.String()
		c.exists[text] = true
		if labels := dns.SplitDomainName(text); len(c.fillers) < 3*maxServices && !leadsOutside(a, name) {
			c.fillers = append(c.fillers, labels[:2], []string{labels[0] + "." + labels[1]}, []string{strings.Join(labels, ".")})
		}
	}
}

// ask adds questions, if the block in hand gets their name.
func (c *implied) ask(directive string, name wire.Name, qtypes ...uint16) {
	if len(name) > wire.MaxName || !c.block.Zone.Covers([]byte(name)) {
		return
	}
	for _, qtype := range qtypes {
		if known := c.index[questionKey{name, qtype}]; known != nil && known.directive != "" {
			continue
		} else if c.asked[directive] == maxPerDirective {
			c.leftOut[directive]++
			continue
		}
		c.asked[directive]++
		c.add(name, qtype, FromCorefile).directive = directive
	}
}

// askOwn is ask for a name that has records, or a wildcard.
func (c *implied) askOwn(directive string, name wire.Name, qtypes ...uint16) {
	if below, isWildcard := strings.CutPrefix(string(name), "\x01*"); isWildcard {
		name = madeUpIn(wire.Name(below))
	}
	if c.asked[directive] < maxPerDirective {
		c.exists[name.String()] = true
	}
	c.ask(directive, name, qtypes...)
}

func madeUpIn(domain wire.Name) wire.Name {
	return wire.Name(wire.AppendLabel(nil, madeUpLabel)) + domain
}

// within narrows a directive's zone to the block in hand.
func (c *implied) within(domain wire.Name) wire.Name {
	if domain.Covers([]byte(c.block.Zone)) {
		return c.block.Zone
	}
	return domain
}

func (c *implied) noteUnread(err error) {
	if missing, ok := errors.AsType[*fs.PathError](err); ok {
		c.notes = config.AppendNew(c.notes, fmt.Sprintf("%s cannot be read here, so its names were not asked, and Muster's side lacks them.", missing.Path))
	}
}

func (c *implied) addHosts() {
	h, ok := config.Find[*hosts.Settings](c.block)
	if !ok {
		return
	}
	c.noteUnread(h.EachHost(func(name wire.Name, addr netip.Addr) {
		if name == localhost { // see isolate
			return
		}
		c.askOwn("hosts", name, dns.TypeA, dns.TypeAAAA)
		// A list of blocked names gives them all one such address.
		if !h.NoReverse && !addr.IsUnspecified() && !addr.IsLoopback() && !strings.HasPrefix(string(name), "\x01*") {
			reverse, _ := dns.ReverseAddr(addr.String()) // it is one
			c.ask("hosts", wire.MustName(reverse), dns.TypePTR)
		}
	}))
}

func (c *implied) addZones() {
	zones, _ := config.Find[file.Zones](c.block)
	for i := range zones {
		z := &zones[i]
		c.ask("file", madeUpIn(z.Origin), dns.TypeA)
		c.noteUnread(z.EachRecord(func(owner wire.Name, rrtype uint16) {
			if z.Origin.Covers([]byte(owner)) && rrtype != dns.TypeRRSIG && rrtype != dns.TypeNSEC && rrtype != dns.TypeNSEC3 {
				c.askOwn("file", owner, rrtype)
			}
		}))
	}
}

func (c *implied) addTemplates() {
	templates, _ := config.Find[template.Templates](c.block)
	for i := range templates {
		t := &templates[i]
		if t.Class != dns.ClassINET && t.Class != dns.ClassANY {
			continue
		}
		qtypes := []uint16{t.Type}
		if t.Type == dns.TypeANY {
			qtypes = []uint16{dns.TypeA, dns.TypeAAAA}
		}
		for _, domain := range t.Zones {
			domain = c.within(domain)
			if len(t.Match) == 0 {
				c.ask("template", madeUpIn(domain), qtypes...)
			}
			for _, match := range t.Match {
				names := newSampler(match).names(domain, []string{madeUpLabel})
				if len(names) == 0 {
					c.noteUnmatched("template", match)
				}
				for _, name := range names {
					c.ask("template", name, qtypes...)
				}
			}
		}
	}
}

func (c *implied) noteUnmatched(directive string, pattern *regexp.Regexp) {
	if len(c.notes) < config.MaxWarnings {
		c.notes = config.AppendNew(c.notes, fmt.Sprintf("No name in %s was found for %s's pattern %.200q, so only --queries tests it there.", c.block.Zone, directive, pattern))
	}
}

// addForwards asks each line's upstreams for their domain. For the root that is what a health check asks.
func (c *implied) addForwards() {
	for i := range c.block.Forwards {
		if domain := c.within(c.block.Forwards[i].From); domain == wire.Root {
			c.ask("forward", domain, dns.TypeNS)
		} else {
			c.ask("forward", domain, dns.TypeSOA, dns.TypeA)
		}
	}
}

func (c *implied) addRule(r *rewrite.Rule) {
	if r.Field != rewrite.FieldName && r.Field != rewrite.FieldTTL && r.Field != rewrite.FieldRcode {
		return
	}
	p, from := &r.Pattern, regexp.QuoteMeta(strings.TrimPrefix(r.Pattern.From, "."))
	ask := func(names ...wire.Name) {
		for _, name := range names {
			c.ask("rewrite", name, dns.TypeA, dns.TypeAAAA)
		}
	}
	if name, err := wire.ParseName(p.From); err == nil && p.Kind != rewrite.MatchRegex && p.Kind != rewrite.MatchPrefix {
		ask(name)
	}
	pattern := p.Regexp
	switch p.Kind {
	case rewrite.MatchExact:
		return
	case rewrite.MatchPrefix:
		pattern, _ = regexp.Compile(`^` + from + `.+`)
	case rewrite.MatchSuffix, rewrite.MatchSubstring:
		pattern, _ = regexp.Compile(`.+\.` + from + `$`)
	}
	if pattern == nil { // its FROM is not UTF-8
		return
	}
	sampler := newSampler(pattern)
	misses := sampler.names(c.block.Zone, []string{madeUpLabel})
	ask(misses...)
	if len(misses) == 0 && p.Kind == rewrite.MatchRegex {
		c.noteUnmatched("rewrite", pattern)
	}
	hits := 0
	for i := 0; r.Field == rewrite.FieldName && i < len(c.fillers) && hits < hitsPerPattern; i++ {
		for _, name := range sampler.names(c.block.Zone, c.fillers[i]) {
			if target, _ := p.Apply(name.String()); c.exists[dns.Fqdn(target)] {
				ask(name)
				hits++
			} else if len(misses) < triesPerPattern {
				misses = config.AppendNew(misses, name)
			}
		}
	}
	if hits == 0 {
		ask(misses...)
	}
}
