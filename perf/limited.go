package perf

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"

	"musterdns.io/muster/perf/load"
)

// podMiB is the memory limit of kubeadm's Deployment. Muster derives its bounds from it.
const podMiB = 170

// inPodMemory starts Muster within podMiB, and adds what the work returns and its peak RSS to the result.
func (b *bench) inPodMemory(ctx context.Context, p program, result *Result, work func(*server) ([]Figure, error)) (err error) {
	if group, refusal := newCgroup(podMiB<<20, append(b.controlPlane.PIDs(), os.Getpid())); refusal == nil {
		defer func() { err = errors.Join(err, group.remove()) }()
		p.launcher = group.launcher()
	} else {
		p.launcher = []string{"env", fmt.Sprintf("GOMEMLIMIT=%dMiB", podMiB)}
		result.Note = fmt.Sprintf("Muster ran with %s and no hard limit, since no memory cgroup could be made: %v", p.launcher[1], refusal)
	}
	figures, peak, err := b.during(ctx, p, work)
	if err == nil {
		result.Figures = append(append(result.Figures, figures...), under("Muster's peak RSS, MiB", peak*1e6/(1<<20), podMiB))
	}
	return err
}

// during runs a program for the time of some work, and also returns its peak RSS in megabytes.
func (b *bench) during(ctx context.Context, p program, work func(*server) ([]Figure, error)) (figures []Figure, peak float64, err error) {
	s, err := b.start(ctx, p)
	if err != nil {
		return nil, 0, err
	}
	defer s.Kill()
	if figures, err = work(s); err == nil {
		peak, err = s.megabytes("VmHWM")
	}
	if err != nil {
		return nil, 0, s.blame(err)
	}
	return figures, peak, nil
}

// loseNone gives one load, of about so many queries, to Muster in podMiB and then to CoreDNS, which
// has no limit, since it cannot hold the largest cluster in that.
func (b *bench) loseNone(ctx context.Context, corefile string, queries int, send func(*server) (load.Outcome, error)) (result Result, err error) {
	work := func(s *server) ([]Figure, error) {
		fmt.Fprintf(b.Progress, "Loading %s for %v\n", s.name, b.LoadTime)
		runtime.GC() // Now, and not in the middle of the load.
		got, err := send(s)
		return lossFigures(s.name, queries, got), err
	}
	err = b.inPodMemory(ctx, b.musterOn(corefile, b.controlPlane.Config), &result, work)
	if err != nil || !slices.Contains(b.Peers, "coredns") {
		return result, err
	}
	figures, peak, err := b.during(ctx, b.coreDNS(coreDNSName, corefile, b.controlPlane.Config), work)
	if err == nil {
		result.Figures = append(append(result.Figures, figures...), figure("CoreDNS's peak RSS, MiB", peak*1e6/(1<<20)))
	}
	return result, err
}

// lossFigures has bars only for Muster.
func lossFigures(server string, queries int, got load.Outcome) []Figure {
	figures := []Figure{
		atLeast("Queries sent to "+server, float64(got.Sent), float64(queries*98/100)),
		atMost("Queries lost by "+server, float64(got.Lost()), 0),
	}
	if server != musterName {
		figures = withoutBars(figures)
	}
	for _, kind := range []Figure{figure("timeouts", float64(got.TimedOut)), figure("SERVFAIL or REFUSED", float64(got.Shed)), figure("closed connections", float64(got.Closed))} {
		if kind.Value > 0 {
			figures = append(figures, figure(server+": "+kind.Name, kind.Value))
		}
	}
	if len(got.Millis) > 0 {
		figures = append(figures, figure(server+": median, ms", percentile(got.Millis, 50)), figure(server+": p99, ms", percentile(got.Millis, 99)))
	}
	return figures
}
