package resolver_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config/flags"
	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testmuster"
	"musterdns.io/muster/internal/test/testserver"
	"musterdns.io/muster/internal/wire"
)

func TestRepliesFitTheirClient(t *testing.T) {
	f := testserver.StartFlags(t, testserver.Headless("n29", 29)+testserver.Headless("n30", 30)+testserver.Headless("n40", 40)+testserver.Headless("n73", 73)+testserver.Headless("n74", 74)+testserver.Headless("big", 5000))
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
		reply, msg := f.Exchange(c.network, query)
		opt, distinct := reply.IsEdns0(), len(slices.Compact(cases.Data(reply.Answer)))
		if distinct != c.records || len(msg) > c.bytes || reply.Truncated != c.truncated || reply.Rcode != dns.RcodeSuccess {
			t.Errorf("%+v: got %d records in %d bytes, %+v", c, distinct, len(msg), reply.MsgHdr)
		}
		if (opt != nil) != (c.size > 0) || opt != nil && !opt.Do() {
			t.Errorf("%+v: got the OPT record %v", c, opt)
		}
	}
	f.Check("w-4999.big.a.svc.cluster.local A => NOERROR | A 10.1.19.250")
}

// Recent c-ares rejects an SRV target that ends in a pointer.
func TestSRVTargetsAreSpelledInFull(t *testing.T) {
	_, msg := testserver.StartFlags(t, testserver.Headless("h", 1)).Exchange("udp", cases.Query("_http._tcp.h.a.svc.cluster.local SRV"))
	if want := "\x00\x50" + wire.MustName("w-0.h.a.svc.cluster.local"); !bytes.Contains(msg, []byte(want)) {
		t.Errorf("got %q", msg)
	}
}

func TestOddQueries(t *testing.T) {
	f := testserver.StartFlags(t, "")
	edit := func(change func(*dns.Msg)) []byte {
		m := testserver.EDNS(web, 1232)
		change(m)
		return testserver.Pack(t, m)
	}
	for name, c := range map[string]struct {
		msg   []byte
		rcode int
	}{
		"EDNS version 1": {edit(func(m *dns.Msg) { m.IsEdns0().SetVersion(1) }), dns.RcodeBadVers},
		"notify":         {edit(func(m *dns.Msg) { m.Opcode = dns.OpcodeNotify }), dns.RcodeNotImplemented},
		"two questions":  {edit(func(m *dns.Msg) { m.Question = append(m.Question, m.Question[0]) }), dns.RcodeFormatError},
		"cut short":      {testserver.Pack(t, cases.Query(web))[:20], dns.RcodeFormatError},
		"chaos":          {edit(func(m *dns.Msg) { m.Question[0].Qclass = dns.ClassCHAOS }), dns.RcodeRefused},
		"transfer":       {testserver.Pack(t, cases.Query("cluster.local AXFR")), dns.RcodeRefused},
		"outside":        {testserver.Pack(t, cases.Query("example.test A")), dns.RcodeRefused},
		"outside PTR":    {testserver.Pack(t, cases.Query("192.0.2.1 PTR")), dns.RcodeRefused},
		"padded":         {edit(func(m *dns.Msg) { m.IsEdns0().Option = []dns.EDNS0{&dns.EDNS0_PADDING{Padding: make([]byte, 3000)}} }), dns.RcodeSuccess},
		"too long":       {edit(func(m *dns.Msg) { m.IsEdns0().Option = []dns.EDNS0{&dns.EDNS0_PADDING{Padding: make([]byte, 9000)}} }), dns.RcodeFormatError},
	} {
		for _, network := range []string{"udp", "tcp"} {
			conn := f.Dial(network)
			// These get no reply, so the first to come is the case's.
			testserver.Send(t, conn, []byte{1, 2, 3})
			testserver.Send(t, conn, edit(func(m *dns.Msg) { m.Response = true }))
			testserver.Send(t, conn, c.msg)
			if reply, msg := testserver.Receive(t, conn); reply.Rcode != c.rcode || !bytes.Equal(msg[:2], c.msg[:2]) {
				t.Errorf("%s over %s: got %v", name, network, reply)
			}
			testserver.Send(t, conn, testserver.Pack(t, cases.Query(web)))
			if reply, _ := testserver.Receive(t, conn); len(reply.Answer) != 1 {
				t.Errorf("after %s over %s: got %v", name, network, reply)
			}
		}
	}
}

func TestAllowFrom(t *testing.T) {
	f := testserver.StartFlags(t, "", "--listen", ":0", "--allow-from", "127.0.0.0/8")
	port := f.Addrs()[0].Port()
	cases.Check(t, fmt.Sprint("127.0.0.1:", port), "web.shop.svc.cluster.local A => NOERROR | A 10.96.1.10")
	cases.Check(t, fmt.Sprint("[::1]:", port), "web.shop.svc.cluster.local A => REFUSED")
}

