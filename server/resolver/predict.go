package resolver

import (
	"context"
	"net/netip"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/policy"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// Prediction is what a client would be answered, for muster diff.
type Prediction struct {
	// Reply is nil if there would be none.
	Reply []byte
	// Source names what wrote the last part of it, and Forwarded is set if an upstream or the cache had a part.
	Source    string
	Forwarded bool
	// Hidden is set if tenancy hid the name, and Unidentified if it had to know the client's Pod, and did not.
	Hidden, Unidentified bool
	// Policy is set if a DNS policy's rule was followed.
	Policy bool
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
	p.Reply = h.trace(ctx, &req, query, client, &p.Steps)
	p.Source, p.Forwarded, p.Err = req.Source.plugin.String(), len(req.fetched) > 0 || req.Source == fromCache, req.Err
	if h.cluster != nil && h.cluster.Tenancy == zone.TenancyEnforce {
		p.Hidden, p.Unidentified = req.Identity.Hidden, req.Identity.Unidentified
	}
	_, byRule := req.Origin.Rule.(*policy.Origin)
	p.Policy = byRule || req.Source == fromPolicy
	return p
}
