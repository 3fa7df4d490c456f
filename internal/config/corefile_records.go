package config

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"

	"musterdns.io/muster/internal/wire"
)

// This file has the directives that bring records of their own.

func (b *serverBlock) hosts(args []string) error {
	zones, err := b.parseZones(args[min(1, len(args)):], b.zones)
	if err != nil {
		return err
	}
	h, ttl := NewHosts(zones), 0
	if len(args) > 0 {
		h.File = b.path(args[0])
		// CoreDNS starts with either. The kubelet mounts a folder for a subPath that its ConfigMap lacks.
		if args[0] == "" || b.fileIs(h.File, folder) {
			b.warn("%q is no file, so only the lines in the braces are served", args[0])
			h.File = ""
		} else if err := b.awaited(h.File, "it is read once it appears"); err != nil {
			return err
		}
	}
	known := options{
		"ttl SECONDS":             one(&ttl, integer(1, math.MaxUint16)),
		"reload DURATION":         one(&h.Reload, duration(0, longest)),
		"no_reverse":              on(&h.NoReverse),
		"fallthrough [ZONE...]":   b.zonesOrAll(&h.Fallthrough),
		"fallthrough_unsupported": on(&h.FallthroughUnsupported),
	}
	for _, s := range b.directive.body {
		if _, isOption := known.find(s.words[0]); isOption || s.braced {
			if err := b.option(s, known); err != nil {
				return err
			}
			continue
		}
		b.warnUnset(s)
		host, err := parseHost(s.words)
		if len(host.Names) == 0 { // CoreDNS starts with such a line, so we must
			b.warnAt(s.at, "hosts: the line is skipped, since it is no option and %v", err)
			continue
		} else if err != nil {
			b.warnAt(s.at, "hosts: a name is skipped, since %v", err)
		}
		h.Inline = append(h.Inline, host)
	}
	if h.FallthroughUnsupported && h.Fallthrough == nil {
		return errors.New("fallthrough_unsupported needs fallthrough: add that")
	}
	h.TTL, b.shared.Rules.Hosts = cmp.Or(uint32(ttl), h.TTL), h
	if b.thorough && len(args) > 0 {
		return b.tryFile(fmt.Sprint(h.File, h.Zones, h.NoReverse, h.Reload), func(r *Reading) error {
			return h.Read(r, func(wire.Name, netip.Addr) {})
		})
	}
	return nil
}

// tryFile reads a hosts or zone file for muster check. A server holds one copy for all directives with the same settings.
func (b *serverBlock) tryFile(settings string, read func(*Reading) error) error {
	if b.tried[settings] {
		return nil
	}
	r := Reading{Room: MaxDataFile}
	if err := read(&r); err != nil && !isMissing(err) {
		return err
	}
	b.tried[settings], b.recordBytes = true, b.recordBytes+r.Bytes
	for _, line := range r.Skipped {
		b.warn("skipped: %s", line)
	}
	return nil
}

func (b *serverBlock) file(args []string) error {
	zones, err := b.parseZones(args[1:], b.zones)
	if err != nil {
		return err
	}
	z := newZoneFile(b.path(args[0]), wire.Root)
	err = b.options(options{
		"reload DURATION":        one(&z.Reload, duration(0, longest)),
		"reload_by_mtime":        on(new(bool)), // any change is taken
		"fallthrough [ZONE...]":  b.zonesOrAll(&z.Fallthrough),
		"upstream [ADDRESS...]":  b.idle("a CNAME's target is looked up like any name"),
		"transfer [ARGUMENT...]": unsupported(foreign["transfer"]),
	})
	if err != nil {
		return err
	}
	if z.Reload == 0 {
		_, err = b.existing(z.File)
	} else {
		err = b.awaited(z.File, "its names get SERVFAIL until it appears")
	}
	if err := cmp.Or(err, b.budgets.routes.spend(len(zones))); err != nil {
		return err
	}
	rules := b.shared.Rules
	for _, z.Zone = range zones {
		if at := slices.IndexFunc(rules.Files, func(other ZoneFile) bool { return other.Zone == z.Zone }); at >= 0 {
			b.warn("it replaces %q for the zone %s, as in CoreDNS: give each file its own zone", rules.Files[at].File, z.Zone)
			rules.Files = slices.Delete(rules.Files, at, at+1)
		}
		if rules.Files = append(rules.Files, z); b.thorough {
			err := b.tryFile(fmt.Sprint(z.File, z.Zone, z.Reload), func(r *Reading) error { return z.Read(r, func(Record) {}) })
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// shareFallthrough gives the last fallthrough of a block's file directives to all of them, as CoreDNS does.
func (b *serverBlock) shareFallthrough() {
	var zones []wire.Name
	files := b.shared.Rules.Files
	for _, z := range files {
		if z.Fallthrough != nil {
			zones = z.Fallthrough
		}
	}
	for i := range files {
		files[i].Fallthrough = zones
	}
}

func (b *serverBlock) external(args []string) error {
	zones, err := b.parseZones(args, b.zones)
	if err != nil {
		return err
	}
	e := newExternal(zones)
	b.shared.Rules.External = e
	return b.options(options{
		"apex LABEL": one(&e.Apex, func(text string) (string, error) {
			if _, err := parseDomain(text); err != nil || strings.Contains(text, ".") {
				return "", fmt.Errorf("%q is not one label, such as dns", text)
			}
			return strings.ToLower(text), nil
		}),
		"ttl SECONDS":           one(&e.TTL, parseTTL),
		"headless":              on(&e.Headless),
		"fallthrough [ZONE...]": b.zonesOrAll(&e.Fallthrough),
	})
}

func (b *serverBlock) local([]string) error {
	local := newLocal()
	b.shared.Rules.Local = local
	return b.options(options{"localhost_prefix on|off": one(&local.Prefix, parseChoice(map[string]bool{"on": true, "off": false}))})
}

func (b *serverBlock) chaos(args []string) error {
	const most = 255 // of one string in a TXT record
	args = slices.Clone(args)
	for i, arg := range args {
		if len(arg) > most {
			b.warn("a text is cut to %d bytes", most)
			args[i] = arg[:most]
		}
	}
	c := &Chaos{}
	if len(args) > 0 {
		c.Version, c.Authors = args[0], slices.Compact(slices.Sorted(slices.Values(args[1:])))
	}
	b.shared.Rules.Chaos = c
	return b.options(nil)
}

func (b *serverBlock) answerAny([]string) error {
	b.shared.Rules.Any = true
	return b.options(nil)
}

func (b *serverBlock) whoami([]string) error {
	b.shared.Rules.Whoami = true
	return b.options(nil)
}
