package diff

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/time/rate"

	"musterdns.io/muster/internal/diff/replay"
	"musterdns.io/muster/internal/sleep"
	"musterdns.io/muster/zone"
)

const (
	workers = 32
	// maxSilence is how many questions in a row may go unanswered before it is seen whether the server is gone.
	maxSilence = 2 * workers
	// secondLook is the pause before an unexpected difference is asked again: the cluster may just have changed.
	secondLook = time.Second
	// longestTTL is the longest wait for the other server's cache to expire. It is what stock Corefiles allow.
	longestTTL = 30 * time.Second
	// rotationLooks is how often an upstream is asked before its answer is taken to be steady.
	rotationLooks = 3
)

type comparison struct {
	*explainer
	ours   *muster
	theirs *client
	// from is the address that the other server sees.
	from netip.Addr
	// probe is a question that the other server has answered.
	probe zone.Question

	limit, outsideLimit *rate.Limiter
	silence             atomic.Int32
	progress            io.Writer
}

// outcome is what is known of one question.
type outcome struct {
	*question
	differences []difference
	// rotates is set once the answers are seen to differ only as an upstream's do from one query to the next.
	rotates bool
	// cached is how long the other server may keep an answer that differs from an upstream's steady one.
	cached time.Duration
	// first has both answers of the first look, once they have differed.
	first *[2]answer
}

// difference is two answers to a question, for some of its askers.
type difference struct {
	ours   prediction
	theirs answer
	reason reason
	askers []replay.Asker
}

func (o *outcome) unexpected() bool {
	return slices.ContainsFunc(o.differences, func(d difference) bool { return !d.reason.deliberate })
}

// compareAll asks every question, and those with an unexpected difference again.
func (c *comparison) compareAll(ctx context.Context, questions []*question) ([]*outcome, error) {
	all := make([]*outcome, len(questions))
	for i, q := range questions {
		all[i] = &outcome{question: q}
	}
	if err := c.look(ctx, all); err != nil {
		return nil, err
	}
	again := slices.DeleteFunc(slices.Clone(all), func(o *outcome) bool { return !o.unexpected() })
	if err := c.lookAfter(ctx, secondLook, again); err != nil {
		return nil, err
	}
	again = slices.DeleteFunc(again, func(o *outcome) bool { return !o.unexpected() || o.cached == 0 })
	var expiry time.Duration
	for _, o := range again {
		expiry = max(expiry, o.cached)
	}
	if len(again) > 0 {
		fmt.Fprintf(c.progress, "waiting %s for %d cached answers to expire\n", expiry, len(again))
	}
	return all, c.lookAfter(ctx, expiry, again)
}

func (c *comparison) lookAfter(ctx context.Context, pause time.Duration, some []*outcome) error {
	if len(some) == 0 || !sleep.For(ctx, pause) {
		return ctx.Err()
	}
	return c.look(ctx, some)
}

// look compares each question once.
func (c *comparison) look(ctx context.Context, some []*outcome) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var next atomic.Int64
	var running sync.WaitGroup
	progress, perClient := rate.Sometimes{Interval: 5 * time.Second}, c.ours.tellsClientsApart()
	progress.Do(func() {}) // the first line is not due yet
	for range workers {
		running.Go(func() {
			for i := int(next.Add(1) - 1); i < len(some) && ctx.Err() == nil; i = int(next.Add(1) - 1) {
				if err := c.compare(ctx, some[i], perClient); err != nil {
					fail(err)
				}
				progress.Do(func() { fmt.Fprintf(c.progress, "asked %d of %d\n", i+1, len(some)) })
			}
		})
	}
	running.Wait()
	return context.Cause(ctx)
}

// askBoth keeps to the rates. Muster goes first, and so tells whether the question is an outside one.
func (c *comparison) askBoth(ctx context.Context, q *question) (ours prediction, theirs answer, err error) {
	if err := c.limit.Wait(ctx); err != nil {
		return ours, theirs, err
	}
	// The other server may forward even what nothing in Muster takes.
	if ours = predict(ctx, c.ours.fresh, q.Question, c.from); ours.how.Forwarded || ours.how.Source == "" {
		if err := c.outsideLimit.Wait(ctx); err != nil {
			return ours, theirs, err
		}
	}
	if theirs = c.theirs.ask(ctx, q.Question); theirs.err == nil {
		c.silence.Store(0)
	} else if c.silence.Add(1) > maxSilence {
		if probe := c.theirs.ask(ctx, c.probe); probe.err != nil {
			return ours, theirs, fmt.Errorf("%s has stopped answering: %w", c.theirs.Addr, probe.err)
		}
		c.silence.Store(0)
	}
	// The other server may enforce tenancy or an allow-list too, and keep the name from this machine.
	if !ours.equals(theirs) && c.ours.limitsClients() {
		limited := predict(ctx, c.ours.cached, q.Question, c.from)
		if (ownSetting(limited) != same || limited.how.Unidentified) && limited.equals(theirs) {
			ours = limited
		}
		err = c.paceAfter(ctx, limited)
	}
	return ours, theirs, err
}

