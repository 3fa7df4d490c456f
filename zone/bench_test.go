package zone

import (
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
