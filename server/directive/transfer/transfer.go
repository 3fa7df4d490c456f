// Package transfer is the directive that lets secondaries copy the zones of kubernetes, k8s_external and file (RFC 5936).
//
// A transfer has a goroutine of its own, and holds one message at a time. IXFR gives the whole zone unless the secondary is current (RFC 1995 section 4).
package transfer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/miekg/dns"
	"github.com/prometheus/client_golang/prometheus"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server/directive/external"
	"musterdns.io/muster/server/directive/file"
	"musterdns.io/muster/server/resolver"
	"musterdns.io/muster/zone"
)

type stage struct {
	rules Rules
	// A block may lack any of these.
	cluster  *zone.Authority
	external *zone.External
	files    []file.OpenZone

	slots                                    *slots
	log                                      *slog.Logger
	complete, current, refused, busy, failed prometheus.Counter
}

// Install adds the stage to a block that has the directive.
func Install(b *resolver.Builder) error {
	rules, ok := config.Find[Rules](b.Block)
	if !ok {
		return nil
	}
	files, err := file.Open(b)
	if err != nil {
		return err
	}
	x, _ := config.Find[*external.Settings](b.Block)
	count := b.Counters("muster_transfers_total", "Requests for a zone transfer.", "server", "result").MustCurryWith(prometheus.Labels{"server": b.Label}).WithLabelValues
	b.AcceptTransfers()
	b.AddYieldingStage(&stage{
		rules: rules, cluster: b.Authority, external: (*zone.External)(x), files: files, log: b.Log,
		slots:    resolver.Kept(b, slotsKey{}, func() (*slots, func()) { return new(slots), nil }),
		complete: count("complete"), current: count("current"), refused: count("refused"), busy: count("busy"), failed: count("failed"),
	})
	resolver.Shared(b, &rules[0], func() struct{} {
		if a := b.Authority; a != nil {
			b.Go(func(context.Context) { a.Zone.AdvanceSerial() })
		}
		startNotifying(b, rules, files)
		return struct{}{}
	})
	return nil
}

var (
	source = resolver.NewSource("transfer", resolver.Unedited)

	explainBusy = wire.NewExplanation(dns.ExtendedErrorCodeOther, "too many transfers are under way")
)

// Answer takes every AXFR and IXFR.
func (s *stage) Answer(q *resolver.Question) resolver.Result {
	if q.Type != dns.TypeAXFR && q.Type != dns.TypeIXFR {
		return resolver.Passed
	}
	q.Attribute(source)
	req := q.Request
	switch last, err := q.Streamed(); {
	case err != nil:
		return s.fail(q, err)
	case last != nil:
		req.Count(s.complete)
		return q.Respond(last)
	}

	switch rule := s.rules.find(q.Name); {
	case !q.CanStream() && !q.Traced():
		return s.refuse(q, "a transfer needs TCP")
	case q.Type != req.Type || q.Class != dns.ClassINET || string(q.Name) != string(req.Name()):
		return s.refuse(q, "a transfer is only for the class IN, and is not rewritten")
	case rule == nil || !rule.allows(req.Client):
		return s.refuse(q, "no transfer directive lists this client for this zone")
	}
	found, err := s.find(q)
	switch {
	case errors.Is(err, zone.ErrUnidentified) && !req.Identity.Waited:
		return q.FromZone(s, source, zone.PodPending, 0)
	case err != nil:
		return s.fail(q, err)
	case found == nil:
		return s.refuse(q, "the name is not the apex of a zone of this block")
	}
	return s.start(q, found)
}

// contents is a zone that is ready to be sent.
type contents struct {
	soa wire.Record
	// walk emits the records between the two SOAs.
	walk func(ctx context.Context, emit func(wire.Record) error) error
}

// find returns the zone whose apex the name is, or nil. It looks in the order in which a query does.
func (s *stage) find(q *resolver.Question) (*contents, error) {
	apex := wire.Name(q.Name)
	var t *zone.Transfer
	if s.external != nil {
		t = s.cluster.NewTransfer(s.external, q.Request.Identity, apex)
	}
	if t == nil && s.cluster != nil {
		t = s.cluster.NewTransfer(nil, q.Request.Identity, apex)
	}
	if t != nil {
		return &contents{t.SOA, t.Walk}, t.Check()
	}
	at := slices.IndexFunc(s.files, func(z file.OpenZone) bool { return z.Origin == apex })
	if at < 0 {
		return nil, nil
	}
	read, err := s.files[at].Contents()
	if err != nil {
		return nil, err
	}
	return &contents{read.SOA(), read.Walk}, nil
}

func (s *stage) start(q *resolver.Question, c *contents) resolver.Result {
	req, soa := q.Request, &resolver.Response{Sections: wire.Sections{wire.Answer: {c.soa}}, AA: true}
	if q.Traced() {
		req.Note(func() string { return "over TCP the whole zone would follow this SOA" })
		return q.Respond(soa)
	}
	if q.Type == dns.TypeIXFR {
		serial, err := serialOf(req.Message)
		if err != nil {
			return s.fail(q, err)
		}
		// A higher serial may be another replica's, so only an equal one proves anything. As in CoreDNS, zero asks for all.
		if serial == c.soa.Serial() && serial != 0 {
			req.Count(s.current)
			return q.Respond(soa)
		}
	}
	client := req.Client
	if !s.slots.take(client) {
		req.Count(s.busy)
		q.Reply.Fail(dns.RcodeRefused)
		q.Reply.Explain(explainBusy)
		return resolver.Answered
	}
	return q.Stream(func(ctx context.Context, send sendFunc) (*resolver.Response, error) {
		defer s.slots.release(client)
		log := s.log.With("zone", c.soa.Owner.String(), "client", client.String(), "serial", c.soa.Serial())
		records, err := c.write(ctx, send)
		if err != nil {
			log.Warn("a zone transfer has failed", "error", err)
			return nil, fmt.Errorf("the transfer was cut short: %w", err)
		}
		log.Info("transferred a zone", "records", records)
		return soa, nil
	})
}

var errNoSerial = errors.New("the IXFR query has no SOA in its authority section")

// serialOf returns the serial that the sender of an IXFR query has.
func serialOf(query []byte) (uint32, error) {
	if m, err := wire.Unpack(query); err == nil && len(m.Ns) == 1 {
		if soa, ok := m.Ns[0].(*dns.SOA); ok {
			return soa.Serial, nil
		}
	}
	return 0, errNoSerial
}

func (s *stage) refuse(q *resolver.Question, reason string) resolver.Result {
	q.Request.Count(s.refused)
	q.Request.Note(func() string { return reason })
	q.Reply.Fail(dns.RcodeRefused)
	q.Reply.Explain(wire.NewExplanation(dns.ExtendedErrorCodeProhibited, reason))
	return resolver.Answered
}

func (s *stage) fail(q *resolver.Question, err error) resolver.Result {
	q.Request.Count(s.failed)
	return q.Fail(err)
}
