package forward

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
)

const (
	// No attempt starts later than this: the client has given up (resolv.conf's default timeout).
	lastAttempt = 5 * time.Second
	// maxAttempts bounds a lookup whose attempts fail at once.
	maxAttempts = 100
	// maxOverlap bounds the attempts that a lookup has open.
	maxOverlap = 3

	shortStagger = 200 * time.Millisecond
	longStagger  = 400 * time.Millisecond
)

type flightKey struct {
	entry string
	queryStyle
}

// flight is the one lookup under way for a question. Besides saving queries, that
// keeps clients from multiplying the ids and ports that a forger may hit (RFC 5452 section 5).
// The Forwarder's mu guards it.
type flight struct {
	set *upstreamSet
	key flightKey
	// at is the start on the clock of Lookup's caller, and started on our own.
	at         instant
	started    time.Time
	waiters    []*Pending
	cacheGroup *Group // whose settings store the answer, or nil
	tap        Tap    // that of the query which started it, or nil

	order []target
	// turns counts the attempts that went by the order, and so not the repeats.
	turns int
	open  []*attempt
	// first is the first attempt, and mostly the only one.
	first    attempt
	attempts int
	// marked is the repeat that was sent to an upstream which loops, or nil.
	marked *attempt
	// rejected is a reply that sent us on to another upstream, which stands if none does better.
	rejected *outcome
	finished bool
}

// outcome is an upstream's answer, or else an error.
type outcome struct {
	answer *answer
	from   string
	err    error
	// replied tells an upstream that said something unusable from one that said nothing.
	replied bool
}

func (set *upstreamSet) newFlight(key flightKey, at instant) *flight {
	fl, ok := set.f.spareFlights.Get().(*flight)
	if !ok {
		fl = new(flight)
	}
	fl.set, fl.key, fl.at, fl.started = set, key, at, time.Now()
	set.flights[key], set.f.active[set], set.lastLookup = fl, struct{}{}, fl.started
	set.f.lookups++
	return fl
}

// recycle keeps a flight, which may be nil, for another lookup, if its one attempt has just ended it over UDP.
// Nothing will use such a flight again, whereas a connection's queue or a timer that has fired may use any other.
func (f *Forwarder) recycle(fl *flight) {
	if fl != nil && fl.finished && fl.attempts == 1 && !fl.first.triedTCP && fl.first.stoppedInTime {
		*fl = flight{waiters: fl.waiters, order: fl.order[:0], open: fl.open, first: attempt{timer: fl.first.timer}}
		f.spareFlights.Put(fl)
	}
}

// begin makes the first attempt, once there is an upstream for it.
func (fl *flight) begin() {
	set := fl.set
	if m := set.current.Load(); len(m.list) > 0 || !m.resolving {
		fl.askFirst()
		return
	}
	set.f.spawn(func() {
		set.awaitUpstreams()
		set.f.mu.Lock()
		defer set.f.unlock()
		if !fl.finished {
			fl.askFirst()
		}
	})
}

func (fl *flight) askFirst() {
	if fl.order = fl.set.choose(fl.order); len(fl.order) == 0 {
		fl.finish(outcome{err: errNoUpstream})
		return
	}
	fl.askNext()
}

// next returns the upstream whose turn it is.
func (fl *flight) next() target { return fl.order[fl.turns%len(fl.order)] }

// mayAskNext reports whether a turn is left. Once an upstream has replied,
// none is asked twice: the client would wait long for little.
func (fl *flight) mayAskNext() bool {
	limit := min(cmp.Or(fl.set.spec.MaxAttempts, 2*len(fl.order)), maxAttempts)
	if fl.rejected != nil {
		limit = min(limit, len(fl.order))
	}
	// An order means that the servers differ, so a backup waits until those before it have failed.
	waits := fl.next().backup && slices.ContainsFunc(fl.open, func(a *attempt) bool { return !a.repeat })
	return fl.turns < limit && !waits && len(fl.open) < maxOverlap && time.Since(fl.started) < lastAttempt
}

func (fl *flight) askNext() {
	a := fl.newAttempt(fl.next())
	if fl.turns++; fl.turns > len(fl.order) {
		a.heardSince = fl.started
	}
	a.start()
}

func (fl *flight) newAttempt(to target) *attempt {
	spec := &fl.set.spec
	a := &fl.first
	if fl.attempts++; fl.attempts > 1 {
		a = new(attempt)
	}
	*a = attempt{
		to: to, listener: fl, timer: a.timer, query: queryFor(fl.key.entry, fl.key.queryStyle),
		tcp: fl.key.tcp && !spec.PreferUDP, needsWhole: fl.key.tcp,
		stagger: fl.set.stagger(len(fl.order)), timeout: spec.Timeout,
	}
	if fl.tap != nil {
		a.tapped = &tappedAttempt{tap: fl.tap}
	}
	fl.open = append(fl.open, a)
	return a
}

