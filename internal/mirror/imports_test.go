package mirror

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

func clustersetBlock(name string, cluster ...wire.Name) *config.Block {
	b := config.NewBlock(wire.MustName(name), []config.Listen{{Port: 53}})
	b.Cluster = new(config.Cluster)
	b.Cluster.Authority.SetDomains(cluster, []wire.Name{wire.MustName("clusterset.local")})
	return b
}

// The first release would answer any domain that it is told of with the cluster's own Services.
func TestTheFirstReleaseIsToldNothingOfImports(t *testing.T) {
	plain := sampleState()
	with := sampleState()
	a := &with.Settings.blocks[0].authority
	a.SetDomains(a.Domains, []wire.Name{wire.MustName("clusterset.local")})
	with.Settings.blocks = append(SettingsOf(&config.Config{Blocks: []*config.Block{clustersetBlock("clusterset.local")}}).blocks, with.Settings.blocks...)
	with.Zone.SetService(must(zone.NewService(zone.ServiceSpec{Namespace: "shop", Name: "db", Imported: true, Headless: true})))
	with.Zone.SetSlice(must(zone.NewSlice(zone.SliceSpec{Namespace: "shop", Name: "db-1", Service: "db", Imported: true, Cluster: "east"})))
	with.Zone.SetImportsRead(true)

	var records [2][][]byte
	for i, s := range []State{plain, with} {
		var e encoder
		e.whole(s.Settings, s.Zone.Snapshot(false))
		records[i] = requiredRecords(e.out)
	}
	if len(records[0]) != len(records[1]) {
		t.Fatalf("it reads\n%q\nin place of\n%q", records[1], records[0])
	}
	for i, want := range records[0] {
		if i == 1 { // the block, whose last list it does not know
			want = want[:len(want)-1]
		}
		if !bytes.HasPrefix(records[1][i], want) {
			t.Errorf("it reads %q in place of %q", records[1][i], want)
		}
	}
}

func TestDroppedImportsDropNoNamespaceOfAnOlderReader(t *testing.T) {
	all := []zone.Dropped{{Namespace: "a"}, {Namespace: "b", Sharing: true, Imports: true}}
	var e encoder
	e.SetDropped(all)
	_, f, err := recordsOf(e.out).next()
	if err != nil {
		t.Fatal(err)
	}
	older := body(nil).count(1).text("a").flags(false)
	if !bytes.HasPrefix(f.rest, older) {
		t.Errorf("the record is %q", f.rest)
	}
	if got, old := f.dropped(), (&fields{rest: older}).dropped(); !slices.Equal(got, all) || !slices.Equal(old, all[:1]) {
		t.Errorf("it is read as %v, and an older one as %v", got, old)
	}
}

func TestAnAgentWithOneBlockServesTheClustersetOfAnother(t *testing.T) {
	local := config.NewBlock(wire.MustName("cluster.local"), []config.Listen{{Port: 53}})
	local.Cluster = &config.Cluster{Authority: zone.Authority{Domains: []wire.Name{local.Zone}}}
	sent := SettingsOf(&config.Config{Blocks: []*config.Block{clustersetBlock("clusterset.local"), local}})
	own := &config.Config{Blocks: []*config.Block{clustersetBlock(".", wire.MustName("own"))}}
	a := decodeSettings(&fields{rest: sent.encode()}).Over(own).Clusters()[0].Authority
	if got := fmt.Sprint(a.ClusterDomains(), a.ClustersetDomains()); got != "[cluster.local.] [clusterset.local.]" {
		t.Errorf("the agent serves %s", got)
	}
}
