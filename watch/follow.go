package watch

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"

	"musterdns.io/muster/internal/sleep"
)

// reconnect waits at most 5 s. Its jitter keeps replicas from listing all at once.
var reconnect = wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 1, Steps: 10, Cap: 2500 * time.Millisecond}

// fallback says what to do while an optional resource is denied, that is, forbidden or not served.
type fallback struct {
	// run runs in the resource's place until that can be read again, and must meet its part of the first sync.
	run func(context.Context)
	// onDenied, given instead, is called after each denial. The first sync then does not wait.
	onDenied func(error)
}

// follow keeps a resource in step until ctx ends. A required one has no fallback, and is tried until it works.
func (r *requester) follow(ctx context.Context, listAndWatch func(context.Context) error, f fallback) {
	delay := reconnect.DelayWithReset(clock.RealClock{}, time.Minute)
	var deniedSince, failingSince time.Time
	var pause time.Duration // between probes, and zero unless the fallback is in use
	stopFallback := func() {}
	defer func() { stopFallback() }()

	for ctx.Err() == nil {
		authorized := isClosed(r.authorized)
		var err error
		if r.forPolicies || r.custom || pause > 0 || !deniedSince.IsZero() {
			err = r.probe(ctx)
		}
		if err == nil {
			stopFallback()
			deniedSince, pause = time.Time{}, 0
			err = listAndWatch(ctx)
		}

		if !r.optional || !denied(err) {
			deniedSince = time.Time{}
			switch {
			case !authorized:
			case failingSince.IsZero():
				failingSince = time.Now()
			default:
				r.stopWaitingAfter(ctx, time.Since(failingSince))
			}
			r.backOff(ctx, delay(), authorized)
			continue
		}
		failingSince = time.Time{}
		if deniedSince.IsZero() {
			deniedSince = time.Now()
		}
		switch {
		case !authorized:
			r.awaitAuthorized(ctx)
		case pause == 0 && r.wasListed && time.Since(deniedSince) < r.revoked:
			sleep.For(ctx, delay())
		default:
			if f.run == nil {
				f.onDenied(err)
				r.met(r.need)
			} else if pause == 0 {
				stopFallback = background(ctx, f.run)
			}
			pause = r.nextPause(pause, err)
			sleep.For(ctx, pause)
		}
	}
}

// stopWaitingAfter lets the first sync go on without what policies need, once that has failed for long: cluster names matter more.
func (r *requester) stopWaitingAfter(ctx context.Context, failing time.Duration) {
	if r.forPolicies && failing > r.policyTimeout && ctx.Err() == nil && r.awaits(r.need) {
		r.log.Error("objects that policies need cannot be read; names that they may cover get the last known rule, or SERVFAIL", "resource", r.name)
		r.expectWatch()
		r.met(r.need)
	}
}

// backOff waits after a failure, but not past the end of an outage at the start.
func (a *apiFeed) backOff(ctx context.Context, delay time.Duration, wasAuthorized bool) {
	ctx, cancel := context.WithTimeout(ctx, delay)
	defer cancel()
	if wasAuthorized {
		<-ctx.Done()
	}
	a.awaitAuthorized(ctx)
}

// nextPause doubles the pause between two probes. Each refusal is a line in an audit log, while a missing CRD is nobody's concern.
func (r *requester) nextPause(last time.Duration, denial error) time.Duration {
	longest := r.recheck
	if r.custom && apierrors.IsNotFound(denial) {
		longest /= 12
	}
	return min(max(2*last, r.recheck/32), longest)
}

// background starts run, and returns a function that ends it and waits for that.
func background(ctx context.Context, run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { run(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

func (a *apiFeed) awaitAuthorized(ctx context.Context) {
	select {
	case <-a.authorized:
	case <-ctx.Done():
	}
}

func denied(err error) bool { return apierrors.IsForbidden(err) || apierrors.IsNotFound(err) }

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
