package watch

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testmuster"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// fixture is a running feed, and its zone.
type fixture struct {
	*Feed
	t         *testing.T
	authority *zone.Authority

	logMu sync.Mutex
	text  strings.Builder
}

var quickTiming = timing{
	heartbeat: 200 * time.Millisecond,
	renew:     time.Second, grace: 5 * time.Second, revoked: 100 * time.Millisecond, recheck: 500 * time.Millisecond, patience: time.Hour,
}

func open(t *testing.T, source Source) (*fixture, error) { return openTimed(t, source, quickTiming) }

func openTimed(t *testing.T, source Source, periods timing) (*fixture, error) {
	f := &fixture{t: t, authority: &zone.Authority{
		Zone: zone.New(), Domains: []wire.Name{wire.MustName("cluster.local")}, Reverse: config.ReverseZones, Fallthrough: config.ReverseZones,
		TTL: 30, Pods: zone.PodsVerified, DeclaredOnly: source.NamespaceLabels != "",
	}}
	var err error
	f.Feed, err = newFeed(source, f.authority.Zone, slog.New(slog.NewTextHandler(f, nil)), NewMetrics(), periods)
	return f, err
}

func start(t *testing.T, source Source) *fixture {
	t.Helper()
	return startTimed(t, source, quickTiming)
}

func startTimed(t *testing.T, source Source, periods timing) *fixture {
	t.Helper()
	f, err := openTimed(t, source, periods)
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { f.Run(ctx) })
	t.Cleanup(func() {
		stop()
		if running.Wait(); t.Failed() {
			t.Log(f.logged())
		}
	})
	return f
}

func (f *fixture) Write(b []byte) (int, error) {
	f.logMu.Lock()
	defer f.logMu.Unlock()
	return f.text.Write(b)
}

func (f *fixture) logged() string {
	f.logMu.Lock()
	defer f.logMu.Unlock()
	return f.text.String()
}

func (f *fixture) awaitLog(text string) {
	f.t.Helper()
	f.until("the log has "+text, func() bool { return strings.Contains(f.logged(), text) })
}

func (f *fixture) until(what string, holds func() bool) {
	f.t.Helper()
	testmuster.Eventually(f.t, func() error {
		if !holds() {
			return errors.New("waited in vain until " + what)
		}
		return nil
	})
}

// answer returns RCODE | ANSWER | ..., or PASSED for a name that is not the cluster's.
func (f *fixture) answer(question string) string {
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

func (f *fixture) verify(lines string) (failures error) {
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		question, want, _ := strings.Cut(strings.TrimSpace(line), " => ")
		if got := f.answer(question); got != want {
			failures = errors.Join(failures, fmt.Errorf("%s: got %s, want %s", question, got, want))
		}
	}
	return failures
}

// check wants these answers now, and await soon.
func (f *fixture) check(lines string) {
	f.t.Helper()
	if err := f.verify(lines); err != nil {
		f.t.Error(err)
	}
}

func (f *fixture) await(lines string) {
	f.t.Helper()
	testmuster.Eventually(f.t, func() error { return f.verify(lines) })
}
