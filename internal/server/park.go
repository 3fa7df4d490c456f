package server

import (
	"bytes"
	"context"
	"sync"
	"time"

	"musterdns.io/muster/internal/wire"
)

// maxParked bounds the requests that are out of their loop. It lies above the
// bounds on those that wait for upstreams and for Pods, so it is reached only when replies leave more slowly than they come.
const maxParked = 4096

// buffers holds room for one reply.
var buffers = sync.Pool{New: func() any { return new([wire.MaxMessage]byte) }}

func borrowBuffer() *[wire.MaxMessage]byte { return buffers.Get().(*[wire.MaxMessage]byte) }

// ended is a context in which a wait gives up at once.
var ended = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// courier delivers the reply of a parked request.
type courier interface {
	// deliver sends a reply, and does not keep it.
	deliver(msg []byte)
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
		for req.pending != nil {
			req.wait(s.ctx)
			if msg := t.respondApart(&req); msg != nil {
				to.deliver(msg)
			}
		}
	})
}

// respondApart is respond outside the loops, and counts the request. The reply is a copy of its
// own size: thousands may wait for one socket, and must not each hold room for the largest.
func (t *table) respondApart(req *request) []byte {
	buf := borrowBuffer()
	defer buffers.Put(buf)
	var reply wire.Reply
	msg := t.respond(req, &reply, buf[:])
	if !req.explaining() {
		t.count(req, &reply, msg, sharedShard).took(time.Since(req.start))
	}
	return bytes.Clone(msg)
}

// await is park for a request that has a goroutine of its own.
func (s *Server) await(ctx context.Context, req *request) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()
	defer s.parked.Add(-1)
	if s.parked.Add(1) > maxParked {
		cancel()
	}
	req.wait(ctx)
}
