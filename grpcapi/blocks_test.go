package grpcapi_test

import (
	"net/netip"
	"testing"

	"google.golang.org/grpc/codes"

	"musterdns.io/muster/zone"
)

func TestAStreamFollowsItsPodFromViewToView(t *testing.T) {
	const cluster = "metadata\nkubernetes cluster.local {\npods verified\n"
	r := newRig(t, nil)
	r.corefile(cluster + "}\nview open {\nexpr metadata('kubernetes/client-label/access') == 'all'\n}\n}\n" +
		".:0 {\nbind 127.0.0.1\n" + cluster + "namespaces home\n}\nview rest {\nexpr name() != 'none.shop.svc.cluster.local.' || type() != 'AAAA'\n}")
	label := func(labels zone.PodLabels) {
		pod, err := zone.NewPod(zone.PodSpec{Namespace: "home", Name: "test", Addrs: []netip.Addr{netip.MustParseAddr("127.0.0.1")}, Labels: labels})
		r.must(err)
		r.zone.SetPod(pod)
	}
	label("access=all,")
	r.watch(r.dial(), "db.shop").await("db.shop", codes.Unavailable.String())

	r.tenants()
	w := r.watch(r.dial(), "db.shop")
	w.await("db.shop", oneEndpoint)
	label("access=own,")
	w.await("db.shop", "MISSING")
	r.watch(r.dial(), "none.shop").await("none.shop", codes.PermissionDenied.String())
	label("access=all,")
	w.await("db.shop", oneEndpoint)
}
