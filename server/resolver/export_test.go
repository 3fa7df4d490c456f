package resolver

import (
	"net/netip"
	"time"

	dto "github.com/prometheus/client_model/go"
)

const MaxPodWaitersOfAddr = maxPodWaitersOfAddr

type discard struct{}

func (discard) Write([]byte) {}
func (discard) Close()       {}

// RespondOverUDP treats a message as a socket's worker would. It returns a zero limit for one that is no query.
func (r *Resolver) RespondOverUDP(msg []byte) (reply []byte, limit int, panicked bool) {
	var req Request
	if !req.read(msg, netip.MustParseAddrPort("127.0.0.1:1"), false, time.Now()) {
		return nil, 0, false
	}
	h := r.Pipeline().main
	reply = h.respondApart(&req)
	if req.pending != nil {
		h.park(&req, discard{})
	}
	var panics dto.Metric
	return reply, req.Limit(), r.report.Panics.Write(&panics) != nil || panics.GetCounter().GetValue() > 0
}
