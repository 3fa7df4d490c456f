package perf

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"

	"musterdns.io/muster/perf/load"
	"musterdns.io/muster/perf/report"
)

// podMiB is the memory limit of kubeadm's Deployment. Muster derives its bounds from it.
const podMiB = 170

// inPodMemory starts Muster within podMiB, and adds what the work returns and its peak RSS to the result.
func (b *bench) inPodMemory(ctx context.Context, p program, result *report.Result, work func(*server) ([]report.Figure, error)) (err error) {
	if group, refusal := newCgroup(podMiB<<20, append(b.controlPlane.PIDs(), os.Getpid())); refusal == nil {
		defer func() { err = errors.Join(err, group.remove()) }()
		p.launcher = group.launcher()
	} else {
		p.launcher = []string{"env", fmt.Sprintf("GOMEMLIMIT=%dMiB", podMiB)}
		result.Note = fmt.Sprintf("Muster ran with %s and no hard limit, since no memory cgroup could be made: %v", p.launcher[1], refusal)
	}
	figures, peak, err := b.during(ctx, p, work)
	if err == nil {
		result.Figures = append(append(result.Figures, figures...), report.Under("Muster's peak RSS, MiB", peak*1e6/(1<<20), podMiB))
	}
	return err
}

// during runs a program for the time of some work, and also returns its peak RSS in megabytes.
func (b *bench) during(ctx context.Context, p program, work func(*server) ([]report.Figure, error)) (figures []report.Figure, peak float64, err error) {
	s, err := b.start(ctx, p)
	if err != nil {
		return nil, 0, err
	}
	defer s.Kill()
	if figures, err = work(s); err == nil {
		peak, err = s.megabytes("VmHWM")
	}
	if err != nil {
		return nil, 0, s.wrapError(err)
	}
	return figures, peak, nil
}

// loseNone gives one load, of about so many queries, to Muster in podMiB and then to CoreDNS, which
// has no limit, since it cannot hold the largest cluster in that.
func (b *bench) loseNone(ctx context.Context, corefile string, queries int, send func(*server) (load.Outcome, error)) (result report.Result, err error) {
	work := func(s *server) ([]report.Figure, error) {
		fmt.Fprintf(b.Progress, "Loading %s for %v\n", s.name, b.LoadTime)
		runtime.GC() // Now, and not in the middle of the load.
		got, err := send(s)
		return lossFigures(s.name, queries, got), err
	}
	err = b.inPodMemory(ctx, b.musterOn(corefile, b.controlPlane.Config), &result, work)
	if err != nil || !slices.Contains(b.Peers, "coredns") {
		return result, err
	}
	figures, peak, err := b.during(ctx, b.coreDNS(report.CoreDNS, corefile, b.controlPlane.Config), work)
	if err == nil {
		result.Figures = append(append(result.Figures, figures...), report.NewFigure("CoreDNS's peak RSS, MiB", peak*1e6/(1<<20)))
	}
	return result, err
}

// lossFigures has bars only for Muster.
func lossFigures(server string, queries int, got load.Outcome) []report.Figure {
	figures := []report.Figure{
		report.AtLeast("Queries sent to "+server, float64(got.Sent), float64(queries*98/100)),
		report.AtMost("Queries lost by "+server, float64(got.Lost()), 0),
	}
	if server != report.Muster {
		figures = report.WithoutBars(figures)
	}
	for _, kind := range []report.Figure{report.NewFigure("timeouts", float64(got.TimedOut)), report.NewFigure("SERVFAIL or REFUSED", float64(got.Shed)), report.NewFigure("closed connections", float64(got.Closed))} {
		if kind.Value > 0 {
			figures = append(figures, report.NewFigure(server+": "+kind.Name, kind.Value))
		}
	}
	if len(got.Millis) > 0 {
		figures = append(figures, report.NewFigure(server+": median, ms", percentile(got.Millis, 50)), report.NewFigure(server+": p99, ms", percentile(got.Millis, 99)))
	}
	return figures
}
