package mirror

import (
	"fmt"
	"strings"
	"testing"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// withViews returns blocks of the root zone, of which each has its place as its TTL. A dash is one without a view.
func withViews(names string) *config.Config {
	c := new(config.Config)
	for i, name := range strings.Fields(names) {
		b := config.NewBlock(wire.Root, []config.Listen{{Port: 53}})
		b.Cluster = &config.Cluster{Authority: zone.Authority{Domains: []wire.Name{wire.MustName("a")}, TTL: uint32(i)}}
		if name != "-" {
			b.View, b.HasView = name, true
		}
		c.Blocks = append(c.Blocks, b)
	}
	return c
}

func TestAnAgentsViewsTakeTheReplicasOfTheSameName(t *testing.T) {
	replica := withViews("a b a -")
	replica.PodLabels = []string{"app"}
	f := &fields{rest: SettingsOf(replica).encode()}
	s := decodeSettings(f)
	if f.err != nil || s.kind() == kindSettings || s.kind() >= firstOptional || SettingsOf(withViews("-")).kind() != kindSettings {
		t.Fatalf("the kind is %d: %v", s.kind(), f.err)
	}
	own := withViews("b own a a -")
	c := s.Over(own)
	got := fmt.Sprint(c.PodLabels, s.CheckViews(own))
	for _, cluster := range c.Clusters() {
		got += fmt.Sprint(" ", cluster.Authority.TTL)
	}
	if got != "[app] <nil> 1 3 0 2 3" {
		t.Errorf("the agent has %s", got)
	}
	if err := s.CheckViews(withViews("a -")); err == nil || !strings.Contains(err.Error(), `the view "b"`) {
		t.Errorf("an agent without a view gives %v", err)
	}
}
