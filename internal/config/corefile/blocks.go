package corefile

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/config/corefile/syntax"
	"musterdns.io/muster/internal/config/parse"
	"musterdns.io/muster/internal/wire"
)

func (f *File) addServerBlock(head *syntax.Statement) error {
	p := f.parser
	p.WarnUnset(head)
	keys, err := parseKeys(p, head)
	if err != nil && isLoneDirective(head) {
		return head.At.Errorf(syntax.OutsideBlock, head.Name())
	} else if err := p.Recover(head.Blame("server block", err)); err != nil {
		return err
	}
	b := &syntax.ServerBlock{Parser: p, Head: head, Block: config.NewBlock(wire.Root, nil), Uses: map[string]syntax.Position{}}
	if len(keys) == 0 { // its lines are still checked, and it listens nowhere
		b.Zones = []wire.Name{wire.Root}
	}
	ports := map[wire.Name][]uint16{}
	for _, k := range keys {
		if ports[k.zone] == nil {
			b.Zones = append(b.Zones, k.zone)
		}
		ports[k.zone] = append(ports[k.zone], k.port)
	}

	if err := applyAll(b); err != nil {
		return err
	}
	slices.Sort(b.Block.Features)
	if err := finish(b); err != nil {
		return err
	}

	if len(b.Addrs) == 0 && !b.BoundElsewhere {
		b.Addrs = []netip.Addr{{}}
	}
	if err := p.Budgets.Routes.Spend(len(keys) * max(1, len(b.Addrs)) * max(1, len(b.Block.Forwards))); err != nil {
		return head.Blame("server block", err)
	}
	var copies []*config.Block
	for _, zone := range b.Zones {
		block := *b.Block
		block.Zone = zone
		for _, port := range ports[zone] {
			for _, addr := range b.Addrs {
				block.Listen = append(block.Listen, config.Listen{Addr: addr, Port: port})
			}
		}
		copies = append(copies, &block)
	}
	f.blocks, p.Config.Blocks = append(f.blocks, &serverBlock{b, copies}), append(p.Config.Blocks, copies...)
	return nil
}

// applyAll reads a block's lines. After an error that a check goes on from, the block is as if it lacked that line.
func applyAll(b *syntax.ServerBlock) error {
	failed := map[*syntax.Statement]bool{}
	// Order means nothing in a block, and the others' paths depend on root.
	for _, isRoot := range []bool{true, false} {
		for _, s := range b.Head.Body {
			if (s.Name() == "root") != isRoot {
				continue
			}
			had := b.Has(s.Name())
			err := apply(b, s)
			if err == nil {
				continue
			}
			if err := b.Recover(err); err != nil {
				return err
			}
			if failed[s] = true; !had {
				delete(b.Uses, s.Name())
			}
		}
	}
	b.Head.Body = slices.DeleteFunc(b.Head.Body, func(s *syntax.Statement) bool { return failed[s] })
	return nil
}

func apply(b *syntax.ServerBlock, line *syntax.Statement) error {
	if err := b.Begin(line); err != nil {
		return err
	}
	if d := findDirective(line.Name()); d != nil {
		return b.Apply(d)
	}
	return applyForeign(b, line)
}

// seesNoQueries lists the directives that are no part of CoreDNS's chain of plugins.
var seesNoQueries = []string{"bind", "debug", "health", "multisocket", "pprof", "ready", "reload", "root", "timeouts"}

// finish settles what depends on several directives.
func finish(b *syntax.ServerBlock) error {
	// CoreDNS refuses a name that nothing takes only where no directive sees queries.
	b.Block.Unanswered = dns.RcodeRefused
	if slices.ContainsFunc(b.Head.Body, func(s *syntax.Statement) bool { return !slices.Contains(seesNoQueries, s.Name()) }) {
		b.Block.Unanswered = dns.RcodeServerFailure
	}
	for _, d := range supported {
		if d.Finish == nil || !b.Has(d.Form.Name()) {
			continue
		}
		if err := b.Recover(d.Finish(b)); err != nil {
			return err
		}
	}
	return nil
}

// isLoneDirective reports whether what is taken for a block's key was meant as a directive.
func isLoneDirective(s *syntax.Statement) bool { return !s.Braced && isDirective(s.Name()) }

// key is one zone of a server block, and its port.
type key struct {
	zone wire.Name
	port uint16
}

// parseKeys reads words of the form [dns://]ZONE[:PORT], each of which may end in a comma.
func parseKeys(p *syntax.Parser, head *syntax.Statement) (keys []key, err error) {
	words := head.Words
	if strings.HasSuffix(words[len(words)-1], ",") {
		return nil, errors.New("the zones end in a comma: remove it, or add a zone")
	}
	for _, word := range words {
		word = strings.TrimSuffix(word, ",")
		if word == "" {
			continue
		}
		if scheme, _, found := strings.Cut(word, "://"); found && !strings.EqualFold(scheme, "dns") {
			return nil, fmt.Errorf("%q: Muster serves only dns://, over UDP and TCP: remove this key, or leave it to another server", word)
		}
		text, portText := syntax.SplitKey(word)
		port := p.Port
		if portText != "" {
			if port, err = parse.Port(portText); err != nil {
				return nil, err
			}
		}
		zones, err := parse.Zone(text)
		if odd, notName := wire.ParseName(text); err != nil && notName == nil && !strings.HasSuffix(text, ":") {
			if !head.Stray {
				p.WarnAt(head.At, "server block: %v. As in CoreDNS, the block takes only that very name", err)
			}
			zones, err = []wire.Name{odd}, nil
		}
		if err := cmp.Or(err, p.Budgets.Zones.Spend(len(zones))); err != nil {
			return nil, err
		}
		for _, zone := range zones {
			keys = append(keys, key{zone, port})
		}
	}
	if len(keys) == 0 {
		return nil, errors.New("it names no zone: write one, such as .:53")
	}
	return keys, nil
}
