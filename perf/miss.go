package perf

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"musterdns.io/muster/perf/load"
	"musterdns.io/muster/perf/report"
)

const (
	// missRate is what every peer keeps up with on one core, and so do the generator and the upstream on the other.
	missRate = 3000
	// fillTime at missRate is more names than CoreDNS's cache holds.
	fillTime = 4 * time.Second
)

// missScenario gives every server the same steady rate of new names, for an upstream that answers at once.
func missScenario(ctx context.Context, b *bench) (report.Result, error) {
	queries := newNames(missRate, fillTime+time.Duration(b.Rounds)*b.RoundTime+time.Second)
	names, err := load.NewWorkload(queries)
	if err != nil {
		return report.Result{}, err
	}
	outside, err := startUpstream(queries)
	if err != nil {
		return report.Result{}, err
	}
	defer outside.stop()

	corefile, api := forwardingCorefile(outside.address.String(), stockConcurrency), b.controlPlane.Config
	programs := []program{b.musterOn(corefile, api), unbound(outside.address, names)}
	if slices.Contains(b.Peers, "coredns") {
		programs = append(programs, b.coreDNS(report.CoreDNS, corefile, api))
	}
	if b.Baseline != "" {
		programs = append(programs, b.asBaseline(programs[0]))
	}
	var targets []target
	for _, p := range programs {
		s, err := b.start(ctx, p)
		if err != nil {
			return report.Result{}, err
		}
		defer s.Kill()
		targets = append(targets, target{s, names, fmt.Sprintf("%s misses a second", report.Number(missRate))})
	}
	rounds, sent := make([][]round, len(targets)), make([]int, len(targets))
	for _, phase := range []struct {
		rounds int
		length time.Duration
	}{{1, fillTime}, {b.Rounds, b.RoundTime}} {
		clear(rounds) // Only the last phase counts.
		err := b.inTurns(targets, phase.rounds, func(i int) error {
			turn, err := missRound(ctx, targets[i].server, names.After(sent[i]), outside, phase.length)
			rounds[i], sent[i] = append(rounds[i], turn), sent[i]+turn.Sent
			return err
		})
		if err != nil {
			return report.Result{}, err
		}
	}
	rows, err := rowsOf(targets, rounds)
	if err != nil {
		return report.Result{}, err
	}
	figures := []report.Figure{report.AtMost("Queries lost by Muster, %", rows[0].LossPercent, 0)}
	for i := range rows {
		rows[i].QueriesPerSecond, rows[i].GeneratorLimited = 0, false // Nobody was saturated.
		name, ratio := "CPU per miss, Muster / "+rows[i].Server, cpuRatio(rows[0], rows[i])
		if rows[i].Server == report.CoreDNS {
			figures = append(figures, report.AtMost(name, ratio, 1))
		} else if i > 0 {
			figures = append(figures, report.NewFigure(name, ratio))
		}
	}
	return report.Result{Rows: rows, Figures: figures}, nil
}

func missRound(ctx context.Context, s *server, names load.Workload, outside *upstream, length time.Duration) (round, error) {
	outside.asked.Store(0)
	before, beforeErr := s.cpuTime()
	got, err := load.Trickle(ctx, s.dns, names, missRate, length)
	answered := len(got.Millis)
	if asked := int(outside.asked.Load()); err == nil && answered == 0 {
		err = errNoAnswer
	} else if err == nil && asked < answered*99/100 {
		err = fmt.Errorf("only %d of %d answers came from the upstream", asked, answered)
	}
	after, _, afterErr := s.awaitIdle()
	return round{load.Tally{Sent: got.Sent, Answered: answered, Checked: answered, Elapsed: length}, after - before}, errors.Join(err, beforeErr, afterErr)
}
