package mirror

import (
	"net/netip"
	"strings"
	"testing"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

func TestAnAgentTranslatesTheNamesThatTheReplicaDoes(t *testing.T) {
	block := func(name, prefix string) *config.Block {
		b := config.NewBlock(wire.MustName(name), []config.Listen{{Port: 53}})
		b.Cluster = &config.Cluster{Authority: zone.Authority{Domains: []wire.Name{wire.MustName("cluster.local")}}}
		if prefix != "" {
			b.Set(config.DNS64{{Zone: wire.Root, Prefix: netip.MustParsePrefix(prefix), AllowIPv4: true}})
		}
		return b
	}
	f := &fields{rest: SettingsOf(&config.Config{Blocks: []*config.Block{block("plain.test", ""), block(".", "64:ff9b::/96")}}).encode()}
	settings := decodeSettings(f)
	if f.err != nil {
		t.Fatal(f.err)
	}
	ruleFor := func(own *config.Block, name string) config.DNS64Rule {
		rules, _ := config.Find[config.DNS64](settings.Over(&config.Config{Blocks: []*config.Block{own}}).Blocks[0])
		return rules.For([]byte(wire.MustName(name)))
	}
	plain := block(".", "")
	if rule := ruleFor(plain, "www.test"); rule.Prefix.String() != "64:ff9b::/96" || !rule.AllowIPv4 || rule.TranslateAll {
		t.Errorf("the rule is %+v", rule)
	}
	if rule := ruleFor(plain, "www.plain.test"); rule.Prefix.IsValid() || hasDNS64(plain) {
		t.Errorf("the rule is %+v, and the agent's own block has %v", rule, plain.Directives)
	}
	if rule := ruleFor(block(".", "2001:db8::/32"), "www.test"); rule.Prefix.String() != "2001:db8::/32" {
		t.Errorf("beside the agent's own Corefile the rule is %+v", rule)
	}
}

func TestAnAgentsViewsTranslateAsTheReplicasDo(t *testing.T) {
	// The agent has the blocks b, own, a, a and the one without a view.
	for translating, want := range map[int]string{0: "- - 64 - -", 1: "64 - - - -", 2: "- - - 64 -", 3: "- 64 - - 64"} {
		replica := withViews("a b a -")
		replica.Blocks[translating].Set(config.DNS64{{Zone: wire.Root, Prefix: netip.MustParsePrefix("64:ff9b::/96")}})
		f := &fields{rest: SettingsOf(replica).encode()}
		settings := decodeSettings(f)
		if f.err != nil {
			t.Fatal(f.err)
		}
		var got []string
		for _, b := range settings.Over(withViews("b own a a -")).Blocks {
			word := "-"
			if rules, _ := config.Find[config.DNS64](b); rules.For([]byte(wire.MustName("www.test"))).Prefix.IsValid() {
				word = "64"
			}
			got = append(got, word)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("with dns64 in the replica's block %d, the agent has %q, want %s", translating, got, want)
		}
	}
}