func (set *upstreamSet) stagger(upstreams int) time.Duration {
	if upstreams > 1 && set.spec.Policy != config.Ordered {
		return cmp.Or(set.f.options.Stagger, shortStagger)
	}
	return cmp.Or(set.f.options.Stagger, longStagger)
}

// slow gives another upstream an early try, if any will do. Otherwise it repeats the query,
// as plainly as it can: a packet may be lost, or the upstream may ignore EDNS or TCP.
func (fl *flight) slow(a *attempt) {
	spec := &fl.set.spec
	switch {
	case !spec.Failover || a.repeat || fl.turns > len(fl.order):
	case fl.turns < len(fl.order) && fl.mayAskNext():
		fl.askNext()
	case spec.MaxAttempts == 0 && len(fl.open) < maxOverlap && a.mayBeLost():
		again := fl.newAttempt(a.to)
		again.repeat, again.heardSince = true, fl.started
		if a.to.looped.Load() {
			again.query.marked, fl.marked = true, again
		} else {
			again.simplify()
		}
		again.start()
	}
}

// ended takes an attempt's outcome.
func (fl *flight) ended(a *attempt, o outcome) {
	fl.open = slices.DeleteFunc(fl.open, func(other *attempt) bool { return other == a })
	switch {
	case o.replied && !fl.set.failsOver(&o):
		fl.finish(o)
		return
	case a.repeat && !errors.Is(o.err, ErrLoop) && slices.ContainsFunc(fl.open, func(first *attempt) bool { return first.to == a.to }):
		return // a busy upstream may refuse the repeat, and yet answer
	}
	if o.replied {
		// Another try there would only say the same.
		fl.open = slices.DeleteFunc(fl.open, func(other *attempt) bool {
			if other.to == a.to {
				other.cancel()
			}
			return other.to == a.to
		})
		// An upstream's own code tells the client more than ours.
		// After a written failover it is the last one's, as in CoreDNS: glibc ends its search list at REFUSED, and not at SERVFAIL.
		if old := fl.rejected; old == nil || old.err != nil || o.err == nil && slices.Contains(fl.set.spec.FailoverOn, old.answer.rcode()) {
			fl.rejected = new(o)
		}
	}
	switch {
	case a.repeat && !o.replied && len(fl.open) > 0:
	case fl.mayAskNext():
		fl.askNext()
	case len(fl.open) == 0 && fl.rejected != nil:
		fl.finish(*fl.rejected)
	case len(fl.open) == 0:
		fl.finish(o)
	}
}

// failsOver reports whether a reply is a reason to ask another upstream.
func (set *upstreamSet) failsOver(o *outcome) bool {
	if o.err != nil {
		return true
	}
	rcode := o.answer.rcode()
	useless := rcode == dns.RcodeServerFailure || rcode == dns.RcodeRefused || o.answer.kind == referral
	forNextLine := slices.Contains(set.spec.NextOn, rcode) || set.spec.NextOnNoData && o.answer.kind == referral
	return set.spec.Failover && useless && !forNextLine || slices.Contains(set.spec.FailoverOn, rcode)
}

// hasRuleFor reports whether the settings say who is to be asked after a code.
func (set *upstreamSet) hasRuleFor(rcode int) bool {
	return slices.Contains(set.spec.NextOn, rcode) || slices.Contains(set.spec.FailoverOn, rcode)
}

// abort ends the flight with no outcome.
func (fl *flight) abort() {
	set := fl.set
	fl.finished = true
	set.f.lookups--
	if delete(set.flights, fl.key); len(set.flights) == 0 {
		delete(set.f.active, set)
	}
	for _, a := range fl.open {
		a.cancel()
	}
	fl.open = fl.open[:0]
}

// finish ends the flight, and gives its outcome to the waiters and the cache.
func (fl *flight) finish(o outcome) {
	fl.abort()
	if o.err != nil || o.answer.failed() {
		fl.rememberFailure()
	}
	if f := fl.set.f; o.err != nil && f.ctx.Err() == nil {
		f.failed.add(fl.waiters[0].client, keyName(fl.key.entry), o.err)
	}
	for len(fl.waiters) > 0 {
		p := fl.waiters[len(fl.waiters)-1]
		p.leave()
		if !p.answered {
			p.answer(p.resultOf(&o))
		}
	}
	if fl.cacheGroup != nil {
		fl.cacheGroup.store(fl.key.entry, &o, fl.at+time.Since(fl.started))
	}
}
