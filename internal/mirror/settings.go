package mirror

import (
	"errors"
	"math"
	"slices"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/ptr"
	"musterdns.io/muster/zone"
)

// Settings are the part of the replica's configuration that decides its answers for cluster names.
type Settings struct {
	filterAAAA bool
	blocks     []servedBlock // at least one
	// views are all of the replica's, with or without a cluster. podLabels are the keys that it keeps of Pods' labels.
	views     []blockID
	podLabels []string
	dns64     dns64Rules
}

// servedBlock is a block that serves the cluster.
type servedBlock struct {
	blockID
	alwaysRA  bool
	authority zone.Authority
}

// SettingsOf returns the settings of a configuration that has a cluster.
func SettingsOf(c *config.Config) Settings {
	s := Settings{filterAAAA: c.FilterAAAA, podLabels: c.PodLabels, dns64: dns64Of(c.MainBlocks())}
	for _, b := range c.MainBlocks() {
		if b.Cluster != nil {
			s.blocks = append(s.blocks, servedBlock{idOf(b), b.AlwaysRA, b.Cluster.Authority})
		}
		if b.HasView {
			s.views = append(s.views, idOf(b))
		}
	}
	return s
}

// Over returns an agent's configuration with these settings in place of its own.
func (s Settings) Over(own *config.Config) *config.Config {
	c := *own
	c.FilterAAAA, c.PodLabels, c.Blocks = c.FilterAAAA || s.filterAAAA, s.podLabels, slices.Clone(c.Blocks)
	earlier := map[blockID]int{}
	for i, b := range c.Blocks {
		if b.Cluster != nil {
			served, block := s.servedAt(idOf(b), earlier[idOf(b)]), *b
			earlier[idOf(b)]++
			block.Cluster, block.AlwaysRA = &config.Cluster{Source: b.Cluster.Source, Authority: served.authority}, served.alwaysRA
			c.Blocks[i] = &block
		}
	}
	s.setDNS64(c.Blocks)
	return &c
}

// servedAt returns the replica's block for an agent's, which has so many with the same ID before it. A view that only the agent
// has gets the block without one. An agent that divides its zones otherwise gets the first, widened to the zones of all.
func (s Settings) servedAt(id blockID, earlier int) servedBlock {
	if same := slices.DeleteFunc(slices.Clone(s.blocks), func(b servedBlock) bool { return b.blockID != id }); len(same) > 0 {
		return same[min(earlier, len(same)-1)]
	}
	if id.hasView {
		return s.servedAt(blockID{zone: id.zone}, 0)
	}
	blocks := slices.DeleteFunc(slices.Clone(s.blocks), func(b servedBlock) bool { return b.hasView })
	if len(blocks) == 0 {
		blocks = s.blocks
	}
	wide := blocks[0]
	a := &wide.authority
	for _, other := range blocks[1:] {
		a.SetDomains(union(a.ClusterDomains(), other.authority.ClusterDomains()), union(a.ClustersetDomains(), other.authority.ClustersetDomains()))
		a.Reverse, a.Fallthrough = union(a.Reverse, other.authority.Reverse), union(a.Fallthrough, other.authority.Fallthrough)
	}
	return wide
}

func union(names, more []wire.Name) []wire.Name {
	return slices.Concat(names, slices.DeleteFunc(slices.Clone(more), func(n wire.Name) bool { return slices.Contains(names, n) }))
}

// Equal reports whether two settings give the same answers.
func (s Settings) Equal(other Settings) bool { return slices.Equal(s.encode(), other.encode()) }

// needsEveryPod reports whether answers depend on the addresses of all Pods.
func (s Settings) needsEveryPod() bool {
	return slices.ContainsFunc(s.blocks, func(b servedBlock) bool {
		return b.authority.Pods == zone.PodsVerified || b.authority.Guard.Mode == ptr.Verified
	})
}

// A mode is stored as its place in one of these. One that a reader does not know is an error, and never a weaker mode.
var (
	podModes     = []zone.PodNames{zone.PodsDisabled, zone.PodsInsecure, zone.PodsVerified, zone.PodsUnchecked}
	guardModes   = []ptr.Mode{ptr.Off, ptr.Standard, ptr.Verified}
	tenancyModes = []zone.Tenancy{zone.TenancyOff, zone.TenancyAudit, zone.TenancyEnforce}
)

