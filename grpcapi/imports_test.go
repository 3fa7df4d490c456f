package grpcapi_test

import (
	"testing"

	"github.com/miekg/dns"
)

func TestAnImportIsUnavailableUntilAllAreRead(t *testing.T) {
	const name = "db.shop.svc.clusterset.local."
	r := newRig(t, nil, "--clusterset-domain", "clusterset.local")
	r.scale("db", 0, 1)
	r.zone.MarkSynced()
	conn := r.dial()
	r.watch(conn, name).await(name, "Unavailable")
	r.watch(conn, "db.shop").await("db.shop", oneEndpoint)
	r.wantReply(conn, name, dns.RcodeServerFailure, 0)

	r.zone.SetImportsRead(true)
	r.wantReply(conn, name, dns.RcodeNameError, 0)
}
