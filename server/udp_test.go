package server

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/wire"
)

func TestRepliesFitTheirClient(t *testing.T) {
	f := start(t, headless("n29", 29)+headless("n30", 30)+headless("n40", 40)+headless("n73", 73)+headless("n74", 74)+headless("big", 5000))
	for _, c := range []struct {
		service, network string
		size             uint16 // zero for no EDNS
		records, bytes   int
		truncated        bool
	}{
		{"n29", "udp", 0, 29, 512, false},
		{"n30", "udp", 0, 29, 512, true},
		{"n40", "udp", 0, 29, 512, true},
		{"n40", "udp", 1232, 40, 1232, false},
		{"n40", "udp", 100, 28, 512, true},
		{"n73", "udp", 1232, 73, 1232, false},
		{"n74", "udp", 1232, 73, 1232, true},
		{"big", "udp", 8192, 508, 8192, true},
		{"big", "udp", 65535, 4090, wire.MaxUDP, true},
		{"n74", "tcp", 512, 74, 65535, false},
		{"big", "tcp", 0, 4093, 65535, true},
	} {
		query := cases.Query(c.service + ".a.svc.cluster.local A")
		if c.size > 0 {
			query.SetEdns0(c.size, true)
		}
		reply, msg := f.exchange(c.network, query)
		opt, distinct := reply.IsEdns0(), len(slices.Compact(cases.Data(reply.Answer)))
		if distinct != c.records || len(msg) > c.bytes || reply.Truncated != c.truncated || reply.Rcode != dns.RcodeSuccess {
			t.Errorf("%+v: got %d records in %d bytes, %+v", c, distinct, len(msg), reply.MsgHdr)
		}
		if (opt != nil) != (c.size > 0) || opt != nil && !opt.Do() {
			t.Errorf("%+v: got the OPT record %v", c, opt)
		}
	}
	f.check("w-4999.big.a.svc.cluster.local A => NOERROR | A 10.1.19.250")
}

// Recent c-ares rejects an SRV target that ends in a pointer.
func TestSRVTargetsAreSpelledInFull(t *testing.T) {
	_, msg := start(t, headless("h", 1)).exchange("udp", cases.Query("_http._tcp.h.a.svc.cluster.local SRV"))
	if want := "\x00\x50" + wire.MustName("w-0.h.a.svc.cluster.local"); !bytes.Contains(msg, []byte(want)) {
		t.Errorf("got %q", msg)
	}
}

func TestOddQueries(t *testing.T) {
	f := start(t, "")
	const web = "web.shop.svc.cluster.local A"
	edit := func(change func(*dns.Msg)) []byte {
		m := edns(web, 1232)
		change(m)
		return pack(t, m)
	}
	for name, c := range map[string]struct {
		msg   []byte
		rcode int
	}{
		"EDNS version 1": {edit(func(m *dns.Msg) { m.IsEdns0().SetVersion(1) }), dns.RcodeBadVers},
		"notify":         {edit(func(m *dns.Msg) { m.Opcode = dns.OpcodeNotify }), dns.RcodeNotImplemented},
		"two questions":  {edit(func(m *dns.Msg) { m.Question = append(m.Question, m.Question[0]) }), dns.RcodeFormatError},
		"cut short":      {pack(t, cases.Query(web))[:20], dns.RcodeFormatError},
		"chaos":          {edit(func(m *dns.Msg) { m.Question[0].Qclass = dns.ClassCHAOS }), dns.RcodeRefused},
		"transfer":       {pack(t, cases.Query("cluster.local AXFR")), dns.RcodeRefused},
		"outside":        {pack(t, cases.Query("example.test A")), dns.RcodeRefused},
		"outside PTR":    {pack(t, cases.Query("192.0.2.1 PTR")), dns.RcodeRefused},
		"padded":         {edit(func(m *dns.Msg) { m.IsEdns0().Option = []dns.EDNS0{&dns.EDNS0_PADDING{Padding: make([]byte, 3000)}} }), dns.RcodeSuccess},
		"too long":       {edit(func(m *dns.Msg) { m.IsEdns0().Option = []dns.EDNS0{&dns.EDNS0_PADDING{Padding: make([]byte, 9000)}} }), dns.RcodeFormatError},
	} {
		for _, network := range []string{"udp", "tcp"} {
			conn := f.dial(network)
			// These get no reply, so the first to come is the case's.
			send(t, conn, []byte{1, 2, 3})
			send(t, conn, edit(func(m *dns.Msg) { m.Response = true }))
			send(t, conn, c.msg)
			if reply, msg := receive(t, conn); reply.Rcode != c.rcode || !bytes.Equal(msg[:2], c.msg[:2]) {
				t.Errorf("%s over %s: got %v", name, network, reply)
			}
			send(t, conn, pack(t, cases.Query(web)))
			if reply, _ := receive(t, conn); len(reply.Answer) != 1 {
				t.Errorf("after %s over %s: got %v", name, network, reply)
			}
		}
	}
}

