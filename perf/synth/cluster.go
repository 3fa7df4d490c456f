// Package synth makes up a large, realistic cluster, and derives from that one description the API
// objects, the zone files, and queries with their right answers.
//
// The same Size always gives the same cluster. Nothing here uses the server's code, so the answers
// are an independent truth. A Cluster is not changed once it is made.
package synth

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"strings"
)

const (
	// Domain is the cluster's domain.
	Domain = "cluster.local."
	// ServiceCIDR holds every Service's address.
	ServiceCIDR = "10.96.0.0/12"

	maxServices  = 1_000_000 // What ServiceCIDR holds.
	maxEndpoints = 3_000_000 // What 10.128.0.0/9 holds, at a /26 for each node.

	podsPerNode          = 30
	servicesPerNamespace = 50
	headlessOneIn        = 10
	unreadyOneIn         = 50
)

// Size says how large a cluster is.
type Size struct {
	Services  int `json:"services"`
	Endpoints int `json:"endpoints"`
}

// Check returns an error if no cluster can have this size.
func (s Size) Check() error {
	if s.Services < 1 || s.Services > maxServices || s.Endpoints < s.Services || s.Endpoints > maxEndpoints {
		return fmt.Errorf("cannot make %d Services with %d endpoints: there may be 1 to %d Services, and from one endpoint each to %d in all",
			s.Services, s.Endpoints, maxServices, maxEndpoints)
	}
	return nil
}

// Cluster is a made-up IPv4 cluster.
type Cluster struct {
	Size       Size
	namespaces []string
	services   []service
}

type service struct {
	name, namespace string
	clusterIP       netip.Addr // Not valid for a headless Service.
	ports           []port
	endpoints       []endpoint // The first is always ready.
	imported        bool       // Its names are those of its ServiceImport.
}

type port struct {
	name           string
	number, target int32
}

type endpoint struct {
	pod     string // Also the hostname, in a headless Service.
	address netip.Addr
	node    int
	ready   bool
}

var (
	teams = strings.Fields(`payments search identity catalog checkout logistics analytics growth platform
		messaging media billing risk support ads ml observability storage edge partners`)
	stages   = strings.Fields("prod staging dev canary")
	subjects = strings.Fields(`order user cart invoice session inventory pricing email notification review
		shipment ledger profile recommendation image report audit token feature-flag subscription`)
	roles  = strings.Fields("api web worker gateway service backend frontend grpc scheduler indexer proxy exporter")
	stores = strings.Fields("postgres redis kafka cassandra elasticsearch zookeeper mongodb")

	servicePorts = [][]port{
		{{"http", 80, 8080}},
		{{"http", 8080, 8080}},
		{{"grpc", 9000, 9000}},
		{{"http", 80, 8080}, {"metrics", 9090, 9090}},
		{{"https", 443, 8443}, {"grpc", 9000, 9000}, {"metrics", 9090, 9090}},
	}
	storePorts = []port{{"client", 5432, 5432}}
)

// Generate makes the cluster of the given size.
func Generate(size Size) (*Cluster, error) {
	if err := size.Check(); err != nil {
		return nil, err
	}
	r := rand.New(rand.NewPCG(1, 1))
	c := &Cluster{Size: size}
	taken := names{}
	for range ceilDiv(size.Services, servicesPerNamespace) {
		c.namespaces = append(c.namespaces, taken.claim("", pick(r, teams)+"-"+pick(r, stages)))
	}
	nodes := ceilDiv(size.Endpoints, podsPerNode)
	places := r.Perm(size.Endpoints)
	for i, endpoints := range endpointCounts(r, size) {
		s := service{namespace: pick(r, c.namespaces)}
		if i%headlessOneIn == headlessOneIn-1 {
			s.name, s.ports = taken.claim(s.namespace, pick(r, subjects)+"-"+pick(r, stores)), storePorts
		} else {
			s.name, s.ports = taken.claim(s.namespace, pick(r, subjects)+"-"+pick(r, roles)), pick(r, servicePorts)
			// Steps modulo a prime never repeat, and scatter addresses as the allocator does.
			s.clusterIP = address(10<<24 | 96<<16 + 256 + i*611_953%1_048_193)
		}
		replicaSet := s.name + "-" + suffix(r, 10)
		for ordinal, place := range places[:endpoints] {
			m := endpoint{node: place % nodes, ready: ordinal == 0 || r.IntN(unreadyOneIn) != 0}
			m.address = address(10<<24 | 128<<16 + m.node*64 + 2 + place/nodes)
			if m.pod = replicaSet + "-" + suffix(r, 5); s.headless() {
				m.pod = fmt.Sprintf("%s-%d", s.name, ordinal)
			}
			s.endpoints = append(s.endpoints, m)
		}
		places = places[endpoints:]
		c.services = append(c.services, s)
	}
	return c, nil
}

// endpointCounts shares out the endpoints by a power law: most Services have a few, and a few have
// thousands.
func endpointCounts(r *rand.Rand, size Size) []int {
	const skew = -0.75
	cumulative := make([]float64, size.Services)
	total := 0.0
	for rank := range cumulative {
		total += math.Pow(float64(rank+1), skew) - 0.9*math.Pow(float64(size.Services), skew)
		cumulative[rank] = total
	}
	counts := make([]int, size.Services)
	given := 0
	for rank := range counts {
		due := int(math.Round(cumulative[rank] / total * float64(size.Endpoints-size.Services)))
		counts[rank], given = 1+due-given, due
	}
	r.Shuffle(len(counts), func(i, j int) { counts[i], counts[j] = counts[j], counts[i] })
	return counts
}

func (s *service) headless() bool { return !s.clusterIP.IsValid() }

// names counts the uses of each name in each scope.
type names map[[2]string]int

// claim returns the name, with a number after it if the scope has it already.
func (n names) claim(scope, name string) string {
	key := [2]string{scope, name}
	if n[key]++; n[key] > 1 {
		return fmt.Sprintf("%s-%d", name, n[key])
	}
	return name
}

// suffix is like the random end that Kubernetes gives to generated names.
func suffix(r *rand.Rand, length int) string {
	const alphabet = "bcdfghjklmnpqrstvwxz2456789"
	text := make([]byte, length)
	for i := range text {
		text[i] = alphabet[r.IntN(len(alphabet))]
	}
	return string(text)
}

func address(n int) netip.Addr {
	return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, uint32(n))))
}

func pick[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }

func ceilDiv(a, b int) int { return (a + b - 1) / b }
