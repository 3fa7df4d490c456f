package perf

import (
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"musterdns.io/muster/perf/load"
	"musterdns.io/muster/perf/report"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rowsAtTheBars meets every bar of the cluster scenario exactly.
func rowsAtTheBars() []report.Row {
	row := func(name string, cpu, p99, rss, ready float64) report.Row {
		return report.Row{
			Server: name, CPUMicros: cpu, RoundCPUMicros: []float64{cpu}, RestartRSSMegabytes: rss, ReadySeconds: ready,
			Highest: report.Rate{PerSecond: 1e6 / cpu}, Latency: report.Latency{Percentiles: []report.Percentile{{Percent: 99, Micros: p99}}},
		}
	}
	return []report.Row{row(report.Muster, 5, 100, 48, 2), row(report.CoreDNS, 40, 300, 240, 2), row(report.Knot, 6, 100, 0, 1), row(report.Echo, 4, 50, 0, 1), row(report.Baseline, 5, 100, 60, 2)}
}

func TestEachClusterBarCanBeMissed(t *testing.T) {
	for want, spoil := range map[string]func(rows []report.Row){
		"":                            func([]report.Row) {},
		"Muster / UDP echo":           func(rows []report.Row) { rows[3].CPUMicros = 3.99 },
		"Knot / Muster":               func(rows []report.Row) { rows[2].CPUMicros = 5.99 },
		"CPU per query, CoreDNS":      func(rows []report.Row) { rows[1].CPUMicros = 39.9 },
		"Muster / Baseline Muster":    func(rows []report.Row) { rows[4].RoundCPUMicros[0] = 4.99 },
		"p99":                         func(rows []report.Row) { rows[0].Latency.Percentiles[0].Micros = 101 },
		"Muster's peak RSS":           func(rows []report.Row) { rows[0].RestartRSSMegabytes, rows[1].RestartRSSMegabytes = 49, 400 },
		"That peak RSS, CoreDNS":      func(rows []report.Row) { rows[1].RestartRSSMegabytes = 239 },
		"Time to ready":               func(rows []report.Row) { rows[0].ReadySeconds = 2.01 },
		"Queries lost by Muster, % i": func(rows []report.Row) { rows[0].Latency.LossPercent = 1 },
	} {
		rows := rowsAtTheBars()
		spoil(rows)
		got := report.Report{Results: []report.Result{{Figures: clusterBars(rows)}}}.Faults()
		if want == "" && len(got) > 0 || want != "" && (len(got) != 1 || !strings.Contains(got[0], want)) {
			t.Errorf("got %q, want only %q", got, want)
		}
	}
}

func TestAMissingPeerIsSaidAndItsBarsAreNotMet(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	b := &bench{Options: Options{Peers: []string{"echo", "coredns"}, Programs: map[string]string{"coredns": "no-such-program"}, Progress: io.Discard}}
	all := report.Report{Missing: b.dropMissingPeers()}
	if faults := all.Faults(); !slices.Equal(b.Peers, []string{"echo"}) || len(faults) != 1 || !strings.Contains(faults[0], "the peer coredns") {
		t.Errorf("the peers are %q, and the faults %q", b.Peers, faults)
	}
	all.Results = []report.Result{{Figures: clusterBars(slices.Delete(rowsAtTheBars(), 1, 2))}}
	var text strings.Builder
	must(t, all.WriteMarkdown(&text))
	if got := text.String(); !strings.Contains(got, "NOT MEASURED") || strings.Count(got, "**NOT JUDGED**: no CoreDNS") != 4 {
		t.Error(got)
	}
}

func TestHighestRate(t *testing.T) {
	for name, c := range map[string]struct {
		guess, generator, away float64
		queues, limited        bool
	}{
		"from below":                {guess: 300, generator: 1e6},
		"with a shared core":        {guess: 1000, generator: 1e6, away: 0.4},
		"a shared core and a queue": {guess: 1000, generator: 1e6, away: 0.4, queues: true},
		"from above":                {guess: 3000, generator: 1e6},
		"a server that queues":      {guess: 900, generator: 1e6, queues: true},
		"the generator's limit":     {guess: 600, generator: 950, limited: true},
	} {
		const capacity = 1000
		got, err := highestRate(c.guess, func(rate float64) (load.Offered, error) {
			sent, latency := min(rate*(1-c.away), c.generator), 100.0
			tally := load.Tally{Sent: int(sent), Answered: int(min(sent, capacity)), Elapsed: time.Second}
			if c.queues && sent > capacity {
				latency = 50_000
				tally.Answered, tally.Elapsed = tally.Sent, time.Duration(sent/capacity*float64(time.Second))
			}
			return load.Offered{Tally: tally, Skipped: 1 - sent/rate, Micros: []float64{latency}}, nil
		})
		if err != nil || got.PerSecond > capacity+1 || got.PerSecond < capacity/rateStep || got.GeneratorLimited != c.limited {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
	if got, err := highestRate(1000, func(float64) (load.Offered, error) {
		return load.Offered{Tally: load.Tally{Sent: 100, Answered: 99, Elapsed: time.Second}}, nil
	}); err == nil {
		t.Errorf("a server that always loses 1%% got %+v", got)
	}
}

func TestLatencyIsTheMedianRounds(t *testing.T) {
	turn := func(micros ...float64) load.Offered {
		return load.Offered{Tally: load.Tally{Sent: 4, Answered: len(micros)}, Micros: micros}
	}
	got := summarizeLatency(1, []load.Offered{turn(9, 1, 2), turn(5000, 4000, 3000), turn(3, 4, 20)})
	if got.At(50) != 4 || got.At(99) != 20 || got.LossPercent != 25 {
		t.Errorf("got %+v", got)
	}
}

func TestSizes(t *testing.T) {
	for text, want := range map[string]report.Size{"5000-Nodes": report.BarSize, "16000/150000": report.BarSize, "50/400": {Name: "50/400", Services: 50, Endpoints: 400}} {
		if got, err := ParseSize(text); err != nil || got != want {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "huge", "50", "50/4", "0/0", "-1/5", "1/2/3", "99999999999999999999/1"} {
		if got, err := ParseSize(text); err == nil {
			t.Errorf("%q gave %v", text, got)
		}
	}
}
