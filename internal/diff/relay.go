package diff

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/zone"
)

// relay is an upstream on loopback that has the running server ask the real ones.
type relay struct {
	addr   netip.AddrPort
	server *dns.Server
}

func startRelay(ctx context.Context, theirs *client, clusters []*config.Cluster) (*relay, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("starting the relay: %w", err)
	}
	var authorities []*zone.Authority
	for _, cluster := range clusters {
		authorities = append(authorities, &cluster.Authority)
	}
	ofCluster := func(rr dns.RR) bool {
		ptr, ok := rr.(*dns.PTR)
		return ok && inCluster(authorities, ptr.Ptr)
	}
	answer := func(w dns.ResponseWriter, query *dns.Msg) {
		reply, _, err := theirs.exchange(ctx, query)
		switch {
		case err != nil:
			reply = new(dns.Msg).SetRcode(query, dns.RcodeServerFailure)
		case slices.ContainsFunc(reply.Answer, ofCluster):
			// The server's own PTR would hide that the guard refuses it. An upstream is taken to have none.
			reply = new(dns.Msg).SetRcode(query, dns.RcodeNameError)
		}
		reply.RecursionAvailable, reply.Compress = true, true
		_ = w.WriteMsg(reply) // the pipeline reports a lost reply
	}
	started := make(chan struct{})
	r := &relay{listener.Addr().(*net.TCPAddr).AddrPort(), &dns.Server{
		Listener: listener, Handler: dns.HandlerFunc(answer), MaxTCPQueries: -1, NotifyStartedFunc: func() { close(started) },
	}}
	go func() { _ = r.server.ActivateAndServe() }() // it has its listener, and ends with close
	<-started
	return r, nil
}

func (r *relay) close() { _ = r.server.Shutdown() } // it fails only if it has not started
