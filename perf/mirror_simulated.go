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
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/perf/load"
	"musterdns.io/muster/perf/report"
	"musterdns.io/muster/zone"
)

const (
	simulatedAgents = 500
	projectedAgents = 5000
	churnPerSecond  = 20
	churnTime       = 4 * time.Second
)

// discardStore is the store of the simulated agents in this process, which decode their streams and discard them.
type discardStore struct {
	synced atomic.Int64
	// received counts the agents that have received the endpoint with the wanted hostname.
	wanted   atomic.Pointer[string]
	received atomic.Int64
}

func (*discardStore) ChangeIngressHosts(_ zone.Parent, _, _ []wire.Name) {}

func (f *discardStore) EditService(edit zone.ServiceEdit) {
	for _, s := range edit.Slices {
		f.StageSlice(zone.SliceSpec{Groups: s.Groups})
	}
}

func (f *discardStore) StageSlice(s zone.SliceSpec) {
	wanted := *f.wanted.Load()
	for _, g := range s.Groups {
		for _, m := range g.Endpoints {
			if m.Hostname == wanted && wanted != "" {
				f.received.Add(1)
			}
		}
	}
}

func (*discardStore) SetNamespace(zone.Namespace)                 {}
func (*discardStore) SetDropped([]zone.Dropped)                   {}
func (*discardStore) DeleteNamespace(string)                      {}
func (*discardStore) SetService(zone.ServiceSpec, bool, []string) {}
func (*discardStore) DeleteService(_, _ string)                   {}
func (*discardStore) DeleteImport(_, _ string)                    {}
func (*discardStore) SetImportsRead(bool)                         {}
func (*discardStore) SetServiceRanges([]netip.Prefix)             {}
func (*discardStore) SetPolicy(zone.Policy)                       {}
func (*discardStore) DeletePolicy(_, _ string)                    {}
func (*discardStore) SetUnread(zone.Unread)                       {}
func (*discardStore) SetAddrOwners(netip.Addr, []zone.AddrOwner)  {}
func (*discardStore) SetPods([]zone.PodSpec)                      {}
func (*discardStore) Begin()                                      {}
func (*discardStore) End()                                        {}
func (*discardStore) Reset()                                      {}
func (*discardStore) Err() error                                  { return nil }

func (r *mirrorBench) awaitSimulated(ctx context.Context, count *atomic.Int64, what string) error {
	return r.replica.Await(ctx, readyInterval, func(context.Context) error {
		if n := count.Load(); n < simulatedAgents {
			return fmt.Errorf("only %d agents have %s", n, what)
		}
		return nil
	})
}

// replicaCost is what the replica has spent.
type replicaCost struct{ cpuSeconds, megabytes, seconds float64 }

func (r *mirrorBench) spentOn(work func() error) (replicaCost, error) {
	read := func() (replicaCost, error) {
		sent, err := megabytesWritten(r.replica.PID()) // with TLS and heartbeats
		cpu, cpuErr := r.replica.cpuTime()
		return replicaCost{cpuSeconds: cpu.Seconds(), megabytes: sent}, errors.Join(err, cpuErr)
	}
	before, err := read()
	if err != nil {
		return replicaCost{}, err
	}
	start := time.Now()
	if err := work(); err != nil {
		return replicaCost{}, err
	}
	seconds := time.Since(start).Seconds()
	after, err := read()
	return replicaCost{after.cpuSeconds - before.cpuSeconds, after.megabytes - before.megabytes, seconds}, err
}

// churn makes changes at a steady rate, and waits until the simulated agents, if there are any, have the last.
func (r *mirrorBench) churn(ctx context.Context, f *discardStore) (replicaCost, error) {
	changes := make([]load.Change, int(churnTime.Seconds())*churnPerSecond)
	for i := range changes {
		var err error
		if changes[i], err = r.nextChange(); err != nil {
			return replicaCost{}, err
		}
	}
	if last, _, _ := strings.Cut(changes[len(changes)-1].Query.Name, "."); f != nil {
		f.wanted.Store(&last)
	}
	return r.spentOn(func() error {
		start := time.Now()
		for i, change := range changes {
			time.Sleep(time.Until(start.Add(time.Duration(i+1) * time.Second / churnPerSecond)))
			change.Make()
		}
		if f == nil {
			return nil
		}
		return r.awaitSimulated(ctx, &f.received, "the last change")
	})
}

// feedMany sets the replica's costs with 500 simulated agents beside those without.
func (r *mirrorBench) feedMany(ctx context.Context) ([]report.Figure, error) {
	alone, err := r.churn(ctx, nil)
	if err != nil {
		return nil, err
	}
	rssAlone, err := r.replica.megabytes("VmRSS")
	if err != nil {
		return nil, err
	}
	quiet := slog.New(slog.DiscardHandler)
	side, err := certs.OpenSide(r.certs, certs.Client, quiet)
	if err != nil {
		return nil, err
	}

	fmt.Fprintf(r.Progress, "Starting %d simulated agents\n", simulatedAgents)
	f := new(discardStore)
	f.wanted.Store(new(string))
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	joining, err := r.spentOn(func() error {
		for i := range simulatedAgents {
			agent := mirror.NewClient(mirror.ClientOptions{
				Addrs: []string{r.address.String()}, Name: fmt.Sprint("simulated-", i), Certs: side, Store: f, Log: quiet,
				ApplySettings: func(mirror.Settings) error { return nil }, Synced: func() { f.synced.Add(1) },
			})
			running.Go(func() { agent.Run(ctx) })
		}
		return r.awaitSimulated(ctx, &f.synced, "synced")
	})
	if err != nil {
		return nil, err
	}
	fed, err := r.churn(ctx, f)
	if err != nil {
		return nil, err
	}
	lag, lagErr := r.lag(ctx, "A change on one agent among 500")
	rss, rssErr := r.replica.megabytes("VmRSS")
	dropped, droppedErr := r.replica.metric(ctx, "muster_mirror_slow_streams_total")

	const scale = projectedAgents / simulatedAgents
	cores := fed.cpuSeconds/fed.seconds - alone.cpuSeconds/alone.seconds
	rate := fed.megabytes/fed.seconds - alone.megabytes/alone.seconds
	return append([]report.Figure{
		report.NewFigure("The whole zone on the wire, MB", joining.megabytes/simulatedAgents),
		report.NewFigure("500 agents join at once: the replica's CPU, s", joining.cpuSeconds),
		report.NewFigure("20 slices change a second, 500 agents: the replica's added CPU, cores", cores),
		report.NewFigure("20 slices change a second, 500 agents: MB/s", rate),
		report.AtMost("Bytes to each agent for one changed endpoint", 1e6*(fed.megabytes-alone.megabytes)/simulatedAgents/(churnTime.Seconds()*churnPerSecond), bytesPerChange),
		report.NewFigure("500 agents: the replica's added RSS, MB", rss-rssAlone),
		report.AtMost("Agents dropped as slow", dropped, 0),
		report.NewFigure("Projected to 5,000 agents: CPU of all replicas, cores", scale*cores),
		report.NewFigure("Projected to 5,000 agents: MB/s of all replicas", scale*rate),
		report.NewFigure("Projected to 5,000 agents: added RSS of all replicas, MB", scale*(rss-rssAlone)),
	}, lag...), errors.Join(lagErr, rssErr, droppedErr)
}
