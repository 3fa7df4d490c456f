package synth

import (
	"math"
	"net/netip"
	"slices"
	"testing"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
)

func generate(t *testing.T, size Size) *Cluster {
	t.Helper()
	c, err := Generate(size)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestObjectsAddUpAndAreDistinct(t *testing.T) {
	for _, size := range []Size{{1, 1}, {1, 250}, {7, 7}, {16_000, 150_000}} {
		c := generate(t, size)
		var got Size
		sliceCount := 0
		seen := map[string]bool{}
		once := func(key string) {
			if seen[key] {
				t.Fatalf("%v: %s is used twice", size, key)
			}
			seen[key] = true
		}
		for o := range c.serviceObjects() {
			once(o.GetNamespace() + "/" + o.GetName())
			switch o := o.(type) {
			case *corev1.Service:
				got.Services++
				if ip := o.Spec.ClusterIP; ip != corev1.ClusterIPNone {
					once(ip)
					if !netip.MustParsePrefix(ServiceCIDR).Contains(netip.MustParseAddr(ip)) {
						t.Fatalf("%v: %s is outside the service range", size, ip)
					}
				}
			case *discoveryv1.EndpointSlice:
				sliceCount++
				got.Endpoints += len(o.Endpoints)
				for _, endpoint := range o.Endpoints {
					once(endpoint.Addresses[0])
				}
			}
		}
		if got != size || sliceCount != c.sliceCount() {
			t.Errorf("%v: got %v, in %d slices instead of %d", size, got, sliceCount, c.sliceCount())
		}
	}
}

func TestServiceSizesAreSkewed(t *testing.T) {
	var sizes []int
	for _, s := range generate(t, Size{16_000, 150_000}).services {
		sizes = append(sizes, len(s.endpoints))
	}
	slices.Sort(sizes)
	if median, largest := sizes[len(sizes)/2], sizes[len(sizes)-1]; median > 4 || largest < 4000 || largest > 5000 {
		t.Errorf("the median Service has %d endpoints and the largest %d", median, largest)
	}
}

func TestImpossibleSizes(t *testing.T) {
	for _, size := range []Size{{}, {-1, 5}, {10, 9}, {maxServices + 1, maxEndpoints}, {1, maxEndpoints + 1}} {
		if _, err := Generate(size); err == nil {
			t.Errorf("%v was accepted", size)
		}
	}
}

func TestFingerprintFollowsTheObjects(t *testing.T) {
	a, b := generate(t, Size{50, 400}), generate(t, Size{50, 400})
	same := func() bool {
		first, err := a.Fingerprint()
		if err != nil {
			t.Fatal(err)
		}
		second, _ := b.Fingerprint()
		return first == second
	}
	if !same() {
		t.Error("one size gave two clusters")
	}
	if b.services[49].endpoints[0].ready = false; same() {
		t.Error("a changed endpoint went unnoticed")
	}
}

func TestMix(t *testing.T) {
	const count = 20_000
	percent := map[string]float64{}
	for _, q := range generate(t, Size{500, 5000}).Queries(count) {
		kind := dns.Type(q.Type).String()
		if q.Rcode == dns.RcodeNameError {
			kind = "NXDOMAIN"
		} else if len(q.Answers) == 0 {
			kind += " NODATA"
		}
		percent[kind] += 100.0 / count
	}
	for kind, want := range map[string]float64{"A": 40, "AAAA NODATA": 20, "NXDOMAIN": 30, "SRV": 5, "PTR": 5} {
		if math.Abs(percent[kind]-want) > 1 {
			t.Errorf("%s is %.1f%% of the mix instead of %.0f%%", kind, percent[kind], want)
		}
	}
}
