package forward

import (
	"maps"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
)

// reading is a metric whose value is read at scrape time.
type reading struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func counter(name, help string, labels ...string) reading {
	return reading{prometheus.NewDesc(name, help, labels, nil), prometheus.CounterValue}
}

func gauge(name, help string, labels ...string) reading {
	return reading{prometheus.NewDesc(name, help, labels, nil), prometheus.GaugeValue}
}

func (r reading) send(ch chan<- prometheus.Metric, value int64, labels ...string) {
	metric, err := prometheus.NewConstMetric(r.desc, r.kind, float64(value), labels...)
	if err != nil {
		metric = prometheus.NewInvalidMetric(r.desc, err)
	}
	ch <- metric
}

var (
	cacheEntries   = gauge("coredns_cache_entries", "Answers in the cache, expired ones included.", "server", "type", "zones", "view")
	cacheHits      = counter("coredns_cache_hits_total", "Queries that the cache answered at once.", "server", "type", "zones", "view")
	cacheEvictions = counter("coredns_cache_evictions_total", "Answers evicted to make room.", "server", "type", "zones", "view")
	cacheMisses    = counter("coredns_cache_misses_total", "Queries that needed an upstream.", "server", "zones", "view")
	cacheRequests  = counter("coredns_cache_requests_total", "Queries looked up in the cache.", "server", "zones", "view")
	cachePrefetch  = counter("coredns_cache_prefetch_total", "Answers fetched again before they expired.", "server", "zones", "view")
	cacheDrops     = counter("coredns_cache_drops_total", "Replies not kept because they were unusable.", "server", "zones", "view")
	cacheStale     = counter("coredns_cache_served_stale_total", "Queries given an expired answer.", "server", "zones", "view")
	rejects        = counter("coredns_forward_max_concurrent_rejects_total", "Queries not forwarded because too many were in flight.")

	cacheBytes     = gauge("muster_cache_bytes", "Memory that the cache holds, with its bookkeeping.")
	cacheLimit     = gauge("muster_cache_limit_bytes", "Memory that the cache may hold.")
	shedQueries    = counter("muster_forward_shed_total", "Queries not forwarded, by the bound that they met.", "bound")
	lookupsNow     = gauge("muster_forward_lookups", "Lookups in flight.")
	waitersNow     = gauge("muster_forward_waiters", "Queries that wait for an upstream.")
	waitersLimit   = gauge("muster_forward_waiters_limit", "Queries that may wait for upstreams.")
	upstreamUp     = gauge("muster_forward_upstream_up", "0 while an upstream fails its health probes, else 1.", "to")
	upstreamLooped = gauge("muster_forward_upstream_looped", "1 while an upstream sends queries back to this server, else 0.", "to")

	readings = []reading{
		cacheEntries, cacheHits, cacheEvictions, cacheMisses, cacheRequests, cachePrefetch, cacheDrops, cacheStale, rejects,
		cacheBytes, cacheLimit, shedQueries, lookupsNow, waitersNow, waitersLimit, upstreamUp, upstreamLooped,
	}
)

// Describe implements [prometheus.Collector].
func (f *Forwarder) Describe(ch chan<- *prometheus.Desc) {
	for _, c := range f.metrics.all {
		c.Describe(ch)
	}
	for _, r := range readings {
		ch <- r.desc
	}
}

// Collect implements [prometheus.Collector].
func (f *Forwarder) Collect(ch chan<- prometheus.Metric) {
	for _, c := range f.metrics.all {
		c.Collect(ch)
	}
	f.configMu.Lock()
	maps.DeleteFunc(f.stats, func(_ Labels, s *cacheStats) bool {
		return s.groups == 0 && s.entries[0].Load()+s.entries[1].Load() == 0
	})
	stats, sets := maps.Clone(f.stats), slices.Collect(maps.Values(f.sets))
	f.configMu.Unlock()
	for labels, s := range stats {
		s.collect(ch, labels)
	}
	cacheBytes.send(ch, f.cache.bytes())
	cacheLimit.send(ch, f.options.CacheBytes)
	collectUpstreams(ch, sets)
	f.collectBounds(ch)
}

func (s *cacheStats) collect(ch chan<- prometheus.Metric, l Labels) {
	misses := s.misses.Load()
	requests := misses
	for i, name := range cacheTypes {
		hits := s.hits[i].Value()
		requests += hits
		cacheHits.send(ch, hits, l.Server, name, l.Zones, l.View)
		cacheEntries.send(ch, s.entries[i].Load(), l.Server, name, l.Zones, l.View)
		cacheEvictions.send(ch, s.evictions[i].Load(), l.Server, name, l.Zones, l.View)
	}
	cacheMisses.send(ch, misses, l.Server, l.Zones, l.View)
	cacheRequests.send(ch, requests, l.Server, l.Zones, l.View)
	cachePrefetch.send(ch, s.prefetches.Load(), l.Server, l.Zones, l.View)
	cacheDrops.send(ch, s.drops.Load(), l.Server, l.Zones, l.View)
	cacheStale.send(ch, s.stale.Load(), l.Server, l.Zones, l.View)
}

// collectUpstreams gives the worst state of an address that several upstream sets use.
func collectUpstreams(ch chan<- prometheus.Metric, sets []*upstreamSet) {
	type state struct{ down, looped int64 }
	states := map[string]state{}
	for _, set := range sets {
		for _, u := range set.current.Load().list {
			s := states[u.label]
			if u.down.Load() {
				s.down = 1
			}
			if u.looped.Load() {
				s.looped = 1
			}
			states[u.label] = s
		}
	}
	for to, s := range states {
		upstreamUp.send(ch, 1-s.down, to)
		upstreamLooped.send(ch, s.looped, to)
	}
}

func (f *Forwarder) collectBounds(ch chan<- prometheus.Metric) {
	var total int64
	for b := admitted + 1; b < boundCount; b++ {
		shed := int64(f.metrics.shed[b].Load())
		total += shed
		shedQueries.send(ch, shed, bounds[b].label)
	}
	rejects.send(ch, total)
	f.mu.Lock()
	lookups, waiters, limit := f.lookups, f.waiters.all.held, f.waiters.limit
	f.mu.Unlock()
	lookupsNow.send(ch, int64(lookups))
	waitersNow.send(ch, int64(waiters))
	waitersLimit.send(ch, int64(limit))
}