// encode keeps all that concerns imports where a reader that has none does not look. It would answer for them with the cluster's own Services.
func (s Settings) encode() body {
	var ofCluster, ofClusterset []servedBlock
	for _, block := range s.blocks {
		if len(block.authority.ClusterDomains()) > 0 {
			ofCluster = append(ofCluster, block)
		} else {
			ofClusterset = append(ofClusterset, block)
		}
	}
	b := body(nil).flags(s.filterAAAA).blocks(ofCluster).blocks(ofClusterset)
	return appendList(appendList(b, s.views, body.view), s.podLabels, body.text).dns64(s.dns64.ofZones).dns64(s.dns64.ofViews)
}

func (b body) blocks(all []servedBlock) body {
	return appendList(b, all, func(outer body, block servedBlock) body {
		a := &block.authority
		b := body(nil).name(block.zone).flags(block.alwaysRA, a.DeclaredOnly, a.HideEmpty, a.AddressAliases, a.PassRanges, a.Zonal, block.hasView).number(uint64(a.TTL))
		b = b.count(slices.Index(podModes, a.Pods)).count(slices.Index(guardModes, a.Guard.Mode)).count(slices.Index(tenancyModes, a.Tenancy))
		for _, names := range [][]wire.Name{a.ClusterDomains(), a.Reverse, a.Fallthrough} {
			b = appendList(b, names, body.name)
		}
		for _, ranges := range []ptr.Ranges{a.Guard.Allow, a.ServiceRanges, a.PodRanges, a.Trusted} {
			b = appendList(b, ranges, body.prefix)
		}
		b = appendList(appendList(b, a.Only, body.text), a.Never, body.text)
		b = appendList(b, a.ClustersetDomains(), body.name)
		if block.hasView {
			b = b.text(block.view)
		}
		return outer.text(string(b))
	})
}

func decodeSettings(f *fields) (s Settings) {
	f.flags(&s.filterAAAA)
	if s.blocks = readList(f, nil, decodeBlock); len(f.rest) > 0 {
		s.blocks = readList(f, s.blocks, decodeBlock)
	}
	if len(f.rest) > 0 {
		s.views, s.podLabels = readList(f, nil, (*fields).view), readList(f, nil, (*fields).text)
	}
	s.dns64 = dns64Rules{ofZones: f.dns64(), ofViews: f.dns64()}
	if s.dns64.translates() && len(s.dns64.ofViews) != len(s.views) {
		f.fail(errors.New("it does not have one DNS64 rule for each view"))
	}
	if len(s.blocks) == 0 {
		f.fail(errors.New("it serves no cluster"))
	}
	return s
}

func decodeBlock(outer *fields) (block servedBlock) {
	f, a := &fields{rest: outer.bytes(), listed: outer.listed}, &block.authority
	block.zone = f.name()
	f.flags(&block.alwaysRA, &a.DeclaredOnly, &a.HideEmpty, &a.AddressAliases, &a.PassRanges, &a.Zonal, &block.hasView)
	a.TTL = uint32(f.upTo(math.MaxInt32))
	a.Pods, a.Guard.Mode, a.Tenancy = readMode(f, podModes), readMode(f, guardModes), readMode(f, tenancyModes)
	for _, names := range []*[]wire.Name{&a.Domains, &a.Reverse, &a.Fallthrough} {
		*names = readList(f, nil, (*fields).name)
	}
	for _, ranges := range []*ptr.Ranges{&a.Guard.Allow, &a.ServiceRanges, &a.PodRanges, &a.Trusted} {
		*ranges = readList(f, nil, (*fields).prefix)
	}
	a.Only, a.Never = readList(f, nil, (*fields).text), readList(f, nil, (*fields).text)
	if len(f.rest) > 0 {
		a.SetDomains(a.Domains, readList(f, nil, (*fields).name))
	}
	if block.hasView {
		block.view = f.text()
	}
	if len(a.Domains) == 0 {
		f.fail(errors.New("it has no cluster domain"))
	}
	if outer.listed = f.listed; f.err != nil {
		outer.fail(f.err)
	}
	return block
}

func readMode[T any](f *fields, modes []T) T {
	n := f.number()
	if n >= uint64(len(modes)) {
		f.fail(errors.New("it has a mode that this release does not know"))
		n = 0
	}
	return modes[n]
}
