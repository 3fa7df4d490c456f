package perf

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"musterdns.io/muster/perf/report"
	"musterdns.io/muster/perf/synth"
)

// Options say what to measure, and for how long.
type Options struct {
	// Scenarios are names from [Scenarios]. None means all.
	Scenarios []string
	// Sizes are the clusters. There must be one or more.
	Sizes []report.Size
	// Peers are names from [Peers], for the cluster scenario. Others use only whether coredns is among them.
	Peers []string
	// Muster is the server's path. By default it is beside this program, or on PATH.
	Muster string
	// Baseline, if given, is the path of another build of Muster, as a peer in the scenarios that take one.
	Baseline string
	// Programs gives paths for names from [Programs], which are otherwise sought on PATH.
	Programs map[string]string
	// Each server is loaded Rounds times, for RoundTime each. Sizes below the largest get fewer, and shorter.
	Rounds    int
	RoundTime time.Duration
	// FloodTime is how long the flood lasts.
	FloodTime time.Duration
	// LoadTime is how long the loads last of which Muster must lose none.
	LoadTime time.Duration
	// DataDir keeps filled clusters from one run to the next.
	DataDir string
	// ProfileDir, if given, receives Muster's CPU and heap profiles.
	ProfileDir string
	// Progress, if given, is told what the run is doing.
	Progress io.Writer
}

// Sizes returns the sizes that have names.
func Sizes() []report.Size {
	return []report.Size{
		{Name: "100-nodes", Services: 320, Endpoints: 3000},
		{Name: "1000-nodes", Services: 3200, Endpoints: 30_000},
		report.BarSize,
		{Name: "1000-services", Services: 1000, Endpoints: 10_000},
		{Name: "5000-services", Services: 5000, Endpoints: 50_000},
		{Name: "10000-services", Services: 10_000, Endpoints: 100_000},
	}
}

// ParseSize takes a name from [Sizes], or SERVICES/ENDPOINTS.
func ParseSize(text string) (report.Size, error) {
	left, right, _ := strings.Cut(text, "/")
	services, leftErr := strconv.Atoi(left)
	endpoints, rightErr := strconv.Atoi(right)
	var names []string
	for _, size := range Sizes() {
		if strings.EqualFold(size.Name, text) || size.Services == services && size.Endpoints == endpoints {
			return size, nil
		}
		names = append(names, size.Name)
	}
	if leftErr != nil || rightErr != nil {
		return report.Size{}, fmt.Errorf("there is no size %q: give SERVICES/ENDPOINTS, or choose from %s", text, strings.Join(names, ", "))
	}
	size := report.Size{Name: text, Services: services, Endpoints: endpoints}
	return size, synthSize(size).Check()
}

func synthSize(s report.Size) synth.Size {
	return synth.Size{Services: s.Services, Endpoints: s.Endpoints}
}

func (o Options) check() error {
	if err := errors.Join(checkNames("scenario", o.Scenarios, Scenarios()), checkNames("peer", o.Peers, Peers())); err != nil {
		return err
	}
	switch {
	case len(o.Sizes) == 0:
		return errors.New("there must be at least one size")
	case o.Rounds < 1:
		return errors.New("there must be at least one round")
	case o.RoundTime < minRoundTime:
		return fmt.Errorf("a round must last at least %v", minRoundTime)
	case o.FloodTime < minFloodTime:
		return fmt.Errorf("a flood must last at least %v, to show whether memory settles", minFloodTime)
	case o.LoadTime < keptInterval:
		return fmt.Errorf("a load must last at least %v", keptInterval)
	case o.DataDir == "":
		return errors.New("a data folder is needed")
	}
	for name, path := range o.Programs {
		if _, err := o.findProgram(name); path != "" && err != nil {
			return err
		}
	}
	return nil
}

func checkNames(kind string, given, known []string) error {
	for _, name := range given {
		if !slices.Contains(known, name) {
			return fmt.Errorf("there is no %s %q: choose from %s", kind, name, strings.Join(known, ", "))
		}
	}
	return nil
}
