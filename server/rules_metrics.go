package server

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"musterdns.io/muster/internal/config"
)

type counter = prometheus.Counter

// ruleRun is what the rules note during one run of a request. It may not be the last, so they count nothing themselves.
type ruleRun struct {
	counters [6]counter
	counted  int
	asides   int
}

// count notes that a counter is to count the request, once.
func (r *ruleRun) count(c counter) {
	if r.counted < len(r.counters) && !slices.Contains(r.counters[:r.counted], c) {
		r.counters[r.counted] = c
		r.counted++
	}
}

func (r *ruleRun) uncount(c counter) {
	r.counted = len(slices.DeleteFunc(r.counters[:r.counted], func(noted counter) bool { return noted == c }))
}

func (r *ruleRun) commit() {
	for _, c := range r.counters[:r.counted] {
		c.Inc()
	}
}

var (
	hostsEntriesDesc = describe("coredns_hosts_entries", "Records from a hosts file and the lines beside it.", "hostsfile")
	hostsReloadDesc  = describe("coredns_hosts_reload_timestamp_seconds", "When the newest hosts file in use was modified.")
	droppedLinesDesc = describe("muster_log_dropped_lines_total", "Lines of --query-log, and of the log and errors directives, that standard output was too slow for.")
)

// ruleMetrics is the collector of the rules.
type ruleMetrics struct {
	server                         *Server
	acl                            [config.ACLDrop + 1]*prometheus.CounterVec
	templates, searches, localhost *prometheus.CounterVec
}

func newRuleMetrics(s *Server) *ruleMetrics {
	counters := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	return &ruleMetrics{
		server: s,
		acl: [...]*prometheus.CounterVec{
			config.ACLAllow:  counters("coredns_acl_allowed_requests_total", "Queries that the ACLs allowed.", "server", "view"),
			config.ACLBlock:  counters("coredns_acl_blocked_requests_total", "Queries that an ACL refused.", "server", "zone", "view"),
			config.ACLFilter: counters("coredns_acl_filtered_requests_total", "Queries that an ACL left empty.", "server", "zone", "view"),
			config.ACLDrop:   counters("coredns_acl_dropped_requests_total", "Queries that an ACL dropped.", "server", "zone", "view"),
		},
		templates: counters("coredns_template_matches_total", "Queries that a template matched.", "server", "zone", "view", "class", "type"),
		searches:  counters("coredns_autopath_success_total", "Queries whose search autopath completed.", "server"),
		localhost: counters("coredns_local_localhost_requests_total", "Queries for other names of localhost."),
	}
}

// Describe sends nothing, since the series come and go with the configuration.
func (m *ruleMetrics) Describe(chan<- *prometheus.Desc) {}

func (m *ruleMetrics) Collect(out chan<- prometheus.Metric) {
	for _, counters := range append(m.acl[:], m.templates, m.searches, m.localhost) {
		counters.Collect(out)
	}
	dropped := m.server.queryLog.Dropped()
	if queue := m.server.options.LogQueue; queue != nil {
		dropped += queue.Dropped()
	}
	out <- prometheus.MustNewConstMetric(droppedLinesDesc, prometheus.CounterValue, float64(dropped))

	entries, newest := map[string]int{}, 0.0
	for _, set := range m.server.routing.Load().rules {
		if set.Hosts == nil {
			continue
		}
		n, modified := set.HostsRead()
		if entries[set.Hosts.File] = max(entries[set.Hosts.File], n); !modified.IsZero() {
			newest = max(newest, float64(modified.UnixNano())/1e9)
		}
	}
	for file, n := range entries {
		// A path need not be UTF-8, as a label must.
		if metric, err := prometheus.NewConstMetric(hostsEntriesDesc, prometheus.GaugeValue, float64(n), file); err == nil {
			out <- metric
		}
	}
	out <- prometheus.MustNewConstMetric(hostsReloadDesc, prometheus.GaugeValue, newest)
}
