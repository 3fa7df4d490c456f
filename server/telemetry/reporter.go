package telemetry

import (
	"fmt"
	"io"
	"log/slog"
	"maps"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/logqueue"
	"musterdns.io/muster/server/traffic"
)

// Collector is a prometheus.Collector whose series come and go with the configuration, and so cannot be described beforehand.
type Collector func(out chan<- prometheus.Metric)

// Describe sends nothing.
func (Collector) Describe(chan<- *prometheus.Desc) {}

// Collect calls the function.
func (c Collector) Collect(out chan<- prometheus.Metric) { c(out) }

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

// Reporter holds the counts and logs that outlive reloads.
type Reporter struct {
	// Lines takes those of --query-log, and of the log and errors directives. They have a queue of their own, so that they cannot crowd out the server's.
	Lines   *logqueue.Queue
	Tenancy *Tenancy
	// Traffic is given every query.
	Traffic *traffic.Recorder
	Panics  prometheus.Counter
	// Unlogged counts the queries that the rate keeps out of --query-log.
	Unlogged prometheus.Counter

	log       *slog.Logger
	logQueue  *logqueue.Queue
	lastPanic atomic.Int64
	// allRuntimeMetrics exports more than the usual ones.
	allRuntimeMetrics atomic.Bool

	mu     sync.Mutex
	series map[[3]string]*Series // by server, zone and view
}

// New registers the metrics. Log must not block. LogQueue, which may be nil, is what it writes to.
func New(registry prometheus.Registerer, log *slog.Logger, logQueue *logqueue.Queue, lines io.Writer) *Reporter {
	r := &Reporter{
		Lines: logqueue.New(lines), Tenancy: newTenancy(registry, log), Traffic: traffic.NewRecorder(), log: log, logQueue: logQueue, series: map[[3]string]*Series{},
		Panics:   prometheus.NewCounter(prometheus.CounterOpts{Name: "coredns_panics_total", Help: "Panics that were recovered."}),
		Unlogged: prometheus.NewCounter(prometheus.CounterOpts{Name: "muster_query_log_limited_total", Help: "Queries that --query-log-rate kept out of the log."}),
	}
	registry.MustRegister(r.Panics, r.Unlogged, Collector(r.collect), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return r
}

// Apply takes the settings of a new configuration.
func (r *Reporter) Apply(c *config.Config) {
	r.allRuntimeMetrics.Store(c.RuntimeMetrics)
	runtime.SetBlockProfileRate(c.BlockProfileRate)
}

// Series returns where the queries of one block on one address are counted.
func (r *Reporter) Series(server, zone, view string) *Series {
	r.mu.Lock()
	defer r.mu.Unlock()
	key := [3]string{server, zone, view}
	if r.series[key] == nil {
		r.series[key] = new(Series)
	}
	return r.series[key]
}

// Panicked counts a panic, and logs one a second at most, since a packet may have caused it.
func (r *Reporter) Panicked(cause any, stack []byte) {
	r.Panics.Inc()
	if now := time.Now().Unix(); r.lastPanic.Swap(now) != now {
		r.log.Error("recovered from a panic while answering; please report it", "cause", fmt.Sprint(cause), "stack", string(stack))
	}
}

var (
	droppedLinesDesc = describe("muster_log_dropped_lines_total", "Lines of --query-log, and of the log and errors directives, that standard output was too slow for.")

	usualRuntimeMetrics = sync.OnceValue(func() prometheus.Collector { return collectors.NewGoCollector() })
	allRuntimeMetrics   = sync.OnceValue(func() prometheus.Collector {
		return collectors.NewGoCollector(collectors.WithGoCollectorRuntimeMetrics(collectors.MetricsAll))
	})
)

func (r *Reporter) collect(out chan<- prometheus.Metric) {
	r.mu.Lock()
	all := maps.Clone(r.series)
	r.mu.Unlock()
	for key, s := range all {
		s.collect(out, key[0], key[1], key[2])
	}
	dropped := r.Lines.Dropped()
	if r.logQueue != nil {
		dropped += r.logQueue.Dropped()
	}
	out <- prometheus.MustNewConstMetric(droppedLinesDesc, prometheus.CounterValue, float64(dropped))
	if r.allRuntimeMetrics.Load() {
		allRuntimeMetrics().Collect(out)
	} else {
		usualRuntimeMetrics().Collect(out)
	}
}
