package telemetry

import (
	"github.com/prometheus/client_golang/prometheus"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/zone"
)

var (
	enabledDesc = describe("coredns_plugin_enabled", "The features of each block, by CoreDNS's names.", "server", "zone", "view", "name")
	objectsDesc = describe("muster_zone_objects", "What the zone holds.", "kind")
	syncedDesc  = describe("muster_zone_synced", "1 once the cluster has been read whole.")
)

// CollectFeatures sends the metrics that say which directives the blocks of one address have.
func CollectFeatures(out chan<- prometheus.Metric, server string, blocks []*config.Block) {
	sent := map[[3]string]bool{} // two blocks may have one zone, and views of one name
	for _, b := range blocks {
		for _, name := range b.Features {
			if key := [3]string{string(b.Zone), b.View, name}; !sent[key] {
				sent[key] = true
				out <- prometheus.MustNewConstMetric(enabledDesc, prometheus.GaugeValue, 1, server, b.Zone.String(), b.View, name)
			}
		}
	}
}

// CollectZones sends the metrics that say what the zones of some clusters hold.
func CollectZones(out chan<- prometheus.Metric, authorities []*zone.Authority, synced bool) {
	objects, seen := map[string]int{}, map[*zone.Zone]bool{}
	for _, a := range authorities {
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
	out <- prometheus.MustNewConstMetric(syncedDesc, prometheus.GaugeValue, float64(index(synced)))
}
