// Package diff asks two DNS servers for every name that a cluster implies, and
// says why their answers differ. One of them is Muster.
//
// It compares codes and answers. TTLs, weights, order and glue are ignored,
// since a cache counts the first down and nobody prescribes the rest.
package diff

import (
	"context"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/time/rate"

	"musterdns.io/muster/zone"
)

// Options say whom to compare.
type Options struct {
	// Authority is the cluster as Muster, at Ours, serves it.
	Authority    *zone.Authority
	Ours, Theirs netip.AddrPort
	// Rate is the most questions a second.
	Rate int
	// Progress is called as the comparison goes, from any goroutine.
	Progress func(done, total int)
}

// Difference is one question that got two answers.
type Difference struct {
	Question     zone.Question
	Ours, Theirs Answer
	Reason       Reason
}

// Report is the outcome of a comparison.
type Report struct {
	Asked       int
	Differences []Difference
}

const (
	workers = 16
	// kubeDNSRefresh is in kube-dns's SOA. CoreDNS's has 7200.
	kubeDNSRefresh = 28800
	// maxSilence is how many questions in a row may go unanswered before the server is taken to be gone.
	maxSilence = 2 * workers
	// secondLook is the pause before an unexplained difference is asked again: the cluster may just have changed.
	secondLook = time.Second
)

// Run compares the servers. It fails if one of them does not answer.
func Run(ctx context.Context, o Options) (*Report, error) {
	c := &comparison{Options: o, limit: rate.NewLimiter(rate.Limit(o.Rate), workers), explainer: newExplainer(o.Authority)}
	apex := zone.Question{Name: o.Authority.Domains[0], Type: dns.TypeSOA}
	first := ask(ctx, o.Theirs, apex)
	if first.Err != nil {
		return nil, fmt.Errorf("%s does not answer: %w", o.Theirs, first.Err)
	} else if first.Rcode == dns.RcodeRefused {
		return nil, fmt.Errorf("%s refuses %s: is that its domain, and may this address ask it?", o.Theirs, apex.Name)
	}

	c.kubeDNS = first.Refresh == kubeDNSRefresh

	questions := o.Authority.Questions()
	found, err := c.compareAll(ctx, questions, o.Progress)
	report := &Report{Asked: len(questions)}
	var again []zone.Question
	for _, d := range found {
		if d.Reason.Deliberate {
			report.Differences = append(report.Differences, d)
		} else {
			again = append(again, d.Question)
		}
	}
	if err == nil && len(again) > 0 {
		time.Sleep(secondLook)
		found, err = c.compareAll(ctx, again, func(int, int) {})
		report.Differences = append(report.Differences, found...)
	}
	return report, err
}

type comparison struct {
	Options
	*explainer
	limit   *rate.Limiter
	silence atomic.Int32
}

// compareAll returns the differences, in the questions' order.
func (c *comparison) compareAll(ctx context.Context, questions []zone.Question, progress func(done, total int)) ([]Difference, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	results := make([]*Difference, len(questions))
	var next atomic.Int64
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for i := int(next.Add(1) - 1); i < len(questions) && c.limit.Wait(ctx) == nil; i = int(next.Add(1) - 1) {
				d := Difference{Question: questions[i], Ours: ask(ctx, c.Ours, questions[i]), Theirs: ask(ctx, c.Theirs, questions[i])}
				if d.Theirs.Err == nil {
					c.silence.Store(0)
				} else if c.silence.Add(1) > maxSilence {
					fail(fmt.Errorf("%s has stopped answering: %w", c.Theirs, d.Theirs.Err))
				}
				if !c.same(&d) {
					d.Reason, results[i] = c.explain(&d), &d
				}
				progress(i+1, len(questions))
			}
		})
	}
	running.Wait()
	var found []Difference
	for _, d := range results {
		if d != nil {
			found = append(found, *d)
		}
	}
	return found, context.Cause(ctx)
}
