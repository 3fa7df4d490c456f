package perf

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"musterdns.io/muster/internal/certs"
	"musterdns.io/muster/internal/mirror"
	"musterdns.io/muster/perf/load"
	"musterdns.io/muster/zone"
)

const (
	fleetNodes     = 500
	projectedNodes = 5000
	churnPerSecond = 20
	churnTime      = 4 * time.Second
)

// fleet is nodes in this process, which decode their streams and discard them.
type fleet struct {
	synced atomic.Int64
	// heard counts the nodes that have been told of the member with the wanted hostname.
	wanted atomic.Pointer[string]
	heard  atomic.Int64
}

func (f *fleet) StageSlice(s zone.SliceSpec) {
	wanted := *f.wanted.Load()
	for _, g := range s.Groups {
		for _, m := range g.Members {
			if m.Hostname == wanted && wanted != "" {
				f.heard.Add(1)
			}
		}
	}
}

func (*fleet) SetNamespace(zone.Namespace)                 {}
func (*fleet) SetDropped([]zone.Dropped)                   {}
func (*fleet) DeleteNamespace(string)                      {}
func (*fleet) SetService(zone.ServiceSpec, bool, []string) {}
func (*fleet) DeleteService(_, _ string)                   {}
func (*fleet) SetServiceRanges([]netip.Prefix)             {}
func (*fleet) SetPolicy(zone.Policy)                       {}
func (*fleet) DeletePolicy(_, _ string)                    {}
func (*fleet) SetUnread(zone.Unread)                       {}
func (*fleet) SetHolders(netip.Addr, []zone.Holder)        {}
func (*fleet) SetPods([]zone.PodSpec)                      {}
func (*fleet) Begin()                                      {}
func (*fleet) End()                                        {}
func (*fleet) Reset()                                      {}
func (*fleet) Err() error                                  { return nil }

func (r *mirrorRig) awaitFleet(ctx context.Context, count *atomic.Int64, what string) error {
	return r.centre.Await(ctx, readyInterval, func(context.Context) error {
		if n := count.Load(); n < fleetNodes {
			return fmt.Errorf("only %d nodes have %s", n, what)
		}
		return nil
	})
}

// feeding is what the centre has spent.
type feeding struct{ cpuSeconds, megabytes, seconds float64 }

func (r *mirrorRig) spentOn(ctx context.Context, work func() error) (feeding, error) {
	read := func() (feeding, error) {
		sent, err := r.centre.metric(ctx, "muster_mirror_sent_bytes_total")
		cpu, cpuErr := r.centre.cpuTime()
		return feeding{cpuSeconds: cpu.Seconds(), megabytes: sent / 1e6}, errors.Join(err, cpuErr)
	}
	before, err := read()
	if err != nil {
		return feeding{}, err
	}
	start := time.Now()
	if err := work(); err != nil {
		return feeding{}, err
	}
	seconds := time.Since(start).Seconds()
	after, err := read()
	return feeding{after.cpuSeconds - before.cpuSeconds, after.megabytes - before.megabytes, seconds}, err
}

// churn makes changes at a steady rate, and waits until a fleet, if there is one, has the last.
func (r *mirrorRig) churn(ctx context.Context, f *fleet) (feeding, error) {
	changes := make([]load.Change, int(churnTime.Seconds())*churnPerSecond)
	for i := range changes {
		var err error
		if changes[i], err = r.nextChange(); err != nil {
			return feeding{}, err
		}
	}
	if last, _, _ := strings.Cut(changes[len(changes)-1].Query.Name, "."); f != nil {
		f.wanted.Store(&last)
	}
	return r.spentOn(ctx, func() error {
		start := time.Now()
		for i, change := range changes {
			time.Sleep(time.Until(start.Add(time.Duration(i+1) * time.Second / churnPerSecond)))
			change.Make()
		}
		if f == nil {
			return nil
		}
		return r.awaitFleet(ctx, &f.heard, "the last change")
	})
}

// feedMany sets the centre's costs with a fleet beside those without.
func (r *mirrorRig) feedMany(ctx context.Context) ([]Figure, error) {
	alone, err := r.churn(ctx, nil)
	if err != nil {
		return nil, err
	}
	rssAlone, err := r.centre.megabytes("VmRSS")
	if err != nil {
		return nil, err
	}
	quiet := slog.New(slog.DiscardHandler)
	side, err := certs.OpenSide(r.certs, certs.Client, quiet)
	if err != nil {
		return nil, err
	}

	fmt.Fprintf(r.Progress, "Starting %d simulated nodes\n", fleetNodes)
	f := new(fleet)
	f.wanted.Store(new(string))
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	joining, err := r.spentOn(ctx, func() error {
		for i := range fleetNodes {
			node := mirror.NewNode(mirror.NodeOptions{
				Addrs: []string{r.address.String()}, Name: fmt.Sprint("simulated-", i), Certs: side, Store: f, Log: quiet,
				Settle: func(mirror.Settings) error { return nil }, Synced: func() { f.synced.Add(1) },
			})
			running.Go(func() { node.Run(ctx) })
		}
		return r.awaitFleet(ctx, &f.synced, "synced")
	})
	if err != nil {
		return nil, err
	}
	fed, err := r.churn(ctx, f)
	if err != nil {
		return nil, err
	}
	lag, lagErr := r.lag(ctx, "A change on one node among 500")
	rss, rssErr := r.centre.megabytes("VmRSS")
	dropped, droppedErr := r.centre.metric(ctx, "muster_mirror_slow_streams_total")

	const scale = projectedNodes / fleetNodes
	cores := fed.cpuSeconds/fed.seconds - alone.cpuSeconds/alone.seconds
	rate := fed.megabytes/fed.seconds - alone.megabytes/alone.seconds
	return append([]Figure{
		figure("The whole zone on the wire, MB", joining.megabytes/fleetNodes),
		figure("500 nodes join at once: the centre's CPU, s", joining.cpuSeconds),
		figure("20 slices change a second, 500 nodes: the centre's added CPU, cores", cores),
		figure("20 slices change a second, 500 nodes: MB/s", rate),
		figure("500 nodes: the centre's added RSS, MB", rss-rssAlone),
		atMost("Nodes dropped as slow", dropped, 0),
		figure("Projected to 5,000 nodes: CPU of all replicas, cores", scale*cores),
		figure("Projected to 5,000 nodes: MB/s of all replicas", scale*rate),
		figure("Projected to 5,000 nodes: added RSS of all replicas, MB", scale*(rss-rssAlone)),
	}, lag...), errors.Join(lagErr, rssErr, droppedErr)
}
