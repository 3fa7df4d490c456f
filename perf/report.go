package perf

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
)

// Report is the outcome of a run.
type Report struct {
	Machine    string   `json:"machine"`
	Services   int      `json:"services"`
	Endpoints  int      `json:"endpoints"`
	PagedLists bool     `json:"pagedLists"`
	Results    []Result `json:"results"`
}

// Result is the outcome of one scenario.
type Result struct {
	Scenario string   `json:"scenario"`
	Rows     []Row    `json:"rows,omitempty"`
	Figures  []Figure `json:"figures"`
	// RSSMegabytes is Muster's RSS at each second, if the scenario follows it.
	RSSMegabytes []float64 `json:"rssMegabytes,omitempty"`
}

// Row is one server under one workload.
type Row struct {
	Server   string `json:"server"`
	Version  string `json:"version,omitempty"`
	Workload string `json:"workload"`
	// CPUMicros is the CPU time per answered query: the median of RoundCPUMicros.
	CPUMicros        float64   `json:"cpuMicros"`
	RoundCPUMicros   []float64 `json:"roundCPUMicros"`
	QueriesPerSecond float64   `json:"queriesPerSecond"`
	// GeneratorLimited means that the server might have answered more.
	GeneratorLimited bool `json:"generatorLimited"`
	// BusyPercent is how much of its core the server used.
	BusyPercent float64 `json:"busyPercent"`
	LossPercent float64 `json:"lossPercent"`
	// Checked is how many answers under load were compared in full with the truth.
	Checked          int     `json:"checked"`
	PeakRSSMegabytes float64 `json:"peakRSSMegabytes"`
	ReadySeconds     float64 `json:"readySeconds"`
}

// Figure is a measurement or a ratio, which may have a bar to meet.
type Figure struct {
	Name   string  `json:"name"`
	Value  float64 `json:"value"`
	Bar    string  `json:"bar,omitempty"`
	Missed bool    `json:"missed"`
}

func figure(name string, value float64) Figure { return Figure{Name: name, Value: value} }

func bar(name string, value float64, relation string, limit float64, met bool) Figure {
	return Figure{Name: name, Value: value, Bar: fmt.Sprintf("%s %g", relation, limit), Missed: !met}
}

func under(name string, value, limit float64) Figure {
	return bar(name, value, "under", limit, value < limit)
}

func atMost(name string, value, limit float64) Figure {
	return bar(name, value, "at most", limit, value <= limit)
}

func atLeast(name string, value, limit float64) Figure {
	return bar(name, value, "at least", limit, value >= limit)
}

// Missed returns the names of the figures that missed their bars.
func (r Report) Missed() []string {
	var names []string
	for _, result := range r.Results {
		for _, f := range result.Figures {
			if f.Missed {
				names = append(names, result.Scenario+": "+f.Name)
			}
		}
	}
	return names
}

// WriteMarkdown writes the report as tables, lined up so that they also read well in a terminal.
func (r Report) WriteMarkdown(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 1, ' ', 0)
	lists := "streaming"
	if r.PagedLists {
		lists = "paged"
	}
	fmt.Fprintf(w, "%d Services, %d endpoints, %s lists; %s\n", r.Services, r.Endpoints, lists, r.Machine)
	for _, result := range r.Results {
		fmt.Fprintf(w, "\n### %s\n", result.Scenario)
		writeRows(w, result.Rows)
		writeHeader(w, "Figure", "Value", "Bar")
		for _, f := range result.Figures {
			value, verdict := fmt.Sprintf("%.3f", f.Value), ""
			if f.Value >= 100 || f.Value == math.Trunc(f.Value) {
				value = fmt.Sprintf("%.0f", f.Value)
			}
			if f.Missed {
				verdict = ": MISSED"
			} else if f.Bar != "" {
				verdict = ": met"
			}
			writeCells(w, f.Name, value, f.Bar+verdict)
		}
		if len(result.RSSMegabytes) > 0 {
			fmt.Fprintf(w, "\nRSS at each second, MB: %s\n", strings.Trim(fmt.Sprintf("%.0f", result.RSSMegabytes), "[]"))
		}
	}
	return w.Flush()
}

func writeRows(w io.Writer, rows []Row) {
	if len(rows) == 0 {
		return
	}
	writeHeader(w, "Server", "Workload", "CPU per query (range)", "Queries/s", "Core used", "Lost", "Peak RSS", "Ready")
	for _, row := range rows {
		rate := fmt.Sprintf("%.0f", row.QueriesPerSecond)
		if row.GeneratorLimited {
			rate += " †"
		}
		writeCells(w, strings.TrimSpace(row.Server+" "+row.Version), row.Workload,
			fmt.Sprintf("%.2f µs (%.2f-%.2f)", row.CPUMicros, slices.Min(row.RoundCPUMicros), slices.Max(row.RoundCPUMicros)),
			rate, fmt.Sprintf("%.0f%%", row.BusyPercent), fmt.Sprintf("%.2f%%", row.LossPercent),
			fmt.Sprintf("%.0f MB", row.PeakRSSMegabytes), fmt.Sprintf("%.2f s", row.ReadySeconds))
	}
	if slices.ContainsFunc(rows, func(row Row) bool { return row.GeneratorLimited }) {
		fmt.Fprintln(w, "\n† The load generator was the limit: the server may be faster, and cheaper when saturated.")
	}
}

func writeHeader(w io.Writer, titles ...string) {
	fmt.Fprintln(w)
	writeCells(w, titles...)
	writeCells(w, slices.Repeat([]string{"---"}, len(titles))...)
}

func writeCells(w io.Writer, cells ...string) {
	fmt.Fprintf(w, "| %s\t|\n", strings.Join(cells, "\t| "))
}
