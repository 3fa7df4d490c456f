package conformance

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// givenPrefix marks a failure of what a check builds on, rather than of what it claims.
const givenPrefix = "first, "

// checkRun is one run of a check. After the first step that does not pass, steps do nothing.
type checkRun struct {
	ctx     context.Context
	api     *api
	servers []netip.AddrPort
	// setupTimeout bounds the wait for Pods and for what is given, and timeout that for what is expected.
	setupTimeout, timeout time.Duration
	result                Result
}

func (s *suite) try(ctx context.Context, c *check, timeout time.Duration) Result {
	t := &checkRun{ctx: ctx, api: s.api, servers: s.opts.Servers, setupTimeout: timeout, timeout: timeout}
	return t.run(c)
}

func (t *checkRun) run(c *check) Result {
	started := time.Now()
	t.result = Result{ID: c.id, Claim: c.claim, Verdict: Pass}
	if c.skipped != "" {
		t.skip(c.skipped)
		return t.result
	}
	for _, f := range c.uses {
		switch {
		case f.optional && (apierrors.IsInvalid(f.err) || apierrors.IsForbidden(f.err)):
			t.skip("the cluster refuses the Service: " + f.err.Error())
		case f.err != nil:
			t.abort(fmt.Errorf("setting up the Service %s: %w", f.service.Name, f.err))
		case t.passing():
			t.abort(f.awaitPods(t.ctx, t.api, t.setupTimeout))
		}
	}
	if t.passing() {
		c.run(t)
	}
	if t.ctx.Err() != nil && t.result.Verdict != Pass {
		t.result = Result{ID: c.id, Claim: c.claim, Verdict: Error, Reason: "the run was interrupted"}
	}
	t.result.Seconds = secondsSince(started)
	return t.result
}

func (t *checkRun) passing() bool { return t.result.Verdict == Pass }

func (t *checkRun) skip(reason string) {
	if t.passing() {
		t.result.Verdict, t.result.Reason = Skip, reason
	}
}

// abort ends the check, if there is an error, for a cause that is not the server's.
func (t *checkRun) abort(err error) {
	if t.passing() && err != nil {
		t.result.Verdict, t.result.Reason = Error, err.Error()
	}
}

// change alters the cluster.
func (t *checkRun) change(do func(context.Context, *api) error) {
	if t.passing() {
		t.abort(do(t.ctx, t.api))
	}
}

// given waits for what the check builds on. A check that something is absent starts with proof that
// the server has seen the object: otherwise it could not fail.
func (t *checkRun) given(all ...expectation) {
	if t.passing() {
		if t.await(t.setupTimeout, all); !t.passing() {
			t.result.Want = givenPrefix + t.result.Want
		}
	}
}

// expect waits for what the check claims.
func (t *checkRun) expect(all ...expectation) {
	if t.passing() {
		t.await(t.timeout, all)
	}
}

// await waits until each expectation in turn has held at every server, over UDP and over TCP.
func (t *checkRun) await(timeout time.Duration, all []expectation) {
	var err error
	poll(t.ctx, timeout, func() bool {
		for ; len(all) > 0; all = all[1:] {
			if err = t.everywhere(all[0]); err != nil {
				return all[0].atOnce && errors.As(err, new(wrongReply))
			}
		}
		return true
	})
	if err != nil {
		t.result.Verdict, t.result.Want, t.result.Got = Fail, all[0].want, err.Error()
	}
}

func (t *checkRun) everywhere(e expectation) error {
	for _, server := range t.servers {
		for _, network := range []network{udp, tcp} {
			if e.only != "" && e.only != network {
				continue
			}
			if err := e.try(t.ctx, link{server, network}); err != nil {
				return fmt.Errorf("%w (%s, %s)", err, server, network)
			}
		}
	}
	return nil
}

// holds reports whether the expectation is met now, without a verdict.
func (t *checkRun) holds(e expectation) bool { return t.passing() && t.everywhere(e) == nil }

// skipIfLikeCoreDNS ends a check of an RFC that CoreDNS departs from in a way that clients may depend on, if the server does the same.
func (t *checkRun) skipIfLikeCoreDNS(reply string, departure expectation) {
	if t.holds(departure) {
		t.skip("the server says " + reply + ", as CoreDNS does and against the RFC: clients may depend on that")
	}
}
