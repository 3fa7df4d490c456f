// Package perf measures Muster beside its peers, in one run on one machine, and holds it to bars.
//
// Every server is a black box in a process of its own, pinned to one core and loaded from another.
// All traffic stays on loopback. Run pins the calling process too, and needs Linux and two cores.
//
// A scenario is a function in the table below. A peer is a function that returns a [program].
package perf

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"musterdns.io/muster/internal/testcluster"
	"musterdns.io/muster/perf/internal/load"
	"musterdns.io/muster/perf/internal/synth"
)

// Options say what to measure, and for how long.
type Options struct {
	// Scenarios are names from [Scenarios]. None means all.
	Scenarios []string
	// Muster is the server's path. By default it is beside this program, or on PATH.
	Muster string
	// Services and Endpoints are the cluster's size.
	Services, Endpoints int
	// PagedLists makes the API server refuse streaming lists.
	PagedLists bool
	// Each server is loaded Rounds times, for RoundTime each.
	Rounds    int
	RoundTime time.Duration
	// FloodTime is how long the flood lasts.
	FloodTime time.Duration
	// DataDir keeps filled clusters from one run to the next.
	DataDir string
	// ProfileDir, if given, receives Muster's CPU and heap profiles.
	ProfileDir string
	// Progress, if given, is told what the run is doing.
	Progress io.Writer
}

type scenario struct {
	name string
	run  func(context.Context, *bench) (Result, error)
}

var scenarios = []scenario{
	{"cluster", clusterScenario},
	{"cache", cacheScenario},
	{"flood", floodScenario},
	{"push", pushScenario},
	{"failover", failoverScenario},
	{"pods", podsScenario},
}

// Scenarios returns the scenarios' names, in the order in which they run.
func Scenarios() []string {
	var names []string
	for _, s := range scenarios {
		names = append(names, s.name)
	}
	return names
}

// mixSize is enough queries to ask for each Service several times, so that no server can answer
// from a few warm cache lines.
const mixSize = 1 << 17

// bench is what the scenarios of one run share.
type bench struct {
	Options
	dir                 string // Configuration and logs, removed after the run.
	serverCore, ourCore int
	model               *synth.Cluster
	mix                 load.Workload
	controlPlane        *testcluster.Cluster
}

// Run runs the scenarios. A missed bar is in the report; an error means that something could not be
// measured, or that a server gave a wrong answer, and the report then has the scenarios before it.
func Run(ctx context.Context, opts Options) (Report, error) {
	report := Report{Machine: describeMachine(), Services: opts.Services, Endpoints: opts.Endpoints, PagedLists: opts.PagedLists}
	b := &bench{Options: opts}
	defer b.close()
	if err := b.open(ctx); err != nil {
		return report, err
	}
	for _, s := range scenarios {
		if len(opts.Scenarios) > 0 && !slices.Contains(opts.Scenarios, s.name) {
			continue
		}
		fmt.Fprintf(b.Progress, "Scenario %s\n", s.name)
		result, err := s.run(ctx, b)
		if err != nil {
			return report, fmt.Errorf("scenario %s: %w", s.name, err)
		}
		result.Scenario = s.name
		report.Results = append(report.Results, result)
	}
	return report, nil
}

func (o Options) check() error {
	for _, name := range o.Scenarios {
		if !slices.Contains(Scenarios(), name) {
			return fmt.Errorf("there is no scenario %q: choose from %s", name, strings.Join(Scenarios(), ", "))
		}
	}
	switch {
	case o.Rounds < 1:
		return errors.New("there must be at least one round")
	case o.RoundTime < minRoundTime:
		return fmt.Errorf("a round must last at least %v, since CPU time is counted in hundredths of a second", minRoundTime)
	case o.FloodTime < minFloodTime:
		return fmt.Errorf("a flood must last at least %v, to show whether memory settles", minFloodTime)
	case o.DataDir == "":
		return errors.New("a data folder is needed")
	}
	return nil
}

func (b *bench) open(ctx context.Context) (err error) {
	if err := b.check(); err != nil {
		return err
	}
	if b.Progress == nil {
		b.Progress = io.Discard
	}
	if b.model, err = synth.Generate(synth.Size{Services: b.Services, Endpoints: b.Endpoints}); err != nil {
		return err
	}
	if b.Muster, err = findMuster(b.Muster); err != nil {
		return err
	}
	cores, err := allowedCores()
	if err != nil {
		return err
	}
	if len(cores) < 2 {
		return errors.New("two cores are needed, one for the server and one for the load")
	}
	b.ourCore, b.serverCore = cores[0], cores[len(cores)-1]
	if b.mix, err = load.NewWorkload(b.model.Queries(mixSize)); err != nil {
		return err
	}
	if b.dir, err = os.MkdirTemp("", "muster-perf-"); err != nil {
		return err
	}
	if b.controlPlane, err = startControlPlane(ctx, b.model, b.DataDir, b.PagedLists, b.Progress); err != nil {
		return err
	}
	// The control plane stays off the server's core, and off ours too if there is a third.
	spare := cores[1 : len(cores)-1]
	if len(spare) == 0 {
		spare = cores[:1]
	}
	for _, pid := range b.controlPlane.PIDs() {
		if err := pin(pid, spare...); err != nil {
			return err
		}
	}
	return pin(os.Getpid(), b.ourCore)
}

func (b *bench) close() {
	if b.controlPlane != nil {
		b.controlPlane.Stop()
	}
	if b.dir != "" {
		_ = os.RemoveAll(b.dir) // A leftover in the temporary folder harms nothing.
	}
}
