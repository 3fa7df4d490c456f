package zone

import (
	"net/netip"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/cases"
)

func TestZonalNames(t *testing.T) {
	a := newClusterset()
	addHeadless(a.Zone, "shop", "kv")
	addHeadless(a.Zone, "shop", "none")
	group := Group{Ports: []Port{{"kv", "TCP", 80}}}
	for _, m := range [][3]string{
		{"10.5.0.1", "kv-0", "east"}, {"10.5.0.2", "kv-1", "east"}, {"10.5.0.3", "kv-1", "West.1"}, {"fd00:5::4", "kv-3", "six"}, {"10.5.0.5", "kv-4", ""},
	} {
		group.Endpoints = append(group.Endpoints, EndpointSpec{Addr: netip.MustParseAddr(m[0]), Hostname: m[1], Zone: m[2]})
	}
	a.Zone.SetSlice(must(NewSlice(SliceSpec{Namespace: "shop", Name: "kv-1", Service: "kv", Groups: []Group{group}})))
	check(t, a, "east.pin._zone.kv.shop.svc.cluster.local A => NXDOMAIN\n_zone.kv.shop.svc.cluster.local A => NXDOMAIN")

	a.Zonal = true
	const answers = `
		east.pin._zone.kv.shop.svc.cluster.local A => NOERROR | A 10.5.0.1 | A 10.5.0.2
		east.prefer._zone.kv.shop.svc.cluster.local A => NOERROR | A 10.5.0.1 | A 10.5.0.2
		east.pin._zone.kv.shop.svc.cluster.local TXT => NOERROR
		west.1.pin._zone.kv.shop.svc.cluster.local A => NOERROR | A 10.5.0.3
		west.1.pin._zone.kv.shop.svc.cluster.local SRV => NOERROR | SRV 80 kv-1.kv.shop.svc.cluster.local.
		west\.1.pin._zone.kv.shop.svc.cluster.local A => NOERROR
		north.pin._zone.kv.shop.svc.cluster.local A => NOERROR
		north.prefer._zone.kv.shop.svc.cluster.local A => NOERROR | A 10.5.0.1 | A 10.5.0.2 | A 10.5.0.3 | A 10.5.0.5
		six.prefer._zone.kv.shop.svc.cluster.local A => NOERROR
		six.prefer._zone.kv.shop.svc.cluster.local AAAA => NOERROR | AAAA fd00:5::4
		east.prefer._zone.none.shop.svc.cluster.local A => NOERROR
		pin._zone.kv.shop.svc.cluster.local A => NOERROR
		east.near._zone.kv.shop.svc.cluster.local A => NXDOMAIN
		east.pin.zone.kv.shop.svc.cluster.local A => NXDOMAIN
		east.pin._zone.web.shop.svc.cluster.local A => NXDOMAIN
		east.pin._zone.nope.shop.svc.cluster.local A => NXDOMAIN
		east.pin._zone.10-5-0-1.shop.pod.cluster.local A => NXDOMAIN
		east.prefer._zone.db.shop.svc.clusterset.local A => NXDOMAIN`
	a.Pods = PodsInsecure
	check(t, a, answers)
	checkNoAllocations(t, a, answers)

	reply, _ := ask(a, "east.pin._zone.kv.shop.svc.cluster.local", dns.TypeSRV, 1232)
	if glue := cases.Data(reply.Extra); len(reply.Answer) != 2 || reply.Answer[0].(*dns.SRV).Weight != 50 || len(glue) != 2 || glue[1] != "A 10.5.0.2" {
		t.Errorf("got %v", reply)
	}
}
