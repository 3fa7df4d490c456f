package zone

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
)

const (
	benchPods       = 150_000
	benchNamespaces = 1000
)

func benchNamespace(i int) string { return fmt.Sprintf("team-%04d", i%benchNamespaces) }

func benchPod(i int, dualStack bool, node string) PodSpec {
	n := i/30<<8 | i%30 + 2 // a /24 for each node
	spec := PodSpec{Namespace: benchNamespace(i), Name: fmt.Sprintf("checkout-api-%010x-%05x", i/10, i), Node: node}
	spec.Addrs = []netip.Addr{netip.AddrFrom4([4]byte{10, byte(128 + n>>16), byte(n >> 8), byte(n)})}
	if dualStack {
		spec.Addrs = append(spec.Addrs, netip.AddrFrom16([16]byte{0xfd, 13: byte(n >> 16), byte(n >> 8), byte(n)}))
	}
	return spec
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func BenchmarkHoldPods(b *testing.B) {
	for _, kind := range []struct {
		name, node string
		dualStack  bool
	}{{name: "IPv4"}, {name: "IPv4 with nodes", node: "worker-eu-1a-04217"}, {name: "dual stack", dualStack: true}} {
		b.Run(kind.name, func(b *testing.B) {
			for b.Loop() {
				before, z := liveHeap(), New()
				for i := range benchPods {
					z.SetPod(must(NewPod(benchPod(i, kind.dualStack, kind.node))))
				}
				b.ReportMetric((liveHeap()-before)/1e6, "live-MB")
				runtime.KeepAlive(z)
			}
		})
	}
}

// BenchmarkTenancy asks as any Pod, for names in its own namespace, its tenant's other ones, and none.
func BenchmarkTenancy(b *testing.B) {
	a, random := newAuthority(), rand.New(rand.NewPCG(1, 2))
	for i := range benchNamespaces {
		a.Zone.SetNamespace(Namespace{Name: benchNamespace(i), Tenant: fmt.Sprint("tenant-", i/10)})
	}
	for i := range 16 * benchNamespaces {
		addr := netip.AddrFrom4([4]byte{10, 96, byte(i >> 8), byte(i)})
		a.Zone.SetService(must(NewService(ServiceSpec{Namespace: benchNamespace(i), Name: fmt.Sprint("s", i/benchNamespaces), ClusterIPs: []netip.Addr{addr}})))
	}
	const batch = 16
	type asked struct {
		client [2]netip.Addr
		name   wire.Name
	}
	mix := make([]asked, benchPods)
	for at, i := range random.Perm(benchPods) {
		pod := benchPod(i, true, "")
		a.Zone.SetPod(must(NewPod(pod)))
		own, sibling := fmt.Sprint("s", i%16, ".", pod.Namespace), fmt.Sprint("s", i%16, ".", benchNamespace(i/10*10+random.IntN(10)))
		name := []string{own, own, sibling, sibling, "example.com." + pod.Namespace, "example.com"}[random.IntN(6)]
		mix[at] = asked{[2]netip.Addr(pod.Addrs), wire.MustName(name + ".svc.cluster.local")}
	}
	for _, run := range []struct {
		mode   Tenancy
		family int
	}{{TenancyOff, 0}, {TenancyEnforce, 0}, {TenancyEnforce, 1}} {
		b.Run(fmt.Sprint(run.mode, "/", []string{"IPv4", "IPv6"}[run.family]), func(b *testing.B) {
			a.Tenancy = run.mode
			q, buf := query(".", dns.TypeA), make([]byte, 1232)
			var reply wire.Reply
			var client Client
			var clients [batch]netip.Addr
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if at := i % len(mix); run.mode != TenancyOff && at%batch == 0 {
					for j := range clients {
						clients[j] = mix[at+j].client[run.family]
					}
					a.Zone.PrefetchClients(clients[:])
				}
				next := &mix[i%len(mix)]
				q.SetName(bytesOf(string(next.name)))
				reply.Reset(buf, q, len(buf))
				client = Client{Addr: next.client[run.family]}
				if a.AnswerClient(&client, &reply, q.Name(), wire.Asked, q.Type); client.Hidden {
					b.Fatalf("%s is hidden", next.name)
				}
			}
		})
	}
}
