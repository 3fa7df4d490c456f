package perf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	kruntime "k8s.io/apimachinery/pkg/runtime"

	"musterdns.io/muster/perf/report"
	"musterdns.io/muster/perf/synth"
)

// effort is how long the cluster scenario measures at one size.
type effort struct {
	starts, rounds, verified, changes int
	roundTime                         time.Duration
}

// effort spends most of the run on the largest size, where the bars are.
func (b *bench) effort() effort {
	if b.size == b.Sizes[0] {
		return effort{starts: min(3, b.Rounds), rounds: b.Rounds, verified: verifiedQueries, changes: 21, roundTime: b.RoundTime}
	}
	return effort{starts: 1, rounds: min(3, b.Rounds), verified: 1000, changes: 5, roundTime: max(b.RoundTime/2, minRoundTime)}
}

// clusterScenario takes every figure of Muster and its peers at one size.
func clusterScenario(ctx context.Context, b *bench) (result report.Result, err error) {
	defer func() { err = cmp.Or(err, removeWatched(context.WithoutCancel(ctx), b.controlPlane)) }()
	watched, err := synth.CreateWatched(ctx, b.controlPlane.Config, 1)
	if err != nil {
		return report.Result{}, err
	}
	// This also warms the API server, which would otherwise be slowest for whoever came first.
	lists, err := b.listSizes(ctx)
	if err != nil {
		return report.Result{}, err
	}
	f, err := b.startPeers(ctx, b.effort().starts)
	if err != nil {
		return report.Result{}, err
	}
	defer f.kill()

	churn, err := b.underChurn(ctx, watched, func() (err error) {
		result.Rows, err = b.loadPeers(ctx, f)
		return err
	})
	if err != nil {
		return report.Result{}, err
	}
	err = b.timeChanges(ctx, f.live(), watched)
	if err == nil {
		err = b.profile(ctx, "cluster-"+b.size.Name, f[0].target)
	}
	if err == nil {
		err = b.restartAPIServer(ctx, f.live(), watched)
	}
	if err != nil {
		return result, err
	}
	result.Figures = append(clusterBars(result.Rows), report.AtLeast("Services replaced a minute, %", churn, 0.9))
	if b.size != report.BarSize {
		result.Figures = report.WithoutBars(result.Figures)
	}
	result.Figures = append(result.Figures, lists...)
	return result, nil
}

// loadPeers takes the figures that need load.
func (b *bench) loadPeers(ctx context.Context, f peerSet) ([]report.Row, error) {
	e := b.effort()
	if err := warm(ctx, e.verified, f.targets()); err != nil {
		return nil, err
	}
	rows, err := b.compareFor(ctx, e.rounds, e.roundTime, f.targets())
	if err != nil {
		return nil, err
	}
	for i, one := range f {
		one.row = &rows[i]
		one.row.ReadySeconds = median(one.readyTimes)
		if one.live {
			one.row.APIMegabytes = one.server.readMegabytes
		}
	}
	for _, step := range []func(context.Context, peerSet) error{b.findHighestRates, b.timeAnswers, b.loadOverTCP, b.loadCaches} {
		if err := step(ctx, f); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

// underChurn replaces 1% of the Services a minute during the work, and returns the percentage that it reached.
func (b *bench) underChurn(ctx context.Context, watched *synth.Watched, work func() error) (float64, error) {
	// With one thread, each request would wait for the polling generator to be preempted.
	runtime.GOMAXPROCS(2)
	defer runtime.SetDefaultGOMAXPROCS()
	ctx, stop := context.WithCancel(ctx)
	replaced, done, began := 0, make(chan error), time.Now()
	go func() {
		var err error
		replaced, err = watched.Churn(ctx, 100*time.Minute/time.Duration(b.size.Services))
		done <- err
	}()
	err := work()
	stop()
	if churnErr := <-done; churnErr != nil {
		err = errors.Join(err, fmt.Errorf("replacing Services: %w", churnErr))
	}
	return 100 * float64(replaced) / float64(b.size.Services) / time.Since(began).Minutes(), err
}

func (b *bench) listSizes(ctx context.Context) ([]report.Figure, error) {
	protobuf, protobufErr := synth.ListBytes(ctx, b.controlPlane.Config, kruntime.ContentTypeProtobuf)
	json, jsonErr := synth.ListBytes(ctx, b.controlPlane.Config, kruntime.ContentTypeJSON)
	return []report.Figure{report.NewFigure(report.ProtobufFigure, float64(protobuf)/1e6), report.NewFigure(report.JSONFigure, float64(json)/1e6)}, errors.Join(protobufErr, jsonErr)
}

// clusterBars judges Muster, which is the first row. A bar whose peer has no row is marked absent.
func clusterBars(rows []report.Row) []report.Figure {
	ours := rows[0]
	against := func(peer string, judge func(theirs report.Row) report.Figure) report.Figure {
		i := slices.IndexFunc(rows, func(r report.Row) bool { return r.Server == peer })
		if i >= 0 {
			return judge(rows[i])
		}
		blank := judge(ours)
		return report.Figure{Name: blank.Name, Bar: blank.Bar, Absent: peer}
	}
	figures := []report.Figure{
		against(report.Echo, func(r report.Row) report.Figure {
			return report.AtMost("CPU per query, Muster / UDP echo", ours.CPUMicros/r.CPUMicros, 1.25)
		}),
		against(report.Knot, func(r report.Row) report.Figure {
			return report.AtLeast("CPU per query, Knot / Muster", r.CPUMicros/ours.CPUMicros, 1.2)
		}),
		against(report.CoreDNS, func(r report.Row) report.Figure {
			return report.AtLeast("CPU per query, CoreDNS / Muster", r.CPUMicros/ours.CPUMicros, 8)
		}),
		against(report.CoreDNS, func(r report.Row) report.Figure {
			return report.AtLeast("p99 at half of CoreDNS's highest rate, CoreDNS / Muster", r.Latency.At(99)/ours.Latency.At(99), 3)
		}),
		report.AtMost("Muster's peak RSS, through start-up and an API server restart, MB", ours.RestartRSSMegabytes, 48),
		against(report.CoreDNS, func(r report.Row) report.Figure {
			return report.AtLeast("That peak RSS, CoreDNS / Muster", r.RestartRSSMegabytes/ours.RestartRSSMegabytes, 5)
		}),
		against(report.CoreDNS, func(r report.Row) report.Figure {
			return report.AtMost("Time to ready, Muster / CoreDNS", ours.ReadySeconds/r.ReadySeconds, 1)
		}),
		report.Under("Queries lost by Muster, %", max(ours.LossPercent, ours.Latency.LossPercent), 1),
	}
	if baseline := (report.Result{Rows: rows}).Row(report.Baseline); baseline.Server != "" {
		figures = append(figures, report.AtMost("CPU per query, Muster / "+report.Baseline, cpuRatio(ours, baseline), 1))
	}
	return figures
}
