package server

import (
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
)

// goMetrics collects the runtime's usual metrics, or all of them, as the configuration in force says.
type goMetrics struct{ all atomic.Bool }

var (
	usualGoMetrics = sync.OnceValue(func() prometheus.Collector { return collectors.NewGoCollector() })
	allGoMetrics   = sync.OnceValue(func() prometheus.Collector {
		return collectors.NewGoCollector(collectors.WithGoCollectorRuntimeMetrics(collectors.MetricsAll))
	})
)

func (m *goMetrics) Describe(chan<- *prometheus.Desc) {}

func (m *goMetrics) Collect(out chan<- prometheus.Metric) {
	if m.all.Load() {
		allGoMetrics().Collect(out)
	} else {
		usualGoMetrics().Collect(out)
	}
}
