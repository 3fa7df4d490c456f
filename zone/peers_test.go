package zone

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
)

func TestAgentsDoNotCrowdReplicasOutOfASample(t *testing.T) {
	z, replicas := New(), []string{"10.1.0.1", "10.1.0.2"}
	all := slices.Clone(replicas)
	for i := range 1000 {
		all = append(all, fmt.Sprintf("10.2.%d.%d", i/250, i%250+1))
	}
	for name, endpoints := range map[string][]string{"dns": all, "mirror": replicas} {
		addHeadless(z, "system", name)
		z.SetSlice(slice("system", name, name, endpoints...))
	}
	own := []netip.Addr{netip.MustParseAddr(replicas[0])}
	if peers := z.SamplePeers(z.ServicesOf("system", own), own, 8); len(peers) != 8 || peers[0].String() != replicas[1] || slices.Contains(peers, own[0]) {
		t.Errorf("the sample is %v", peers)
	}
}
