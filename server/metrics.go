package server

import (
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/miekg/dns"
	"github.com/prometheus/client_golang/prometheus"

	"musterdns.io/muster/zone"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

// The names and labels that begin with coredns_ are CoreDNS's, so that its dashboards and alerts keep working.
var (
	requestsDesc     = describe("coredns_dns_requests_total", "Queries.", "server", "zone", "view", "proto", "family", "type")
	responsesDesc    = describe("coredns_dns_responses_total", "Replies.", "server", "zone", "view", "rcode", "plugin")
	doDesc           = describe("coredns_dns_do_requests_total", "Queries with the DO bit.", "server", "zone", "view")
	durationDesc     = describe("coredns_dns_request_duration_seconds", "Time from a query to its reply.", "server", "zone", "view")
	requestSizeDesc  = describe("coredns_dns_request_size_bytes", "Size of queries.", "server", "zone", "view", "proto")
	responseSizeDesc = describe("coredns_dns_response_size_bytes", "Size of replies.", "server", "zone", "view", "proto")
	enabledDesc      = describe("coredns_plugin_enabled", "The features of each block, by CoreDNS's names.", "server", "zone", "view", "name")

	kernelDropsDesc = describe("muster_udp_kernel_drops_total", "Queries that the kernel dropped because a socket's queue was full.", "server")
	connectionsDesc = describe("muster_tcp_connections", "Open TCP connections.")
	evictedDesc     = describe("muster_tcp_evictions_total", "TCP connections that were closed to stay within a limit.")
	objectsDesc     = describe("muster_zone_objects", "What the zone holds.", "kind")
	syncedDesc      = describe("muster_zone_synced", "1 once the cluster has been read whole.")
)

// metrics is the server's collector.
type metrics struct {
	server  *Server
	panics  prometheus.Counter
	drops   *prometheus.CounterVec
	dropped prometheus.Counter
	refused *prometheus.CounterVec
	refusal *prometheus.GaugeVec

	healthTime     prometheus.Histogram
	healthFailures prometheus.Counter

	mu  sync.Mutex
	all map[[2]string]*series // by server and zone
}

func newMetrics(s *Server) *metrics {
	m := &metrics{
		server: s, all: map[[2]string]*series{},
		panics: prometheus.NewCounter(prometheus.CounterOpts{Name: "coredns_panics_total", Help: "Panics that were recovered."}),
		drops: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "muster_dropped_replies_total", Help: "Replies that could not be sent.",
		}, []string{"reason"}),
		refused: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "muster_ptr_refused_claims_total", Help: "Claims to a reverse name that the guard has refused.",
		}, []string{"reason"}),
		refusal: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "muster_ptr_refused_claims", Help: "Claims to a reverse name that the guard refuses now.",
		}, []string{"reason"}),
		healthTime: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "coredns_health_request_duration_seconds", Help: "Time that /health took to answer.",
			Buckets: prometheus.ExponentialBuckets(firstTimeBound.Seconds(), 10, 5), NativeHistogramBucketFactor: nativeFactor,
		}),
		healthFailures: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "coredns_health_request_failures_total", Help: "Requests for /health that could not be answered.",
		}),
	}
	m.dropped = m.drops.WithLabelValues("send")
	return m
}

func (m *metrics) series(server, zone string) *series {
	m.mu.Lock()
	defer m.mu.Unlock()
	key := [2]string{server, zone}
	if m.all[key] == nil {
		m.all[key] = new(series)
	}
	return m.all[key]
}

