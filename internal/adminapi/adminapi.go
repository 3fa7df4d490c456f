// Package adminapi has the routes and JSON documents of a server's admin port, and a client for them.
//
// The server and kubectl muster both import it, and may be releases apart. So a field is only ever added.
package adminapi

import (
	"net/netip"
	"time"
)

// Where a server has its admin port, unless --admin says otherwise.
const (
	DefaultAddr = "127.0.0.1:9154"
	// AgentSocket is for an agent that may be on the host's network, where every such pod shares its loopback.
	// Each pod has a /dev/shm of its own, which is writable under any security context.
	AgentSocket = "/dev/shm/muster-admin.sock"
)

// The routes.
const (
	StatusPath  = "/status"
	TopPath     = "/top"
	QueriesPath = "/queries"
	ExplainPath = "/explain"
)

// Dropped stands for the code of a query that got no reply.
const Dropped = "DROPPED"

// Slow is the wait from which a query counts as slow.
const Slow = 100 * time.Millisecond

// Query is one query and its reply, as the query log, /queries and /explain give it.
type Query struct {
	Time      time.Time  `json:"time"`
	Client    netip.Addr `json:"client"`
	Namespace string     `json:"namespace,omitempty"`
	Pod       string     `json:"pod,omitempty"`
	Protocol  string     `json:"protocol"`
	// Name is in the text form of a zone file, which escapes every byte that is not printable ASCII.
	Name    string `json:"name"`
	Type    string `json:"type"`
	Rcode   string `json:"rcode"`
	Answers int    `json:"answers"`
	// Records are the first of the answers, each as its type and data.
	Records []string `json:"records,omitempty"`
	Source  string   `json:"source,omitempty"`
	// Rule is the entry of a policy, or else the rewrite, that applied.
	Rule     string `json:"rule,omitempty"`
	Upstream string `json:"upstream,omitempty"`
	// Cache is hit, stale or miss, for a name that is forwarded.
	Cache string `json:"cache,omitempty"`
	Cause string `json:"cause,omitempty"`
	// Search marks an NXDOMAIN that looks like a step of the client's search list.
	Search  bool    `json:"search,omitempty"`
	Hidden  bool    `json:"hidden,omitempty"`
	Seconds float64 `json:"seconds"`
	// A kept query stands for Count equal ones since First. The other fields are the latest's.
	Count uint64    `json:"count,omitempty"`
	First time.Time `json:"first,omitzero"`
}

// Event is one line of /queries. It has one field.
type Event struct {
	Query *Query `json:"query,omitempty"`
	// Live follows the kept queries, if the stream goes on.
	Live bool `json:"live,omitempty"`
	// Dropped is how many matching queries were left out since the last such line.
	Dropped uint64 `json:"dropped,omitempty"`
}

// Counts are of some queries. None is in two of SearchMisses, NXDomain and Errors.
type Counts struct {
	Queries      uint64 `json:"queries"`
	SearchMisses uint64 `json:"searchMisses,omitempty"`
	NXDomain     uint64 `json:"nxdomain,omitempty"`
	// Errors are all other codes but NOERROR, and queries that got no reply.
	Errors uint64 `json:"errors,omitempty"`
	Slow   uint64 `json:"slow,omitempty"`
	// WaitSeconds sums the waits for upstreams and watches, and LongestSeconds is the longest.
	WaitSeconds    float64 `json:"waitSeconds,omitempty"`
	LongestSeconds float64 `json:"longestSeconds,omitempty"`
}

// Add counts other queries in.
func (c *Counts) Add(other Counts) {
	c.Queries += other.Queries
	c.SearchMisses += other.SearchMisses
	c.NXDomain += other.NXDomain
	c.Errors += other.Errors
	c.Slow += other.Slow
	c.WaitSeconds += other.WaitSeconds
	c.LongestSeconds = max(c.LongestSeconds, other.LongestSeconds)
}

