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
func clusterScenario(ctx context.Context, b *bench) (result Result, err error) {
	defer func() { err = cmp.Or(err, removeWatched(context.WithoutCancel(ctx), b.controlPlane)) }()
	watched, err := synth.CreateWatched(ctx, b.controlPlane.Config, 1)
	if err != nil {
		return Result{}, err
	}
	// This also warms the API server, which would otherwise be slowest for whoever came first.
	lists, err := b.listSizes(ctx)
	if err != nil {
		return Result{}, err
	}
	f, err := b.startField(ctx, b.effort().starts)
	if err != nil {
		return Result{}, err
	}
	defer f.kill()

	churn, err := b.underChurn(ctx, watched, func() (err error) {
		result.Rows, err = b.loadField(ctx, f)
		return err
	})
	if err != nil {
		return Result{}, err
	}
	err = b.timeChanges(ctx, f.live(), watched)
	if err == nil {
		err = b.profile(ctx, "cluster-"+b.size.Name, f[0].contender)
	}
	if err == nil {
		err = b.restartAPIServer(ctx, f.live(), watched)
	}
	if err != nil {
		return result, err
	}
	result.Figures = append(clusterBars(result.Rows), atLeast("Services replaced a minute, %", churn, 0.9))
	if b.size != barSize {
		result.Figures = withoutBars(result.Figures)
	}
	result.Figures = append(result.Figures, lists...)
	return result, nil
}

// loadField takes the figures that need load.
func (b *bench) loadField(ctx context.Context, f field) ([]Row, error) {
	e := b.effort()
	if err := warm(ctx, e.verified, f.contenders()); err != nil {
		return nil, err
	}
	rows, err := b.compareFor(ctx, e.rounds, e.roundTime, f.contenders())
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
	for _, step := range []func(context.Context, field) error{b.findHighestRates, b.timeAnswers, b.loadOverTCP, b.loadCaches} {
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

func (b *bench) listSizes(ctx context.Context) ([]Figure, error) {
	protobuf, protobufErr := synth.ListBytes(ctx, b.controlPlane.Config, kruntime.ContentTypeProtobuf)
	json, jsonErr := synth.ListBytes(ctx, b.controlPlane.Config, kruntime.ContentTypeJSON)
	return []Figure{figure(protobufFigure, float64(protobuf)/1e6), figure(jsonFigure, float64(json)/1e6)}, errors.Join(protobufErr, jsonErr)
}

const (
	protobufFigure = "The API server's lists as protobuf, MB"
	jsonFigure     = "The API server's lists as JSON, MB"
)

// clusterBars judges Muster, which is the first row. A bar whose peer has no row is marked absent.
func clusterBars(rows []Row) []Figure {
	ours := rows[0]
	against := func(peer string, judge func(theirs Row) Figure) Figure {
		i := slices.IndexFunc(rows, func(r Row) bool { return r.Server == peer })
		if i >= 0 {
			return judge(rows[i])
		}
		blank := judge(ours)
		return Figure{Name: blank.Name, Bar: blank.Bar, Absent: peer}
	}
	figures := []Figure{
		against(echoName, func(r Row) Figure {
			return atMost("CPU per query, Muster / UDP echo", ours.CPUMicros/r.CPUMicros, 1.25)
		}),
		against(knotName, func(r Row) Figure { return atLeast("CPU per query, Knot / Muster", r.CPUMicros/ours.CPUMicros, 1.2) }),
		against(coreDNSName, func(r Row) Figure { return atLeast("CPU per query, CoreDNS / Muster", r.CPUMicros/ours.CPUMicros, 8) }),
		against(coreDNSName, func(r Row) Figure {
			return atLeast("p99 at half of CoreDNS's highest rate, CoreDNS / Muster", r.Latency.at(99)/ours.Latency.at(99), 3)
		}),
		atMost("Muster's peak RSS, through start-up and an API server restart, MB", ours.RestartRSSMegabytes, 60),
		against(coreDNSName, func(r Row) Figure {
			return atLeast("That peak RSS, CoreDNS / Muster", r.RestartRSSMegabytes/ours.RestartRSSMegabytes, 5)
		}),
		against(coreDNSName, func(r Row) Figure {
			return atMost("Time to ready, Muster / CoreDNS", ours.ReadySeconds/r.ReadySeconds, 1)
		}),
		under("Queries lost by Muster, %", max(ours.LossPercent, ours.Latency.LossPercent), 1),
	}
	if baseline := (Result{Rows: rows}).row(baselineName); baseline.Server != "" {
		figures = append(figures, atMost("CPU per query, Muster / "+baselineName, cpuRatio(ours, baseline), 1))
	}
	return figures
}
