package perf

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"musterdns.io/muster/perf/chart"
)

// chartOrder gives each server its colour.
var chartOrder = []string{musterName, coreDNSName, tunedName, kubeDNSName, knotName, echoName, baselineName}

type drawing interface{ PNG() ([]byte, error) }

// writeCharts draws the cluster scenario's figures, if there are any, as files in a folder.
func (r Report) writeCharts(dir string) error {
	sizes := r.sizes()
	if len(sizes) == 0 {
		return nil
	}
	largest := sizes[len(sizes)-1]
	for name, d := range map[string]drawing{
		"cpu":     barChart(largest, "CPU per query", "µs", func(r Row) (float64, string) { return r.CPUMicros, number(r.CPUMicros) }),
		"rate":    barChart(largest, "Highest rate on one core at under 1% loss", "Thousands of queries a second", highestBar),
		"latency": latencyChart(largest),
		"memory":  sizeChart(sizes, "Peak RSS, through start-up and an API server restart", "MB", func(r Row) float64 { return r.RestartRSSMegabytes }),
	} {
		png, err := d.PNG()
		if err != nil {
			return fmt.Errorf("drawing the chart %s: %w", name, err)
		}
		if err := os.WriteFile(filepath.Join(dir, name+".png"), png, 0o644); err != nil {
			return err
		}
	}
	return nil
}

func highestBar(r Row) (float64, string) {
	if r.Highest.GeneratorLimited {
		return r.Highest.PerSecond / 1000, number(r.Highest.PerSecond/1000) + " or more"
	}
	return r.Highest.PerSecond / 1000, number(r.Highest.PerSecond / 1000)
}

func style(server string) int { return max(0, slices.Index(chartOrder, server)) }

func barChart(result Result, title, unit string, of func(Row) (value float64, label string)) chart.Bars {
	c := chart.Bars{Title: title + ", " + result.Size.Name, X: unit}
	for _, row := range result.Rows {
		value, label := of(row)
		c.Bars = append(c.Bars, chart.Bar{Name: row.Server, Label: label, Style: style(row.Server), Value: value})
	}
	return c
}

func latencyChart(result Result) chart.Lines {
	c := chart.Lines{
		Title: fmt.Sprintf("Latency at %s queries a second, %s", rate(Rate{PerSecond: result.Rows[0].Latency.PerSecond}), result.Size.Name),
		X:     "Percentile", Y: "µs, logarithmic", LogY: true,
	}
	for i, percent := range percentiles {
		c.Ticks = append(c.Ticks, chart.Tick{Value: float64(i), Label: fmt.Sprint(percent)})
	}
	for _, row := range result.Rows {
		s := chart.Series{Name: row.Server, Style: style(row.Server)}
		for i, percent := range percentiles {
			s.Points = append(s.Points, chart.Point{X: float64(i), Y: max(1, row.Latency.at(percent))})
		}
		c.Series = append(c.Series, s)
	}
	return c
}

func sizeChart(sizes []Result, title, unit string, of func(Row) float64) chart.Lines {
	c := chart.Lines{Title: title, X: "Services, with about ten endpoints each", Y: unit}
	// Labels of sizes that lie close together would run into each other.
	gap, last := float64(sizes[len(sizes)-1].Size.Services)/14, 0.0
	for i, result := range sizes {
		if x := float64(result.Size.Services); i == 0 || x-last > gap {
			c.Ticks, last = append(c.Ticks, chart.Tick{Value: x, Label: number(x)}), x
		}
	}
	for _, server := range chartOrder {
		s := chart.Series{Name: server, Style: style(server)}
		for _, result := range sizes {
			if value := of(result.row(server)); value > 0 {
				s.Points = append(s.Points, chart.Point{X: float64(result.Size.Services), Y: value})
			}
		}
		if len(s.Points) > 0 {
			c.Series = append(c.Series, s)
		}
	}
	return c
}
