package forward

import (
	"cmp"
	"errors"
	"sync/atomic"
	"time"

	"github.com/miekg/dns"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/puzpuzpuz/xsync/v4"
)

const proxyName = "forward"

// cacheTypes are the values of the label "type".
var cacheTypes = [...]string{"success", "denial"}

// cacheStats are the counts behind the coredns_cache_* metrics of one set of labels.
type cacheStats struct {
	// hits are striped, since every worker adds to them.
	hits                             [len(cacheTypes)]*xsync.Counter
	entries, evictions               [len(cacheTypes)]atomic.Int64
	misses, prefetches, drops, stale atomic.Int64
	groups                           int // guarded by the Forwarder's configMu
}

func newCacheStats() *cacheStats {
	return &cacheStats{hits: [...]*xsync.Counter{xsync.NewCounter(), xsync.NewCounter()}}
}

// metrics are those that are not on the path of a hit. Where CoreDNS has renamed
// one, both names are kept, since dashboards use both.
type metrics struct {
	requests, responses, ignored, unanswered *prometheus.CounterVec
	connHits, connMisses                     *prometheus.CounterVec
	probeFailures, proxyProbeFailures        *prometheus.CounterVec
	durations                                *prometheus.HistogramVec
	allDown, merged, panics                  prometheus.Counter
	shed                                     [boundCount]atomic.Uint64

	all []prometheus.Collector
}

func newMetrics() *metrics {
	m := &metrics{}
	counters := func(name, help string, labels ...string) *prometheus.CounterVec {
		vec := prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
		m.all = append(m.all, vec)
		return vec
	}
	m.requests = counters("coredns_forward_requests_total", "Attempts at an upstream, without probes.", "to")
	m.responses = counters("coredns_forward_responses_total", "Replies from an upstream.", "to", "rcode")
	// One histogram has two names: coredns_forward_request_duration_seconds and coredns_proxy_request_duration_seconds.
	m.durations = prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "request_duration_seconds", Help: "Time that an upstream took to reply, or to time out.",
		Buckets: prometheus.ExponentialBuckets(0.00025, 2, 16), NativeHistogramBucketFactor: 1.05,
	}, []string{"to", "rcode"})
	m.all = append(m.all, prometheus.WrapCollectorWithPrefix("coredns_forward_", m.durations),
		prometheus.WrapCollectorWithPrefix("coredns_proxy_", prometheus.WrapCollectorWith(prometheus.Labels{"proxy_name": proxyName}, m.durations)))
	m.probeFailures = counters("coredns_forward_healthcheck_failures_total", "Health probes that failed.", "to")
	m.allDown = counters("coredns_forward_healthcheck_broken_total", "Lookups that found every upstream down.").WithLabelValues()
	m.proxyProbeFailures = counters("coredns_proxy_healthcheck_failures_total", "Health probes that failed.", "proxy_name", "to")
	m.connHits = counters("coredns_proxy_conn_cache_hits_total", "Queries sent on a pooled connection.", "proxy_name", "to", "proto")
	m.connMisses = counters("coredns_proxy_conn_cache_misses_total", "Queries sent on a new socket.", "proxy_name", "to", "proto")
	m.ignored = counters("muster_forward_ignored_replies_total", "Messages that were malformed, or did not match the query.", "to")
	m.unanswered = counters("muster_forward_unanswered_total", "Attempts that got no reply.", "to", "cause")
	m.merged = counters("muster_forward_merged_total", "Queries that joined a lookup in flight.").WithLabelValues()
	m.panics = counters("muster_forward_panics_total", "Panics that were recovered while forwarding.").WithLabelValues()
	return m
}

// declare starts an upstream's counters at zero, so that a rate sees their first step.
func (m *metrics) declare(to string) {
	m.requests.WithLabelValues(to)
	m.unanswered.WithLabelValues(to, "timeout")
	m.unanswered.WithLabelValues(to, "error")
	m.probeFailures.WithLabelValues(to)
	m.proxyProbeFailures.WithLabelValues(proxyName, to)
}

// usualSeries are those that nearly every attempt at an upstream adds to. Each is
// looked up by its labels only the first time, which is also when it appears.
type usualSeries struct {
	requests, sharedSockets prometheus.Counter
	// replies is for the latest code.
	rcode     int
	replies   prometheus.Counter
	durations prometheus.Observer
}

func (u *upstream) countRequest() {
	if u.usual.requests == nil {
		u.usual.requests = u.set.f.metrics.requests.WithLabelValues(u.series)
	}
	u.usual.requests.Inc()
}

func (u *upstream) countSharedSocket() {
	if u.usual.sharedSockets == nil {
		u.usual.sharedSockets = u.set.f.metrics.connHits.WithLabelValues(proxyName, u.series, "udp")
	}
	u.usual.sharedSockets.Inc()
}

func (u *upstream) countReply(rcode int, took time.Duration) {
	s := &u.usual
	if m := u.set.f.metrics; s.replies == nil || s.rcode != rcode {
		code := cmp.Or(dns.RcodeToString[rcode], "other")
		s.rcode, s.replies, s.durations = rcode, m.responses.WithLabelValues(u.series, code), m.durations.WithLabelValues(u.series, code)
	}
	s.replies.Inc()
	s.durations.Observe(took.Seconds())
}

// observeFailure counts an attempt that got no reply. A timeout is among the durations, or they would look best when things are worst.
func (m *metrics) observeFailure(to string, err error, took time.Duration) {
	cause := "error"
	if errors.Is(err, errTimeout) {
		cause = "timeout"
		m.durations.WithLabelValues(to, "TIMEOUT").Observe(took.Seconds())
	}
	m.unanswered.WithLabelValues(to, cause).Inc()
}

func (m *metrics) probeFailed(to string) {
	m.probeFailures.WithLabelValues(to).Inc()
	m.proxyProbeFailures.WithLabelValues(proxyName, to).Inc()
}
