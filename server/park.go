package server

import (
	"bytes"
	"context"
	"sync"
	"time"

	"musterdns.io/muster/internal/forward"
	"musterdns.io/muster/internal/wire"
)

// buffers holds room for one reply.
var buffers = sync.Pool{New: func() any { return new([wire.MaxMessage]byte) }}

func borrowBuffer() *[wire.MaxMessage]byte { return buffers.Get().(*[wire.MaxMessage]byte) }

// courier delivers the reply of a parked request.
type courier interface {
	// deliver sends a reply. It does not keep it, and never waits for the client.
	deliver(msg []byte)
	// done is called once, when the request is over.
	done()
}

// parked is a request that has left its loop to wait. It keeps its table, so a reload does not change
// the rules under it. Their number is bounded by what they wait for: the forwarder, or the podWaiters.
type parked struct {
	request
	table *table
	to    courier
}

// park takes a request that has to wait out of its loop.
func (t *table) park(req *request, to courier) {
	t.server.parked.Add(1)
	p := &parked{*req, t, to}
	p.await()
}

// await has the request resumed. For an upstream it takes no goroutine: whoever reads the reply goes on.
func (p *parked) await() {
	if f, ok := p.pending.(*fetch); ok {
		f.pending.Then(p.deadline(), func(result forward.Result) {
			f.result = result
			p.resume()
		})
		return
	}
	s := p.table.server
	s.running.Go(func() {
		p.wait(s.ctx)
		p.resume()
	})
}

func (p *parked) resume() {
	p.pending, p.now = nil, time.Now()
	if msg := p.table.respondApart(&p.request); msg != nil {
		p.to.deliver(msg)
	}
	if p.pending != nil {
		p.await()
		return
	}
	p.to.done()
	p.table.server.parked.Add(-1)
}

// respondApart is respond outside the loops, and counts the request. The reply is a copy of its own size.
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
	s.parked.Add(1)
	defer s.parked.Add(-1)
	req.wait(ctx)
}