// MeanWait returns the seconds that a query waited on average.
func (c *Counts) MeanWait() float64 { return c.WaitSeconds / float64(max(c.Queries, 1)) }

// The values of /top's parameter by.
const (
	ByClient   = "client"
	ByName     = "name"
	ByUpstream = "upstream"
	// BySearch gives only the SearchDots of the addresses in the parameter clients, which need not have asked lately.
	BySearch = "search"
)

// Top is what /top returns: the queries of the last Seconds, the heaviest row first. Total also counts what is in no row.
type Top struct {
	Seconds float64 `json:"seconds"`
	Total   Counts  `json:"total"`
	Rows    []Row   `json:"rows"`
}

// Row is the queries of a client, of a name, or of an upstream for one domain.
type Row struct {
	Client    netip.Addr `json:"client,omitzero"`
	Namespace string     `json:"namespace,omitempty"`
	Pod       string     `json:"pod,omitempty"`
	// SearchDots is the most dots in a name that the client may have found through its search list, in half a day or more.
	SearchDots int `json:"searchDots,omitempty"`

	Name     string `json:"name,omitempty"`
	Upstream string `json:"upstream,omitempty"`
	Counts
}

// Status is what /status returns.
type Status struct {
	Version string    `json:"version"`
	Started time.Time `json:"started"`
	// AgentState is empty on a replica, and Agents counts by state those that a replica feeds.
	AgentState string         `json:"agentState,omitempty"`
	Agents     map[string]int `json:"agents,omitempty"`
	Ready      bool           `json:"ready"`
	// DataAgeSeconds is the time since the zone was last known to match the API server, if it follows one.
	DataAgeSeconds *float64 `json:"dataAgeSeconds,omitempty"`
	Services       int      `json:"services"`
	Endpoints      int      `json:"endpoints"`
	// Digest is that of the configuration's files, if it has any.
	Digest  string `json:"digest,omitempty"`
	Domain  string `json:"domain,omitempty"`
	Tenancy string `json:"tenancy,omitempty"`
	// SearchDomains are those of the server's own resolv.conf, which are the node's.
	SearchDomains []string `json:"searchDomains,omitempty"`

	// Total and the Upstreams' counts are of the last Seconds. KernelDrops is since the start.
	Seconds     float64    `json:"seconds"`
	Total       Counts     `json:"total"`
	Upstreams   []Upstream `json:"upstreams,omitempty"`
	KernelDrops uint64     `json:"kernelDrops,omitempty"`
	Problems    []Problem  `json:"problems,omitempty"`
}

// Upstream is the state of one, and the queries that waited for it.
type Upstream struct {
	Address string `json:"address"`
	Down    bool   `json:"down,omitempty"`
	Looped  bool   `json:"looped,omitempty"`
	Counts
}

// Problem is something that needs a person.
type Problem struct {
	// ID is equal on all servers that have the same problem.
	ID   string `json:"id"`
	What string `json:"what"`
	Do   string `json:"do"`
}

// Explanation is what /explain returns.
type Explanation struct {
	// Client says who the server takes the client for.
	Client string   `json:"client"`
	Steps  []string `json:"steps"`
	// Rcode is DROPPED if there would be no reply.
	Rcode string `json:"rcode"`
	// The records are in the text form of a zone file.
	Answer     []string `json:"answer,omitempty"`
	Authority  []string `json:"authority,omitempty"`
	Additional []string `json:"additional,omitempty"`

	// Query is what the log would say.
	Query *Query `json:"query,omitempty"`
	// Service is the one that the name, or the last CNAME's target, belongs to.
	Service *Service `json:"service,omitempty"`
	// Suggestions are names that exist for this client, and are like the one that does not.
	Suggestions []string `json:"suggestions,omitempty"`
}

// Service is a Service that has endpoints, or could have.
type Service struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Headless  bool   `json:"headless,omitempty"`
	Ready     int    `json:"ready"`
	// NotReady is zero on an agent, which is not told.
	NotReady int `json:"notReady,omitempty"`
}
