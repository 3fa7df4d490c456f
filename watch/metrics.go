package watch

import (
	"cmp"
	"context"
	"net/url"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientmetrics "k8s.io/client-go/tools/metrics"

	"musterdns.io/muster/internal/kube"
	"musterdns.io/muster/zone"
)

// Metrics is a Prometheus collector for all the feeds of a process.
type Metrics struct {
	skipped, silent *prometheus.CounterVec
	brokenEdits     prometheus.Counter
	programming     *prometheus.HistogramVec

	mu    sync.Mutex
	feeds map[*Feed]bool
}

var (
	dataAge = prometheus.NewDesc("muster_data_age_seconds",
		"Time since the source last showed a resource to be up to date.", []string{"resource"}, nil)
	droppedNamespace = prometheus.NewDesc("muster_zone_namespace_dropped",
		"1 for a namespace whose names get SERVFAIL, because the zone would not fit in memory.", []string{"namespace"}, nil)

	// client-go reports to one set of metrics a process.
	requests = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "coredns_kubernetes_rest_client_requests_total", Help: "Requests to the API server.",
	}, []string{"code", "method", "host"})
	requestTime = requestHistogram("coredns_kubernetes_rest_client_request_duration_seconds", "Time that requests to the API server took.", "verb", "host")
	limiterTime = requestHistogram("coredns_kubernetes_rest_client_rate_limiter_duration_seconds", "Time that requests waited for the rate limit.", "verb", "host")
)

// nativeFactor is CoreDNS's, as the classic buckets are.
const nativeFactor = 1.05

func requestHistogram(name, help string, labels ...string) latency {
	return latency{prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: name, Help: help, Buckets: prometheus.DefBuckets, NativeHistogramBucketFactor: nativeFactor,
	}, labels)}
}

type latency struct{ *prometheus.HistogramVec }

func (l latency) Observe(_ context.Context, verb string, u url.URL, took time.Duration) {
	l.WithLabelValues(verb, u.Host).Observe(took.Seconds())
}

type results struct{}

func (results) Increment(_ context.Context, code, method, host string) {
	requests.WithLabelValues(code, method, host).Inc()
}

// client-go reads its metrics without a lock, so they must be set before any client can run.
func init() {
	clientmetrics.Register(clientmetrics.RegisterOpts{RequestResult: results{}, RequestLatency: requestTime, RateLimiterLatency: limiterTime})
}

// NewMetrics returns metrics that are yet to be registered.
func NewMetrics() *Metrics {
	return &Metrics{
		feeds: map[*Feed]bool{},
		skipped: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "muster_skipped_objects_total", Help: "Times that an invalid object, or part of one, was read and left out.",
		}, []string{"resource"}),
		silent: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "muster_silent_watches_total", Help: "Watches that went silent and were replaced.",
		}, []string{"resource"}),
		brokenEdits: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "muster_manifest_errors_total", Help: "Edits of manifests that could not be read.",
		}),
		programming: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "coredns_kubernetes_dns_programming_duration_seconds", Help: "Time from the change of a Pod or Service to its answer.",
			Buckets: prometheus.ExponentialBuckets(0.001, 2, 20), NativeHistogramBucketFactor: nativeFactor,
		}, []string{"service_kind"}),
	}
}

func (m *Metrics) parts() []prometheus.Collector {
	return []prometheus.Collector{m.skipped, m.silent, m.brokenEdits, m.programming, podsForbidden, requests, requestTime, limiterTime}
}

// Describe implements [prometheus.Collector].
func (m *Metrics) Describe(descs chan<- *prometheus.Desc) {
	descs <- dataAge
	descs <- droppedNamespace
	for _, part := range m.parts() {
		part.Describe(descs)
	}
}

// Collect implements [prometheus.Collector].
func (m *Metrics) Collect(metrics chan<- prometheus.Metric) {
	for resource, age := range m.ages() {
		metrics <- prometheus.MustNewConstMetric(dataAge, prometheus.GaugeValue, age.Seconds(), resource)
	}
	for namespace := range m.dropped() {
		metrics <- prometheus.MustNewConstMetric(droppedNamespace, prometheus.GaugeValue, 1, namespace)
	}
	for _, part := range m.parts() {
		part.Collect(metrics)
	}
}

// ages returns the greatest age of each resource among the feeds.
func (m *Metrics) ages() map[string]time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	ages := map[string]time.Duration{}
	for f := range m.feeds {
		f.mu.Lock()
		for resource, when := range f.current {
			ages[resource] = max(ages[resource], time.Since(when))
		}
		f.mu.Unlock()
	}
	return ages
}

// dropped returns the dropped namespaces of all feeds. Any tenant can read metrics, so those that some may not see have no name.
func (m *Metrics) dropped() map[string]bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	names := map[string]bool{}
	for f := range m.feeds {
		for _, d := range f.zone.Dropped() {
			if f.source.Tenants && !f.zone.Public(d.Namespace) {
				d.Namespace = "(hidden)"
			}
			names[d.Namespace] = true
		}
	}
	return names
}

func (m *Metrics) track(f *Feed) (untrack func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.feeds[f] = true
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.feeds, f)
	}
}

// programmed measures the time since the change that made the controller update a Service's endpoints.
func (m *Metrics) programmed(z *zone.Zone, endpoints metav1.Object) {
	text, ok := endpoints.GetAnnotations()[kube.EndpointsLastChangeTriggerTime]
	if !ok {
		return
	}
	triggered, err := time.Parse(time.RFC3339Nano, text)
	headless, exists := z.Headless(endpoints.GetNamespace(), cmp.Or(endpoints.GetLabels()[kube.LabelServiceName], endpoints.GetName()))
	if err != nil || !exists {
		return
	}
	kind := "cluster_ip"
	if headless {
		kind = "headless_with_selector" // only a controller sets the trigger time
	}
	m.programming.WithLabelValues(kind).Observe(max(time.Since(triggered), 0).Seconds())
}
