package perf

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"time"

	"musterdns.io/muster/perf/load"
	"musterdns.io/muster/perf/report"
	"musterdns.io/muster/perf/stub"
	"musterdns.io/muster/perf/synth"
)

const (
	largeEndpoints = 5000
	smallEndpoints = 10
	// changesPerRound is for each of the two Services, so that seven rounds give each p99 six changes to spare.
	changesPerRound = 90
)

// startStub returns a stub API server that holds the model.
func (b *bench) startStub(model *synth.Cluster) (*stub.Server, error) {
	fmt.Fprintf(b.Progress, "Filling a stub API server with %d Services\n", model.Size.Services)
	api := stub.Start()
	if err := b.onEveryCore(func() error { defer runtime.GC(); return model.Load(api) }); err != nil {
		api.Stop()
		return nil, err
	}
	return api, nil
}

// largeScenario sets the costs of a Service of 5,000 endpoints beside that of an ordinary query.
func largeScenario(ctx context.Context, b *bench) (report.Result, error) {
	api, err := b.startStub(b.model)
	if err != nil {
		return report.Result{}, err
	}
	defer api.Stop()
	store, err := b.model.LoadStore(api, 0, largeEndpoints)
	if err != nil {
		return report.Result{}, err
	}
	endpoints, endpointsErr := load.NewWorkload(store.EndpointQueries())
	whole, wholeErr := load.NewWorkload([]load.Query{store.TruncatedQuery()})
	if err := errors.Join(endpointsErr, wholeErr); err != nil {
		return report.Result{}, err
	}
	muster, err := b.start(ctx, b.stockMuster(api.Config))
	if err != nil {
		return report.Result{}, err
	}
	defer muster.Kill()
	targets := []target{{muster, b.mix, "cluster"}, {muster, endpoints, "an endpoint's name"}, {muster, whole, "the truncated set"}}
	if err := warmUp(ctx, targets...); err != nil {
		return report.Result{}, err
	}
	rows, err := b.compare(ctx, targets...)
	if err != nil {
		return report.Result{}, err
	}
	return report.Result{Rows: rows, Figures: []report.Figure{
		report.AtMost("CPU in a Service of 5,000 endpoints, an endpoint's name / an ordinary query", rows[1].CPUMicros/rows[0].CPUMicros, 2),
		report.AtMost("CPU in a Service of 5,000 endpoints, its truncated answer / an ordinary query", rows[2].CPUMicros/rows[0].CPUMicros, 2),
	}}, b.profile(ctx, "large", targets[2])
}

// freshScenario times events, from the stub's write to their answers, while Muster is under load.
func freshScenario(ctx context.Context, b *bench) (report.Result, error) {
	api, err := b.startStub(b.model)
	if err != nil {
		return report.Result{}, err
	}
	defer api.Stop()
	small, smallErr := b.model.LoadStore(api, 0, smallEndpoints)
	large, largeErr := b.model.LoadStore(api, 1, largeEndpoints)
	if err := errors.Join(smallErr, largeErr); err != nil {
		return report.Result{}, err
	}
	muster, err := b.start(ctx, b.stockMuster(api.Config))
	if err != nil {
		return report.Result{}, err
	}
	defer muster.Kill()
	full, err := b.compare(ctx, target{muster, b.mix, ""})
	if err != nil {
		return report.Result{}, err
	}

	var figures []report.Figure
	for _, level := range []struct {
		name  string
		share float64
	}{{"a quarter of full load", 0.25}, {"half of full load", 0.5}} {
		more, err := b.followChanges(ctx, muster, small, large, level.name, level.share*full[0].QueriesPerSecond)
		if err != nil {
			return report.Result{}, err
		}
		figures = append(figures, more...)
	}
	return report.Result{Figures: figures}, b.saveHeapProfile(ctx, "fresh", muster)
}

// followChanges times changes to two Services, which take turns, under one level of load.
func (b *bench) followChanges(ctx context.Context, muster *server, small, large *synth.Store, level string, perSecond float64) (figures []report.Figure, err error) {
	changes := make([]load.Change, 2*changesPerRound*b.Rounds)
	for i := range changes {
		if changes[i], err = []*synth.Store{small, large}[i%2].ReplaceEndpoint(); err != nil {
			return nil, err
		}
	}
	fmt.Fprintf(b.Progress, "Making %d changes at %s\n", len(changes), level)
	runtime.GC()
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // Our collector would hold up the probes.
	delays, offered, err := load.Follow(ctx, muster.dns, b.mix, perSecond, changes)
	if err != nil {
		return nil, muster.wrapError(err)
	}
	for turn, service := range []string{"a Service of 10", "a Service of 5,000"} {
		var millis []float64
		for i := turn; i < len(delays); i += 2 {
			millis = append(millis, 1000*delays[i].Seconds())
		}
		name := "From an event to its answer in " + service + ", at " + level
		figures = append(figures,
			report.NewFigure(name+": median, ms", percentile(millis, 50)),
			report.Under(name+": p99, ms", percentile(millis, 99), 2),
			report.NewFigure(name+": slowest, ms", percentile(millis, 100)))
	}
	return append(figures,
		report.NewFigure("Queries a second at "+level, offered.Rate()),
		report.Under("Queries lost at "+level+", %", offered.LossPercent(), maxLossPercent),
	), nil
}

// tenfoldScenario sets Muster beside itself in a cluster of ten times the size. Both have a stub.
func tenfoldScenario(ctx context.Context, b *bench) (report.Result, error) {
	model, mix, err := generate(synth.Size{Services: 10 * b.size.Services, Endpoints: 10 * b.size.Endpoints})
	if err != nil {
		return report.Result{}, err
	}
	targets := []target{{nil, b.mix, "cluster"}, {nil, mix, "ten times the cluster"}}
	var apis []*stub.Server
	for _, m := range []*synth.Cluster{b.model, model} {
		api, err := b.startStub(m)
		if err != nil {
			return report.Result{}, err
		}
		defer api.Stop()
		apis = append(apis, api)
	}
	readyTimes := make([][]float64, len(apis))
	for left := min(3, b.Rounds); left > 0; left-- {
		for i, api := range apis {
			muster, err := b.start(ctx, b.stockMuster(api.Config))
			if err != nil {
				return report.Result{}, err
			}
			defer muster.Kill()
			targets[i].server, readyTimes[i] = muster, append(readyTimes[i], muster.timeToReady.Seconds())
			if left > 1 {
				muster.Kill()
			}
		}
	}
	time.Sleep(minRoundTime) // For a collection that the start began.
	if err := warmUp(ctx, targets...); err != nil {
		return report.Result{}, err
	}
	rows, err := b.compare(ctx, targets...)
	if err != nil {
		return report.Result{}, err
	}
	one, ten := &rows[0], &rows[1]
	one.ReadySeconds, ten.ReadySeconds = median(readyTimes[0]), median(readyTimes[1])
	agent, err := b.tenfoldAgent(ctx, apis[1], mix)
	if err != nil {
		return report.Result{}, err
	}
	return report.Result{Rows: rows, Figures: append([]report.Figure{
		report.AtMost("CPU per query, at ten times the size / at the size", ten.CPUMicros/one.CPUMicros, 1.15),
		report.AtMost("Peak RSS, at ten times the size / at the size", ten.PeakRSSMegabytes/one.PeakRSSMegabytes, 10),
		report.AtMost("Time to ready, at ten times the size / at the size", ten.ReadySeconds/one.ReadySeconds, 10),
	}, agent...)}, b.profile(ctx, "tenfold", targets[1])
}
