package flags

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"
	"strings"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/ptr"
	"musterdns.io/muster/zone"
)

// deriveSources works out what each cluster must watch, from settings that are final.
func (f *Flags) deriveSources(c *config.Config) error {
	clusters := c.Clusters()
	// A stream or a snapshot carries one zone, which blocks can share if they differ only in how much they keep.
	oneZone := f.Mirror.IsOn()
	anyPods := slices.ContainsFunc(clusters, needsPods)
	anyExternal := slices.ContainsFunc(clusters, func(cluster *config.Cluster) bool { return cluster.Source.ExternalAddrs })
	anyImports := slices.ContainsFunc(clusters, func(cluster *config.Cluster) bool { return cluster.Authority.Clustersets > 0 })
	anyZonal := slices.ContainsFunc(clusters, func(cluster *config.Cluster) bool { return cluster.Authority.Zonal })
	for _, cluster := range clusters {
		s := &cluster.Source
		if f.Mirror.IsAgent() {
			*s = config.Source{}
			continue
		}
		s.Kubeconfig, s.Manifests = cmp.Or(f.kubeconfig, s.Kubeconfig), f.manifests
		if f.manifests != "" {
			s.AssignFrom, s.AssignPodsFrom = firstOfEachFamily(f.serviceRanges), firstOfEachFamily(f.podRanges)
		}
		s.Pods = needsPods(cluster) || oneZone && anyPods
		if s.Pods {
			s.PodLabels = strings.Join(c.PodLabels, ",")
		}
		s.ExternalAddrs = s.ExternalAddrs || oneZone && anyExternal
		s.Tenants = cluster.Authority.Tenancy != zone.TenancyOff
		s.Identities = c.QueryLog != nil
		s.Topology = f.GRPC.Addr != "" || cluster.Authority.Zonal || oneZone && anyZonal
		s.Imports = cluster.Authority.Clustersets > 0 || oneZone && anyImports
		s.Nodes = f.Mirror.Listen != ""
		if oneZone && *s != clusters[0].Source {
			return errors.New("--mirror-listen and --snapshot carry one zone, and the Corefile's kubernetes directives watch different objects: " +
				"give them the same API options, labels, namespace_labels, noendpoints and endpoint_pod_names")
		}
	}
	return nil
}

func firstOfEachFamily(ranges ptr.Ranges) (first [2]netip.Prefix) {
	for _, r := range slices.Backward(ranges) {
		first[r.Addr().BitLen()/128] = r
	}
	return first
}

func needsPods(cluster *config.Cluster) bool {
	a := &cluster.Authority
	return a.Pods == zone.PodsVerified || a.Guard.Mode == ptr.Verified || a.Tenancy != zone.TenancyOff
}
