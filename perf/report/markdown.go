package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

const (
	stubLabel = "stub API server"
	// From maxStolenPercent on, a p99 may be the hypervisor's and not the server's.
	maxStolenPercent = 1
)

// section is a part of the report.
type section struct {
	title string
	write func(Report, io.Writer)
}

var sections = []section{
	{"Bars", Report.writeBars},
	{"Sizing", Report.writeSizing},
	{"Every size", Report.writeSizes},
	{"Other scenarios", Report.writeScenarios},
}

func (s section) text(r Report) string {
	var text strings.Builder
	s.write(r, &text)
	return strings.TrimSpace(text.String())
}

// WriteMarkdown writes the report as tables, lined up so that they also read well in a terminal.
func (r Report) WriteMarkdown(w io.Writer) error {
	for _, s := range sections {
		if text := s.text(r); text != "" {
			if _, err := fmt.Fprintf(w, "## %s\n\n%s\n\n", s.title, text); err != nil {
				return err
			}
		}
	}
	return nil
}

// writeRun says where the run was made, and all that went wrong with it.
func (r Report) writeRun(w io.Writer) {
	fmt.Fprintf(w, "Measured on %s.", r.Machine)
	if len(r.Results) > 0 {
		fmt.Fprintf(w, " The size is %v.", r.Results[0].Size)
	}
	fmt.Fprintln(w)
	for _, missing := range r.Missing {
		fmt.Fprintf(w, "\n**NOT MEASURED:** %s\n", missing)
	}
	for _, result := range r.Results {
		if result.Error != "" {
			fmt.Fprintf(w, "\n**FAILED:** %s, %s:\n\n    %s\n", result.Scenario, result.Size.Name, strings.ReplaceAll(result.Error, "\n", "\n    "))
		}
		if result.Note != "" {
			fmt.Fprintf(w, "\n**NOTE:** %s: %s\n", result.Scenario, result.Note)
		}
	}
	var disturbed []string
	for _, result := range r.Results {
		if result.StolenPercent >= maxStolenPercent {
			disturbed = append(disturbed, fmt.Sprintf("%.0f%% in `%s` at %s", result.StolenPercent, result.Scenario, result.Size.Name))
		}
	}
	if len(disturbed) > 0 {
		fmt.Fprintf(w, "\nThe hypervisor took some of the cores' time, which lowers rates and lengthens tails: %s.\n", strings.Join(disturbed, ", "))
	}
	if sizes := r.sizes(); len(sizes) > 0 && !slices.ContainsFunc(sizes, func(r Result) bool { return r.Size == BarSize }) {
		fmt.Fprintf(w, "\nThe bars of `%s` were NOT JUDGED: they are set for %s.\n", ClusterScenario, BarSize.Name)
	}
}

func (r Report) writeBars(w io.Writer) {
	r.writeRun(w)
	t := table{{"Scenario", "Figure", "Value", "Bar", "Verdict"}}
	for _, result := range r.Results {
		for _, f := range result.Figures {
			value, verdict := Number(f.Value), "met"
			if f.Absent != "" {
				value, verdict = "", "**NOT JUDGED**: no "+f.Absent
			} else if f.Missed {
				verdict = "**MISSED**"
			}
			if f.Bar != "" {
				t = append(t, []string{result.title(), f.Name, value, f.Bar, verdict})
			}
		}
	}
	t.write(w)
}

func (r Result) title() string {
	if r.Stub {
		return "`" + r.Scenario + "` (" + stubLabel + ")"
	}
	return "`" + r.Scenario + "`"
}

func (r Report) writeSizing(w io.Writer) {
	t := table{{"Cluster", "Services", "Endpoints", "Muster's steady RSS", "Its peak", "CoreDNS's peak", "Add a replica at, queries/s", "With CoreDNS at"}}
	for _, result := range r.sizes() {
		ours, theirs := result.Row(Muster), result.Row(CoreDNS)
		t = append(t, []string{
			result.Size.Name, Number(float64(result.Size.Services)), Number(float64(result.Size.Endpoints)),
			amount(ours.SteadyRSSMegabytes, "MB"), amount(ours.RestartRSSMegabytes, "MB"), amount(theirs.RestartRSSMegabytes, "MB"),
			rate(Rate{PerSecond: ours.Highest.PerSecond / 2}), rate(Rate{PerSecond: theirs.Highest.PerSecond / 2}),
		})
	}
	t.write(w)
}

