package report

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
)

// chartOrder gives each server its colour.
var chartOrder = []string{Muster, CoreDNS, TunedCoreDNS, KubeDNS, Knot, Echo, Baseline}

type drawing interface{ PNG() ([]byte, error) }

// writeCharts draws the cluster scenario's figures, if there are any, as files in a folder.
func (r Report) writeCharts(dir string) error {
	sizes := r.sizes()
	if len(sizes) == 0 {
		return nil
	}
	largest := sizes[len(sizes)-1]
	for name, d := range map[string]drawing{
		"cpu":     serverChart(largest, "CPU per query", "µs", func(r Row) (float64, string) { return r.CPUMicros, Number(r.CPUMicros) }),
		"rate":    serverChart(largest, "Highest rate on one core at under 1% loss", "Thousands of queries a second", highestBar),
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
		return r.Highest.PerSecond / 1000, Number(r.Highest.PerSecond/1000) + " or more"
	}
	return r.Highest.PerSecond / 1000, Number(r.Highest.PerSecond / 1000)
}

func style(server string) int { return max(0, slices.Index(chartOrder, server)) }

func serverChart(result Result, title, unit string, of func(Row) (value float64, label string)) barChart {
	c := barChart{Title: title + ", " + result.Size.Name, X: unit}
	for _, row := range result.Rows {
		value, label := of(row)
		c.Bars = append(c.Bars, chartBar{Name: row.Server, Label: label, Style: style(row.Server), Value: value})
	}
	return c
}

func latencyChart(result Result) lineChart {
	c := lineChart{
		Title: fmt.Sprintf("Latency at %s queries a second, %s", rate(Rate{PerSecond: result.Rows[0].Latency.PerSecond}), result.Size.Name),
		X:     "Percentile", Y: "µs, logarithmic", LogY: true,
	}
	for i, percent := range Percentiles {
		c.Ticks = append(c.Ticks, plot.Tick{Value: float64(i), Label: fmt.Sprint(percent)})
	}
	for _, row := range result.Rows {
		s := series{Name: row.Server, Style: style(row.Server)}
		for i, percent := range Percentiles {
			s.Points = append(s.Points, plotter.XY{X: float64(i), Y: max(1, row.Latency.At(percent))})
		}
		c.Series = append(c.Series, s)
	}
	return c
}

func sizeChart(sizes []Result, title, unit string, of func(Row) float64) lineChart {
	c := lineChart{Title: title, X: "Services, with about ten endpoints each", Y: unit}
	// Labels of sizes that lie close together would run into each other.
	gap, last := float64(sizes[len(sizes)-1].Size.Services)/14, 0.0
	for i, result := range sizes {
		if x := float64(result.Size.Services); i == 0 || x-last > gap {
			c.Ticks, last = append(c.Ticks, plot.Tick{Value: x, Label: Number(x)}), x
		}
	}
	for _, server := range chartOrder {
		s := series{Name: server, Style: style(server)}
		for _, result := range sizes {
			if value := of(result.Row(server)); value > 0 {
				s.Points = append(s.Points, plotter.XY{X: float64(result.Size.Services), Y: value})
			}
		}
		if len(s.Points) > 0 {
			c.Series = append(c.Series, s)
		}
	}
	return c
}
