package testdns

import (
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
)

// Answer has answer write a reply to a query for a name, with DO set and no limit but TCP's, and returns that.
func Answer(t testing.TB, name string, qtype uint16, answer func(query *wire.Query, reply *wire.Reply)) *dns.Msg {
	t.Helper()
	query := wire.Query{Type: qtype, Class: dns.ClassINET, DO: true}
	query.SetName([]byte(wire.MustName(name)))
	var reply wire.Reply
	reply.Reset(nil, &query, wire.MaxMessage)
	answer(&query, &reply)
	m := new(dns.Msg)
	if err := m.Unpack(reply.Finish()); err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return m
}
