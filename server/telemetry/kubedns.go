package telemetry

import (
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

// KubeDNS gathers the server's metrics, and repeats them under the names that kube-dns and its sidecar have.
type KubeDNS struct {
	source prometheus.Gatherer
	probes *prometheus.Registry
	took   map[string]prometheus.Histogram
	failed map[string]prometheus.Counter
}

// ProbeLabels are the containers that the stock sidecar probes.
var ProbeLabels = []string{"kubedns", "dnsmasq"}

// NewKubeDNS wraps the server's own metrics.
func NewKubeDNS(source prometheus.Gatherer) *KubeDNS {
	m := &KubeDNS{source, prometheus.NewRegistry(), map[string]prometheus.Histogram{}, map[string]prometheus.Counter{}}
	for _, label := range ProbeLabels {
		m.took[label] = prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "kubedns_probe_" + label + "_latency_ms", Help: "Time that a probe took.", Buckets: prometheus.LinearBuckets(0, 10, 50),
		})
		m.failed[label] = prometheus.NewCounter(prometheus.CounterOpts{Name: "kubedns_probe_" + label + "_errors", Help: "Probes that failed."})
		m.probes.MustRegister(m.took[label], m.failed[label])
	}
	return m
}

// Probed records one of the sidecar's probes.
func (m *KubeDNS) Probed(label string, took time.Duration, err error) {
	if err == nil {
		m.took[label].Observe(1000 * took.Seconds())
	} else {
		m.failed[label].Inc()
	}
}

// Gather is that of a prometheus.Gatherer.
func (m *KubeDNS) Gather() ([]*dto.MetricFamily, error) {
	own, err := m.source.Gather()
	if err != nil {
		return nil, err
	}
	repeated := prometheus.NewRegistry()
	repeated.MustRegister(translation(own))
	return prometheus.Gatherers{prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return own, nil }), repeated, m.probes}.Gather()
}

// translation collects kube-dns's metrics from a scrape of ours.
type translation []*dto.MetricFamily

func (t translation) Describe(chan<- *prometheus.Desc) {}

func (t translation) Collect(out chan<- prometheus.Metric) {
	const responses, skydns = "coredns_dns_responses_total", "skydns_skydns_dns_"
	counter := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, value, labels...)
	}
	requests := describe(skydns+"request_count_total", "Queries, by what answered them.", "system")
	failures := describe(skydns+"error_count_total", "Replies with an error.", "system", "cause")
	for system, plugin := range map[string]string{"auth": "kubernetes", "recursive": "forward", "cache": "cache"} {
		counter(requests, t.sum(responses, "plugin="+plugin), system)
		for _, rcode := range []string{"NXDOMAIN", "SERVFAIL", "REFUSED"} {
			counter(failures, t.sum(responses, "plugin="+plugin, "rcode="+rcode), system, strings.ToLower(rcode))
		}
	}
	misses := t.sum(responses, "plugin=forward")
	counter(describe(skydns+"cachemiss_count_total", "Queries that went to an upstream.", "cache"), misses, "response")
	counter(describe("kubedns_dnsmasq_misses", "Queries that went to an upstream."), misses)
	counter(describe("kubedns_dnsmasq_hits", "Queries that were answered at once."), t.sum(responses)-misses)
	counter(describe("kubedns_dnsmasq_evictions", "Answers that left the cache early."), t.sum("coredns_cache_evictions_total"))

	// Ours are not kept by what answered, so all count as "auth".
	for _, name := range []string{"request_duration_seconds", "response_size_bytes"} {
		buckets, count, sum := map[float64]uint64{}, uint64(0), 0.0
		for _, metric := range t.series("coredns_dns_" + name) {
			h := metric.GetHistogram()
			count, sum = count+h.GetSampleCount(), sum+h.GetSampleSum()
			for _, bucket := range h.GetBucket() {
				buckets[bucket.GetUpperBound()] += bucket.GetCumulativeCount()
			}
		}
		out <- prometheus.MustNewConstHistogram(describe(skydns+name, "As coredns_dns_"+name+".", "system"), count, sum, buckets, "auth")
	}
}

func (t translation) series(name string) []*dto.Metric {
	if at := slices.IndexFunc(t, func(family *dto.MetricFamily) bool { return family.GetName() == name }); at >= 0 {
		return t[at].GetMetric()
	}
	return nil
}

// sum adds up the series of a counter that have all of the labels, each written name=value.
func (t translation) sum(name string, labels ...string) (total float64) {
	for _, metric := range t.series(name) {
		matched := 0
		for _, pair := range metric.GetLabel() {
			matched += index(slices.Contains(labels, pair.GetName()+"="+pair.GetValue()))
		}
		if matched == len(labels) {
			total += metric.GetCounter().GetValue()
		}
	}
	return total
}