// Describe sends nothing, which makes this an unchecked collector: its series come and go with the configuration.
func (m *metrics) Describe(chan<- *prometheus.Desc) {}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	for _, part := range []prometheus.Collector{m.panics, m.drops, m.refused, m.refusal, m.healthTime, m.healthFailures} {
		part.Collect(out)
	}
	m.mu.Lock()
	all := maps.Clone(m.all)
	m.mu.Unlock()
	for key, s := range all {
		s.collect(out, key[0], key[1])
	}

	s := m.server
	s.mu.Lock()
	listeners := maps.Clone(s.listeners)
	s.mu.Unlock()
	for _, l := range listeners {
		drops := 0.0
		for _, socket := range l.udp {
			drops += float64(socket.kernelDrops())
		}
		out <- prometheus.MustNewConstMetric(kernelDropsDesc, prometheus.CounterValue, drops, l.label)
		for _, b := range l.table.Load().blocks {
			for _, name := range b.Features {
				out <- prometheus.MustNewConstMetric(enabledDesc, prometheus.GaugeValue, 1, l.label, b.Zone.String(), "", name)
			}
		}
	}
	out <- prometheus.MustNewConstMetric(connectionsDesc, prometheus.GaugeValue, float64(s.conns.count()))
	out <- prometheus.MustNewConstMetric(evictedDesc, prometheus.CounterValue, float64(s.conns.evicted.Load()))
	collectZones(out, s.routing.Load())
}

func collectZones(out chan<- prometheus.Metric, r *routing) {
	objects, seen := map[string]int{}, map[*zone.Zone]bool{}
	for _, a := range r.authorities {
		if size := a.Zone.Stats(); !seen[a.Zone] {
			seen[a.Zone] = true
			objects["services"] += size.Services
			objects["slices"] += size.Slices
			objects["endpoints"] += size.Endpoints
			objects["namespaces"] += size.Namespaces
			objects["pods"] += size.Pods
		}
	}
	for kind, n := range objects {
		out <- prometheus.MustNewConstMetric(objectsDesc, prometheus.GaugeValue, float64(n), kind)
	}
	out <- prometheus.MustNewConstMetric(syncedDesc, prometheus.GaugeValue, float64(index(r.synced())))
}

// used returns the shards that have counted a query, by TCP.
func (s *series) used() (shards [2][]*counters) {
	for tcp := range s.shards {
		for i := range s.shards[tcp] {
			if c := s.shards[tcp][i].Load(); c != nil {
				shards[tcp] = append(shards[tcp], c)
			}
		}
	}
	return shards
}

func (s *series) collect(out chan<- prometheus.Metric, server, zone string) {
	labels := func(more ...string) []string { return append([]string{server, zone, ""}, more...) }
	counter := func(desc *prometheus.Desc, shards []*counters, pick func(*counters) *atomic.Uint64, more ...string) {
		var total uint64
		for _, c := range shards {
			total += pick(c).Load()
		}
		if total > 0 {
			out <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(total), labels(more...)...)
		}
	}

	used := s.used()
	var durations [][]atomic.Uint64
	for tcp, proto := range []string{"udp", "tcp"} {
		for family := range 2 {
			for i, qtype := range countedTypes {
				name := "other"
				if i > 0 {
					name = dns.TypeToString[qtype]
				}
				counter(requestsDesc, used[tcp], func(c *counters) *atomic.Uint64 { return &c.requests[family][i] }, proto, strconv.Itoa(family+1), name)
			}
		}
		var requests, responses [][]atomic.Uint64
		for _, c := range used[tcp] {
			requests = append(requests, c.requestSize[:])
			responses = append(responses, c.responseSize[:])
			durations = append(durations, c.duration[:])
		}
		sizeScale.collect(out, requestSizeDesc, requests, labels(proto)...)
		sizeScale.collect(out, responseSizeDesc, responses, labels(proto)...)
	}
	timeScale.collect(out, durationDesc, durations, labels()...)

	all := slices.Concat(used[:]...)
	for by, plugin := range writerNames {
		for rcode := range dns.RcodeBadVers + 1 {
			counter(responsesDesc, all, func(c *counters) *atomic.Uint64 { return &c.responses[by][rcode] }, rcodeName(rcode), plugin)
		}
	}
	counter(doDesc, all, func(c *counters) *atomic.Uint64 { return &c.do })
}

func rcodeName(rcode int) string {
	if rcode == dns.RcodeBadVers {
		return "BADVERS" // it shares its number with BADSIG
	}
	if name, ok := dns.RcodeToString[rcode]; ok {
		return name
	}
	return strconv.Itoa(rcode)
}
