package resolver

import (
	"context"
	"net/netip"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
)

// Prediction is what a client would be answered, for muster diff.
type Prediction struct {
	// Reply is nil if there would be none.
	Reply []byte
	// Source names what wrote the last part of it, and Forwarded is set if an upstream or the cache had a part.
	Source    string
	Forwarded bool
	// Hidden is set if tenancy hid the name, and Policy if a DNS policy has a rule for it.
	Hidden, Policy bool
	// Err is why the lookup failed.
	Err   error
	Steps []string
}

// Predict answers as for a client that asks over UDP, and then over TCP if it has to. A configuration must be in force.
func (r *Resolver) Predict(ctx context.Context, name wire.Name, qtype uint16, client netip.Addr) (p Prediction) {
	h := r.Pipeline().main
	query, err := new(dns.Msg).SetQuestion(name.String(), qtype).SetEdns0(1232, false).Pack()
	if err != nil {
		return Prediction{Err: err}
	}
	var req Request
	req.read(query, netip.AddrPortFrom(client, 0), true, time.Now())
	req.Identity.Notes = &p.Steps
	for p.Reply = h.respondApart(&req); req.pending != nil; p.Reply = h.respondApart(&req) {
		r.await(ctx, &req)
		p.Steps = nil // each run starts from the top
	}
	p.Source, p.Forwarded = req.Source.plugin.String(), len(req.fetched) > 0 || req.Source == fromCache
	p.Hidden, p.Err = req.Identity.Hidden, req.Err
	if req.policies != nil {
		namespace, _ := h.cluster.Zone.PodAt(client)
		p.Policy = req.Source == fromPolicy || req.policies.Decide(namespace, req.Name()) != nil
	}
	return p
}
