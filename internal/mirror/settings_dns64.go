package mirror

import (
	"errors"
	"slices"

	"musterdns.io/muster/internal/config"
)

// In an IPv6-only cluster no pod reaches an IPv4 host without DNS64. So an agent gets those settings even if it lacks the Corefile.

func hasDNS64(b *config.Block) bool {
	_, ok := config.Find[config.DNS64](b)
	return ok
}

// dns64Rules has a rule for each of a replica's blocks, or none if no block translates.
type dns64Rules struct {
	// ofZones are those of the blocks without a view. ofViews has the order of the settings' views.
	ofZones, ofViews config.DNS64
}

func (r dns64Rules) translates() bool { return len(r.ofZones)+len(r.ofViews) > 0 }

func dns64Of(blocks []*config.Block) (all dns64Rules) {
	if !slices.ContainsFunc(blocks, hasDNS64) {
		return all
	}
	for _, b := range blocks {
		rules, _ := config.Find[config.DNS64](b)
		rule := rules.For([]byte(b.Zone))
		rule.Zone = b.Zone
		if b.HasView {
			all.ofViews = append(all.ofViews, rule)
		} else {
			all.ofZones = append(all.ofZones, rule)
		}
	}
	return all
}

// setDNS64 replaces an agent's blocks with copies that have the replica's rules, unless its own Corefile has any.
func (s Settings) setDNS64(blocks []*config.Block) {
	if !s.dns64.translates() || slices.ContainsFunc(blocks, hasDNS64) {
		return
	}
	earlier := map[blockID]int{}
	for i, own := range blocks {
		b, id := *own, idOf(own)
		b.Directives = nil
		for _, settings := range own.Directives {
			b.Set(settings)
		}
		b.Set(s.dns64At(id, earlier[id]))
		earlier[id]++
		blocks[i] = &b
	}
}

// dns64At returns the rules for an agent's block, which has so many with the same ID before it. It pairs views as servedAt does.
func (s Settings) dns64At(id blockID, earlier int) config.DNS64 {
	var same config.DNS64
	for i, view := range s.views {
		if view == id {
			same = append(same, s.dns64.ofViews[i])
		}
	}
	if len(same) == 0 {
		return s.dns64.ofZones
	}
	return config.DNS64{same[min(earlier, len(same)-1)]}
}

func (b body) dns64(rules config.DNS64) body {
	return appendList(b, rules, func(b body, rule config.DNS64Rule) body {
		if b = b.name(rule.Zone).flags(rule.Prefix.IsValid(), rule.TranslateAll, rule.AllowIPv4); rule.Prefix.IsValid() {
			b = b.prefix(rule.Prefix)
		}
		return b
	})
}

func (f *fields) dns64() config.DNS64 {
	if len(f.rest) == 0 {
		return nil
	}
	return readList(f, nil, func(f *fields) (rule config.DNS64Rule) {
		translates := false
		rule.Zone = f.name()
		if f.flags(&translates, &rule.TranslateAll, &rule.AllowIPv4); !translates {
			return rule
		}
		if rule.Prefix = f.prefix(); !config.IsDNS64Prefix(rule.Prefix) {
			f.fail(errors.New("it has a prefix that DNS64 cannot use"))
		}
		return rule
	})
}
