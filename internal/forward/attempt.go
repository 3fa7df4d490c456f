package forward

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"musterdns.io/muster/internal/wire"
)

var (
	errTimeout   = fmt.Errorf("no reply in time: %w", context.DeadlineExceeded)
	errTruncated = errors.New("the reply is truncated, and TCP has failed")
)

// listener is told of an attempt's progress, under the Forwarder's mu.
type listener interface {
	// slow is called at most once, when the stagger has passed with no reply.
	slow(*attempt)
	ended(*attempt, outcome)
}

// transport is the socket, connection or queue that holds an attempt's query.
type transport interface {
	// drop takes the query off. Its reply may still come.
	drop(*attempt)
}

// attempt gets one upstream's reply to a query. It sends the query again where another form
// may do better: without EDNS, over the other transport, or with room for a larger datagram.
// The Forwarder's mu guards it.
type attempt struct {
	to       target
	listener listener // nil once it has ended
	query    query
	// tcp is the transport in use. needsWhole is set if the client cannot ask again for a truncated reply.
	tcp, needsWhole bool
	// repeat marks an early second try, and probe one that no client waits for.
	repeat, probe bool
	// heardSince keeps a second try off the connections that may have died with the first.
	heardSince       time.Time
	stagger, timeout time.Duration
	tapped           *tappedAttempt // nil without a Tap

	began     time.Time
	timer     *time.Timer
	transport transport
	id        uint16
	resends   uint8
	// fallback is a reply that will do, should the next form of the query bring none.
	fallback  *reply
	roundTrip time.Duration // of the first incomplete reply
	// What has been tried already.
	triedPlain, triedTCP, triedLarge bool
	// stoppedInTime is set if it ended before its timer fired.
	stoppedInTime bool
}

func (a *attempt) start() {
	if !a.probe {
		a.to.countRequest()
	}
	a.began, a.tcp = time.Now(), a.tcp || a.to.onlyTCP()
	if wait := min(a.stagger, a.timeout); a.timer == nil {
		a.timer = a.to.set.f.after(wait, a.wake)
	} else {
		a.timer.Reset(wait)
	}
	a.send()
}

// simplify makes the query one that every server takes, as far as its answer stays the same.
func (a *attempt) simplify() {
	if a.tcp = false; !a.query.do && a.query.options == "" {
		a.query.size = 0
	}
}

// send sends the query in its present form. It may end the attempt.
func (a *attempt) send() {
	a.detach()
	a.triedTCP = a.triedTCP || a.tcp
	switch {
	case a.to.https != nil:
		a.to.https.send(a)
	case a.tcp:
		a.to.pool.send(a)
	default:
		a.to.sendUDP(a)
	}
}

func (a *attempt) detach() {
	if transport := a.transport; transport != nil {
		a.transport = nil
		transport.drop(a)
	}
}

// wake is called when the stagger has passed, and at the timeout.
func (a *attempt) wake() {
	if a.listener == nil {
		return
	}
	left := a.timeout - time.Since(a.began)
	if left <= 0 {
		a.giveUp(errTimeout)
		return
	}
	a.timer.Reset(left)
	switch {
	case a.fallback == nil:
		a.listener.slow(a)
	case !a.fallback.incomplete:
	case !a.needsWhole: // the client can use a part, or ask over TCP itself
		a.failed(errTimeout)
	case a.tcp && a.heardSince.IsZero(): // a firewall may drop TCP; if it is only slow, the next attempt waits
		a.failed(errTimeout)
	}
}

// mayBeLost reports whether silence may mean more than a slow name. It does not on a connection
// that has worked, while the upstream answers on others.
func (a *attempt) mayBeLost() bool {
	s, ok := a.transport.(*stream)
	worked := ok && s.worked || a.to.https != nil
	return !worked || !a.to.lastReply.After(a.began)
}

// receive takes a reply.
func (a *attempt) receive(r *reply) {
	a.to.markUp()
	switch {
	case a.fallback != nil && a.fallback.incomplete && r.failed():
		a.fetchRest(errTruncated)
	case a.query.size > 0 && !a.triedPlain && r.refusesEDNS() && !a.to.set.hasRuleFor(r.code):
		a.triedPlain, a.query.size, a.fallback = true, 0, r
		a.send()
	case r.incomplete && !a.tcp && !r.failed():
		a.fallback, a.roundTrip = r, cmp.Or(a.roundTrip, time.Since(a.began))
		a.fetchRest(errTruncated)
	default:
		a.succeed(r)
	}
}

// failed is called when the transport in use brings no reply.
func (a *attempt) failed(err error) {
	switch {
	case a.fallback != nil && a.fallback.incomplete:
		a.fetchRest(err)
	case a.tcp && !a.to.onlyTCP() && a.fallback == nil:
		a.tcp = false
		a.send()
	default:
		a.giveUp(err)
	}
}

// resend is called when the query's connection has closed. It tries more than once only if the upstream is known to answer.
func (a *attempt) resend(err error, answers bool) {
	if a.resends++; a.resends > maxResends || a.resends > 1 && !answers {
		a.failed(err)
		return
	}
	a.heardSince = time.Now() // the other idle ones may have been closed too
	a.send()
}

// fetchRest asks for the whole of an incomplete reply: over TCP, and where there is none, as a large datagram.
func (a *attempt) fetchRest(err error) {
	switch {
	case !a.triedTCP:
		a.tcp = true
	case !a.triedLarge:
		a.tcp, a.triedLarge, a.query.size = false, true, maxDatagram
	default:
		a.giveUp(err)
		return
	}
	a.timer.Reset(min(a.stagger+2*a.roundTrip, a.timeout-time.Since(a.began)))
	a.send()
}

// giveUp ends the attempt with its fallback, or else with an error.
func (a *attempt) giveUp(err error) {
	switch r := a.fallback; {
	case r != nil && r.has(wire.FlagTC) && a.needsWhole:
		a.end(outcome{err: errTruncated})
	case r != nil:
		a.succeed(r)
	default:
		if !a.probe {
			a.to.set.f.metrics.observeFailure(a.to.series, err, time.Since(a.began))
			if !errors.Is(err, errNoSocket) {
				a.to.suspect()
			}
		}
		a.end(outcome{err: err})
	}
}

func (a *attempt) succeed(r *reply) {
	if !a.probe {
		a.to.countReply(r.code, time.Since(a.began))
	}
	if r.code > 0xf {
		// It speaks of our own OPT record, which the client never saw.
		a.end(outcome{err: fmt.Errorf("%w: it has the extended code %d", errUnusable, r.code), replied: true})
		return
	}
	r.backup = a.to.backup
	a.end(outcome{answer: &r.answer, from: a.to.label, replied: true})
}

// end tells the listener, which must not have been told yet.
func (a *attempt) end(o outcome) {
	if o.err != nil {
		o.from, o.err = a.to.label, fmt.Errorf("upstream %s: %w", a.to.label, o.err)
	}
	listener := a.listener
	a.stop()
	listener.ended(a, o)
}

// cancel ends an attempt that is no longer needed. It never times out, yet its upstream may be dead.
func (a *attempt) cancel() {
	if a.stop(); time.Since(a.began) >= a.stagger && a.to.lastReply.Before(a.began) {
		a.to.suspect()
	}
}

func (a *attempt) stop() {
	a.listener = nil
	a.stoppedInTime = a.timer.Stop()
	a.detach()
}
