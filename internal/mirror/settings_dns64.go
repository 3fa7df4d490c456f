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

// dns64Of returns a rule for each of a replica's blocks, or none if no block translates.
func dns64Of(blocks []*config.Block) (all config.DNS64) {
	if !slices.ContainsFunc(blocks, hasDNS64) {
		return nil
	}
	for _, b := range blocks {
		if b.HasView { // only an agent with the Corefile can tell its clients
			continue
		}
		rules, _ := config.Find[config.DNS64](b)
		rule := rules.For([]byte(b.Zone))
		rule.Zone = b.Zone
		all = append(all, rule)
	}
	return all
}

// setDNS64 replaces an agent's blocks with copies that have the replica's rules, unless its own Corefile has any.
func setDNS64(blocks []*config.Block, rules config.DNS64) {
	if len(rules) == 0 || slices.ContainsFunc(blocks, hasDNS64) {
		return
	}
	for i, own := range blocks {
		b := *own
		b.Directives = nil
		for _, settings := range own.Directives {
			b.Set(settings)
		}
		b.Set(rules)
		blocks[i] = &b
	}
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
