package perf

import (
	"slices"
	"testing"

	"musterdns.io/muster/perf/load"
	"musterdns.io/muster/perf/report"
)

func TestAMissIsJudgedAgainstEachPeerButTheBaseline(t *testing.T) {
	row := func(server string, cpu, p99 float64) report.Row {
		return report.Row{Server: server, RoundCPUMicros: []float64{cpu}, Latency: report.Latency{Percentiles: []report.Percentile{{Percent: 99, Micros: p99}}}}
	}
	for ours, want := range map[[2]float64]int{{45, 99}: 0, {46, 99}: 2, {51, 99}: 4, {45, 100}: 1, {45, 200}: 2} {
		rows := []report.Row{row(report.Muster, ours[0], ours[1]), row("Unbound", 50, 100), row(report.CoreDNS, 100, 200), row(report.Baseline, 1, 1)}
		if got := (report.Report{Results: []report.Result{{Figures: missFigures(rows, rows)}}}).Faults(); len(got) != want {
			t.Errorf("a CPU time and p99 of %v give %q", ours, got)
		}
	}
}

func TestEveryCallOfGetaddrinfoIsChecked(t *testing.T) {
	lookups := []load.Query{{Name: "a", Answers: []string{"10.0.0.1"}}, {Name: "b", Answers: []string{"10.0.0.2"}}}
	if micros, err := readCalls("1.5 10.0.0.1\n20.0 10.0.0.2\n", lookups); err != nil || !slices.Equal(micros, []float64{1.5, 20}) {
		t.Errorf("got %v, %v", micros, err)
	}
	for _, wrong := range []string{"1.5 10.0.0.1\n", "1.5 10.0.0.1\n20.0 10.0.0.3\n", "1.5 10.0.0.1 10.0.0.2\n20.0 10.0.0.2\n"} {
		if _, err := readCalls(wrong, lookups); err == nil {
			t.Errorf("%q passed", wrong)
		}
	}
}
