package forward

import (
	"errors"
	"maps"
	"slices"

	"musterdns.io/muster/internal/wire"
)

// calls are the queries that were sent on one socket, by their ids. One that is
// no longer wanted is nil. The Forwarder's mu guards them.
type calls map[uint16]*attempt

// add gives an attempt a random id that is free, and its transport.
func (c calls) add(a *attempt, on transport) {
	for taken := true; taken; _, taken = c[a.id] {
		a.id = uint16(a.to.set.f.ids.Uint64())
	}
	c[a.id], a.transport = a, on
}

// failAll calls fail for each attempt that is still on the transport when its turn comes.
func (c calls) failAll(on transport, fail func(*attempt)) {
	for _, a := range slices.Collect(maps.Values(c)) {
		if a != nil && a.transport == on {
			fail(a)
		}
	}
}

// dispatch gives a message from a socket to its attempt. The parsing takes no lock.
// If the message answers a query, answered is called first, under the lock.
func (u *upstream) dispatch(msg []byte, c calls, answered func(id uint16)) {
	f := u.set.f
	if len(msg) < wire.HeaderLen {
		f.metrics.ignored.WithLabelValues(u.series).Inc()
		return
	}
	id := be.Uint16(msg)
	var a *attempt
	var sent bool
	var question string
	f.locked(func() {
		if a, sent = c[id]; a != nil {
			question = a.query.question
		} else if sent {
			answered(id)
		}
	})
	if sent && a == nil {
		return // another attempt was quicker
	}
	var r *reply
	err := errMismatch
	if a != nil {
		r, err = f.parse(question, msg)
	}
	if err != nil && !errors.Is(err, errPanic) {
		// A forger must not end the wait for the true reply.
		f.metrics.ignored.WithLabelValues(u.series).Inc()
		return
	}
	f.mu.Lock()
	defer f.unlock()
	wanted := c[id] == a
	if wanted {
		a.detach()
	}
	answered(id)
	switch {
	case !wanted:
	case err != nil:
		a.end(outcome{err: err, replied: true})
	default:
		fl, _ := a.listener.(*flight)
		a.tapReply(msg)
		a.receive(r)
		f.recycle(fl)
	}
}

func (f *Forwarder) parse(question string, msg []byte) (_ *reply, err error) {
	defer f.recoverPanic(&err)
	return f.parseReply(question, msg)
}
