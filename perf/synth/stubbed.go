package synth

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"musterdns.io/muster/perf/load"
	"musterdns.io/muster/perf/stub"
)

// Load puts the cluster in a stub, without its v1 Endpoints.
func (c *Cluster) Load(api *stub.Server) error {
	ranges := &networkingv1.ServiceCIDR{ObjectMeta: metav1.ObjectMeta{Name: "kubernetes"}, Spec: networkingv1.ServiceCIDRSpec{CIDRs: []string{ServiceCIDR}}}
	return loadAll(api, slices.Values([]object{ranges}), c.namespaceObjects(), c.serviceObjects())
}

func loadAll(api *stub.Server, lists ...iter.Seq[object]) error {
	for _, objects := range lists {
		for o := range objects {
			if err := api.Load(stored(o)); err != nil {
				return err
			}
		}
	}
	return nil
}

// stored adds what an API server would, apart from managed fields.
func stored(o object) object {
	kind := func(version, name string) metav1.TypeMeta { return metav1.TypeMeta{APIVersion: version, Kind: name} }
	o.SetUID(uid(o.GetNamespace() + "/" + o.GetName()))
	o.SetCreationTimestamp(metav1.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC))
	switch o := o.(type) {
	case *networkingv1.ServiceCIDR:
		o.TypeMeta = kind("networking.k8s.io/v1", "ServiceCIDR")
	case *corev1.Namespace:
		o.TypeMeta, o.Status.Phase = kind("v1", "Namespace"), corev1.NamespaceActive
	case *corev1.Pod:
		o.TypeMeta = kind("v1", "Pod")
	case *corev1.Service:
		o.TypeMeta, o.Spec.Type, o.Spec.SessionAffinity = kind("v1", "Service"), corev1.ServiceTypeClusterIP, corev1.ServiceAffinityNone
		o.Spec.ClusterIPs, o.Spec.IPFamilies = []string{o.Spec.ClusterIP}, []corev1.IPFamily{corev1.IPv4Protocol}
		for i := range o.Spec.Ports {
			o.Spec.Ports[i].Protocol = corev1.ProtocolTCP
		}
	case *discoveryv1.EndpointSlice:
		o.TypeMeta = kind("discovery.k8s.io/v1", "EndpointSlice")
		for i := range o.Ports {
			o.Ports[i].Protocol = new(corev1.ProtocolTCP)
		}
	}
	return o
}

// Store is a headless Service in a stub, beside a Cluster, whose endpoints can be replaced.
type Store struct {
	api      *stub.Server
	service  service
	first    int // Its addresses count up from here.
	replaced int
}

// LoadStore adds a Store to a stub that has the cluster. Each needs a number of its own, below 16.
func (c *Cluster) LoadStore(api *stub.Server, number, endpoints int) (*Store, error) {
	s := &Store{
		api: api, first: 172<<24 | (16+number)<<16 + 1,
		service: service{name: fmt.Sprint("store-", number), namespace: c.namespaces[0], ports: storePorts},
	}
	for i := range endpoints {
		s.service.endpoints = append(s.service.endpoints, s.endpoint(i))
	}
	return s, loadAll(api, (&Cluster{services: []service{s.service}}).serviceObjects())
}

func (s *Store) endpoint(ordinal int) endpoint {
	return endpoint{pod: fmt.Sprintf("%s-%d", s.service.name, ordinal), address: address(s.first + ordinal), node: ordinal, ready: true}
}

// EndpointQueries asks for each endpoint by name, in no order.
func (s *Store) EndpointQueries() []load.Query {
	queries := s.service.endpointQueries()
	rand.New(rand.NewPCG(4, 4)).Shuffle(len(queries), func(i, j int) { queries[i], queries[j] = queries[j], queries[i] })
	return queries
}

// TruncatedQuery asks for the addresses of a Store that has too many for a datagram.
func (s *Store) TruncatedQuery() load.Query {
	q := s.service.addressRecords().query()
	q.Truncated = true
	slices.Sort(q.Answers)
	return q
}

// ReplaceEndpoint prepares a change that swaps an endpoint for a new one, each time in the next slice.
func (s *Store) ReplaceEndpoint() (load.Change, error) {
	all := slices.Collect(slices.Chunk(s.service.endpoints, endpointsPerSlice))
	endpoints := all[s.replaced%len(all)]
	added := s.endpoint(len(s.service.endpoints) + s.replaced)
	endpoints[len(endpoints)-1] = added // The first gives the slice its name.
	s.replaced++
	send, err := s.api.Prepare(stored(s.service.slice(endpoints)))
	return load.Change{Query: s.service.endpointRecord(added).query(), Make: send}, err
}
