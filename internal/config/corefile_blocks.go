package config

import (
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"slices"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// serverBlock is one block of a Corefile while it is read. It becomes a Block for each of its zones.
type serverBlock struct {
	*loader
	head  *statement
	zones []wire.Name
	// shared is what all of its Blocks have in common.
	shared *Block
	addrs  []netip.Addr // of bind
	// boundElsewhere means that addrs lacks those of an interface on another machine.
	boundElsewhere bool
	root           string
	blocks         []*Block
	// uses has the place of each directive, and of each option as "directive option".
	uses map[string]position

	// The directive in hand, and the place and name of it or of the option in hand.
	directive *statement
	at        position
	label     string
}

func (l *loader) addServerBlock(head *statement) error {
	l.warnUnset(head)
	keys, err := l.parseKeys(head)
	if err != nil && head.isLoneDirective() {
		return head.at.errorf(outsideBlock, head.name())
	} else if err != nil {
		return head.blame("server block", err)
	}
	b := &serverBlock{loader: l, head: head, shared: NewBlock(wire.Root, nil), uses: map[string]position{}}
	b.shared.Rules = &Rules{}
	ports := map[wire.Name][]uint16{}
	for _, k := range keys {
		if ports[k.zone] == nil {
			b.zones = append(b.zones, k.zone)
		}
		ports[k.zone] = append(ports[k.zone], k.port)
	}

	// Order means nothing in a block, and the others' paths depend on root.
	for _, isRoot := range []bool{true, false} {
		for _, s := range head.body {
			if (s.name() == "root") == isRoot {
				if err := b.apply(s); err != nil {
					return err
				}
			}
		}
	}
	slices.Sort(b.shared.Features)
	if err := b.finish(); err != nil {
		return err
	}

	if len(b.addrs) == 0 && !b.boundElsewhere {
		b.addrs = []netip.Addr{{}}
	}
	if err := l.budgets.routes.spend(len(keys) * max(1, len(b.addrs)) * max(1, len(b.shared.Forwards))); err != nil {
		return head.blame("server block", err)
	}
	for _, zone := range b.zones {
		block := *b.shared
		if block.Zone = zone; reflect.ValueOf(*block.Rules).IsZero() {
			block.Rules = nil
		}
		for _, port := range ports[zone] {
			for _, addr := range b.addrs {
				block.Listen = append(block.Listen, Listen{Addr: addr, Port: port})
			}
		}
		b.blocks = append(b.blocks, &block)
	}
	l.served, l.config.Blocks = append(l.served, b), append(l.config.Blocks, b.blocks...)
	return nil
}

func (b *serverBlock) apply(s *statement) error {
	name := s.name()
	b.directive, b.at, b.label = s, s.at, name
	b.warnUnset(s)
	if err := b.budgets.directives.spend(1); err != nil {
		return s.blame("server block", err)
	}
	d, ok := findDirective(name)
	if !ok {
		return b.applyForeign(s)
	}
	if s.words[0] != name && b.capitals == nil {
		b.capitals = s
	}
	switch first, again := b.uses[name]; {
	case !again:
		b.uses[name], b.shared.Features = s.at, append(b.shared.Features, name)
	case d.repeat == once:
		return s.blame(name, fmt.Errorf("a block may have it once, and this one has it at %s too: merge the two", first))
	case d.repeat == firstCounts:
		return b.idle(fmt.Sprintf("the block has it at %s too, and the first counts", first))(nil)
	case d.repeat == lastCounts:
		b.warn("the block has it at %s too, and the last counts", first)
	}
	if err := d.form.check(s.args()); err != nil {
		return s.blame(name, err)
	}
	return s.blame(name, d.apply(b, s.args()))
}

// finish settles what depends on several directives.
func (b *serverBlock) finish() error {
	rules, cluster := b.shared.Rules, b.shared.Cluster
	if rules.External != nil {
		if cluster == nil {
			return b.uses["k8s_external"].errorf("k8s_external: it needs a kubernetes directive in the same block: add one")
		}
		cluster.Source.ExternalAddrs = true
	}
	if rules.Autopath != nil && rules.Autopath.Kubernetes && (cluster == nil || cluster.Authority.Pods != zone.PodsVerified) {
		b.warnIdle("autopath", "@kubernetes needs a kubernetes directive with pods verified in the same block")
	}
	b.capTTLs()
	b.shareFallthrough()
	b.shared.Unanswered = b.unanswered()
	return b.checkUpstreamHosts()
}

// processDirectives set up the process, and see no query in CoreDNS.
var processDirectives = []string{"bind", "debug", "health", "multisocket", "pprof", "ready", "reload", "root", "timeouts"}

// unanswered returns CoreDNS's code for a name that nothing takes. It refuses
// where no directive sees queries, and where file is the last that does. Its minimal turns that into SERVFAIL.
func (b *serverBlock) unanswered() int {
	seesQueries := func(s *statement) bool { return !slices.Contains(processDirectives, s.name()) }
	files := b.shared.Rules.Files
	fileIsLast := len(files) > 0 && files[0].Fallthrough == nil && !b.has("loop") && !b.has("forward")
	if fileIsLast && !b.has("minimal") || !slices.ContainsFunc(b.head.body, seesQueries) {
		return dns.RcodeRefused
	}
	return dns.RcodeServerFailure
}

// checkAddresses refuses a zone that two blocks would serve on one address.
func (l *loader) checkAddresses() error {
	type claim struct {
		addr netip.Addr
		at   position
	}
	claims, listeners := map[key][]claim{}, map[Listen]bool{}
	for _, b := range l.served {
		for _, block := range b.blocks {
			for _, listen := range block.Listen {
				k := key{block.Zone, listen.Port}
				for _, other := range claims[k] {
					if other.addr == listen.Addr || !other.addr.IsValid() || !listen.Addr.IsValid() {
						if b.head.isLoneDirective() {
							return b.head.at.errorf(outsideBlock, b.head.name())
						}
						return b.head.at.errorf("the zone %s on %s is served at %s already: merge the two, or give one another port", k.zone, listen, other.at)
					}
				}
				claims[k], listeners[listen] = append(claims[k], claim{listen.Addr, b.head.at}), true
				if len(listeners) > maxListeners {
					return b.head.at.errorf("the configuration has more than the limit of %d addresses to listen on", maxListeners)
				}
			}
		}
	}
	return nil
}

// shareTimeouts gives a block's timeouts to the other blocks on its addresses, since a connection belongs to no zone.
func (l *loader) shareTimeouts() {
	setBy := map[Listen]*serverBlock{}
	for _, b := range l.served {
		if _, ok := b.uses["timeouts"]; ok {
			for _, block := range b.blocks {
				for _, listen := range block.Listen {
					setBy[listen] = b
				}
			}
		}
	}
	for _, b := range l.served {
		for _, block := range b.blocks {
			for _, listen := range block.Listen {
				if last := setBy[listen]; last != nil && last.shared.TCP != b.shared.TCP {
					block.TCP = last.shared.TCP
					b.warnIdle("timeouts", fmt.Sprintf("those at %s are for the same address, and the last count", last.uses["timeouts"]))
				}
			}
		}
	}
}

var errNoOptions = errors.New("it needs at least one option, in braces")
