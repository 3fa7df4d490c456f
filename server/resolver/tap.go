package resolver

import "musterdns.io/muster/internal/forward"

// Tap sees the messages that no [Observer] does.
type Tap interface {
	// Received is called once for a request that the block takes, before any stage that answers.
	Received(req *Request)
	// Forwarding returns what sees a lookup at the block's upstreams. It must not keep the request, which is nil for a prefetch.
	Forwarding(req *Request) forward.Tap
}

// SetTap gives the block its one Tap.
func (b *Builder) SetTap(tap Tap) {
	b.tap = tap
	b.AddStage(StageFunc(func(q *Question) Result {
		if req := q.Request; !req.tapped && q.observed() {
			req.tapped = true
			tap.Received(req)
		}
		return Passed
	}))
}

// KeepMessages has [Request.Message] outlast a wait, on the block's address.
func (b *Builder) KeepMessages() { b.handler.keepsMessages = true }

// observed reports whether the request is a client's, and not a probe or one that is only explained.
func (q *Question) observed() bool {
	return !q.Request.traced() && !q.block.handler.isProbe(q.Request)
}

// tappedQuestion is a Question in a block that has a Tap.
type tappedQuestion Question

func (t *tappedQuestion) Tap() forward.Tap { return t.block.tap.Forwarding(t.Request) }

func (q *Question) asker() forward.Asker {
	if q.block.tap == nil {
		return nil
	}
	return (*tappedQuestion)(q)
}
