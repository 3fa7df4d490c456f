// Package load sends DNS queries to a server under test, and checks what comes back.
//
// It sends only to the address that it is given, and refuses one that is not IPv4 loopback. A wrong
// answer is an error, never a figure. A Workload is read-only, and may be shared.
package load

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"
)

// ednsSize is the reply size that every query offers.
const ednsSize = 1232

// Query is a question and its right answer.
type Query struct {
	Name  string
	Type  uint16
	Rcode int
	// Answers are the records' data as a zone file writes it, in any order.
	Answers []string
	// Alias, if given, is the target of a CNAME that comes first, and owns the Answers.
	Alias string
	// Truncated means that the answer cannot fit, so that any part of Answers will do. They must be sorted.
	Truncated bool
	// EDNSOptional is for a server that has no EDNS.
	EDNSOptional bool
	// From is the loopback address to send from. Only Saturate and Verify heed it, and it must be given for
	// all of a workload's queries or for none.
	From netip.Addr
}

func (q Query) String() string { return q.Name + " " + dns.Type(q.Type).String() }

// Denied returns the same question, for a client to which the name does not exist.
func (q Query) Denied() Query {
	q.Rcode, q.Answers = dns.RcodeNameError, nil
	return q
}

func (q Query) pack() ([]byte, error) {
	packet, err := new(dns.Msg).SetQuestion(q.Name, q.Type).SetEdns0(ednsSize, false).Pack()
	if err != nil {
		return nil, fmt.Errorf("%v: %w", q, err)
	}
	return packet, nil
}

// Check returns an error unless reply is the whole and right answer. It leaves out what servers are
// free to choose: order, TTLs, an SRV's priority and weight, and the other sections.
func (q Query) Check(reply []byte) error {
	if err := q.check(reply); err != nil {
		return fmt.Errorf("wrong answer to %v: %w", q, err)
	}
	return nil
}

func (q Query) check(reply []byte) error {
	var m dns.Msg
	if err := m.Unpack(reply); err != nil {
		return err
	}
	switch {
	case !m.Response:
		return errors.New("it is not a reply")
	case m.Rcode != q.Rcode:
		return rcodeError{m.Rcode, q.Rcode}
	case !slices.Equal(m.Question, []dns.Question{{Name: q.Name, Qtype: q.Type, Qclass: dns.ClassINET}}):
		return fmt.Errorf("it answers %v", m.Question)
	case m.Truncated != q.Truncated:
		return fmt.Errorf("its TC bit is %t", m.Truncated)
	case m.IsEdns0() == nil && !q.EDNSOptional:
		return errors.New("it lacks EDNS")
	}
	owner, records := q.Name, m.Answer
	if q.Alias != "" {
		if len(records) == 0 {
			return errors.New("it lacks the CNAME")
		}
		if cname, ok := records[0].(*dns.CNAME); !ok || !strings.EqualFold(cname.Hdr.Name, q.Name) || !strings.EqualFold(cname.Target, q.Alias) {
			return fmt.Errorf("it begins with %q", records[0])
		}
		owner, records = q.Alias, records[1:]
	}
	var got []string
	for _, rr := range records {
		header := rr.Header()
		if header.Rrtype != q.Type || !strings.EqualFold(header.Name, owner) {
			return fmt.Errorf("it holds %q", rr)
		}
		got = append(got, strings.TrimPrefix(rr.String(), header.String()))
	}
	if q.Truncated {
		for _, data := range got {
			if _, found := slices.BinarySearch(q.Answers, data); !found {
				return fmt.Errorf("it holds %q", data)
			}
		}
		return nil
	}
	if got, want := q.essence(got), q.essence(q.Answers); !slices.Equal(got, want) {
		return fmt.Errorf("got %q instead of %q", got, want)
	}
	return nil
}

func (q Query) essence(answers []string) []string {
	essence := make([]string, len(answers))
	for i, data := range answers {
		fields := strings.Fields(strings.ToLower(data))
		if q.Type == dns.TypeSRV && len(fields) == 4 {
			fields = fields[2:]
		}
		essence[i] = strings.Join(fields, " ")
	}
	slices.Sort(essence)
	return essence
}

// Workload is a list of queries, encoded ahead of time. A generator goes round and round it.
type Workload struct {
	queries []Query
	packets [][]byte
	// sources has each query's From, if they have one, and rcodes its code. Both are apart from
	// queries, to be quick to read.
	sources [][4]byte
	rcodes  []byte
	// echoed means that a reply should be the query itself.
	echoed bool
	// first is where Saturate, Offer and Trickle begin.
	first int
	// newSockets has Offer use each socket once.
	newSockets bool
	// upstream is nil unless the server must forward every query there.
	upstream *Upstream
}

// After returns the workload for a load that goes on where one of so many queries stopped.
func (w Workload) After(sent int) Workload {
	w.first += sent
	return w
}

// FromNewSockets returns the same queries, which Offer then sends as pods do: each from a socket of its own.
func (w Workload) FromNewSockets() Workload {
	w.newSockets = true
	return w
}

// NewWorkload encodes the queries.
func NewWorkload(queries []Query) (Workload, error) {
	if len(queries) == 0 {
		return Workload{}, errors.New("a workload needs a query")
	}
	w := Workload{queries: queries, packets: make([][]byte, len(queries))}
	for i, q := range queries {
		var err error
		if w.packets[i], err = q.pack(); err != nil {
			return Workload{}, err
		}
		w.rcodes = append(w.rcodes, byte(q.Rcode))
		if q.From.IsValid() || queries[0].From.IsValid() {
			if !q.From.Is4() || !q.From.IsLoopback() || len(w.sources) != i {
				return Workload{}, fmt.Errorf("%v: if one query has a source, all need one that is IPv4 loopback", q)
			}
			w.sources = append(w.sources, q.From.As4())
		}
	}
	return w, nil
}

// Echoed returns the same queries, for a server that only sends them back.
func (w Workload) Echoed() Workload {
	w.echoed = true
	return w
}

// rightCode is the check that is cheap enough for every reply, which must hold a header.
func (w Workload) rightCode(i int, reply []byte) bool {
	return w.echoed || reply[3]&0x0f == w.rcodes[i]
}

// check checks the reply to query number i, apart from its id.
func (w Workload) check(i int, reply []byte) error {
	if !w.echoed {
		return w.queries[i].Check(reply)
	}
	if len(reply) < 2 || !slices.Equal(reply[2:], w.packets[i][2:]) {
		return fmt.Errorf("the echo of %v differs from it", w.queries[i])
	}
	return nil
}

func requireLoopback(server netip.AddrPort) error {
	if !server.Addr().Is4() || !server.Addr().IsLoopback() {
		return fmt.Errorf("refusing to send load to %v, which is not IPv4 loopback", server)
	}
	return nil
}