// The whole process is measured, so the loop, its system calls and its counters are too.
func TestUsualQueriesDoNotAllocate(t *testing.T) {
	upstream := testdns.Start(t, testdns.Zone("www.example.test. 3000 CNAME edge.test.", "edge.test. 3000 A 192.0.2.1", "edge.test. 3000 A 192.0.2.2"))
	f := testserver.StartFlags(t, testserver.Headless("h", 100)+testserver.ExternalName("out", "www.example.test"),
		"--upstream", upstream.Addr.String(), "--pods", "verified", "--pod-cidr", "10.244.0.0/16", "--ptr-allow", "10.244.0.0/16")
	conn, buf := f.Dial("udp").Conn, make([]byte, 2048)
	for _, question := range []string{
		"web.shop.svc.cluster.local A", "web.shop.svc.cluster.local AAAA", "example.com.shop.svc.cluster.local A", "example.com.cluster.local A",
		"_http._tcp.dual.shop.svc.cluster.local SRV", "db.shop.svc.cluster.local SRV", "db-0.db.shop.svc.cluster.local AAAA", "h.a.svc.cluster.local A",
		"10-244-1-24.db.shop.svc.cluster.local A", "chain.shop.svc.cluster.local A", "fd00--1.shop.pod.cluster.local AAAA", "cluster.local NS",
		"10.96.1.10 PTR", "10.244.1.21 PTR", "10.244.9.9 PTR", "fd00:10:96::12 PTR",
		"www.example.test A", "www.example.test AAAA", "nope.example.test A", "out.a.svc.cluster.local A",
	} {
		msg := testserver.Pack(t, testserver.EDNS(question, 1232))
		allocs := testmuster.Allocations(func() {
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
			msg := testserver.Pack(f, testserver.EDNS(question, 600))
			msg[0], msg[1], msg[random.IntN(len(msg))] = 0, 0, byte(random.Uint32())
			f.Add(msg)
		}
	}
	s := testserver.StartFlags(f, "", "--pods", "insecure", "--service-cidr", "10.96.0.0/12")
	fuzzResponses(f, s)
}

// FuzzDirectives has every stage that needs no upstream work on the query.
func FuzzDirectives(f *testing.F) {
	for _, question := range []string{
		"_http._tcp.web.shop.svc.cluster.local SRV", "a.b._zone.db.shop.svc.cluster.local AAAA", "chain.auto.test A", "db-in-shop.test SRV", "10-1.ip.test A", "a.meta.test TXT",
		"a.wild.zone.test MX", "a.moved.zone.test AAAA", "a.child.zone.test DS", "no.zone.test A", "a.lan.search.test A", "192.0.2.9 PTR", "web.shop.out.test A", "localhost ANY",
	} {
		query := testserver.EDNS(question, 600)
		f.Add(testserver.Pack(f, query))
		query.IsEdns0().SetDo()
		query.IsEdns0().Option = []dns.EDNS0{&dns.EDNS0_LOCAL{Code: 0xffee, Data: []byte("x")}, &dns.EDNS0_NSID{Code: dns.EDNS0NSID}}
		f.Add(testserver.Pack(f, query))
	}
	s := testserver.StartFlags(f, "")
	parsed, err := flags.Parse([]string{"-conf", "testdata/directives/Corefile", "--manifests", s.File, "--admin="}, func(string) (string, bool) { return "", false })
	if err != nil {
		f.Fatal(err)
	}
	c, err := parsed.Load()
	if err != nil || len(c.Warnings) > 0 {
		f.Fatalf("got %+v, %v", c, err)
	}
	s.Use(c)
	fuzzResponses(f, s)
}

func fuzzResponses(f *testing.F, s *testserver.FlagServer) {
	f.Fuzz(func(t *testing.T, msg []byte) {
		out, limit, panicked := s.RespondOverUDP(msg)
		if out == nil && limit == 0 {
			return // it is no query
		}
		if err := new(dns.Msg).Unpack(out); err != nil || len(out) > limit || panicked {
			t.Errorf("got %q: %v", out, err)
		}
	})
}

func TestAParkedRequestIsSmallAndHasNoGoroutine(t *testing.T) {
	const waiters = 2000
	f := testserver.StartFlags(t, "")
	f.UsePatiently("--upstream", testdns.Start(t, testdns.Silent).Addr.String())
	heap, goroutines := testmuster.LiveHeap(), runtime.NumGoroutine()
	for range waiters {
		if msg, _, _ := f.RespondOverUDP(testserver.Pack(t, cases.Query("example.test A"))); msg != nil {
			t.Fatalf("got %q before the upstream has answered", msg)
		}
	}
	if f.Parked() != waiters {
		t.Fatalf("%d requests wait", f.Parked())
	}
	if each, more := (testmuster.LiveHeap()-heap)/waiters, runtime.NumGoroutine()-goroutines; each > 2<<10 || more > waiters/10 {
		t.Errorf("each holds %d bytes, and there are %d more goroutines", each, more)
	}
}
