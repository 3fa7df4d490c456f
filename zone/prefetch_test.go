package zone

import (
	"testing"

	"musterdns.io/muster/internal/wire"
)

func TestPrefetchingFindsTheServiceOfAName(t *testing.T) {
	a := newAuthority()
	addBig(a.Zone, 10)
	key := must(serviceKey("a", "big", false))
	for name, ofService := range map[string]bool{
		"big.a.svc.cluster.local": true, "w-1.big.a.svc.cluster.local": true, "_http._tcp.big.a.svc.cluster.local": true,
		"a.svc.cluster.local": false, "cluster.local": false, "big.a.pod.cluster.local": false, "big.a.svc.example": false, ".": false,
	} {
		var p Prefetcher
		for range 2 * len(p.wanted) {
			p.Add(a, []byte(wire.MustName(name)))
		}
		if got := p.n > 0; got != ofService || got && p.wanted[0].hash != keyHash(key) {
			t.Errorf("%s: %d were added, with hash %d", name, p.n, p.wanted[0].hash)
		}
		if p.Fetch(); p.n != 0 {
			t.Errorf("%s: it was not forgotten", name)
		}
	}
}
