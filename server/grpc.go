package server

import (
	"context"
	"net/netip"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// This file is what the gRPC services need of a Server.

// Query answers a message as if it had come over TCP, and waits for upstreams
// while ctx lasts. The reply is nil if the message is no query, or is dropped.
func (s *Server) Query(ctx context.Context, msg []byte, client netip.AddrPort) (answer []byte, isQuery bool) {
	var req request
	if !req.read(msg, client, true, time.Now()) {
		return nil, false
	}
	t := s.routing.Load().main
	if t == nil {
		return nil, true
	}
	for {
		if answer = t.respondApart(&req); req.pending == nil {
			return answer, true
		}
		s.await(ctx, &req)
	}
}

// Ready reports whether /ready passes.
func (s *Server) Ready() bool {
	return !s.draining() && s.routing.Load().synced() && s.outdated.Load() == nil
}

// Admits reports whether --allow-from lets a client in.
func (s *Server) Admits(client netip.Addr) bool {
	t := s.routing.Load().main
	return t != nil && t.admits(client)
}

// Domain returns the cluster domain that completes short names, if there is one.
func (s *Server) Domain() wire.Name {
	if t := s.routing.Load().main; t != nil && t.cluster != nil {
		return t.cluster.Domains[0]
	}
	return ""
}

// Locate returns the cluster that a name is routed to, or nil, and whether a
// client may follow the name. That tells as much as all the types of record that
// a Service has, so the ACLs must allow each of them.
func (s *Server) Locate(name wire.Name, client netip.Addr) (cluster *zone.Authority, allowed bool) {
	t := s.routing.Load().main
	if t == nil || !t.admits(client) {
		return nil, false
	}
	b := t.match([]byte(name), dns.TypeA)
	if b == nil {
		return nil, true
	}
	if b.rules != nil {
		for _, qtype := range [...]uint16{dns.TypeA, dns.TypeAAAA, dns.TypeSRV, dns.TypeCNAME} {
			if action, _ := b.rules.Judge([]byte(name), qtype, client); action != config.ACLAllow {
				return nil, false
			}
		}
	}
	if a := b.cluster; a != nil && a.Tenancy != zone.TenancyOff {
		if selector, ok := a.Select(name); ok {
			who := zone.Client{Addr: client}
			a.Check(&who, selector.Service)
			s.tenancy.add(a, &who, []byte(name), dns.TypeNone)
		}
	}
	return b.cluster, true
}
