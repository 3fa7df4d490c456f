package resolver

import (
	"context"
	"errors"
	"runtime/debug"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server/transport"
)

// AcceptTransfers lets AXFR and IXFR reach the block's stages, one of which must answer them all.
func (b *Builder) AcceptTransfers() {
	b.transfers = true
	b.KeepMessages()
}

// StreamFunc sends all but the last message of a reply, and returns that one, or else why there is none. It runs in a goroutine of its own.
// Send takes the answers of one message, and waits for the client. Ctx ends when the server closes.
type StreamFunc func(ctx context.Context, send func(ctx context.Context, answers []wire.Record) error) (last *Response, err error)

// stream is a reply of several messages, such as a zone transfer. The request waits while they are
// sent. Its next run gives the last one, so the request is logged and counted as any other is.
type stream struct {
	resolver *Resolver
	conn     *transport.Conn
	query    wire.Query
	write    StreamFunc

	last *Response
	err  error
}

// CanStream reports whether the request has a connection that takes several messages.
func (q *Question) CanStream() bool { return q.Request.conn != nil }

// Traced reports whether the request is only explained.
func (q *Question) Traced() bool { return q.Request.traced() }

// Stream has the request wait while write runs. The stage bounds the number of those.
func (q *Question) Stream(write StreamFunc) Result {
	req := q.Request
	req.stream = &stream{resolver: q.block.handler.resolver, conn: req.conn, query: req.Query, write: write}
	req.pending = req.stream
	return Waiting
}

// Streamed returns what the request's [StreamFunc] has returned. Before that has run, both are nil.
func (q *Question) Streamed() (last *Response, err error) {
	if s := q.Request.stream; s != nil {
		return s.last, s.err
	}
	return nil, nil
}

var (
	errStreamPanicked = errors.New("an internal error ended the reply")
	errRecordTooLarge = errors.New("a record is too large for a message")
)

// wait outlasts its caller's context: the cancel directive is about upstreams.
func (s *stream) wait(context.Context) {
	defer func() {
		if cause := recover(); cause != nil {
			s.resolver.report.Panicked(cause, debug.Stack())
			s.err = errStreamPanicked
		}
	}()
	room := spares.Get().(*spare)
	defer spares.Put(room)
	s.last, s.err = s.write(s.resolver.ctx, func(ctx context.Context, answers []wire.Record) error {
		reply := &room.reply
		reply.Reset(room.buf[:], &s.query, wire.MaxMessage)
		reply.Rcode, reply.AA = dns.RcodeSuccess, true
		if err := reply.AddSections(&wire.Sections{wire.Answer: answers}, wire.Name(s.query.Name()), wire.Asked, false); err != nil {
			return err
		}
		if reply.Truncated() {
			return errRecordTooLarge
		}
		return s.conn.Send(ctx, reply.Finish())
	})
}
