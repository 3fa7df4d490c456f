package testmuster

import (
	"slices"
	"strconv"
	"strings"
)

// Metrics is the text of /metrics at one moment.
type Metrics string

// Metrics fetches them.
func (p *Process) Metrics() Metrics {
	p.t.Helper()
	_, body := p.Get("/metrics")
	return Metrics(body)
}

// Metric is [Metrics.Sum] for the present moment.
func (p *Process) Metric(name string, labels ...string) float64 {
	p.t.Helper()
	return p.Metrics().Sum(name, labels...)
}

// Sum adds up the series of a metric whose lines hold all of the labels, each written name="value". It panics at a line without a number.
func (m Metrics) Sum(name string, labels ...string) (sum float64) {
	for line := range strings.Lines(string(m)) {
		rest, ok := strings.CutPrefix(line, name)
		if ok && strings.ContainsAny(rest[:1], "{ ") && !slices.ContainsFunc(labels, func(l string) bool { return !strings.Contains(rest, l) }) {
			value, err := strconv.ParseFloat(strings.TrimSpace(rest[strings.LastIndex(rest, " "):]), 64)
			if err != nil {
				panic(err)
			}
			sum += value
		}
	}
	return sum
}
