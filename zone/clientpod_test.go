package zone_test

import (
	"fmt"
	"net/netip"
	"testing"

	"musterdns.io/muster/zone"
)

// So many Pods share shards, in which those with and without labels lie back to back.
func TestEachPodHasItsOwnLabels(t *testing.T) {
	const count = 5000
	z, keys := zone.New(), []string{"app", "app.example.com/tier", "absent"}
	addr := func(i int) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}) }
	labels := func(i int) map[string]string {
		all := []map[string]string{nil, {"app": fmt.Sprint(i), "other": "x"}, {"app.example.com/tier": ""}, {"app": "app", "app.example.com/tier": fmt.Sprint(i)}}
		return all[i%len(all)]
	}
	var pods []zone.Pod
	for i := range count {
		pod, err := zone.NewPod(zone.PodSpec{Namespace: "shop", Name: fmt.Sprint("p", i), Addrs: []netip.Addr{addr(i)}, Labels: zone.SelectLabels(labels(i), keys)})
		if err != nil {
			t.Fatal(err)
		}
		pods = append(pods, pod)
	}
	z.ReplacePods(pods)
	z.MarkSynced()
	for i := range count {
		pod := z.ClientPod(addr(i))
		if _, kept := pod.Labels.Get("other"); kept || pod.State != zone.PodKnown || pod.Name != fmt.Sprint("p", i) {
			t.Fatalf("Pod %d is %+v", i, pod)
		}
		for _, key := range keys {
			want, has := labels(i)[key]
			if got, ok := pod.Labels.Get(key); got != want || ok != has {
				t.Fatalf("Pod %d has %q, %t for %s", i, got, ok, key)
			}
		}
	}
}
