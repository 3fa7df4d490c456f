package resolver

import (
	"context"
	"net/netip"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// This file is what the gRPC services need of a Resolver.

// Query answers a message as if it had come over TCP, and waits for upstreams
// while ctx lasts. The reply is nil if the message is no query, or is dropped.
func (r *Resolver) Query(ctx context.Context, msg []byte, client netip.AddrPort) (answer []byte, isQuery bool) {
	var req Request
	if !req.read(msg, client, true, time.Now()) {
		return nil, false
	}
	h := r.Pipeline().main
	if h == nil {
		return nil, true
	}
	for {
		answer = h.respondApart(&req)
		if req.pending == nil {
			return answer, true
		}
		r.await(ctx, &req)
	}
}

// Admits reports whether --allow-from lets a client in.
func (r *Resolver) Admits(client netip.Addr) bool {
	h := r.Pipeline().main
	return h != nil && h.admits(client)
}

// Domain returns the cluster domain that completes short names, if there is one.
func (r *Resolver) Domain() wire.Name {
	if h := r.Pipeline().main; h != nil && h.cluster != nil {
		return h.cluster.Domains[0]
	}
	return ""
}

// Filter is a Stage that keeps some clients from some names, also where those are pushed.
type Filter interface {
	Allows(name []byte, qtype uint16, client netip.Addr) bool
}

// Locate returns the cluster that a name is routed to, or nil, and whether a
// client may follow the name. That tells as much as all the types of record that
// a Service has, so filters must allow each of them, and views must give them one block.
func (r *Resolver) Locate(name wire.Name, client netip.Addr) (cluster *zone.Authority, allowed bool) {
	h := r.Pipeline().main
	if h == nil || !h.admits(client) {
		return nil, false
	}
	qtypes := []uint16{dns.TypeA, dns.TypeAAAA, dns.TypeSRV, dns.TypeCNAME}
	b := h.blockForStream(name, qtypes, client)
	if b == nil {
		return nil, false
	}
	for _, s := range b.stages {
		filter, ok := s.Stage.(Filter)
		if !ok {
			continue
		}
		for _, qtype := range qtypes {
			if !filter.Allows([]byte(name), qtype, client) {
				return nil, false
			}
		}
	}
	if a := b.Authority; a != nil && a.Tenancy != zone.TenancyOff {
		if selector, ok := a.Select(name); ok {
			identity := zone.Client{Addr: client}
			a.Check(&identity, selector.Service)
			r.report.Tenancy.Add(a, &identity, []byte(name), dns.TypeNone)
		}
	}
	return b.Authority, true
}
