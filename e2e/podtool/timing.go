package main

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/miekg/dns"
)

// pairs asks for A and AAAA at once from one socket, as glibc does. Conntrack can drop one of two such first packets.
func pairs(server, name string) error {
	for range 5000 {
		conn, err := net.Dial("udp", server)
		if err != nil {
			return err
		}
		var errs [4]error
		var sending sync.WaitGroup
		for i, qtype := range []uint16{dns.TypeA, dns.TypeAAAA} {
			sending.Go(func() { errs[i] = (&dns.Conn{Conn: conn}).WriteMsg(new(dns.Msg).SetQuestion(dns.Fqdn(name), qtype)) })
		}
		sending.Wait()
		_ = conn.SetReadDeadline(time.Now().Add(timeout)) // it is open
		_, errs[2] = (&dns.Conn{Conn: conn}).ReadMsg()
		_, errs[3] = (&dns.Conn{Conn: conn}).ReadMsg()
		if err := errors.Join(append(errs[:], conn.Close())...); err != nil {
			return err
		}
	}
	return nil
}

// race prints "denied" once every server has said NXDOMAIN, and then how much later the first gave the name than the quickest of the others.
func race(name string, servers []string) error {
	found := make([]time.Time, len(servers))
	for round, left, start := 0, len(servers), time.Now(); left > 0; round++ {
		for i, server := range servers {
			if !found[i].IsZero() {
				continue
			}
			switch reply, err := exchange(server, name, dns.TypeA); {
			case err != nil:
				return err
			case round == 0 && reply.Rcode != dns.RcodeNameError, time.Since(start) > 2*time.Minute:
				return fmt.Errorf("%s gives %s in round %d", server, summarize(reply), round)
			case len(reply.Answer) > 0:
				found[i] = time.Now()
				left--
			}
		}
		if round == 0 {
			fmt.Println("denied")
		}
		time.Sleep(time.Millisecond)
	}
	fmt.Println(found[0].Sub(slices.MinFunc(found[1:], time.Time.Compare)))
	return nil
}
