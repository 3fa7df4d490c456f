package telemetry

import (
	"hash/maphash"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"github.com/miekg/dns"
	"github.com/prometheus/client_golang/prometheus"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// An audit logs a namespace's use of a name once in each auditWindow, and no more than maxFindings of them.
const (
	auditWindow = time.Minute
	maxFindings = 200
)

// Tenancy counts what tenancy hides, and logs what an audit finds.
type Tenancy struct {
	// These count the waits for the Pod watch, by how they ended.
	WaitsIdentified, WaitsTimedOut, WaitsShed prometheus.Counter

	hidden, unidentified [zone.TenancyEnforce + 1]prometheus.Counter

	log    *slog.Logger
	mu     sync.Mutex
	since  time.Time
	logged map[findingKey]struct{}
}

type findingKey struct {
	namespace string
	client    netip.Addr // only without a namespace
	name      uint64     // a hash; zero for the names that a client is refused merely for being unknown
}

var findingSeed = maphash.MakeSeed()

func newTenancy(registry prometheus.Registerer, log *slog.Logger) *Tenancy {
	counters := func(name, help string, labels ...string) *prometheus.CounterVec {
		vector := prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
		registry.MustRegister(vector)
		return vector
	}
	hidden := counters("muster_tenancy_hidden_total", "Queries and subscriptions in a namespace that the client may not see, existing or not. In an audit, those that enforcing would change.", "mode")
	unidentified := counters("muster_tenancy_unidentified_total", "Queries from a pod range whose answer depended on a Pod that was not known.", "mode")
	waits := counters("muster_identity_waits_total", "Queries that had to wait for the watch to learn of their Pod, by how that ended.", "outcome")
	r := &Tenancy{
		WaitsIdentified: waits.WithLabelValues("identified"), WaitsTimedOut: waits.WithLabelValues("timeout"), WaitsShed: waits.WithLabelValues("shed"),
		log: log, logged: map[findingKey]struct{}{},
	}
	for _, mode := range []zone.Tenancy{zone.TenancyAudit, zone.TenancyEnforce} {
		r.hidden[mode], r.unidentified[mode] = hidden.WithLabelValues(mode.String()), unidentified.WithLabelValues(mode.String())
	}
	return r
}

// Add reports what tenancy did to a query, or with no type to a subscription.
func (r *Tenancy) Add(cluster *zone.Authority, c *zone.Client, name []byte, qtype uint16) {
	// Tenants may be able to read the metrics. An audit hides nothing from them, but otherwise no count may depend on what is hidden.
	if c.Hidden && cluster.Tenancy == zone.TenancyAudit || c.Outside && cluster.Tenancy == zone.TenancyEnforce {
		r.hidden[cluster.Tenancy].Inc()
	}
	if c.Unidentified {
		r.unidentified[cluster.Tenancy].Inc()
	}
	if cluster.Tenancy != zone.TenancyAudit || !c.Hidden && !c.Unidentified {
		return
	}
	key := findingKey{namespace: c.Namespace(cluster.Zone)}
	if key.namespace == "" {
		key.client = c.Addr
	}
	if c.Hidden {
		key.name = maphash.Bytes(findingSeed, name)
	}
	if !r.isNew(key) {
		return
	}
	message, how := "tenancy audit: enforce would fail this query, since its client is in --pod-cidr and is no known Pod", "subscription"
	if c.Hidden {
		message = "tenancy audit: enforce would hide a name from this client"
	}
	if qtype != dns.TypeNone {
		how = dns.Type(qtype).String()
	}
	namespace, pod := cluster.Zone.PodAt(c.Addr)
	r.log.Warn(message, "client", c.Addr, "namespace", namespace, "pod", pod, "name", wire.Name(name).String(), "type", how)
}

func (r *Tenancy) isNew(key findingKey) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if now := time.Now(); now.Sub(r.since) > auditWindow {
		r.since = now
		clear(r.logged)
	}
	if _, logged := r.logged[key]; logged || len(r.logged) == maxFindings {
		return false
	}
	r.logged[key] = struct{}{}
	return true
}
