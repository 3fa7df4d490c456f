// Package dnstap is the directive that sends queries and replies to collectors, as dnstap events over Frame Streams.
//
// Whoever sees a message encodes its event, and copies that into a bounded queue, or else drops it. Only a sink's own goroutines touch
// a collector, so none can hold up a query. A sink outlives a reload that keeps its Socket.
package dnstap

import (
	"cmp"
	"context"
	"net/netip"
	"time"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/forward"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server/resolver"
)

// tap makes the events of one block on one address.
type tap struct {
	outputs     []output
	local       netip.Addr
	hasMetadata bool
}

// output is a Line at work.
type output struct {
	*Line
	sink *sink
	head []byte
}

// Install has a block that has the directive send its events.
func Install(b *resolver.Builder) error {
	lines, ok := config.Find[Lines](b.Block)
	if !ok {
		return nil
	}
	t := &tap{local: b.Address.Addr, hasMetadata: b.Metadata != nil}
	t.outputs = resolver.Shared(b, &lines[0], func() []output { return open(b, lines) })
	b.KeepMessages()
	b.SetTap(t)
	b.AddObserver(t.answered)
	return nil
}

func open(b *resolver.Builder, lines Lines) (outputs []output) {
	for i := range lines {
		l := &lines[i]
		s := resolver.Kept(b, l.Socket, func() (*sink, func()) {
			s := newSink(b, l.Socket)
			return s, s.close
		})
		b.Go(func(context.Context) { s.start() })
		outputs = append(outputs, output{l, s, appendHead(nil, l.Identity, cmp.Or(l.Version, "Muster-"+b.Version))})
	}
	return outputs
}

// send allocates nothing for a message of a usual size.
func (o *output) send(e *event, extra []byte) {
	var room [1536]byte
	o.sink.add(e.appendFrame(room[:0], o.head, extra, o.Full))
}

// Received makes it a [resolver.Tap].
func (t *tap) Received(req *resolver.Request) {
	t.sendOfClient(req, &event{kind: clientQuery, tcp: req.TCP, initiator: req.Remote, asked: req.Start, msg: req.Message})
}

func (t *tap) answered(req *resolver.Request, _ *wire.Reply, msg []byte) {
	if msg != nil {
		t.sendOfClient(req, &event{kind: clientResponse, tcp: req.TCP, initiator: req.Remote, asked: req.Start, answered: time.Now(), msg: msg})
	}
}

func (t *tap) sendOfClient(req *resolver.Request, e *event) {
	for i := range t.outputs {
		o := &t.outputs[i]
		if !o.sink.wanted() {
			continue
		}
		var room [256]byte
		extra := room[:0]
		for j := range o.Extra {
			extra = o.Extra[j].AppendOfQuery(append(extra, o.Extra[j].Text...), req, t.local)
		}
		o.send(e, extra)
	}
}

// Forwarding makes it a [resolver.Tap].
func (t *tap) Forwarding(req *resolver.Request) forward.Tap {
	extras := make([][][]byte, len(t.outputs))
	for i := range t.outputs {
		extras[i] = t.splitExtra(&t.outputs[i], req)
	}
	return func(m forward.TappedMessage) {
		e := event{kind: forwarderQuery, tcp: m.TCP, initiator: m.Local, responder: m.Upstream, asked: m.Sent, msg: m.Msg}
		if m.IsReply {
			e.kind, e.answered = forwarderResponse, time.Now()
		}
		for i := range t.outputs {
			if o := &t.outputs[i]; o.sink.wanted() {
				var room [256]byte
				extra := append(room[:0], extras[i][0]...)
				for _, rest := range extras[i][1:] {
					extra = append(m.Upstream.AppendTo(extra), rest...)
				}
				o.send(&e, extra)
			}
		}
	}
}

// splitExtra returns the texts that stand before, between and after the places of the upstream's address, which each attempt has anew.
func (t *tap) splitExtra(o *output, req *resolver.Request) (texts [][]byte) {
	var text []byte
	for i := range o.Extra {
		part := &o.Extra[i]
		text = append(text, part.Text...)
		if part.Label.Kind == config.ForwardUpstream && t.hasMetadata {
			texts, text = append(texts, text), nil
		} else {
			text = part.AppendOfQuery(text, req, t.local)
		}
	}
	return append(texts, text)
}
