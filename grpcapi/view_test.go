package grpcapi_test

import (
	"net/netip"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/grpcapi/corednspb"
	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/zone"
)

// tenants makes shop a namespace of the tenant blue, and home one of red.
func (r *rig) tenants() {
	r.zone.SetNamespace(zone.Namespace{Name: "shop", Tenant: "blue"})
	r.zone.SetNamespace(zone.Namespace{Name: "home", Tenant: "red"})
	r.scale("db", 0, 1)
	r.zone.MarkSynced()
}

// become makes the test a Pod.
func (r *rig) become(namespace string) {
	pod, err := zone.NewPod(zone.PodSpec{Namespace: namespace, Name: "test", Addrs: []netip.Addr{netip.MustParseAddr("127.0.0.1")}})
	r.must(err)
	r.zone.SetPod(pod)
}

func TestALabelChangesWhatAStreamSees(t *testing.T) {
	r := newRig(t, nil, "--tenancy", "enforce")
	r.tenants()
	r.become("home")
	w := r.watch(r.dial(), "db.shop")
	w.await("db.shop", "MISSING")
	label := func(namespace, tenant string, shared bool) func() {
		return func() { r.zone.SetNamespace(zone.Namespace{Name: namespace, Tenant: tenant, Shared: shared}) }
	}
	share := func(shared bool) func() {
		return func() { r.service(zone.ServiceSpec{Name: "db", Headless: true, Shared: shared}) }
	}
	for _, change := range [][2]func(){
		{label("shop", "red", false), label("shop", "blue", false)},
		{label("shop", "blue", true), label("shop", "blue", false)},
		{label("home", "blue", false), label("home", "red", false)},
		{label("home", "", false), label("home", "red", false)},
		{share(true), share(false)},
		{func() { r.become("shop"); r.zone.DeletePod("home", "test") }, func() { r.zone.DeletePod("shop", "test") }},
	} {
		change[0]()
		w.await("db.shop", oneEndpoint)
		change[1]()
		w.await("db.shop", "MISSING")
	}
}

func TestAStreamGetsNothingOfAHiddenName(t *testing.T) {
	r := newRig(t, nil, "--tenancy", "enforce")
	r.tenants()
	r.zone.SetNamespace(zone.Namespace{Name: "home", Tenant: "blue"})
	r.become("home")
	w := r.watch(r.dial(), "db.shop")
	w.await("db.shop", oneEndpoint)

	// The change comes right behind the label, before anything has looked at the stream.
	r.zone.SetNamespace(zone.Namespace{Name: "home", Tenant: "red"})
	r.scale("db", 0, 2)
	updates := w.await("db.shop", "MISSING")
	r.scale("db", 0, 3)
	r.service(zone.ServiceSpec{Name: "last", ExternalName: "example.test", Shared: true})
	w.subscribe("last.shop")
	if updates = append(updates, w.await("last.shop", "ALIAS example.test.")...); len(updates) != 2 {
		t.Errorf("got %v", updates)
	}

	query, err := cases.Query("db.shop.svc.cluster.local A").Pack()
	r.must(err)
	answer, err := corednspb.NewDnsServiceClient(r.dial()).Query(t.Context(), &corednspb.DnsPacket{Msg: query})
	r.must(err)
	var reply dns.Msg
	if r.must(reply.Unpack(answer.GetMsg())); reply.Rcode != dns.RcodeNameError {
		t.Errorf("Query gives %v", &reply)
	}
}

func TestAStreamOfAnUnknownPod(t *testing.T) {
	r := newRig(t, nil, "--tenancy", "enforce", "--pod-cidr", "127.0.0.0/8")
	r.tenants()
	r.zone.SetNamespace(zone.Namespace{Name: "open"})
	w := r.watch(r.dial(), "db.shop", "nope.shop", "db.nowhere", "db.open")
	for name, want := range map[string]string{"db.shop": "Unavailable", "nope.shop": "Unavailable", "db.nowhere": "Unavailable", "db.open": "MISSING"} {
		w.await(name, want)
	}
	r.awaitMetric("muster_identity_waits_total", "timeout", 1)
	r.become("shop")
	w.subscribe("db.shop")
	w.await("db.shop", oneEndpoint)
}

func TestAnAuditCountsSubscriptions(t *testing.T) {
	r := newRig(t, nil, "--tenancy", "audit")
	r.tenants()
	r.become("home")
	r.watch(r.dial(), "db.shop").await("db.shop", oneEndpoint)
	r.awaitMetric("muster_tenancy_hidden_total", "audit", 1)
}
