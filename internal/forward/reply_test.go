package forward

import (
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/wire"
)

// CVE-2023-28452, over both transports.
func TestBadRepliesAreIgnored(t *testing.T) {
	changed := func(q *testdns.Query, change func(*dns.Msg)) []byte {
		m := q.Reply(dns.RcodeSuccess, www+" 60 A 203.0.113.1", www+" 60 A 203.0.113.2")
		m.Extra = nil
		change(m)
		return testdns.Pack(m)
	}
	u := testdns.Start(t, func(q *testdns.Query) *dns.Msg {
		whole := changed(q, func(*dns.Msg) {})
		badName := slices.Clone(whole)
		badName[len(whole)-16] = 0x80
		if q.Proto == "udp" {
			q.Write(nil)
			q.Write(whole[:5])
		}
		for _, bad := range [][]byte{
			badName,
			changed(q, func(m *dns.Msg) { m.Id++ }),
			changed(q, func(m *dns.Msg) { m.Response = false }),
			changed(q, func(m *dns.Msg) { m.Opcode = dns.OpcodeNotify }),
			changed(q, func(m *dns.Msg) { m.Question = nil }),
			changed(q, func(m *dns.Msg) { m.Question[0].Name = "xxx.example.test." }),
			changed(q, func(m *dns.Msg) { m.Question[0].Qtype = dns.TypeAAAA }),
			changed(q, func(m *dns.Msg) { m.Question[0].Qclass = dns.ClassCHAOS }),
		} {
			q.Write(bad)
		}
		return one(q)
	})
	for _, tcp := range []bool{false, true} {
		r, spec := newRig(t, Options{}), ordered(u)
		spec.ForceTCP, spec.MaxAttempts = tcp, 1
		r.group(spec, nil).expect(www, "NOERROR 192.0.2.1")
		if n := r.metric("muster_forward_ignored_replies_total"); n < 8 {
			t.Errorf("%v ignored", n)
		}
	}
}

// CVE-2019-19794.
func TestIDsAndPortsAreRandom(t *testing.T) {
	const socketQueries, socketLife = 32, 100 * time.Millisecond // as the manual says
	r, g, u := simple(t, one, nil)
	for range 999 {
		g.ask(www)
	}
	time.Sleep(socketLife)
	g.ask(www)
	idSteps, portSteps, queries, run := map[uint16]bool{}, map[uint16]bool{}, u.Queries(), 1
	for i, q := range queries[1:] {
		idSteps[q.Id-queries[i].Id] = true
		if run++; q.From != queries[i].From {
			portSteps[q.From.Port()-queries[i].From.Port()], run = true, 1
		}
		if run > socketQueries {
			t.Fatalf("%d queries came from one port", run)
		}
	}
	equal(t, "queries from the last port, after a pause", run, 1)
	if len(idSteps) < 900 || len(portSteps) < 900/socketQueries {
		t.Errorf("in 1,000 queries, ids took %d different steps and ports %d", len(idSteps), len(portSteps))
	}
	eventually(t, "the sockets are closed", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.datagrams.open == 0
	})
	if first, second := newRig(t, Options{}), newRig(t, Options{}); first.ids.Uint64() == second.ids.Uint64() {
		t.Error("every start has the same ids")
	}
}

func TestASocketThatWaitsForAReplyTakesNoQueryPastItsLife(t *testing.T) {
	_, g, u := simple(t, silentButAlive, nil)
	g.start(www, pod)
	eventually(t, "the first query has arrived", func() bool { return u.Count() == 1 })
	time.Sleep(socketLife)
	g.ask("alive.test.")
	if queries := u.Queries(); queries[0].From == queries[1].From {
		t.Errorf("both came from %v", queries[0].From)
	}
}

// coredns#4684, coredns#6370.
func TestLargeRepliesArriveWhole(t *testing.T) {
	records := testdns.Addresses(www, 60, 400)
	overUDP := func(send func(q *testdns.Query, whole []byte)) testdns.Handler {
		return func(q *testdns.Query) *dns.Msg {
			if q.Proto != "udp" {
				return q.Reply(dns.RcodeSuccess, records...)
			}
			send(q, testdns.Pack(q.Reply(dns.RcodeSuccess, records...)))
			return nil
		}
	}
	for name, handler := range map[string]testdns.Handler{
		"truncated":           testdns.Zone(records...),
		"oversized":           overUDP(func(q *testdns.Query, whole []byte) { q.Write(whole) }),
		"cut within a record": overUDP(func(q *testdns.Query, whole []byte) { whole[2] |= wire.FlagTC >> 8; q.Write(whole[:509]) }),
		"a header with TC":    overUDP(func(q *testdns.Query, whole []byte) { whole[2] |= wire.FlagTC >> 8; q.Write(whole[:wire.HeaderLen]) }),
		"cut without TC":      overUDP(func(q *testdns.Query, whole []byte) { q.Write(whole[:512]) }),
		"cut between records": overUDP(func(q *testdns.Query, whole []byte) { q.Write(whole[:wire.HeaderLen+len(www)+5+16*20]) }),
	} {
		_, g, _ := simple(t, handler, caching())
		for _, cached := range []bool{false, true} {
			result := g.ask(www)
			equal(t, name, len(render(t, www, result).Answer), len(records))
			equal(t, "cached", result.Cached, cached)
		}
	}
}

func TestExtendedCodeBecomesServFail(t *testing.T) {
	r, g, _ := simple(t, func(q *testdns.Query) *dns.Msg {
		q.SetEdns0(1232, false) // so that the reply has the code, however it was asked
		q.Extra = q.Extra[:1]
		return q.Reply(dns.RcodeBadVers)
	}, caching())
	equal(t, "unusable", errors.Is(g.expect(www, "SERVFAIL").Err, errUnusable), true)
	equal(t, "drops", r.metric("coredns_cache_drops_total"), 1)
}

func TestTransfersAreRefused(t *testing.T) {
	_, g, _ := simple(t, one, nil)
	equal(t, "error", g.resolve(question(www, dns.TypeAXFR)).Err, errTransfer)
}

// No known packet panics, so this makes one.
func TestPanicFailsOneLookup(t *testing.T) {
	var panics atomic.Int32
	r, u := newRig(t, Options{OnPanic: func() { panics.Add(1) }}), testdns.Start(t, one)
	r.parseReply = func(question string, msg []byte) (*reply, error) {
		if strings.HasPrefix(question, "\x04bomb") {
			panic("a bug")
		}
		return parseReply(question, msg)
	}
	g := r.group(ordered(u), caching())
	equal(t, "panicked", errors.Is(g.expect("bomb.test.", "SERVFAIL").Err, errPanic), true)
	g.expect(www, "NOERROR 192.0.2.1")
	equal(t, "reported", panics.Load(), 1)
	equal(t, "counted", r.metric("muster_forward_panics_total"), 1)
	r.awaitLog("recovered from a panic")
}
