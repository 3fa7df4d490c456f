package zone

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"testing"
)

func TestIdentityFollowsPods(t *testing.T) {
	random, z, model := rand.New(rand.NewPCG(1, 2)), New(), map[[2]string]PodSpec{}
	address := func(family int) netip.Addr {
		n := random.IntN(300)
		return netip.MustParseAddr(fmt.Sprintf([]string{"10.0.%d.%d", "fd00::%d:%d"}[family], n/200, n%200))
	}
	// Enough changes to use up the table many times.
	for range 20_000 {
		spec := PodSpec{Namespace: fmt.Sprint("n", random.IntN(20)), Name: fmt.Sprint("p", random.IntN(25)), HostNetwork: random.IntN(10) == 0}
		for family := range 2 {
			if random.IntN(4) > 0 {
				spec.Addrs = append(spec.Addrs, address(family))
			}
		}
		if key := [2]string{spec.Namespace, spec.Name}; random.IntN(3) == 0 {
			z.DeletePod(spec.Namespace, spec.Name)
			delete(model, key)
		} else {
			z.SetPod(must(NewPod(spec)))
			model[key] = spec
		}

		addr, held := address(random.IntN(2)), 0
		var addrOwners []PodSpec
		for _, p := range model {
			if held += len(p.Addrs); slices.Contains(p.Addrs, addr) {
				addrOwners = append(addrOwners, p)
			}
		}
		var want PodSpec
		if len(addrOwners) == 1 && !addrOwners[0].HostNetwork {
			want = addrOwners[0]
		}
		if namespace, name := z.PodAt(addr); namespace != want.Namespace || name != want.Name || z.namespaceAt(addr) != want.Namespace {
			t.Fatalf("%s is %s/%s, and in %q, but %+v have it", addr, namespace, name, z.namespaceAt(addr), addrOwners)
		}
		if claims := z.Stats().Claims; claims != held {
			t.Fatalf("the index has %d addresses, want %d", claims, held)
		}
	}
	if slots := len(z.pods.Load().addrs.current.Load().slots); slots > 2000 {
		t.Errorf("500 Pods take %d slots", slots)
	}
}

func TestAPodKeepsItsIdentityWhileOthersChange(t *testing.T) {
	z, addr, done := New(), addrs("10.0.0.1"), make(chan struct{})
	z.SetPod(must(NewPod(PodSpec{Namespace: "a", Name: "p", Addrs: addr})))
	var reader sync.WaitGroup
	reader.Go(func() {
		for {
			if got := z.namespaceAt(addr[0]); got != "a" {
				t.Errorf("the Pod is in %q", got)
				return
			}
			select {
			case <-done:
				return
			default:
			}
		}
	})
	for i := range 3000 {
		z.SetPod(must(NewPod(PodSpec{Namespace: "a", Name: "p", Addrs: addr, Node: fmt.Sprint(i)})))
		z.SetPod(must(NewPod(PodSpec{Namespace: fmt.Sprint("n", i), Name: "q", Addrs: addrs(fmt.Sprint("10.1.0.", i%250))})))
		z.DeletePod(fmt.Sprint("n", i-100), "q")
	}
	close(done)
	reader.Wait()
}

func TestASnapshotsRunningPodOwnsItsAddressForPolicies(t *testing.T) {
	var last LastPolicies
	addr := netip.MustParseAddr("10.1.0.1")
	if err := last.SetAddrOwners(addr, []AddrOwner{{Namespace: "old", Terminating: true}, {Namespace: "new"}}); err != nil {
		t.Fatal(err)
	}
	z := New()
	z.Assume(last)
	if got, _ := z.LastNamespaceAt(addr); got != "new" {
		t.Errorf("the address is of the namespace %q", got)
	}
}
