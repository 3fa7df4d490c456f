package grpcapi_test

import (
	"net/netip"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"

	"musterdns.io/muster/grpcapi/musterv1"
	"musterdns.io/muster/zone"
)

const (
	oneEndpoint  = "HEADLESS 10.0.0.0/m0//sql:5432"
	twoEndpoints = oneEndpoint + " 10.0.0.1/m1//sql:5432"
)

func TestWatchNames(t *testing.T) {
	r := newRig(t, nil, "--ttl", "7")
	r.scale("db", 0, 2)
	r.service(zone.ServiceSpec{Name: "pay", ExternalName: "Pay.Example.com"})
	r.service(zone.ServiceSpec{
		Name: "web", ClusterIPs: []netip.Addr{netip.MustParseAddr("10.96.0.1"), netip.MustParseAddr("fd00::1")},
		Ports: []zone.Port{{Name: "http", Number: 80}, {Name: "quic", Protocol: "UDP", Number: 443}},
	})
	r.slice("web", "web", []zone.Port{{Number: 8080}}, zone.EndpointSpec{Addr: netip.MustParseAddr("10.1.0.1"), Zone: "east\xff"})
	r.zone.MarkSynced()

	w := r.watch(r.dial())
	for name, want := range map[string]string{
		"db.shop":                             twoEndpoints,
		"DB.Shop.SVC":                         twoEndpoints,
		"db.shop.svc.cluster.local":           twoEndpoints,
		"db.shop.svc.Cluster.Local.":          twoEndpoints,
		"m0.db.shop.svc":                      oneEndpoint,
		"m7.db.shop.svc":                      "MISSING",
		"_sql._tcp.db.shop.svc.cluster.local": twoEndpoints,
		"_sql._udp.db.shop.svc":               "MISSING",
		"web.shop":                            "CLUSTER_IP 10.96.0.1///http:80,quic:443 fd00::1///http:80,quic:443",
		"_quic._udp.web.shop.svc":             "CLUSTER_IP 10.96.0.1///quic:443 fd00::1///quic:443",
		"10-1-0-1.web.shop.svc":               "HEADLESS 10.1.0.1//east\ufffd/:8080",
		"pay.shop":                            "ALIAS pay.example.com.",
		"m0.pay.shop.svc":                     "MISSING",
		"db.nowhere":                          "MISSING",

		"": "InvalidArgument", ".": "InvalidArgument", "db": "InvalidArgument", "db..shop": "InvalidArgument", "db.shop.": "InvalidArgument",
		"shop.svc.cluster.local": "InvalidArgument", "www.example.com": "InvalidArgument", "_tcp.db.shop.svc": "InvalidArgument",
		"*.shop": "InvalidArgument", "a.b.db.shop.svc": "InvalidArgument", "10-0-0-1.shop.pod.cluster.local": "InvalidArgument",
		"1.0.0.10.in-addr.arpa": "InvalidArgument", strings.Repeat("a", 20_000): "InvalidArgument", strings.Repeat("a.", 123) + "svc": "InvalidArgument",
	} {
		w.subscribe(name)
		if w.next(); w.known[name] != want {
			t.Errorf("%.50q is %q, want %q", name, w.known[name], want)
		}
	}
	if s := w.states["m0.db.shop.svc"]; s.TTL != 7 || s.Name != "m0.db.shop.svc.cluster.local." || s.Service != "db.shop.svc.cluster.local." {
		t.Errorf("got %+v", s)
	}
}

func TestWatchAndHealthWaitForTheFirstSync(t *testing.T) {
	r := newRig(t, nil)
	conn := r.dial()
	health, err := grpc_health_v1.NewHealthClient(conn).Watch(t.Context(), nil)
	r.must(err)
	wantHealth := func(want grpc_health_v1.HealthCheckResponse_ServingStatus) {
		t.Helper()
		if got, err := health.Recv(); got.GetStatus() != want {
			t.Fatalf("health is %v, %v; want %v", got, err, want)
		}
	}
	wantHealth(grpc_health_v1.HealthCheckResponse_NOT_SERVING)

	w := r.watch(conn, "db.shop", "late.shop")
	for range 2 { // after the second failure, anything said of the others would have come
		w.subscribe("bad")
		if updates := w.next(); len(updates) != 1 || updates[0].GetName() != "bad" {
			t.Fatalf("before the sync, got %v", updates)
		}
	}
	r.scale("db", 0, 1)
	r.zone.MarkSynced()
	w.await("db.shop", oneEndpoint)
	w.await("late.shop", "MISSING")
	wantHealth(grpc_health_v1.HealthCheckResponse_SERVING)
	r.must(w.stream.CloseSend())
	r.scale("late", 0, 2)
	w.await("late.shop", twoEndpoints)

	r.grpc.Leave()
	r.wantStatus(w.end(), codes.Unavailable, "shutting down")
	wantHealth(grpc_health_v1.HealthCheckResponse_NOT_SERVING)
}

