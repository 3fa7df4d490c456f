// Package diff rehearses a migration. It asks a running DNS server for the names that a cluster and
// a configuration imply, and for those of real traffic, and says where and why Muster would answer otherwise.
//
// Muster's side is the real pipeline, in this process. It listens nowhere, and sends only the questions to its upstreams.
// Codes and answers are compared. TTLs, weights, order and glue are ignored, since a cache counts the first down and nobody prescribes the rest.
//
// [Run] gives plain results, and [Report.Print] is the one way to show them.
package diff

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/netip"

	"github.com/miekg/dns"
	"golang.org/x/time/rate"
	"k8s.io/client-go/rest"

	"musterdns.io/muster/internal/config/flags"
	"musterdns.io/muster/internal/diff/replay"
	"musterdns.io/muster/zone"
)

// Options say what to compare. Only Flags and Against are required.
type Options struct {
	// Flags are those that Muster would run with.
	Flags *flags.Flags
	// API is where the cluster is read, in place of what the Flags say.
	API     *rest.Config
	Against Server
	// From is the address that the server sees the questions come from, and so the one that Muster is asked from.
	// By default it is the connection's own, or 127.0.0.1 behind a Dial.
	From netip.Addr
	// Relay sends what Muster would forward to the server, for a machine that cannot reach the upstreams.
	Relay   bool
	Traffic *replay.Traffic

	// Rate is the most questions a second, and OutsideRate the most of them that go to an upstream.
	Rate, OutsideRate int
	// Log takes what goes wrong as the cluster is read, and Progress a line every few seconds.
	Log      *slog.Logger
	Progress io.Writer
}

// kubeDNSRefresh is in kube-dns's SOA. CoreDNS's has 7200.
const kubeDNSRefresh = 28800

// Run compares the servers. It fails if the configuration does not load, or the cluster or the server does not answer.
func Run(ctx context.Context, o Options) (*Report, error) {
	report, err := run(ctx, o)
	if err != nil && o.Flags.Machine().Shown(err.Error()) != err.Error() {
		err = errors.New(o.Flags.Machine().Shown(err.Error()))
	}
	return report, err
}

func run(ctx context.Context, o Options) (*Report, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	o.Log, o.Progress = cmp.Or(o.Log, slog.New(slog.DiscardHandler)), cmp.Or(o.Progress, io.Discard)
	theirs := newClient(o.Against)
	defer theirs.close()
	ours, err := newMuster(ctx, o, theirs)
	if err != nil {
		return nil, err
	}
	defer ours.close()

	list := listQuestions(ours, o.Traffic)
	if len(list.all) == 0 {
		return nil, errors.New("there is nothing to ask, since the configuration has no cluster and implies no name: give --queries")
	}
	c := &comparison{
		ours: ours, theirs: theirs, explainer: newExplainer(ours), probe: list.all[0].Question, progress: o.Progress,
		limit: rate.NewLimiter(rate.Limit(cmp.Or(o.Rate, 1000)), workers), outsideLimit: rate.NewLimiter(rate.Limit(cmp.Or(o.OutsideRate, 100)), 1),
	}
	first := theirs.ask(ctx, c.probe)
	if first.err != nil {
		return nil, fmt.Errorf("%s does not answer: %w", o.Against.Addr, first.err)
	} else if first.rcode == dns.RcodeRefused && c.probe.Kind == zone.FixedName && list.all[0].origin == FromCluster {
		return nil, fmt.Errorf("%s refuses %s: is that its domain, and may this address ask it?", o.Against.Addr, c.probe.Name)
	}
	c.kubeDNS, c.from = first.refresh == kubeDNSRefresh, cmp.Or(o.From, first.from)

	outcomes, err := c.compareAll(ctx, list.all)
	if err != nil {
		return nil, err
	}
	if ours.uses("acl", "view") {
		list.notes = append(list.notes, fmt.Sprintf("Records were compared only as acl and view treat %s. A wrong line that only other clients reach is found only if it changes a code in --queries.", c.from))
	}
	report := newReport(o, ours, outcomes)
	for _, note := range append(ours.notes, list.notes...) {
		report.Notes = append(report.Notes, o.Flags.Machine().Shown(note))
	}
	return report, nil
}