// paceAfter keeps to the outside rate after a question that the cache may have answered.
func (c *comparison) paceAfter(ctx context.Context, p prediction) error {
	if p.how.Forwarded && p.how.Source != "cache" {
		return c.outsideLimit.Wait(ctx)
	}
	return nil
}

func (c *comparison) compare(ctx context.Context, o *outcome, perClient bool) error {
	ours, theirs, err := c.askBoth(ctx, o.question)
	if err != nil {
		return err
	}
	o.differences, o.cached = nil, 0
	if mayRotate(ours, theirs, o.Type) {
		if err := c.seeIfItRotates(ctx, o, ours, theirs); err != nil {
			return err
		}
	}
	general := difference{ours: ours, theirs: theirs}
	if !o.rotates {
		general.reason = c.explain(o.question, ours, theirs)
	}
	for _, asker := range o.askers {
		d := general
		if perClient && asker.Addr.IsValid() {
			if d, err = c.compareFor(ctx, o, general, asker); err != nil {
				return err
			}
		}
		o.note(d, asker)
	}
	if len(o.askers) == 0 || o.origin != FromTraffic {
		o.note(general)
	}
	return nil
}

// note records a difference, if it is one.
func (o *outcome) note(d difference, askers ...replay.Asker) {
	if d.reason == same {
		return
	}
	at := slices.IndexFunc(o.differences, func(other difference) bool { return other.reason == d.reason })
	if at < 0 {
		at, o.differences = len(o.differences), append(o.differences, d)
	}
	o.differences[at].askers = append(o.differences[at].askers, askers...)
}

// compareFor asks Muster as one real client. The other server cannot be asked from that address, so where
// the Corefile answers the client otherwise than this machine, Muster's code is compared with the one in the log.
func (c *comparison) compareFor(ctx context.Context, o *outcome, general difference, asker replay.Asker) (difference, error) {
	ours := c.ours.askAs(ctx, o.Question, asker.Addr)
	d := difference{ours: ours, theirs: general.theirs}
	logged, inLog := dns.StringToRcode[asker.Rcode]
	switch own := ownSetting(ours); {
	case ours.how.Unidentified: // its Pod has gone since, so what it would get is not known
		d = general
	case own == ownSetting(general.ours) && (ours.equals(general.ours.answer) || ours.how.Forwarded && general.ours.how.Forwarded && ours.rcode == general.ours.rcode):
		d = general
	case own != same && !ours.equals(general.theirs):
		d.reason = own
	case own != same:
	case ownSetting(general.ours) != same && general.reason != same: // it is this machine that Muster treats apart
		d.reason = c.explain(o.question, ours, general.theirs)
	case inLog && logged != ours.rcode:
		d.theirs, d.reason = answer{rcode: logged, logged: true}, loggedCode
	}
	return d, c.paceAfter(ctx, ours)
}

// mayRotate reports whether two answers differ only in which records of the type asked an upstream gave.
func mayRotate(ours prediction, theirs answer, qtype uint16) bool {
	asked := func(r record) bool { return r.rrtype == dns.Type(qtype).String() }
	return ours.how.Forwarded && !ours.how.Policy && qtype != dns.TypePTR && !ours.equals(theirs) &&
		ours.rcode == dns.RcodeSuccess && theirs.rcode == dns.RcodeSuccess && ours.has(asked) == theirs.has(asked) && len(ours.records) > 0 && len(theirs.records) > 0
}

// seeIfItRotates takes the answers for one pool's if they share a record, or if either changes from one look to the next.
func (c *comparison) seeIfItRotates(ctx context.Context, o *outcome, ours prediction, theirs answer) (err error) {
	if o.first == nil {
		o.first = &[2]answer{ours.answer, theirs}
	}
	// A CNAME of the cluster or of a template is the same whichever upstream is asked.
	outside := func(r record) bool {
		return r.rrtype != "CNAME" || !inCluster(c.ours.clusters, r.owner) && (o.directive != "template" || r.owner != o.Name.String())
	}
	if !ours.holds(theirs.only(func(r record) bool { return !outside(r) })) {
		return nil
	}
	for look := 1; ; look++ {
		changed := func(now, first answer) bool { return len(now.records) > 0 && !now.equals(first) }
		if o.rotates = ours.only(outside).has(theirs.contains) || changed(ours.answer, o.first[0]) || changed(theirs, o.first[1]); o.rotates {
			return nil
		} else if look == rotationLooks {
			break
		}
		if ours, theirs, err = c.askBoth(ctx, o.question); err != nil {
			return err
		}
	}
	if ttl := time.Duration(theirs.ttl) * time.Second; ttl <= longestTTL {
		o.cached = ttl + time.Second
	}
	return nil
}
