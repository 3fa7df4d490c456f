package conformance

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/miekg/dns"
)

func (s *suite) planEDNS() {
	s.webCheck("wire/edns/absent", "A query without OPT gets none back (RFC 6891 7)", func(t *checkRun, ask func() *dns.Msg, right func(reply) bool) {
		t.expect(exchanged("the address, and no OPT", ask(), func(r reply) bool { return right(r) && r.IsEdns0() == nil }))
	})
	s.webCheck("wire/edns/present", "A query with OPT gets one back, with its DO bit (RFC 6891 7, RFC 3225 3)", func(t *checkRun, ask func() *dns.Msg, right func(reply) bool) {
		for _, do := range []bool{false, true} {
			t.expect(exchanged(fmt.Sprintf("the address, and OPT version 0 with DO %t", do), ask().SetEdns0(usualSize, do), func(r reply) bool {
				opt := r.IsEdns0()
				// With DO, a signing server adds signatures.
				return (right(r) || do && len(r.Answer) > 1) && opt != nil && opt.Version() == 0 && opt.Do() == do
			}))
		}
	})
	s.webCheck("wire/edns/version", "An unknown EDNS version gets BADVERS (RFC 6891 6.1.3)", func(t *checkRun, ask func() *dns.Msg, _ func(reply) bool) {
		q := ask().SetEdns0(usualSize, false)
		q.IsEdns0().SetVersion(1)
		t.expect(exchanged("BADVERS, with OPT version 0", q, func(r reply) bool {
			return r.Rcode == dns.RcodeBadVers && r.IsEdns0() != nil && r.IsEdns0().Version() == 0
		}))
	})
	s.webCheck("wire/edns/unknown-option", "An unknown option is ignored (RFC 6891 6.1.2)", func(t *checkRun, ask func() *dns.Msg, right func(reply) bool) {
		const unassigned = 100 // the code that RFC 8906 tests with
		q := ask().SetEdns0(usualSize, false)
		q.IsEdns0().Option = []dns.EDNS0{&dns.EDNS0_LOCAL{Code: unassigned, Data: []byte("?")}}
		t.expect(exchanged("the address, and OPT without the option", q, func(r reply) bool {
			return right(r) && r.IsEdns0() != nil &&
				!slices.ContainsFunc(r.IsEdns0().Option, func(o dns.EDNS0) bool { return o.Option() == unassigned })
		}))
	})
}

func (s *suite) planSizes() {
	f := s.cluster.primary()
	large, peers := s.shared.large, s.shared.peers[f]
	all := texts(large.addresses(f))
	cutTo := func(q *dns.Msg, limit int) func(*checkRun) {
		return func(t *checkRun) {
			t.given(s.caughtUp())
			t.expect(exchanged(fmt.Sprintf("TC, at most %d bytes, and only the Service's addresses", limit), q, func(r reply) bool {
				return r.Rcode == dns.RcodeSuccess && r.Truncated && len(r.raw) <= limit &&
					!slices.ContainsFunc(r.Answer, func(rr dns.RR) bool { return !slices.Contains(all, data(rr)) })
			}).onlyOver(udp))
		}
	}
	s.check("wire/size/plain", "Without EDNS, a large answer is cut to 512 bytes and marked (RFC 1035 4.2.1)",
		cutTo(query(large.name(), f.qtype()), dns.MinMsgSize), large)
	s.check("wire/size/edns", "With EDNS, a large answer is cut to the client's size and marked (RFC 6891 7)",
		cutTo(query(large.name(), f.qtype()).SetEdns0(usualSize, false), usualSize), large)
	s.check("wire/size/tiny", "A size below 512 is read as 512 (RFC 6891 6.2.3)", func(t *checkRun) {
		t.given(peers.resolves(f))
		t.expect(exchanged("every address, and no TC", query(peers.name(), f.qtype()).SetEdns0(100, false), func(r reply) bool {
			return !r.Truncated && holdsExactly(r.Msg, peers.name(), f.qtype(), texts(peers.addresses(f)))
		}).onlyOver(udp))
	}, peers)
	s.check("wire/size/tcp", "Over TCP, a large answer is whole", func(t *checkRun) {
		t.expect(exchanged(fmt.Sprint("all ", len(all), " addresses, and no TC"), query(large.name(), f.qtype()), func(r reply) bool {
			return !r.Truncated && holdsExactly(r.Msg, large.name(), f.qtype(), all)
		}).onlyOver(tcp))
	}, large)
}

// grace is how long a reply that should not come is waited for, once a later one has come.
const grace = 250 * time.Millisecond

