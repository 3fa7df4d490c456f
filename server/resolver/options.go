package resolver

import (
	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
)

// UpstreamOptions returns the EDNS options that the configuration's upstreams get for the rest of the run,
// for a stage to change. They start as the client's. They are in the key of each cache entry and lookup.
func (req *Request) UpstreamOptions() *wire.Options {
	if !req.hasOwnOptions {
		req.hasOwnOptions, req.ownOptions = true, append(req.ownOptions[:0], req.clientOptions()...)
		if req.NSID {
			req.ownOptions.Add(dns.EDNS0NSID, nil)
		}
	}
	return &req.ownOptions
}
