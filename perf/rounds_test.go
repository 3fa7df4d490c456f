package perf

import (
	"testing"
	"time"

	"musterdns.io/muster/perf/load"
)

func TestSummaryIsTheMedianOverAnsweredQueries(t *testing.T) {
	turn := func(answered int, waited time.Duration) round {
		return round{load.Tally{Sent: 250_000, Answered: answered, Elapsed: 2 * time.Second, Waited: waited}, time.Second}
	}
	row := summarize([]round{turn(250_000, 0), turn(150_000, time.Second), turn(200_000, 0)})
	if row.CPUMicros != 5 || row.QueriesPerSecond != 100_000 || row.LossPercent != 20 || row.BusyPercent != 50 || !row.GeneratorLimited {
		t.Errorf("got %+v", row)
	}
	if summarize([]round{turn(1, time.Second)}).GeneratorLimited {
		t.Error("a generator that waited half of the time was called the limit")
	}
}

func TestGrowth(t *testing.T) {
	if got := growth([]float64{30, 45, 50, 44, 50, 44}); got != 1 {
		t.Errorf("a sawtooth that has settled grew by %v", got)
	}
	if got := growth([]float64{35, 40, 45, 50, 55, 60}); got != 1.2 {
		t.Errorf("a leak grew by %v", got)
	}
}

func TestStolenTimeIsTheEighthOfTheMachines(t *testing.T) {
	if all, stolen := parseMachineTicks("cpu  1 2 3 4 5 6 7 8 100 200\ncpu0 9"); all != 36 || stolen != 8 {
		t.Errorf("got %v of %v", stolen, all)
	}
}
