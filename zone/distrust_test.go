package zone

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

const (
	claimCounts  = "192.0.2.1 PTR => NOERROR | PTR w.s.a.svc.cluster.local."
	claimRefused = "192.0.2.1 PTR => PASSED\nw.s.a.svc.cluster.local A => NOERROR | A 192.0.2.1"
)

// distrusting runs a test on a false clock, with the Service a/s, and checks that all is forgotten in the end.
func distrusting(t *testing.T, name string, wantReported []string, test func(*testing.T, *Authority)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			a := newAuthority()
			var reported []string
			a.Zone.DistrustShortClaims(func(namespace string) { reported = append(reported, namespace) })
			addHeadless(a.Zone, "a", "s")
			test(t, a)
			time.Sleep(2 * shortClaimsKept)
			a.Zone.mu.Lock()
			defer a.Zone.mu.Unlock()
			if d := a.Zone.distrust; len(d.young)+len(d.short)+d.kept != 0 || d.ageing || !slices.Equal(reported, wantReported) {
				t.Errorf("reported %v, and left %+v", reported, d)
			}
		})
	})
}

func notReady(name, addr string) *Slice {
	return must(NewSlice(SliceSpec{Namespace: "a", Name: name, Service: "s", Managed: true, NotReady: addrs(addr)}))
}

func TestAClaimThatIsMadeAgainAndAgainIsDistrusted(t *testing.T) {
	forge := func(z *Zone, name string) { z.SetSlice(slice("a", name, "s", "192.0.2.1=w")) }
	// Each round undoes the last forgery, and makes the next.
	for name, round := range map[string]func(z *Zone, n int){
		"in one slice":          func(z *Zone, _ int) { z.DeleteSlice("a", "x"); forge(z, "x") },
		"in overlapping slices": func(z *Zone, n int) { forge(z, fmt.Sprint(n)); z.DeleteSlice("a", fmt.Sprint(n-1)) },
		"by way of not ready": func(z *Zone, _ int) {
			z.SetSlice(notReady("x", "192.0.2.1"))
			z.SetSlice(slice("a", "x", "s"))
			forge(z, "x")
		},
		"by a selector that comes and goes": func(z *Zone, _ int) {
			z.SetService(must(NewService(ServiceSpec{Namespace: "a", Name: "s", Headless: true})))
			forge(z, "x")
			addHeadless(z, "a", "s")
		},
		"among more addresses than are remembered": func(z *Zone, n int) {
			endpoints := []string{"192.0.2.1=w"}
			for i := range maxShortClaims / 2 {
				endpoints = append(endpoints, netip.AddrFrom4([4]byte{11, byte(n), byte(i >> 8), byte(i)}).String())
			}
			z.DeleteSlice("a", "x")
			z.SetSlice(slice("a", "x", "s", endpoints...))
		},
	} {
		distrusting(t, name, []string{"a"}, func(t *testing.T, a *Authority) {
			addHeadless(a.Zone, "b", "s")
			addHeadless(a.Zone, "a", "t")
			a.Zone.SetSlice(slice("a", "own", "t", "10.1.0.1=real"))
			for n := range 12 {
				round(a.Zone, n)
				if n > 5 {
					check(t, a, claimRefused+"\n10.1.0.1 PTR => NOERROR | PTR real.t.a.svc.cluster.local.")
				}
				time.Sleep(time.Second)
			}
			a.Zone.SetSlice(slice("b", "x", "s", "192.0.2.1=w"))
			check(t, a, "192.0.2.1 PTR => NOERROR | PTR w.s.b.svc.cluster.local.")
			a.Zone.DeleteSlice("b", "x")

			// The controller lets this one stand, so it is a real Pod's.
			time.Sleep(provenAge + time.Second)
			check(t, a, claimCounts)
		})
	}

	distrusting(t, "beside real endpoints", []string{"a"}, func(t *testing.T, a *Authority) {
		for range 7 {
			a.Zone.SetSlice(slice("a", "x", "s"))
			forge(a.Zone, "x")
			time.Sleep(time.Second)
		}
		a.Zone.SetSlice(slice("a", "x", "s", "192.0.2.1=w", "10.1.0.1=real"))
		copied := *a
		copied.Zone = New()
		a.Zone.Snapshot(false).Emit(NewSecondary(copied.Zone))
		copied.Zone.MarkSynced()
		for _, a := range []*Authority{a, &copied} {
			check(t, a, claimRefused+"\n10.1.0.1 PTR => NOERROR | PTR real.s.a.svc.cluster.local.")
		}
		if got := slices.Collect(a.Refusals()); len(got) != 1 || !got[0].Distrusted {
			t.Errorf("the refusals are %v", got)
		}
	})
}

func TestARealPodsClaimCountsAtOnce(t *testing.T) {
	ready := slice("a", "x", "s", "192.0.2.1=w")
	distrusting(t, "its readiness flaps", nil, func(t *testing.T, a *Authority) {
		for range 100 {
			a.Zone.SetSlice(ready)
			check(t, a, claimCounts)
			time.Sleep(700 * time.Millisecond)
			a.Zone.SetSlice(notReady("x", "192.0.2.1"))
			time.Sleep(700 * time.Millisecond)
		}
	})
	distrusting(t, "it comes back at its address", nil, func(t *testing.T, a *Authority) {
		for range 100 {
			a.Zone.SetSlice(ready)
			check(t, a, claimCounts)
			time.Sleep(provenAge)
			a.Zone.DeleteSlice("a", "x")
		}
	})
	distrusting(t, "it had a short life in many Services", nil, func(t *testing.T, a *Authority) {
		for _, service := range []string{"p", "q", "r"} {
			addHeadless(a.Zone, "a", service)
			a.Zone.SetSlice(slice("a", service, service, "192.0.2.1=w"))
		}
		time.Sleep(provenAge - time.Second)
		a.Zone.ReplaceSlices([]*Slice{ready})
		check(t, a, claimCounts)
	})
}
