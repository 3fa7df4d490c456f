package perf

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"musterdns.io/muster/perf/load"
)

const (
	// missRate is what every peer keeps up with on one core, and so do the generator and the upstream on the other.
	missRate = 3000
	// fillTime at missRate is more names than CoreDNS's cache holds.
	fillTime = 4 * time.Second
)

// missScenario gives every server the same steady rate of new names, for an upstream that answers at once.
func missScenario(ctx context.Context, b *bench) (Result, error) {
	queries := newNames(missRate, fillTime+time.Duration(b.Rounds)*b.RoundTime+time.Second)
	names, err := load.NewWorkload(queries)
	if err != nil {
		return Result{}, err
	}
	world, err := startUpstream(queries)
	if err != nil {
		return Result{}, err
	}
	defer world.stop()

	corefile, api := forwardingCorefile(world.address.String(), stockConcurrency), b.controlPlane.Config
	programs := []program{b.musterOn(corefile, api), unbound(world.address, names)}
	if slices.Contains(b.Peers, "coredns") {
		programs = append(programs, b.coreDNS(coreDNSName, corefile, api))
	}
	if b.Baseline != "" {
		programs = append(programs, b.asBaseline(programs[0]))
	}
	var contenders []contender
	for _, p := range programs {
		s, err := b.start(ctx, p)
		if err != nil {
			return Result{}, err
		}
		defer s.Kill()
		contenders = append(contenders, contender{s, names, fmt.Sprintf("%s misses a second", number(missRate))})
	}
	rounds, sent := make([][]round, len(contenders)), make([]int, len(contenders))
	for _, phase := range []struct {
		rounds int
		length time.Duration
	}{{1, fillTime}, {b.Rounds, b.RoundTime}} {
		clear(rounds) // Only the last phase counts.
		err := b.inTurns(contenders, phase.rounds, func(i int) error {
			turn, err := missRound(ctx, contenders[i].server, names.After(sent[i]), world, phase.length)
			rounds[i], sent[i] = append(rounds[i], turn), sent[i]+turn.Sent
			return err
		})
		if err != nil {
			return Result{}, err
		}
	}
	rows, err := rowsOf(contenders, rounds)
	if err != nil {
		return Result{}, err
	}
	figures := []Figure{atMost("Queries lost by Muster, %", rows[0].LossPercent, 0)}
	for i := range rows {
		rows[i].QueriesPerSecond, rows[i].GeneratorLimited = 0, false // Nobody was saturated.
		name, ratio := "CPU per miss, Muster / "+rows[i].Server, cpuRatio(rows[0], rows[i])
		if rows[i].Server == coreDNSName {
			figures = append(figures, atMost(name, ratio, 1))
		} else if i > 0 {
			figures = append(figures, figure(name, ratio))
		}
	}
	return Result{Rows: rows, Figures: figures}, nil
}

func missRound(ctx context.Context, s *server, names load.Workload, world *upstream, length time.Duration) (round, error) {
	world.asked.Store(0)
	before, beforeErr := s.cpuTime()
	got, err := load.Trickle(ctx, s.dns, names, missRate, length)
	answered := len(got.Millis)
	if asked := int(world.asked.Load()); err == nil && answered == 0 {
		err = errNoAnswer
	} else if err == nil && asked < answered*99/100 {
		err = fmt.Errorf("only %d of %d answers came from the upstream", asked, answered)
	}
	after, _, afterErr := s.awaitRest()
	return round{load.Tally{Sent: got.Sent, Answered: answered, Checked: answered, Elapsed: length}, after - before}, errors.Join(err, beforeErr, afterErr)
}
