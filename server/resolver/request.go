package resolver

import (
	"net/netip"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"musterdns.io/muster/internal/policy"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server/traffic"
	"musterdns.io/muster/server/transport"
	"musterdns.io/muster/zone"
)

// Request is one query on its way to a reply. A copy of it can leave the receive loop.
type Request struct {
	wire.Query
	Remote netip.AddrPort
	TCP    bool
	// Length is that of the message, and Start is when it was received.
	Length int
	Start  time.Time
	// StatedSize is the Size that the client gave, before bufsize.
	StatedSize uint16
	// Scratch is for a stage to use until it returns or calls on. It keeps its memory from one request to the next.
	Scratch []byte
	// Message is the query as it came. It must not be kept, and after a wait it is nil without [Builder.KeepMessages].
	Message []byte

	rcode int // what parsing made of it
	now   time.Time
	// fetched holds what upstreams have said for this request so far. Not all
	// of it may be cached, so the next run could not find it again otherwise.
	fetched []fetch
	// pending is what the last of them is still waiting for, or a wait for the Pod watch.
	pending awaited
	// tapped is set once a Tap has received the request, which a wait for its view may come before.
	tapped bool
	// conn is nil unless the query came over a connection of its own, and stream is nil unless its reply has several messages.
	conn   *transport.Conn
	stream *stream

	// The rest belongs to the latest run.

	// Identity is the client as the zone knows it.
	Identity zone.Client
	// Source is what the reply is attributed to, and Err is why that gave no answer.
	Source *Source
	Err    error
	// Origin is what else the record of the query shows.
	Origin traffic.Origin
	// Timeout, unless it is zero, ends the request's waits so long after its Start.
	Timeout time.Duration
	// NoRecursion clears the RD flag in queries to upstreams.
	NoRecursion bool
	// WholeSets has subqueries leave nothing out, whatever the client can take.
	WholeSets bool

	block      *block      // the one that took the query
	policies   *policy.Set // nil if there are none
	subqueries int
	counters   [6]prometheus.Counter
	counted    int
	metadata   runMetadata
	// ownOptions stand in for the client's EDNS options if hasOwnOptions is set. They keep their memory as Scratch does.
	ownOptions    wire.Options
	hasOwnOptions bool
	lists         clientLists
	// audited are the names that an allow-list in Audit would have refused. They keep their memory too.
	audited []auditedName
}

// read starts a request from a message, and reports whether it gets a reply.
func (req *Request) read(msg []byte, client netip.AddrPort, tcp bool, now time.Time) (reply bool) {
	req.Remote = netip.AddrPortFrom(client.Addr().Unmap().WithZone(""), client.Port())
	req.TCP, req.Length, req.Start, req.now, req.fetched, req.pending = tcp, len(msg), now, now, req.fetched[:0], nil
	req.Client, req.Identity.Waited, req.Message, req.tapped = req.Remote.Addr(), false, msg, false
	req.rcode, reply = req.Parse(msg)
	req.StatedSize = req.Size
	return reply
}

// beginRun forgets the run before.
func (req *Request) beginRun(h *Handler) {
	req.Source, req.Err, req.Timeout, req.NoRecursion, req.WholeSets = core, nil, 0, false, false
	req.block, req.policies, req.subqueries, req.counted, req.hasOwnOptions = h.noBlock, nil, 0, 0, false
	req.Origin = traffic.Origin{}
	req.lists.found, req.lists.exist, req.audited = false, false, req.audited[:0]
	waited, notes := req.Identity.Waited, req.Identity.Notes
	req.Identity = zone.Client{}
	req.Identity.Addr, req.Identity.Waited, req.Identity.Notes = req.Client, waited, notes
}

// Limit returns the size of the largest reply that the client can take.
func (req *Request) Limit() int {
	if req.TCP {
		return wire.MaxMessage
	}
	return req.UDPLimit()
}

// Protocol returns udp or tcp.
func (req *Request) Protocol() string {
	if req.TCP {
		return "tcp"
	}
	return "udp"
}

// deadline returns when the request's waits end, or zero.
func (req *Request) deadline() time.Time {
	if req.Timeout == 0 {
		return time.Time{}
	}
	return req.Start.Add(req.Timeout)
}

// Count has a counter count the request once, if this run is its last.
func (req *Request) Count(c prometheus.Counter) {
	if req.counted < len(req.counters) && !slices.Contains(req.counters[:req.counted], c) {
		req.counters[req.counted] = c
		req.counted++
	}
}

// Uncount takes a [Request.Count] back.
func (req *Request) Uncount(c prometheus.Counter) {
	req.counted = len(slices.DeleteFunc(req.counters[:req.counted], func(noted prometheus.Counter) bool { return noted == c }))
}

// Note adds a step to the trace that muster explain shows. For any other request, step is not called.
func (req *Request) Note(step func() string) {
	if req.traced() {
		*req.Identity.Notes = append(*req.Identity.Notes, step())
	}
}

func (req *Request) traced() bool { return req.Identity.Notes != nil }
