package zone

import (
	"fmt"
	"net/netip"
	"runtime"
	"testing"

	"musterdns.io/muster/internal/cases"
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
	for i := 0; b.Loop(); i++ {
		z.SetSlice(versions[i%2])
	}
}

// BenchmarkPods reports the live heap of 150,000 Pods with names of usual length.
func BenchmarkPods(b *testing.B) {
	liveHeap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc) / 1e6
	}
	for families, name := range []string{"IPv4", "dual-stack"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				z := New()
				before := liveHeap()
				for i := range 150_000 {
					both := []netip.Addr{
						netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)}),
						netip.AddrFrom16([16]byte{0: 0xfd, 13: byte(i >> 16), 14: byte(i >> 8), 15: byte(i)}),
					}
					z.SetPod(must(NewPod(PodSpec{
						Namespace: fmt.Sprint("team-orders-", i%300), Name: fmt.Sprintf("checkout-api-7d9f8c6b5d-%06x", i), Addrs: both[:1+families],
					})))
				}
				b.ReportMetric(liveHeap()-before, "MB")
				runtime.KeepAlive(z)
			}
		})
	}
}
