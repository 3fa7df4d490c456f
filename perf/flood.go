package perf

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"musterdns.io/muster/perf/load"
	"musterdns.io/muster/perf/report"
)

const (
	floodRate    = 20_000
	trickleRate  = 200
	minFloodTime = 6 * time.Second
)

// floodScenario sends Muster names that never repeat, for an upstream that never answers, while a
// trickle of cluster queries goes on.
func floodScenario(ctx context.Context, b *bench) (result report.Result, err error) {
	silent, err := startUpstream(nil)
	if err != nil {
		return report.Result{}, err
	}
	defer silent.stop()
	err = b.inPodMemory(ctx, b.muster("--upstream", silent.address.String()), &result, func(muster *server) ([]report.Figure, error) {
		var (
			flooded int
			trickle load.Outcome
		)
		group, groupCtx := errgroup.WithContext(ctx)
		group.Go(func() (err error) {
			flooded, err = load.Flood(groupCtx, muster.dns, outsideDomain, floodRate, b.FloodTime)
			return err
		})
		group.Go(func() (err error) {
			trickle, err = load.Trickle(groupCtx, muster.dns, b.mix, trickleRate, b.FloodTime)
			return err
		})
		group.Go(func() (err error) {
			result.RSSMegabytes, err = sampleRSS(groupCtx, muster.PID(), int(b.FloodTime.Seconds()))
			return err
		})
		if err := group.Wait(); err != nil {
			return nil, err
		} else if len(trickle.Millis) == 0 {
			return nil, errNoAnswer
		}
		return []report.Figure{
			report.AtLeast("Unique names a second", float64(flooded)/b.FloodTime.Seconds(), 0.98*floodRate),
			report.AtLeast("Names that reached the upstream", float64(silent.asked.Load()), 1),
			report.AtMost("Highest RSS, last third / middle third", growth(result.RSSMegabytes), 1.05),
			report.NewFigure("Cluster queries sent", float64(trickle.Sent)),
			report.AtMost("Cluster queries lost", float64(trickle.Lost()), 0),
			report.NewFigure("Slowest cluster answer, ms", slices.Max(trickle.Millis)),
		}, b.saveHeapProfile(ctx, "flood", muster)
	})
	return result, err
}

// sampleRSS reads a process's RSS now, and after each of so many seconds.
func sampleRSS(ctx context.Context, pid, seconds int) ([]float64, error) {
	var samples []float64
	for tick := time.Tick(time.Second); ; {
		rss, err := megabytes(pid, "VmRSS")
		if samples = append(samples, rss); err != nil || len(samples) > seconds {
			return samples, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-tick:
		}
	}
}

// growth compares the last third of the samples with the middle third. The first is left out,
// because there the bounded queues fill; highest values hide the collector's sawtooth.
func growth(samples []float64) float64 {
	third := len(samples) / 3
	return slices.Max(samples[2*third:]) / slices.Max(samples[third:2*third])
}
