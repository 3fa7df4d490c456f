package testdns

import (
	"fmt"
	"net"
	"time"

	"github.com/miekg/dns"
)

// Transfer sends an AXFR or IXFR query from an address, and returns the records of all messages, with both SOAs.
// The error of a reply with another code than NOERROR is that code's name.
func Transfer(server, from string, query *dns.Msg) (records []dns.RR, _ error) {
	client := dns.Client{Net: "tcp", Dialer: &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}}
	conn, err := client.Dial(server)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(time.Minute)); err != nil {
		return nil, err
	}
	if err := conn.WriteMsg(query); err != nil {
		return nil, err
	}
	for {
		m, err := conn.ReadMsg()
		switch {
		case err != nil:
			return nil, err
		case m.Rcode != dns.RcodeSuccess:
			return nil, fmt.Errorf("%s", dns.RcodeToString[m.Rcode])
		case m.Id != query.Id || len(m.Answer) == 0:
			return nil, fmt.Errorf("this is no part of the transfer: %v", m)
		}
		records = append(records, m.Answer...)
		if records[len(records)-1].Header().Rrtype == dns.TypeSOA && (len(records) > 1 || len(query.Ns) > 0) {
			return records, nil
		}
	}
}
