package server

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/forward"
	"musterdns.io/muster/internal/wire"
)

// forwardRule is a config.Forward with its upstreams at work.
type forwardRule struct {
	*config.Forward
	group *forward.Group
}

func (f *forwardRule) takes(name []byte) bool {
	return f.From.Covers(name) && !wire.Within(f.Except, name)
}

func (f *forwardRule) passesOn(result *forward.Result) bool {
	return slices.Contains(f.NextOn, result.Rcode) || f.NextOnNoData && result.Rcode == dns.RcodeSuccess && !hasAnswers(result)
}

func hasAnswers(result *forward.Result) bool {
	return result.Records != nil && result.Records.Count(wire.Answer) > 0
}

// everyName is for a group that has been chosen already.
var everyName = config.Forward{From: wire.Root}

func (b *block) answerFromUpstreams(h *hop, forwards []forwardRule) step {
	// The A lookup says whether the name exists, and a client that asks for
	// both types at once costs the upstream one query.
	qtype, filtered := h.Type, h.Type == dns.TypeAAAA && b.filterAAAA
	if filtered {
		qtype = dns.TypeA
	}
	var result forward.Result
	found := false
	for i := range forwards {
		if rule := &forwards[i]; rule.takes(h.name) {
			if result, found = h.lookup(rule.group, h.name, qtype); !found {
				return waiting
			}
			if !rule.passesOn(&result) {
				break
			}
		}
	}
	if !found || h.unsure && !hasAnswers(&result) {
		return passed
	}

	reply := h.reply
	reply.Rcode, h.err = result.Rcode, result.Err
	reply.RA = reply.RA || result.RA || result.Err != nil || b.AlwaysRA
	reply.AA = reply.AA || result.AA && h.owner == wire.Asked
	if h.explaining() {
		h.noteUpstream(&result)
	}
	if result.Cached {
		h.credit(byCache)
	} else {
		h.credit(byForward)
	}
	switch {
	case filtered && result.Rcode == dns.RcodeSuccess && hasAnswers(&result):
		reply.AddSOA(wire.Authority, h.name, 1, filteredTTL)
	case result.Records != nil:
		reply.AD = result.AD && (h.AD || h.DO) && h.owner == wire.Asked && !filtered // RFC 6840 section 5.8
		reply.AddRecords(result.Records, h.owner, wire.Render{TTL: result.TTL, SetTTL: result.SetTTL, Rotate: b.Rotate})
	}
	if result.Truncated {
		reply.Truncate()
	}
	if result.Err != nil {
		reply.Explain(explainFailure(&result))
	}
	return answered
}

// The extended errors (RFC 8914) of a lookup that no upstream has answered. They name no upstream, which a tenant need not know.
var (
	explainTimeout = wire.NewExplanation(dns.ExtendedErrorCodeNoReachableAuthority, "no upstream replied in time")
	explainNetwork = wire.NewExplanation(dns.ExtendedErrorCodeNetworkError, "no upstream could be asked")
	explainBusy    = wire.NewExplanation(dns.ExtendedErrorCodeOther, "too many queries wait for upstreams")
	explainLoop    = wire.NewExplanation(dns.ExtendedErrorCodeOther, "forwarding loop")
)

func explainFailure(result *forward.Result) wire.Explanation {
	switch {
	case result.Rcode == dns.RcodeRefused:
		return explainBusy
	case errors.Is(result.Err, context.DeadlineExceeded):
		return explainTimeout
	case errors.Is(result.Err, forward.ErrLoop):
		return explainLoop
	}
	return explainNetwork
}

// filteredTTL is how long a client may remember that a filtered name has no IPv6 address.
const filteredTTL = 30

// resolveHost finds the addresses of an upstream that is given by name. A stub
// domain's server may be a Service, which the node's resolver does not know.
func (s *Server) resolveHost(ctx context.Context, host string) ([]netip.Addr, error) {
	name, err := wire.ParseName(host)
	if err != nil {
		return nil, err
	}
	s.mu.Lock() // the configuration that names the host may not be in force yet
	authorities := s.routing.Load().authorities
	s.mu.Unlock()
	for _, a := range authorities {
		if addrs, ours := a.Addrs(name); ours && len(addrs) == 0 {
			return nil, &net.DNSError{Name: host, Err: "the cluster has no such address", IsNotFound: true}
		} else if ours {
			return addrs, nil
		}
	}
	return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
}
