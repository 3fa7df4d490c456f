package main

import (
	"net"
	"time"

	"github.com/miekg/dns"
)

// slow is an upstream that takes its time over every name.
func slow(addr string) error {
	return dns.ListenAndServe(addr, "udp", dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		time.Sleep(900 * time.Millisecond)
		reply := new(dns.Msg).SetReply(query)
		if q := query.Question[0]; q.Qtype == dns.TypeA {
			reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: q.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}, A: net.IPv4(192, 0, 2, 3)}}
		}
		reply.RecursionAvailable = true
		_ = w.WriteMsg(reply) // the test sees the failure itself
	}))
}
