package config

import (
	"net/netip"
	"os"
	"time"

	"musterdns.io/muster/internal/userfile"
	"musterdns.io/muster/internal/wire"
)

// Rules are the directives of a block beyond its cluster, upstreams and cache.
// They stand here in the order in which they see a query; the zero value of
// each is off. Every list of zones is explicit: where a directive names none,
// the loader fills in the block's. A Fallthrough for all names holds the root.
type Rules struct {
	// Cancel is the longest that a query waits for upstreams.
	Cancel time.Duration
	// NSID is what the server calls itself to a client that asks (RFC 5001).
	NSID string
	// BufSize lowers the UDP size that a client states.
	BufSize uint16
	Errors  *Errors
	// Logs are in file order. The first whose Zone holds a name decides.
	Logs  []Log
	Local *Local
	// Any answers type ANY with one HINFO record (RFC 8482).
	Any   bool
	Chaos *Chaos
	// Prefer puts the addresses in these ranges first, in this order.
	Prefer   []netip.Prefix
	Rewrites []Rewrite
	Autopath *Autopath
	ACLs     []ACL
	// TTLCap is nil without a cache, and in a block that has no records of its own.
	TTLCap *TTLCap
	Header Header
	// Minimal leaves the authority and additional sections out of positive replies.
	Minimal   bool
	Templates []Template
	Hosts     *Hosts
	External  *External
	// Files come after the block's Cluster, and before its Forwards.
	Files []ZoneFile
	// Whoami tells the client its own address, for the names that nothing else takes.
	Whoami bool
}

// The defaults and limits of the directives that have one value.
const (
	defaultCancel  = 5001 * time.Millisecond
	defaultBufSize = 1232
	minBufSize     = wire.MinUDP
	maxBufSize     = 4096
)

// Hostname is the default NSID, and the answer to hostname.bind.
func Hostname() string {
	name, err := os.Hostname()
	if err != nil {
		return "localhost"
	}
	return name
}

// Local answers localhost, the names under it, and the reverse zones 0, 127 and 255.
type Local struct {
	// Prefix also answers every name whose first label is localhost.
	Prefix bool
}

// newLocal returns the defaults.
func newLocal() *Local { return &Local{Prefix: true} }

// Chaos answers the TXT names of class CH that describe a server.
type Chaos struct {
	// Version is empty for Muster's own.
	Version string
	Authors []string
}

// Autopath walks a client's search list for it.
type Autopath struct {
	Zones []wire.Name
	// Kubernetes puts the three domains of the client's namespace before Search.
	// It needs a Cluster with verified pod names, and does nothing without.
	Kubernetes bool
	// Search is the search list of a resolv.conf file: the one named, or with
	// Kubernetes the server's own, which the kubelet gives to pods too.
	Search []wire.Name
}

// readSearch returns the search list of a resolv.conf file.
func readSearch(path string) (search []wire.Name, err error) {
	conf, err := userfile.ReadResolvConf(path)
	if err != nil {
		return nil, err
	}
	for _, domain := range conf.Search {
		name, err := wire.ParseName(domain)
		if err != nil {
			return nil, err
		}
		search = append(search, name)
	}
	return search, nil
}

// ACL holds the policies for the names in some zones. The first policy that
// matches, in the first ACL that has one, decides. Without one a query is allowed.
type ACL struct {
	Zones    []wire.Name
	Policies []ACLPolicy
}

// ACLPolicy matches the queries of some types from some clients. An empty list matches all.
type ACLPolicy struct {
	Action ACLAction
	Types  []uint16
	Nets   []netip.Prefix
}

// ACLAction is what becomes of a query.
type ACLAction uint8

// The actions.
const (
	ACLAllow  ACLAction = iota
	ACLBlock            // REFUSED
	ACLFilter           // an empty NOERROR
	ACLDrop             // no reply
)

// Header sets and clears flags.
type Header struct{ Query, Response HeaderFlags }

// HeaderFlags says what becomes of each flag.
type HeaderFlags struct{ AA, RA, RD FlagChange }

// FlagChange is what becomes of one flag.
type FlagChange uint8

// The changes.
const (
	FlagKept FlagChange = iota
	FlagSet
	FlagCleared
)

// Apply returns a flag after the change.
func (c FlagChange) Apply(flag bool) bool { return c == FlagSet || flag && c == FlagKept }

// External publishes the outside addresses of Services as SERVICE.NAMESPACE.ZONE.
// It needs the block's Cluster, whose Source must have ExternalAddrs set.
type External struct {
	Zones []wire.Name
	// Apex is the one label under each zone that holds its name server, ns1.
	Apex string
	TTL  uint32
	// Headless also publishes the endpoints of headless Services.
	Headless    bool
	Fallthrough []wire.Name
}

// newExternal returns the defaults.
func newExternal(zones []wire.Name) *External { return &External{Zones: zones, Apex: "dns", TTL: 5} }
