package zone

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/wire"
)

func BenchmarkAnswer(b *testing.B) {
	a := newAuthority()
	addBig(a.Zone, 5000)
	a.Zone.SetService(must(NewService(ServiceSpec{Namespace: "a", Name: "web", ClusterIPs: addrs("10.96.0.1"), Ports: portPool[:1]})))
	for _, question := range []string{
		"web.a.svc.cluster.local A", "web.a.svc.cluster.local AAAA", "example.com.a.svc.cluster.local A", "_http._tcp.web.a.svc.cluster.local SRV",
		"10.1.19.250 PTR", "w-4999.big.a.svc.cluster.local A", "big.a.svc.cluster.local A", "big.a.svc.cluster.local SRV",
	} {
		b.Run(question, func(b *testing.B) {
			asked := cases.Query(question).Question[0]
			q, buf := query(asked.Name, asked.Qtype), make([]byte, 1232)
			var reply wire.Reply
			b.ReportAllocs()
			for b.Loop() {
				reply.Reset(buf, q, len(buf))
				a.Answer(&reply, q.Name(), wire.Asked, q.Type)
				reply.Finish()
			}
		})
	}
}

func BenchmarkUpdateInAServiceOf5000(b *testing.B) {
	z := New()
	addBig(z, 5000)
	versions := [...]*Slice{bigSlice(0, 99), bigSlice(0, 100)}
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		z.SetSlice(versions[i%2])
	}
}

// manyServices returns Services of nine endpoints each.
func manyServices(n int) (services []*Service, all []*Slice) {
	for i := range n {
		namespace, name := fmt.Sprint("team-", i/50), fmt.Sprint("checkout-", i)
		addr := func(first int) netip.Addr {
			return netip.AddrFrom4([4]byte{byte(first), byte(i >> 16), byte(i >> 8), byte(i)})
		}
		group := Group{Ports: portPool[:1]}
		for m := range 9 {
			group.Endpoints = append(group.Endpoints, EndpointSpec{Addr: addr(11 + m)})
		}
		services = append(services, must(NewService(ServiceSpec{Namespace: namespace, Name: name, ClusterIPs: []netip.Addr{addr(10)}})))
		all = append(all, must(NewSlice(SliceSpec{Namespace: namespace, Name: name, Service: name, Groups: []Group{group}})))
	}
	return services, all
}

func BenchmarkFirstSync(b *testing.B) {
	for _, n := range []int{16_000, 160_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			services, all := manyServices(n)
			b.ReportAllocs()
			for b.Loop() {
				z := New()
				z.ReplaceServices(services)
				z.ReplaceSlices(all)
			}
		})
	}
}

// Each step is a batch of 32 names, chosen at random so that they miss the cache.
func BenchmarkBatchInALargeZone(b *testing.B) {
	a := newAuthority()
	services, all := manyServices(160_000)
	a.Zone.ReplaceServices(services)
	a.Zone.ReplaceSlices(all)
	names := make([][]byte, len(services))
	for i, at := range rand.New(rand.NewPCG(1, 2)).Perm(len(services)) {
		names[i] = []byte(services[at].key() + svcLabel + string(a.Domains[0]))
	}
	for _, prefetch := range []bool{false, true} {
		b.Run(fmt.Sprint("prefetch=", prefetch), func(b *testing.B) {
			q, buf := wire.Query{Type: dns.TypeA, Class: dns.ClassINET}, make([]byte, 1232)
			var reply wire.Reply
			var ahead Prefetcher
			for at := 0; b.Loop(); at = (at + 32) % len(names) {
				for i := 0; prefetch && i < 32; i++ {
					ahead.Add(a, names[at+i])
				}
				ahead.Fetch()
				for _, name := range names[at : at+32] {
					q.SetName(name)
					reply.Reset(buf, &q, len(buf))
					a.Answer(&reply, q.Name(), wire.Asked, q.Type)
				}
			}
		})
	}
}

// On one core, queries and changes wait for the collector's marking, which costs by the object.
func BenchmarkCollection(b *testing.B) {
	z := New()
	services, all := manyServices(16_000)
	z.ReplaceServices(services)
	z.ReplaceSlices(all)
	for b.Loop() {
		runtime.GC()
	}
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	b.ReportMetric(float64(stats.HeapObjects)/16_000, "objects/Service")
	b.ReportMetric(float64(stats.HeapAlloc)/16_000, "B/Service")
	runtime.KeepAlive(z)
}
