package mirror

import (
	"fmt"
	"testing"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

func TestAnAgentsBlocksTakeTheReplicasOfTheSameZone(t *testing.T) {
	block := func(name, domain string, ttl uint32) *config.Block {
		b := config.NewBlock(wire.MustName(name), []config.Listen{{Port: 53}})
		b.Cluster = &config.Cluster{Authority: zone.Authority{Domains: []wire.Name{wire.MustName(domain)}, TTL: ttl}}
		return b
	}
	s := SettingsOf(&config.Config{FilterAAAA: true, Blocks: []*config.Block{block("a", "a", 1), block("b", "b", 2)}})
	own := &config.Config{Blocks: []*config.Block{block("b", "own", 9), block(".", "own", 9)}}
	describe := func(c *config.Config) string {
		text := fmt.Sprint(c.FilterAAAA)
		for _, cluster := range c.Clusters() {
			text += fmt.Sprint(" ", cluster.Authority.Domains, cluster.Authority.TTL)
		}
		return text
	}
	if got := describe(s.Over(own)); got != "true [b.] 2 [a. b.] 1" {
		t.Errorf("the agent has %s", got)
	}
	if got := describe(own); got != "false [own.] 9 [own.] 9" {
		t.Errorf("its own configuration has become %s", got)
	}
}
