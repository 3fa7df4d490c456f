package mirror

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

const hostsSpec = `{"Ingresses":[{"className":"c","domains":["a.test"]}],"gateways":[],"blocked":["b.test"],"aliases":[{"name":"c.test","addressesOnly":true}]}`

func withHosts(s State, count int) State {
	var hosts zone.IngressHosts
	for i := range count {
		hosts.Change(zone.ClassParent("c"), []wire.Name{wire.MustName(fmt.Sprintf("*.h%d.a.test", i))}, nil)
	}
	s.Zone.SetIngressHosts(hosts)
	s.Zone.SetPolicy(zone.Policy{Name: "p", Spec: hostsSpec})
	return s
}

// The first release gives SERVFAIL for every name in a field that it does not know, and so for all of a policy's domains.
func TestTheFirstReleaseIsToldNothingOfHosts(t *testing.T) {
	plain, with := sampleState(), withHosts(sampleState(), 1)
	plain.Zone.SetPolicy(zone.Policy{Name: "p", Spec: `{"aliases":[{"name":"c.test"}],"blocked":["b.test"]}`})
	var records [2][][]byte
	for i, s := range []State{plain, with} {
		var e encoder
		e.whole(s.Settings, s.Zone.Snapshot(false))
		records[i] = requiredRecords(e.out)
	}
	if !slices.EqualFunc(records[1], records[0], bytes.HasPrefix) {
		t.Errorf("it reads\n%q\nin place of\n%q", records[1], records[0])
	}
}

func TestAFileKeepsHosts(t *testing.T) {
	live := withHosts(State{Zone: syncedZone(1), Settings: plain}, 10_000)
	path, file := filepath.Join(t.TempDir(), "snapshot"), encodeBytes(live)
	if err := os.WriteFile(path, file, 0o600); err != nil {
		t.Fatal(err)
	}
	assumed := zone.New()
	assumed.Assume(must(NewSnapshotter(path, quiet, nil)).LastPolicies())
	for _, z := range []*zone.Zone{assumed, must(decodeBytes(file, sampleTaken)).Zone} {
		if got := z.IngressHosts().ByParent; !maps.EqualFunc(got, live.Zone.IngressHosts().ByParent, maps.Equal) || z.Policies()[0].Spec != hostsSpec {
			t.Errorf("it has %d hosts, and the policies %v", len(got[zone.ClassParent("c")]), z.Policies())
		}
	}
}
