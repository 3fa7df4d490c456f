package resolver

import (
	"bytes"
	"context"
	"sync"
	"time"

	"musterdns.io/muster/internal/forward"
	"musterdns.io/muster/server/transport"
)

// awaited is a place in some queue. Its wait must be called once, and gives it up.
type awaited interface {
	wait(ctx context.Context)
}

// parked is a request that has left its loop to wait. It keeps its handler, so a reload does not change
// the stages under it. Their number is bounded by what they wait for: the forwarder, or the podWaiters.
type parked struct {
	Request
	handler *Handler
	to      transport.ResponseWriter
	// onResult is takeResult, which as a method value would be allocated for each wait.
	onResult func(forward.Result)
}

// spareParked holds those that have ended. A Request is most of the garbage that a cache miss would make.
var spareParked sync.Pool

// park takes a request that has to wait out of its loop.
func (h *Handler) park(req *Request, to transport.ResponseWriter) {
	h.resolver.parked.Add(1)
	p, ok := spareParked.Get().(*parked)
	if !ok {
		p = new(parked)
		p.onResult = p.takeResult
	}
	unused := p.fetched
	p.Request, p.handler, p.to = *req, h, to
	req.fetched = unused                               // its own goes with the request
	p.Scratch, p.ownOptions, p.audited = nil, nil, nil // their memory stays with the loop
	p.Message = nil                                    // the loop reads the next query over it
	if h.keepsMessages {
		p.Message = bytes.Clone(req.Message)
	}
	p.await()
}

// await has the request resumed. For an upstream it takes no goroutine: whoever reads the reply goes on.
func (p *parked) await() {
	if f, ok := p.pending.(*fetch); ok {
		f.pending.Then(p.deadline(), p.onResult)
		return
	}
	r := p.handler.resolver
	r.running.Go(func() {
		p.wait(r.ctx)
		p.resume()
	})
}

func (p *parked) takeResult(result forward.Result) {
	p.pending.(*fetch).result = result
	p.resume()
}

func (p *parked) resume() {
	p.pending, p.now = nil, time.Now()
	s := spares.Get().(*spare)
	if msg := p.handler.respondAlone(&p.Request, &s.workspace, s.buf[:]); msg != nil {
		p.to.Write(msg)
	}
	spares.Put(s)
	if p.pending != nil {
		p.await()
		return
	}
	p.to.Close()
	p.handler.resolver.parked.Add(-1)
	clear(p.fetched)
	spareParked.Put(p)
}

// wait blocks until what the latest run asked for has come.
func (req *Request) wait(ctx context.Context) {
	if deadline := req.deadline(); !deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	req.pending.wait(ctx)
	req.pending, req.now = nil, time.Now()
}

// await is park for a request that has a goroutine of its own.
func (r *Resolver) await(ctx context.Context, req *Request) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.ctx, cancel)()
	r.parked.Add(1)
	defer r.parked.Add(-1)
	req.wait(ctx)
}