func (s *suite) planOddMessages() {
	s.webCheck("wire/odd/opcode", "An unknown opcode gets NOTIMP (RFC 1035 4.1.1)", func(t *checkRun, ask func() *dns.Msg, _ func(reply) bool) {
		q := ask()
		q.Opcode = 15
		t.expect(exchanged("NOTIMP", q, func(r reply) bool { return r.Rcode == dns.RcodeNotImplemented }))
	})
	s.webCheck("wire/odd/two-questions", "Two questions get FORMERR (RFC 9619 4)", func(t *checkRun, ask func() *dns.Msg, _ func(reply) bool) {
		q := ask()
		q.Question = append(q.Question, q.Question[0])
		t.expect(exchanged("FORMERR when asked twice in one message", q, func(r reply) bool { return r.Rcode == dns.RcodeFormatError }))
	})
	s.webCheck("wire/odd/response", "A response is not answered", func(t *checkRun, ask func() *dns.Msg, right func(reply) bool) {
		q := ask()
		q.Response = true
		t.expect(survives("no reply to a message with QR", q, func(whole []byte) []byte { return whole }, ask(), right,
			func(reply) bool { return false }))
	})
	s.webCheck("wire/odd/cut-short", "A query that ends inside its name gets FORMERR or nothing", func(t *checkRun, ask func() *dns.Msg, right func(reply) bool) {
		t.expect(survives("FORMERR or no reply to half a query", ask(), func(whole []byte) []byte { return whole[:headerSize+4] }, ask(), right,
			func(r reply) bool { return r.Rcode == dns.RcodeFormatError }))
	})
}

// survives sends a bad message and then a good one. The good one must be answered rightly, and a
// reply to the bad one must be allowed.
func survives(want string, bad *dns.Msg, spoil func([]byte) []byte, good *dns.Msg, right, allowed func(reply) bool) expectation {
	bad.Id = good.Id + 1
	talk := func(c *conn) error {
		if err := c.send(spoil(pack(bad))); err != nil {
			return err
		}
		r, err := c.exchange(pack(good))
		for answered := false; ; r, err = c.receive() {
			switch {
			case answered && errors.Is(err, os.ErrDeadlineExceeded):
				return nil
			case err != nil:
				return err
			case r.Id != good.Id && !allowed(r):
				return wrong("%s", r.describe())
			case r.Id == good.Id && !right(r):
				return wrong("for the next query, %s", r.describe())
			case r.Id == good.Id && !answered:
				answered = true
				if err := c.SetReadDeadline(time.Now().Add(grace)); err != nil {
					return err
				}
			}
		}
	}
	return conversation(want+", and an answer to the next query", udp, talk)
}

func conversation(want string, only network, talk func(*conn) error) expectation {
	return expectation{want: want, only: only, try: func(ctx context.Context, l link) error { return l.converse(ctx, talk) }}
}

// pack encodes a query of the suite's own making, whose name Validate has bounded.
func pack(q *dns.Msg) []byte {
	packet, err := q.Pack()
	if err != nil {
		panic(err)
	}
	return packet
}

func (s *suite) planStreams() {
	s.webCheck("wire/tcp/pipelined", "Queries sent together on one connection are all answered (RFC 7766 6.2.1.1)", func(t *checkRun, ask func() *dns.Msg, right func(reply) bool) {
		const queries = 20
		t.expect(conversation(fmt.Sprint("answers to ", queries, " queries, in any order"), tcp, func(c *conn) error {
			var stream []byte
			waiting := map[uint16]bool{}
			for id := range uint16(queries) {
				q := ask()
				q.Id, waiting[id] = id, true
				stream = append(stream, c.frame(pack(q))...)
			}
			if _, err := c.Write(stream); err != nil {
				return err
			}
			for len(waiting) > 0 {
				r, err := c.receive()
				if err != nil {
					return fmt.Errorf("%d are missing: %w", len(waiting), err)
				}
				if !waiting[r.Id] || !right(r) {
					return wrong("with the ID %d, %s", r.Id, r.describe())
				}
				delete(waiting, r.Id)
			}
			return nil
		}))
	})
	s.webCheck("wire/tcp/in-pieces", "A query that arrives in pieces is answered (RFC 7766 8)", func(t *checkRun, ask func() *dns.Msg, right func(reply) bool) {
		t.expect(conversation("an answer to a query split inside its length and inside its header", tcp, func(c *conn) error {
			stream := c.frame(pack(ask()))
			for _, piece := range [][]byte{stream[:1], stream[1:8], stream[8:]} {
				if _, err := c.Write(piece); err != nil {
					return err
				}
				time.Sleep(50 * time.Millisecond)
			}
			r, err := c.receive()
			if err == nil && !right(r) {
				return wrong("%s", r.describe())
			}
			return err
		}))
	})
}
