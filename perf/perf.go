// Package perf measures Muster beside its peers, in one run on one machine, and holds it to bars.
//
// Every server is a black box in a process of its own, pinned to one core and loaded from another.
// All traffic stays on loopback. Run pins the calling process too, and needs Linux and two cores.
//
// A scenario is a function in the table below. A peer is a function that returns a [program].
package perf

import (
	"context"
	"fmt"
	"slices"
	"time"

	"musterdns.io/muster/perf/report"
)

// source is where a scenario's cluster comes from.
type source int

const (
	// realAPI gives the scenario bench.controlPlane, which holds bench.model.
	realAPI source = iota
	// stubAPI leaves it to start a stub, and labels its result.
	stubAPI
	// stubInNamespace is stubAPI in a network namespace of its own, where it may use port 53.
	stubInNamespace
)

type scenario struct {
	name   string
	run    func(context.Context, *bench) (report.Result, error)
	source source
}

// Those with a real API server come first, so that it need start only once.
var scenarios = []scenario{
	{report.ClusterScenario, clusterScenario, realAPI},
	{"cache", cacheScenario, realAPI},
	{"force-tcp", forceTCPScenario, realAPI},
	{"tls", tlsScenario, realAPI},
	{"slow-upstream", slowUpstreamScenario, realAPI},
	{"connections", connectionsScenario, realAPI},
	{"flood", floodScenario, realAPI},
	{"push", pushScenario, realAPI},
	{"failover", failoverScenario, realAPI},
	{"pods", podsScenario, realAPI},
	{"ready", readyScenario, realAPI},
	{"miss", missScenario, stubAPI},
	{"new-sockets", newSocketsScenario, stubAPI},
	{"getaddrinfo", getaddrinfoScenario, stubInNamespace},
	{"large", largeScenario, stubAPI},
	{"fresh", freshScenario, stubAPI},
	{"tenfold", tenfoldScenario, stubAPI},
	{"tenancy", tenancyScenario, stubAPI},
	{"policies", policiesScenario, stubAPI},
	{"features", featuresScenario, stubAPI},
	{"diagnostics", diagnosticsScenario, stubAPI},
	{"mirror", mirrorScenario, stubAPI},
}

// Scenarios returns the scenarios' names, in the order in which they run.
func Scenarios() []string {
	var names []string
	for _, s := range scenarios {
		names = append(names, s.name)
	}
	return names
}

// Run runs the scenarios, the largest size first. A scenario that fails, as by a wrong answer, does not
// stop the rest: that is in the report, as a missed bar is. An error means that the run could not go on.
func Run(ctx context.Context, opts Options) (report.Report, error) {
	all := report.Report{Machine: describeMachine()}
	b := &bench{Options: opts}
	defer b.close()
	if err := b.open(); err != nil {
		return all, err
	}
	if b.chosen(report.ClusterScenario) {
		all.Missing = b.dropMissingPeers()
	}
	for _, missing := range all.Missing {
		fmt.Fprintln(b.Progress, "NOT MEASURED:", missing)
	}
	for _, size := range b.Sizes {
		for _, s := range scenarios {
			if !b.chosen(s.name) || s.name != report.ClusterScenario && size != b.Sizes[0] {
				continue
			}
			fmt.Fprintf(b.Progress, "Scenario %s, %v\n", s.name, size)
			began := time.Now()
			ticksBefore, stolenBefore := machineTicks()
			result, err := b.run(ctx, s, size)
			if ctx.Err() != nil {
				return all, ctx.Err()
			} else if err != nil {
				result.Error = err.Error()
				fmt.Fprintln(b.Progress, "FAILED:", err)
			}
			result.Scenario, result.Size, result.Stub, result.Seconds = s.name, size, s.source != realAPI, time.Since(began).Seconds()
			ticks, stolen := machineTicks()
			result.StolenPercent = 100 * (stolen - stolenBefore) / max(1, ticks-ticksBefore)
			all.Results = append(all.Results, result)
		}
	}
	return all, nil
}

// Fill fills the API server for each size, as Run would, and measures nothing.
func Fill(ctx context.Context, opts Options) error {
	b := &bench{Options: opts}
	defer b.close()
	if err := b.open(); err != nil {
		return err
	}
	for _, size := range b.Sizes {
		if err := b.prepare(ctx, size, realAPI); err != nil {
			return fmt.Errorf("%v: %w", size, err)
		}
	}
	return nil
}

func (b *bench) chosen(scenario string) bool {
	return len(b.Scenarios) == 0 || slices.Contains(b.Scenarios, scenario)
}

func (b *bench) run(ctx context.Context, s scenario, size report.Size) (report.Result, error) {
	if err := b.prepare(ctx, size, s.source); err != nil {
		return report.Result{}, err
	}
	if s.source == stubInNamespace {
		return b.inNamespace(ctx, s.name)
	}
	result, err := s.run(ctx, b)
	if err != nil {
		b.stopControlPlane() // It may be down, or hold leftovers.
	}
	return result, err
}