func TestWildcardRepliesFromTheAddressAsked(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has all of 127.0.0.0/8, and Muster's PKTINFO")
	}
	upstream := testdns.Start(t, testdns.Address("192.0.2.1", 0))
	f := start(t, "", "--listen", ":0", "--upstream", upstream.Addr.String())
	for _, host := range []string{"127.0.0.1", "127.0.0.77", "::1"} {
		// A connected socket takes no reply from another address.
		cases.Check(t, netip.AddrPortFrom(netip.MustParseAddr(host), f.Addrs()[0].Port()).String(), `
			web.shop.svc.cluster.local A => NOERROR | A 10.96.1.10
			example.test A => NOERROR | A 192.0.2.1`)
	}
}

func TestAllowFrom(t *testing.T) {
	f := start(t, "", "--listen", ":0", "--allow-from", "127.0.0.0/8")
	port := f.Addrs()[0].Port()
	cases.Check(t, fmt.Sprint("127.0.0.1:", port), "web.shop.svc.cluster.local A => NOERROR | A 10.96.1.10")
	cases.Check(t, fmt.Sprint("[::1]:", port), "web.shop.svc.cluster.local A => REFUSED")
}

// Bursts fill batches, and large replies fill the room for them.
func TestEachQueryOfABurstGetsItsOwnReply(t *testing.T) {
	f := start(t, headless("big", 600))
	conn := f.dial("udp")
	if err := conn.Conn.(*net.UDPConn).SetReadBuffer(1 << 20); err != nil {
		t.Fatal(err)
	}
	for round := range 20 {
		want := map[uint16]string{}
		for i := range 50 {
			query := edns(fmt.Sprintf("w-%d.big.a.svc.cluster.local A", i), 65000)
			if i%5 == round%5 {
				query = edns("big.a.svc.cluster.local A", 65000)
			}
			query.Id = uint16(i)
			want[query.Id] = query.Question[0].Name
			send(t, conn, pack(t, query))
		}
		for range 50 {
			reply, _ := receive(t, conn)
			if n := len(reply.Answer); n != 1 && n != 600 || reply.Answer[n-1].Header().Name != want[reply.Id] {
				t.Fatalf("asked for %s, got %v", want[reply.Id], reply.Question)
			}
			delete(want, reply.Id)
		}
	}
}

// The whole process is measured, so the loop, its system calls and its counters are too.
func TestUsualQueriesDoNotAllocate(t *testing.T) {
	upstream := testdns.Start(t, testdns.Zone("www.example.test. 3000 CNAME edge.test.", "edge.test. 3000 A 192.0.2.1", "edge.test. 3000 A 192.0.2.2"))
	f := start(t, headless("h", 100)+externalName("out", "www.example.test"),
		"--upstream", upstream.Addr.String(), "--pods", "verified", "--pod-cidr", "10.244.0.0/16", "--ptr-allow", "10.244.0.0/16")
	conn, buf := f.dial("udp").Conn, make([]byte, 2048)
	for _, question := range []string{
		"web.shop.svc.cluster.local A", "web.shop.svc.cluster.local AAAA", "example.com.shop.svc.cluster.local A", "example.com.cluster.local A",
		"_http._tcp.dual.shop.svc.cluster.local SRV", "db.shop.svc.cluster.local SRV", "db-0.db.shop.svc.cluster.local AAAA", "h.a.svc.cluster.local A",
		"10-244-1-24.db.shop.svc.cluster.local A", "chain.shop.svc.cluster.local A", "fd00--1.shop.pod.cluster.local AAAA", "cluster.local NS",
		"10.96.1.10 PTR", "10.244.1.21 PTR", "10.244.9.9 PTR", "fd00:10:96::12 PTR",
		"www.example.test A", "www.example.test AAAA", "nope.example.test A", "out.a.svc.cluster.local A",
	} {
		msg := pack(t, edns(question, 1232))
		allocs := testing.AllocsPerRun(200, func() {
			if _, err := conn.Write(msg); err != nil {
				t.Fatal(err)
			}
			if _, err := conn.Read(buf); err != nil {
				t.Fatal(err)
			}
		})
		if allocs > 0 {
			t.Errorf("%s: %v allocations", question, allocs)
		}
	}
}

// FuzzRespond checks that any message gets a reply that fits and can be read, or none.
func FuzzRespond(f *testing.F) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, question := range []string{"db.shop.svc.cluster.local SRV", "chain.shop.svc.cluster.local A", "fd00:10:96::12 PTR", "10-1-2-3.shop.pod.cluster.local A"} {
		for range 200 {
			msg := pack(f, edns(question, 600))
			msg[0], msg[1], msg[random.IntN(len(msg))] = 0, 0, byte(random.Uint32())
			f.Add(msg)
		}
	}
	server := start(f, "", "--pods", "insecure", "--service-cidr", "10.96.0.0/12")
	table := server.listeners[server.routing.Load().order[0]].table.Load()
	buf := make([]byte, wire.MaxMessage)
	f.Fuzz(func(t *testing.T, msg []byte) {
		var req request
		if !req.read(msg, netip.MustParseAddrPort("127.0.0.1:1"), false, time.Now()) {
			return
		}
		out := table.respond(&req, new(wire.Reply), buf)
		if err := new(dns.Msg).Unpack(out); err != nil || len(out) > req.limit() || server.lastPanic.Load() != 0 {
			t.Errorf("got %q: %v", out, err)
		}
	})
}
