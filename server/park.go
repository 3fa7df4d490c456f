package server

import (
	"context"
	"sync"

	"musterdns.io/muster/internal/wire"
)

// maxParked bounds the requests that are out of their loop. The forwarder's own
// bound on waiters is lower; the rest are replies that clients are slow to take.
const maxParked = 4096

// buffers holds room for one reply, with TCP's length before it.
var buffers = sync.Pool{New: func() any { return new([2 + wire.MaxMessage]byte) }}

// ended is a context in which a wait gives up at once.
var ended = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// courier delivers the reply of a parked request.
type courier interface {
	// deliver calls render when it is ready to send what that returns, if anything.
	deliver(render func(buf []byte) []byte)
	// done is called once, when the request is over.
	done()
}

// park takes a request that has to wait out of its loop. The request keeps its
// table, so a reload does not change the rules under it.
func (t *table) park(waiter *request, to courier) {
	s, req := t.server, *waiter
	if s.parked.Add(1) > maxParked {
		req.wait(ended)
		s.parked.Add(-1)
		s.metrics.dropped[droppedBusy].Inc()
		to.done()
		return
	}
	s.running.Go(func() {
		defer s.parked.Add(-1)
		defer to.done()
		var reply wire.Reply
		for req.pending != nil {
			req.wait(s.ctx)
			to.deliver(func(buf []byte) []byte {
				msg := t.respond(&req, &reply, buf)
				t.count(&req, &reply, msg, sharedShard).took(req.now.Sub(req.start))
				return msg
			})
		}
	})
}
