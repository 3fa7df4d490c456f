// Package testzone gives a test a zone to fill, and checks its answers and the log of what fills it.
package testzone

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testmuster"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// Fixture is a zone for cluster.local, and a log that is shown if the test fails.
type Fixture struct {
	T    *testing.T
	Zone *zone.Zone
	Log  *slog.Logger

	authority *zone.Authority
	logMu     sync.Mutex
	text      strings.Builder
}

// New returns an empty zone that answers as one for the source would.
func New(t *testing.T, source config.Source) *Fixture {
	f := &Fixture{T: t, Zone: zone.New()}
	f.Log = slog.New(slog.NewTextHandler(f, nil))
	f.authority = &zone.Authority{
		Zone: f.Zone, Domains: []wire.Name{wire.MustName("cluster.local")}, Reverse: config.ReverseZones, Fallthrough: config.ReverseZones,
		TTL: 30, Pods: zone.PodsVerified, DeclaredOnly: source.NamespaceLabels != "",
	}
	if source.Imports {
		f.authority.SetDomains(f.authority.Domains, []wire.Name{wire.MustName("clusterset.local")})
	}
	return f
}

// Go runs a function until the test ends.
func (f *Fixture) Go(run func(context.Context)) {
	var running sync.WaitGroup
	running.Go(func() { run(f.T.Context()) })
	f.T.Cleanup(func() {
		running.Wait()
		if f.T.Failed() {
			f.T.Log(f.Logged())
		}
	})
}

func (f *Fixture) Write(b []byte) (int, error) {
	f.logMu.Lock()
	defer f.logMu.Unlock()
	return f.text.Write(b)
}

// Logged returns the log so far.
func (f *Fixture) Logged() string {
	f.logMu.Lock()
	defer f.logMu.Unlock()
	return f.text.String()
}

// AwaitLog waits until the log has a text.
func (f *Fixture) AwaitLog(text string) {
	f.T.Helper()
	f.Until("the log has "+text, func() bool { return strings.Contains(f.Logged(), text) })
}

// Until waits for a condition.
func (f *Fixture) Until(what string, holds func() bool) {
	f.T.Helper()
	testmuster.Eventually(f.T, func() error {
		if !holds() {
			return errors.New("timed out waiting until " + what)
		}
		return nil
	})
}

// Answer returns RCODE | ANSWER | ..., or PASSED for a name that is not the cluster's.
func (f *Fixture) Answer(question string) string {
	var q wire.Query
	var reply wire.Reply
	msg, _ := cases.Query(question).Pack()
	q.Parse(msg)
	reply.Reset(nil, &q, wire.MaxMessage)
	if outcome, _ := f.authority.Answer(&reply, q.Name(), wire.Asked, q.Type); outcome == zone.Passed {
		return "PASSED"
	}
	var m dns.Msg
	if err := m.Unpack(reply.Finish()); err != nil {
		return err.Error()
	}
	return cases.Summary(&m)
}

// Verify reports the lines of QUESTION => ANSWER that do not hold.
func (f *Fixture) Verify(lines string) (failures error) {
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		question, want, _ := strings.Cut(strings.TrimSpace(line), " => ")
		if got := f.Answer(question); got != want {
			failures = errors.Join(failures, fmt.Errorf("%s: got %s, want %s", question, got, want))
		}
	}
	return failures
}

// Check wants these answers now.
func (f *Fixture) Check(lines string) {
	f.T.Helper()
	if err := f.Verify(lines); err != nil {
		f.T.Error(err)
	}
}

// Await wants these answers soon.
func (f *Fixture) Await(lines string) {
	f.T.Helper()
	testmuster.Eventually(f.T, func() error { return f.Verify(lines) })
}
