package perf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"musterdns.io/muster/perf/load"
)

const (
	minRoundTime = 500 * time.Millisecond
	// A virtual machine's speed can change by half from one second to the next. So a round is
	// made of short turns, and each contender has its share of every spell. Shorter ones would
	// mostly time the refilling of the CPU's caches.
	turnTime = 250 * time.Millisecond
	// restTime is more than a tick of the kernel's, by which a running thread's CPU time may lag.
	restTime = 12 * time.Millisecond
	maxRests = 100
	// verifiedQueries are checked one by one before any load. They also fill a cache.
	verifiedQueries = 6 * outsideHosts
	// A generator that waits for less than this share of a round is what limits the rate.
	minGeneratorSlack = 0.10
)

var errNoAnswer = errors.New("no query was answered")

// contender is a server under one workload.
type contender struct {
	server   *server
	workload load.Workload
	label    string // The workload's name.
}

type round struct {
	load.Tally
	cpu time.Duration
}

func (c contender) measure(ctx context.Context, duration time.Duration) (round, error) {
	before, beforeErr := c.server.cpuTime()
	tally, err := load.Saturate(ctx, c.server.dns, c.workload, duration)
	if err == nil && tally.Answered == 0 {
		err = errNoAnswer
	}
	after, overtime, afterErr := c.server.awaitRest()
	tally.Elapsed += overtime
	return round{tally, after - before}, errors.Join(err, beforeErr, afterErr)
}

// awaitRest lets the server finish what a load began, such as a collection, which would otherwise go
// uncounted and hinder the next turn. It returns the server's CPU time, and how much of that came meanwhile.
func (s *server) awaitRest() (cpu, overtime time.Duration, err error) {
	cpu, err = s.cpuTime()
	for busy, rests := true, 0; busy && err == nil && rests < maxRests; rests++ {
		before := cpu
		time.Sleep(restTime)
		cpu, err = s.cpuTime()
		busy, overtime = cpu-before > restTime/4, overtime+cpu-before
	}
	return cpu, overtime, err
}

// warmUp checks each contender's answers, and loads it briefly.
func warmUp(ctx context.Context, contenders ...contender) error {
	return warm(ctx, verifiedQueries, contenders)
}

func warm(ctx context.Context, verified int, contenders []contender) error {
	for _, c := range contenders {
		if err := load.Verify(ctx, c.server.dns, c.workload, verified); err != nil {
			return c.server.blame(err)
		}
		if _, err := c.measure(ctx, minRoundTime/2); err != nil {
			return c.server.blame(err)
		}
	}
	return nil
}

// inTurns gives each contender so many turns, in an order that rotates, so that a slow spell of the
// machine falls on all of them alike. Those that wait follow their watches on another core.
func (b *bench) inTurns(contenders []contender, rounds int, turn func(i int) error) (err error) {
	runtime.GC() // Now, and not in the middle of someone's turn.
	for _, c := range contenders {
		if err := c.server.pin(b.spareCores[0]); err != nil {
			return c.server.blame(err)
		}
		defer func() { err = cmp.Or(err, c.server.pin(b.serverCore)) }()
	}
	for n := range rounds * len(contenders) {
		i := (n + n/len(contenders)) % len(contenders)
		s := contenders[i].server
		if err := errors.Join(s.pin(b.serverCore), turn(i), s.pin(b.spareCores[0])); err != nil {
			return s.blame(err)
		}
	}
	return nil
}

// compare saturates the contenders in turns, and returns a row for each.
func (b *bench) compare(ctx context.Context, contenders ...contender) ([]Row, error) {
	return b.compareFor(ctx, b.Rounds, b.RoundTime, contenders)
}

func (b *bench) compareFor(ctx context.Context, count int, roundTime time.Duration, contenders []contender) ([]Row, error) {
	fmt.Fprintf(b.Progress, "Loading in %d rounds of %v\n", count, roundTime*time.Duration(len(contenders)))
	turnsPerRound := int(roundTime / turnTime)
	rounds := make([][]round, len(contenders))
	turns, sent := make([]int, len(contenders)), make([]int, len(contenders))
	err := b.inTurns(contenders, count*turnsPerRound, func(i int) error {
		if turns[i]%turnsPerRound == 0 {
			rounds[i] = append(rounds[i], round{})
		}
		c, r := contenders[i], &rounds[i][len(rounds[i])-1]
		c.workload = c.workload.After(sent[i])
		turn, err := c.measure(ctx, turnTime)
		r.Add(turn.Tally)
		r.cpu, turns[i], sent[i] = r.cpu+turn.cpu, turns[i]+1, sent[i]+turn.Sent
		return err
	})
	if err != nil {
		return nil, err
	}
	return rowsOf(contenders, rounds)
}

func rowsOf(contenders []contender, rounds [][]round) ([]Row, error) {
	rows := make([]Row, len(contenders))
	for i, c := range contenders {
		steady, steadyErr := c.server.megabytes("VmRSS")
		peak, peakErr := c.server.megabytes("VmHWM")
		if err := errors.Join(steadyErr, peakErr); err != nil {
			return nil, c.server.blame(err)
		}
		rows[i] = summarize(rounds[i])
		rows[i].Server, rows[i].Version, rows[i].Workload = c.server.name, c.server.version, c.label
		rows[i].SteadyRSSMegabytes, rows[i].PeakRSSMegabytes, rows[i].ReadySeconds = steady, peak, c.server.timeToReady.Seconds()
	}
	return rows, nil
}

func summarize(rounds []round) Row {
	var row Row
	var rates, busy, slack []float64
	sent, answered := 0, 0
	for _, r := range rounds {
		row.RoundCPUMicros = append(row.RoundCPUMicros, float64(r.cpu.Microseconds())/float64(r.Answered))
		rates = append(rates, float64(r.Answered)/r.Elapsed.Seconds())
		busy = append(busy, 100*r.cpu.Seconds()/r.Elapsed.Seconds())
		slack = append(slack, r.Waited.Seconds()/r.Elapsed.Seconds())
		sent, answered, row.Checked = sent+r.Sent, answered+r.Answered, row.Checked+r.Checked
	}
	row.CPUMicros, row.QueriesPerSecond, row.BusyPercent = median(row.RoundCPUMicros), median(rates), median(busy)
	row.LossPercent = 100 * float64(sent-answered) / float64(sent)
	row.GeneratorLimited = median(slack) < minGeneratorSlack
	return row
}

// cpuRatio is the median of the rounds' ratios. The two servers' turns in a round met the same spells of the machine.
func cpuRatio(ours, theirs Row) float64 {
	var ratios []float64
	for i, micros := range ours.RoundCPUMicros {
		ratios = append(ratios, micros/theirs.RoundCPUMicros[i])
	}
	return median(ratios)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
