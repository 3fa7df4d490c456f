package admin

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/netip"
	"time"

	"github.com/miekg/dns"
)

// probeResult is what kube-dns's sidecar says of a container.
type probeResult struct {
	IsOk           bool
	LatencySeconds float64
	Err            string
}

// serveHealthcheck stands for the sidecar's probes, by asking our own socket.
// These are liveness probes, so any reply passes: the API server's state must not count.
func (s *Server) serveHealthcheck(label string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		took, err := s.probe(r.Context())
		s.kubeDNS.Probed(label, took, err)
		result := probeResult{IsOk: true, LatencySeconds: took.Seconds()}
		if err != nil {
			result = probeResult{Err: err.Error()}
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_ = json.NewEncoder(w).Encode(result) // the prober sees the failure itself
	}
}

func (s *Server) probe(ctx context.Context) (time.Duration, error) {
	addrs := s.backend.Addrs()
	if len(addrs) == 0 {
		return 0, errors.New("not listening")
	}
	addr := addrs[0]
	if addr.Addr().IsUnspecified() {
		addr = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), addr.Port())
	}
	probe := &dns.Msg{MsgHdr: dns.MsgHdr{Opcode: dns.OpcodeStatus}} // it reaches no upstream, and no log
	_, took, err := (&dns.Client{Timeout: 3 * time.Second}).ExchangeContext(ctx, probe, addr.String())
	return took, err
}
