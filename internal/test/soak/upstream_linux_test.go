package soak

import (
	"net"
	"sync/atomic"
	"testing"

	"github.com/miekg/dns"
)

// upstream is a server that can stop and come back at the same address.
type upstream struct {
	addr, group string
	// leak is told of each private name, if this is a default upstream.
	leak   func(name string)
	silent atomic.Bool
	socket net.PacketConn // nil while its port is closed
}

// start has it answer.
func (u *upstream) start(t *testing.T) {
	if u.silent.Store(false); u.socket != nil {
		return
	}
	socket, err := net.ListenPacket("udp", u.addr+":53")
	must(t, err)
	t.Cleanup(func() { socket.Close() })
	u.socket = socket
	go (&dns.Server{PacketConn: socket, Handler: u}).ActivateAndServe() //nolint:errcheck // it ends with its socket
}

func (u *upstream) stop(silently bool) {
	if u.silent.Store(true); !silently && u.socket != nil {
		u.socket.Close()
		u.socket = nil
	}
}

func (u *upstream) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	if name := query.Question[0].Name; u.group == "default" && isPrivate(name) {
		u.leak(name)
	}
	if u.silent.Load() {
		return
	}
	const ttl = 1 // the Corefile's cache makes that 5 s, so entries keep expiring
	reply, q := new(dns.Msg).SetReply(query), query.Question[0]
	addr, exists := outsideAddr(u.group, dns.CanonicalName(q.Name))
	if reply.RecursionAvailable = true; !exists {
		reply.Rcode = dns.RcodeNameError
	}
	if exists && q.Qtype == dns.TypeA {
		reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: q.Name, Rrtype: dns.TypeA, Class: dns.ClassINET, Ttl: ttl}, A: net.ParseIP(addr)}}
	} else {
		reply.Ns = []dns.RR{&dns.SOA{Hdr: dns.RR_Header{Name: ".", Rrtype: dns.TypeSOA, Class: dns.ClassINET, Ttl: ttl}, Ns: "ns.test.", Mbox: "admin.test.", Minttl: ttl}}
	}
	_ = w.WriteMsg(reply) // the forwarder sees the loss
}
