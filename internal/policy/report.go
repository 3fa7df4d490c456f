package policy

import (
	"log/slog"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"musterdns.io/muster/zone"
)

var (
	objectsDesc  = prometheus.NewDesc("muster_policies", "Policies that the server has read.", []string{"kind"}, nil)
	problemsDesc = prometheus.NewDesc("muster_policy_problems", "Parts of policies that are not in force.", []string{"kind", "reason"}, nil)
	unreadDesc   = prometheus.NewDesc("muster_policy_unread", "1 while names get SERVFAIL because this resource has not been read.", []string{"resource"}, nil)
)

// Reporter logs the problems of policies, and is a Prometheus collector of their number.
type Reporter struct {
	log *slog.Logger
	// limit keeps an author of policies from flooding the log.
	limit *rate.Limiter

	mu     sync.Mutex
	set    *Set
	logged map[Problem]bool
}

// NewReporter returns a reporter that has seen no policy.
func NewReporter(log *slog.Logger) *Reporter {
	return &Reporter{log: log, limit: rate.NewLimiter(1, 200)}
}

// Report takes the set now in force, and logs the problems that are new.
func (r *Reporter) Report(s *Set) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s == r.set {
		return
	}
	logged := map[Problem]bool{}
	for _, p := range s.Problems() {
		if logged[p] = r.logged[p]; !logged[p] && r.limit.Allow() {
			logged[p] = true
			r.log.Warn("part of a policy is not in force", "kind", p.Kind(), "object", p.Object(), "field", p.Field, "reason", p.Reason, "problem", p.Message)
		}
	}
	r.set, r.logged = s, logged
}

// Describe implements [prometheus.Collector].
func (r *Reporter) Describe(ch chan<- *prometheus.Desc) {
	ch <- objectsDesc
	ch <- problemsDesc
	ch <- unreadDesc
}

// Collect implements [prometheus.Collector].
func (r *Reporter) Collect(ch chan<- prometheus.Metric) {
	r.mu.Lock()
	s := r.set
	r.mu.Unlock()
	objects, problems := map[string]float64{}, map[[2]string]float64{}
	if s != nil {
		for _, p := range s.policies {
			if !strings.HasPrefix(p.Spec, surplus) {
				objects[Origin{Namespace: p.Namespace}.Kind()]++
			}
		}
	}
	for _, p := range s.Problems() {
		problems[[2]string{p.Kind(), p.Reason}]++
	}
	for resource, part := range map[string]zone.Unread{"clusterdnspolicies": zone.UnreadCluster, "dnspolicies": zone.UnreadNamespaces, "pods": zone.UnreadPods} {
		value := 0.0
		if s.Unread()&part != 0 && (part != zone.UnreadPods || s.Namespaced()) {
			value = 1
		}
		ch <- prometheus.MustNewConstMetric(unreadDesc, prometheus.GaugeValue, value, resource)
	}
	for _, kind := range []string{"ClusterDNSPolicy", "DNSPolicy"} {
		ch <- prometheus.MustNewConstMetric(objectsDesc, prometheus.GaugeValue, objects[kind], kind)
		for _, reason := range reasons {
			ch <- prometheus.MustNewConstMetric(problemsDesc, prometheus.GaugeValue, problems[[2]string{kind, reason}], kind, reason)
		}
	}
}