func TestWatchDropsAndSubscribesAgain(t *testing.T) {
	r := newRig(t, nil)
	r.zone.MarkSynced()
	w := r.watch(r.dial(), "a.shop", "b.shop")
	w.await("b.shop", "MISSING")
	r.must(w.stream.Send(&musterv1.WatchRequest{Drop: []string{"a.shop", "never.shop"}}))
	r.awaitMetric("muster_grpc_subscriptions", "", 1)
	r.scale("a", 0, 1)
	r.scale("b", 0, 1)
	w.await("b.shop", oneEndpoint)
	w.subscribe("b.shop")
	if updates := w.next(); len(updates) != 1 || !updates[0].GetReplace() || w.known["a.shop"] != "MISSING" {
		t.Errorf("got %v, knowing %v", updates, w.known)
	}
}

func TestWatchSplitsALargeServiceAndSendsOnlyItsChanges(t *testing.T) {
	r := newRig(t, nil)
	r.scale("big", 0, 5000)
	r.zone.MarkSynced()
	w := r.watch(r.dial(), "big.shop")
	if parts := w.awaitSize("big.shop", 5000); len(parts) < 3 || !parts[0].GetMore() {
		t.Errorf("5,000 endpoints came in %d parts", len(parts))
	}
	wantOnly := func(updates []*musterv1.Update, put, removed int) {
		t.Helper()
		if u := updates[0]; len(updates) != 1 || u.GetReplace() || len(u.GetEndpoints()) != put || len(u.GetRemoved()) != removed {
			t.Errorf("got %d updates, the first with %d endpoints and %d removed", len(updates), len(u.GetEndpoints()), len(u.GetRemoved()))
		}
	}
	r.scale("big", 0, 5001)
	wantOnly(w.awaitSize("big.shop", 5001), 1, 0)

	r.configure()
	w.subscribe("other.shop") // its answer follows whatever the reload sends
	if updates := w.await("other.shop", "MISSING"); len(updates) != 1 {
		t.Errorf("a reload that changed nothing sent %d updates", len(updates)-1)
	}
	r.scale("big", 1, 5001)
	wantOnly(w.awaitSize("big.shop", 5000), 0, 1)
}

func TestASlowReaderDelaysNobodyAndEndsOnTheLatest(t *testing.T) {
	r := newRig(t, nil)
	r.scale("big", 0, 9000) // more than the windows hold
	r.zone.MarkSynced()
	slow, quick := r.watch(r.dial(smallWindow), "big.shop"), r.watch(r.dial(), "big.shop")
	slow.next()
	for gone := 1; gone <= 20; gone++ {
		r.scale("big", gone, 9000)
		quick.awaitSize("big.shop", 9000-gone)
	}
	slow.awaitSize("big.shop", 9000)
	if updates := slow.await("big.shop", quick.known["big.shop"]); len(updates) != 1 || len(updates[0].GetRemoved()) != 20 {
		t.Errorf("20 changes came as %d updates, the first with %d removed", len(updates), len(updates[0].GetRemoved()))
	}
}

func TestWatchFollowsReloads(t *testing.T) {
	r := newRig(t, nil)
	r.scale("db", 0, 1)
	r.service(zone.ServiceSpec{Name: "idle", ClusterIPs: []netip.Addr{netip.MustParseAddr("fd00::1")}})
	r.zone.MarkSynced()
	const whole = "db.shop.svc.cluster.local"
	w := r.watch(r.dial(), "idle.shop", "db.shop", whole)
	w.await(whole, oneEndpoint)

	for _, step := range []struct {
		change     func()
		name, want string
	}{
		{func() { r.configure("--filter-aaaa") }, "idle.shop", "CLUSTER_IP"},
		{func() { r.corefile("kubernetes cluster.local {\nignore empty_service\n}") }, "idle.shop", "MISSING"},
		{func() { r.configure("--reserved-namespaces", "shop") }, "db.shop", "MISSING"},
		{func() { r.configure() }, "db.shop", oneEndpoint},
		{func() { r.corefile("kubernetes cluster.local {\nnamespaces other\n}") }, "db.shop", "MISSING"},
		{func() { r.configure() }, "db.shop", oneEndpoint},
		{func() { r.corefile("kubernetes cluster.local {\nnamespace_labels a=b\n}") }, "db.shop", "MISSING"},
		{func() { r.zone.SetNamespace(zone.Namespace{Name: "shop"}) }, "db.shop", oneEndpoint},
		{func() { r.zone = zone.New(); r.scale("db", 0, 2); r.zone.MarkSynced(); r.configure() }, "db.shop", twoEndpoints},
		{func() { r.scale("db", 0, 1) }, "db.shop", oneEndpoint},
		{func() { r.configure("--domain", "k8s.test") }, whole, "InvalidArgument"},
		{func() { r.scale("db", 0, 2) }, "db.shop", twoEndpoints},
		{func() { r.corefile("kubernetes k8s.test\nacl shop.svc.k8s.test {\nblock type SRV net 127.0.0.0/8\n}") }, "db.shop", "PermissionDenied"},
		{func() { w.subscribe("db.other") }, "db.other", "MISSING"},
		{func() { w.subscribe("DB.shop.svc") }, "DB.shop.svc", "PermissionDenied"},
	} {
		step.change()
		w.await(step.name, step.want)
	}
	r.awaitMetric("muster_grpc_subscriptions", "", 1)
}
