package synth

import (
	"math/rand/v2"
	"slices"

	"github.com/miekg/dns"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"musterdns.io/muster/perf/load"
	"musterdns.io/muster/perf/stub"
)

const (
	clustersetDomain = "clusterset.local."
	// sourceCluster is where all imported endpoints are.
	sourceCluster = "east"
)

func (s *service) domain() string {
	if s.imported {
		return clustersetDomain
	}
	return Domain
}

// LoadImports gives each Service a ServiceImport with the same addresses and endpoints, in a stub that has
// the cluster. It returns the cluster as the clusterset domain has it, which is good only for [Cluster.ForwardQueries].
func (c *Cluster) LoadImports(api *stub.Server) (*Cluster, error) {
	imports := &Cluster{Size: c.Size, namespaces: c.namespaces, services: slices.Clone(c.services)}
	for i := range imports.services {
		s := &imports.services[i]
		s.imported = true
		if err := api.Load(s.serviceImport()); err != nil {
			return imports, err
		}
		for endpoints := range slices.Chunk(s.endpoints, endpointsPerSlice) {
			slice := s.slice(endpoints)
			slice.Name = "imported-" + slice.Name
			slice.Labels = map[string]string{stub.ImportLabel: s.name, "multicluster.kubernetes.io/source-cluster": sourceCluster}
			if err := api.Load(stored(slice)); err != nil {
				return imports, err
			}
		}
	}
	return imports, nil
}

func (s *service) serviceImport() *unstructured.Unstructured {
	var ports []any
	for _, p := range s.ports {
		ports = append(ports, map[string]any{"name": p.name, "protocol": "TCP", "port": int64(p.number)})
	}
	spec := map[string]any{"type": "Headless", "ports": ports}
	if !s.headless() {
		spec["type"], spec["ips"] = "ClusterSetIP", []any{s.clusterIP.String()}
	}
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "multicluster.x-k8s.io/v1beta1", "kind": "ServiceImport",
		"metadata": map[string]any{"namespace": s.namespace, "name": s.name}, "spec": spec,
	}}
}

// ForwardQueries is the mix of [Cluster.Queries] without its PTRs.
func (c *Cluster) ForwardQueries(count int) []load.Query {
	r := rand.New(rand.NewPCG(2, 2))
	queries := make([]load.Query, 0, count)
	for len(queries) < count {
		if q, _ := c.query(r); q.Type != dns.TypePTR {
			queries = append(queries, q)
		}
	}
	return queries
}
