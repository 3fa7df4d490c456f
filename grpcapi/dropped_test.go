package grpcapi_test

import (
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/zone"
)

func TestADroppedNamespaceIsUnavailable(t *testing.T) {
	r := newRig(t, nil)
	r.scale("db", 0, 1)
	r.zone.MarkSynced()
	conn := r.dial()
	w := r.watch(conn, "db.shop")
	w.await("db.shop", oneEndpoint)

	r.zone.SetDropped([]zone.Dropped{{Namespace: "shop"}})
	r.zone.DeleteServicesIn("shop")
	if updates := w.await("db.shop", "Unavailable"); len(updates) != 1 {
		t.Errorf("got %v", updates)
	}
	r.wantReply(conn, "db.shop.svc.cluster.local.", dns.RcodeServerFailure, 0)

	r.scale("db", 0, 1)
	r.zone.SetDropped(nil)
	w.subscribe("db.shop")
	w.await("db.shop", oneEndpoint)
}
