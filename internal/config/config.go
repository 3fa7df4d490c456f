package config

import (
	"net/netip"
	"slices"
	"strconv"
	"time"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/ptr"
)

// Limits that hold wherever a configuration comes from.
const (
	// MaxListeners bounds the addresses for DNS, and those for HTTP.
	MaxListeners = 256
	// MaxWarnings bounds [Config.Warnings].
	MaxWarnings = 100
	// MaxConfigMap is all that a ConfigMap holds, in bytes.
	MaxConfigMap = 1 << 20
)

// Config is everything that a server does. Flags, a Corefile and kube-dns's
// settings all come down to one.
type Config struct {
	Blocks    []*Block
	Endpoints []Endpoint

	// AllowFrom, if not empty, holds the only clients that are answered.
	AllowFrom ptr.Ranges
	// FilterAAAA withholds the IPv6 addresses of cluster and forwarded names.
	FilterAAAA bool
	// CacheBytes bounds the one cache of forwarded answers.
	CacheBytes int64
	// Lameduck is the least time that the server goes on after SIGTERM.
	Lameduck time.Duration
	// KubeDNS repeats the metrics under kube-dns's names.
	KubeDNS bool
	// RuntimeMetrics exports all of Go's metrics, and not only the usual ones.
	RuntimeMetrics bool
	// BlockProfileRate is as in [runtime.SetBlockProfileRate].
	BlockProfileRate int
	// QueryLog is nil unless queries are logged as JSON.
	QueryLog *QueryLog
	// PodLabels are the keys of the labels of Pods that are kept, sorted: those that some directive reads.
	PodLabels []string
	// Debug logs more.
	Debug bool

	// Digest changes when the files that the Config came from do. It is empty if there are none.
	Digest string
	// Follow is how often to look for such a change. With zero, only SIGUSR1 reloads.
	Follow time.Duration

	// Warnings are about settings that are accepted but have no effect.
	Warnings []string
}

// Block answers the names in one zone, on some addresses. On each address, the
// block with the longest zone that holds a name takes it, and no other. One with a view may leave it to the next.
type Block struct {
	Zone   wire.Name
	Listen []Listen
	// ReplicaListen is set on an agent, to the address that the Corefile gives the block.
	ReplicaListen Listen

	// View is the name of the block's view, if it has one.
	View    string
	HasView bool
	// Metadata holds the names whose queries have metadata labels. It is nil without the directive.
	Metadata []wire.Name

	// A name goes to the Cluster, if there is one, and then to the first of the Forwards that takes it.
	Cluster  *Cluster
	Forwards []Forward
	// Unanswered is the code for a name that nothing takes.
	Unanswered int
	// Directives holds the settings of the block's other directives, by name. See [Find].
	Directives map[string]Settings

	// Cache is nil if forwarded answers are not kept.
	Cache *Cache
	// Rotate starts each forwarded set of addresses at a random one. Cluster answers always do.
	Rotate bool
	// Metrics counts the block's queries.
	Metrics bool
	// Features are the block's directives, or those that a Corefile would need for it.
	Features []string
	// AlwaysRA sets the RA flag on cluster answers too, as kube-dns does.
	AlwaysRA bool

	// Sockets is the number of UDP workers. Zero means one for each core, up to eight.
	Sockets int
	TCP     TCP
}

// Settings are those of one directive in one block. The type is the directive's own, in its folder under server/directive.
type Settings interface {
	// Directive returns the directive's name, also for the zero value.
	Directive() string
}

// Find returns a block's settings of one type, if it has them.
func Find[S Settings](b *Block) (settings S, ok bool) {
	settings, ok = b.Directives[settings.Directive()].(S)
	return settings, ok
}

// Set gives a block settings, in place of any of the same directive.
func (b *Block) Set(settings Settings) {
	if b.Directives == nil {
		b.Directives = map[string]Settings{}
	}
	b.Directives[settings.Directive()] = settings
}

// NewBlock returns a block that answers nothing yet.
func NewBlock(zone wire.Name, listen []Listen) *Block {
	return &Block{Zone: zone, Listen: listen, TCP: TCP{Read: 3 * time.Second, Write: 5 * time.Second, Idle: 10 * time.Second}}
}

// Listen is an address for DNS over UDP and TCP.
type Listen struct {
	// Addr is the zero value for all addresses of both families.
	Addr netip.Addr
	Port uint16
	// Intercepted marks an address of --intercept, which is bound only once there is a zone.
	Intercepted bool
}

// NewListen returns the Listen for an address, where 0.0.0.0 and :: both mean all.
func NewListen(addr netip.Addr, port uint16) Listen {
	if addr.IsUnspecified() {
		addr = netip.Addr{}
	}
	return Listen{Addr: addr.Unmap(), Port: port}
}

func (l Listen) String() string {
	if !l.Addr.IsValid() {
		return ":" + strconv.Itoa(int(l.Port))
	}
	return netip.AddrPortFrom(l.Addr, l.Port).String()
}

// TCP holds the limits of a connection. Among the blocks on one address, that of the shortest zone counts.
type TCP struct {
	// Read is the time allowed for the first query, and Idle for each later one.
	Read, Idle time.Duration
	Write      time.Duration
	// MaxQueries closes a connection after so many. Zero never does.
	MaxQueries int
}

// Endpoint is one HTTP service. Several may share an address.
type Endpoint struct {
	Addr string // host:port
	Kind EndpointKind
	// Optional makes a busy address a warning.
	Optional bool
	// Shared lets the next node agent bind the address while this one runs.
	Shared bool
}

// EndpointKind says what an Endpoint serves.
type EndpointKind uint8

// The kinds of Endpoint.
const (
	Health       EndpointKind = iota // /health
	Ready                            // /ready
	Metrics                          // /metrics
	Pprof                            // /debug/pprof
	KubeDNSReady                     // /readiness
	Sidecar                          // the probes of kube-dns's sidecar
	Explain                          // /explain
)

// Clusters returns the clusters of all blocks.
func (c *Config) Clusters() (clusters []*Cluster) {
	for _, b := range c.Blocks {
		if b.Cluster != nil {
			clusters = append(clusters, b.Cluster)
		}
	}
	return clusters
}

// AppendNew appends the items that a list lacks.
func AppendNew[T comparable](list []T, items ...T) []T {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}