func (r Report) writeSizes(w io.Writer) {
	for _, result := range slices.Backward(r.sizes()) {
		fmt.Fprintf(w, "\n### %v\n", result.Size)
		speed := table{{"Server", "CPU per query (range)", "Highest rate", "Saturated", "TCP", "Cache hits"}}
		latency := table{{"µs at " + rate(Rate{PerSecond: result.Rows[0].Latency.PerSecond}) + " queries/s"}}
		for _, percent := range Percentiles {
			latency[0] = append(latency[0], fmt.Sprint("p", percent))
		}
		latency[0] = append(latency[0], "Lost")
		footprint := table{{"Server", "Steady RSS", "Peak", "With a restart", "Ready", "Change to answer", "Read at the start", "After the restart"}}
		for _, row := range result.Rows {
			speed = append(speed, []string{row.title(), row.cpu(), rate(row.Highest), row.saturated(), rate(row.TCP), rate(row.CacheHits)})
			cells := []string{row.Server}
			for _, percent := range Percentiles {
				cells = append(cells, Number(row.Latency.At(percent)))
			}
			latency = append(latency, append(cells, fmt.Sprintf("%.2f%%", row.Latency.LossPercent)))
			change := amount(row.ChangeMillis, "ms")
			if row.ChangeCached {
				change = "over 1 s, cached"
			}
			if row.Server != Echo {
				footprint = append(footprint, []string{
					row.Server, amount(row.SteadyRSSMegabytes, "MB"), amount(row.PeakRSSMegabytes, "MB"), amount(row.RestartRSSMegabytes, "MB"),
					amount(row.ReadySeconds, "s"), change, amount(row.APIMegabytes, "MB"), amount(row.RestartAPIMegabytes, "MB"),
				})
			}
		}
		speed.write(w)
		latency.write(w)
		footprint.write(w)
		if result.Error == "" {
			fmt.Fprintf(w, "\nThe API server's lists are %s as protobuf, and %s as JSON.\n", amount(result.value(ProtobufFigure), "MB"), amount(result.value(JSONFigure), "MB"))
		}
	}
}

// writeScenarios gives what the table of bars does not.
func (r Report) writeScenarios(w io.Writer) {
	for _, result := range r.Results {
		if result.Scenario == ClusterScenario {
			continue
		}
		rows := table{{"Server", "Workload", "CPU per query (range)", "Saturated", "Core used", "Lost", "Peak RSS", "Ready"}}
		for _, row := range result.Rows {
			rows = append(rows, []string{
				row.title(), row.Workload, row.cpu(), row.saturated(), fmt.Sprintf("%.0f%%", row.BusyPercent), fmt.Sprintf("%.2f%%", row.LossPercent),
				amount(row.PeakRSSMegabytes, "MB"), amount(row.ReadySeconds, "s"),
			})
		}
		figures := table{{"Figure", "Value"}}
		for _, f := range result.Figures {
			if f.Bar == "" {
				figures = append(figures, []string{f.Name, Number(f.Value)})
			}
		}
		if len(rows) > 1 || len(figures) > 1 {
			fmt.Fprintf(w, "\n### %s\n", result.title())
		}
		rows.write(w)
		figures.write(w)
	}
}

func (r Row) title() string {
	if r.Version == "" {
		return r.Server
	}
	return r.Server + " (" + r.Version + ")"
}

func (r Row) saturated() string { return rate(Rate{r.QueriesPerSecond, r.GeneratorLimited}) }

func (r Row) cpu() string {
	if len(r.RoundCPUMicros) == 0 {
		return ""
	}
	return fmt.Sprintf("%s µs (%s-%s)", Number(r.CPUMicros), Number(slices.Min(r.RoundCPUMicros)), Number(slices.Max(r.RoundCPUMicros)))
}
