package perf

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"musterdns.io/muster/perf/internal/load"
)

const (
	minRoundTime = 500 * time.Millisecond
	// verifiedQueries are checked one by one before any load. They also fill a cache.
	verifiedQueries = 6 * outsideHosts
	// A generator that waits for less than this share of a round is what limits the rate.
	minGeneratorSlack = 0.10
)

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
	before, beforeErr := cpuTime(c.server.PID())
	tally, err := load.Saturate(ctx, c.server.dns, c.workload, duration)
	after, afterErr := cpuTime(c.server.PID())
	if err == nil && tally.Answered == 0 {
		err = errors.New("no query was answered")
	}
	if err := errors.Join(err, beforeErr, afterErr); err != nil {
		return round{}, c.server.blame(err)
	}
	return round{tally, after - before}, nil
}

// warmUp checks each contender's answers, and loads it briefly.
func warmUp(ctx context.Context, contenders ...contender) error {
	for _, c := range contenders {
		if err := load.Verify(ctx, c.server.dns, c.workload, verifiedQueries); err != nil {
			return c.server.blame(err)
		}
		if _, err := c.measure(ctx, minRoundTime/2); err != nil {
			return err
		}
	}
	return nil
}

// compare returns a row for each contender. They take turns, in an order that rotates, so that a
// slow spell of the machine falls on all of them alike.
func (b *bench) compare(ctx context.Context, contenders ...contender) ([]Row, error) {
	runtime.GC() // Now, and not in the middle of someone's round.
	rounds := make([][]round, len(contenders))
	for n := range b.Rounds {
		fmt.Fprintf(b.Progress, "Round %d of %d\n", n+1, b.Rounds)
		for turn := range contenders {
			i := (n + turn) % len(contenders)
			r, err := contenders[i].measure(ctx, b.RoundTime)
			if err != nil {
				return nil, err
			}
			rounds[i] = append(rounds[i], r)
		}
	}
	rows := make([]Row, len(contenders))
	for i, c := range contenders {
		peak, err := megabytes(c.server.PID(), "VmHWM")
		if err != nil {
			return nil, c.server.blame(err)
		}
		rows[i] = summarize(rounds[i])
		rows[i].Server, rows[i].Version, rows[i].Workload = c.server.name, c.server.version, c.label
		rows[i].PeakRSSMegabytes, rows[i].ReadySeconds = peak, c.server.timeToReady.Seconds()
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

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
