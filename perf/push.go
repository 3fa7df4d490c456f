package perf

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"musterdns.io/muster/internal/test/testcluster"
	"musterdns.io/muster/perf/report"
	"musterdns.io/muster/perf/synth"
)

// Each stream watches the popular Service, and nine of the others.
const (
	pushStreams    = 1000
	namesPerStream = 10
	popular        = 0
	otherServices  = 300
	popularChanges = 300
	// changePause parts one change from the next, so that none waits behind the last.
	changePause = 20 * time.Millisecond
)

// pushScenario times changes on their way to subscribers, and weighs what push costs a server.
func pushScenario(ctx context.Context, b *bench) (result report.Result, err error) {
	defer func() { err = errors.Join(err, removeWatched(context.WithoutCancel(ctx), b.controlPlane)) }()
	watched, err := synth.CreateWatched(ctx, b.controlPlane.Config, 1+otherServices)
	if err != nil {
		return report.Result{}, err
	}
	address, err := freeAddress()
	if err != nil {
		return report.Result{}, err
	}
	plain, err := b.start(ctx, b.muster())
	if err != nil {
		return report.Result{}, err
	}
	defer plain.Kill()
	withPush := b.muster("--grpc", address.String())
	withPush.name = "Muster --grpc"
	pushing, err := b.start(ctx, withPush)
	if err != nil {
		return report.Result{}, err
	}
	defer pushing.Kill()

	targets := []target{{plain, b.mix, "cluster"}, {pushing, b.mix, "cluster"}}
	if err := warmUp(ctx, targets...); err != nil {
		return report.Result{}, err
	}
	rows, err := b.compare(ctx, targets...)
	if err != nil {
		return report.Result{}, err
	}
	plain.Kill() // It shares the core, and would take its turn at each change.
	figures, err := b.measurePush(ctx, pushing, address, watched)
	if err != nil {
		return report.Result{}, pushing.wrapError(err)
	}
	return report.Result{Rows: rows, Figures: append(figures, report.NewFigure("CPU per query, with --grpc / without", rows[1].CPUMicros/rows[0].CPUMicros))}, nil
}

func (b *bench) measurePush(ctx context.Context, muster *server, address netip.AddrPort, watched *synth.Watched) ([]report.Figure, error) {
	before, err := megabytes(muster.PID(), "VmRSS")
	if err != nil {
		return nil, err
	}
	fmt.Fprintf(b.Progress, "Opening %d streams\n", pushStreams)
	a := newSubscriberSet(watched)
	defer a.close()
	for stream := range pushStreams {
		services := []int{popular}
		for i := range namesPerStream - 1 {
			services = append(services, 1+(stream*(namesPerStream-1)+i)%otherServices)
		}
		if err := a.join(ctx, address, services); err != nil {
			return nil, err
		}
	}

	fmt.Fprintln(b.Progress, "Changing Services")
	if err := b.controlPlane.CollectGarbage(ctx); err != nil {
		return nil, err
	}
	defer holdCollector()()
	var everyOnce, popularOnly []float64
	highest := before
	change := func(service int, delays *[]float64) error {
		time.Sleep(changePause)
		received, err := a.change(ctx, service)
		rss, rssErr := megabytes(muster.PID(), "VmRSS")
		*delays, highest = append(*delays, received...), max(highest, rss)
		return errors.Join(err, rssErr)
	}
	for service := otherServices; service >= popular; service-- {
		if err := change(service, &everyOnce); err != nil {
			return nil, err
		}
	}
	for range popularChanges {
		if err := change(popular, &popularOnly); err != nil {
			return nil, err
		}
	}
	return []report.Figure{
		report.AtLeast("Subscriptions that got the change", float64(len(everyOnce)), pushStreams*namesPerStream),
		report.NewFigure("Each Service changes once: median, ms", percentile(everyOnce, 50)),
		report.Under("Each Service changes once: p99, ms", percentile(everyOnce, 99), 50),
		report.NewFigure("The Service that all watch: median, ms", percentile(popularOnly, 50)),
		report.Under("The Service that all watch: p99, ms", percentile(popularOnly, 99), 50),
		report.NewFigure("The Service that all watch: slowest, ms", slices.Max(popularOnly)),
		report.Under("RSS per subscription, KB", 1000*(highest-before)/(pushStreams*namesPerStream), 10),
	}, b.profilePush(ctx, muster, a)
}

// holdCollector keeps this process's memory from holding up every client at once: the collector
// stays off until the result is called, and the pages that it would have reused are mapped now.
func holdCollector() (release func()) {
	percent := debug.SetGCPercent(-1)
	room := make([]byte, 768<<20)
	for i := 0; i < len(room); i += os.Getpagesize() {
		room[i] = 1
	}
	runtime.GC()
	return func() { debug.SetGCPercent(percent) }
}

// profilePush saves Muster's profiles, if they were asked for, from changes that are not counted.
func (b *bench) profilePush(ctx context.Context, muster *server, a *subscriberSet) error {
	if b.ProfileDir == "" {
		return nil
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		for i := 0; i < 100 && err == nil; i++ {
			_, err = a.change(groupCtx, popular)
		}
		return err
	})
	group.Go(func() error { return b.saveProfile(groupCtx, muster, "push-cpu", "profile?seconds=3") })
	if err := group.Wait(); err != nil {
		return err
	}
	return b.saveHeapProfile(ctx, "push", muster)
}

// percentile returns the least value that so many percent of the values do not exceed.
func percentile(values []float64, percent float64) float64 {
	return slices.Sorted(slices.Values(values))[int(math.Ceil(percent*float64(len(values))/100))-1]
}

// removeWatched leaves the API server with the model alone, as the next run expects.
func removeWatched(ctx context.Context, cluster *testcluster.Cluster) error {
	return cluster.Delete(ctx, []byte("{apiVersion: v1, kind: Namespace, metadata: {name: "+synth.WatchedNamespace+"}}"))
}
