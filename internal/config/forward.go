package config

import (
	"net/netip"
	"time"

	"musterdns.io/muster/internal/wire"
)

const (
	// MaxUpstreams is how many upstreams one group may list.
	MaxUpstreams = 15
	// MaxStubDomains bounds those of flags and of kube-dns's ConfigMap together.
	MaxStubDomains = 4096
	// NodeResolvConf names the node's upstreams, in a pod whose dnsPolicy is Default.
	NodeResolvConf = "/etc/resolv.conf"
)

// StubDomain is a domain that has upstreams of its own.
type StubDomain struct {
	Domain    wire.Name
	Upstreams []Upstream
}

// Forward sends the names under one domain to a group of upstreams.
type Forward struct {
	From      wire.Name
	Except    []wire.Name
	Upstreams []Upstream
	Policy    Policy

	// Resolvers look up the upstreams that are host names. With none, the system does.
	Resolvers []netip.AddrPort

	// ForceTCP never uses UDP, and PreferUDP always starts with it. With neither, a lookup starts as its client did.
	ForceTCP, PreferUDP bool
	// Source is the address to send from. The zero value leaves that to the system.
	Source netip.Addr
	TLS    UpstreamTLS
	// HTTPSGet asks HTTPS upstreams by GET, and not by POST.
	HTTPSGet bool

	// Timeout is how long one attempt waits.
	Timeout time.Duration
	// MaxAttempts bounds the attempts of one lookup. Zero means two for each upstream.
	MaxAttempts int
	// MaxConcurrent bounds the group's lookups in flight. Zero means Muster's own bound.
	MaxConcurrent int
	// Failover turns on the staggered second try, and trying another upstream after SERVFAIL, REFUSED or a referral.
	Failover bool
	// FailoverOn lists further codes that try another upstream, with or without Failover.
	FailoverOn []int
	// FailFast answers SERVFAIL at once while every upstream is down.
	FailFast bool
	Health   HealthCheck

	// IdleTimeout and MaxAge end a pooled connection. A MaxAge of zero never does.
	IdleTimeout, MaxAge time.Duration
	// MaxIdleConns bounds the idle connections to each upstream, unless it is zero.
	MaxIdleConns int

	// NextOn lists the codes that pass a name on to the next Forward that takes it.
	NextOn       []int
	NextOnNoData bool
}

// Upstream is one entry in a list of upstreams. Exactly one of Addr, Host and File is set.
type Upstream struct {
	Addr netip.Addr
	// Host is looked up when the group starts, and again while that fails.
	Host string
	// File is in the format of resolv.conf, and is read again when it changes.
	File string

	Port uint16 // with Addr or Host
	TLS  bool
	// HTTPS is set beside TLS for DNS over HTTPS (RFC 8484).
	HTTPS bool
	// ServerName is what the certificate must name. It stands above the group's.
	ServerName string
}

// UpstreamTLS holds a group's settings for its TLS upstreams. All are optional.
type UpstreamTLS struct {
	CAFile, CertFile, KeyFile string
	ServerName                string
}

// Policy says which upstream of a group is asked first.
type Policy uint8

// The policies.
const (
	Random Policy = iota
	RoundRobin
	Ordered
)

// HealthCheck says how an upstream is probed after it has failed.
type HealthCheck struct {
	Interval time.Duration
	// MaxFails is how many probes may fail before the upstream is down. Zero turns probing off.
	MaxFails    int
	Name        wire.Name // asked with type NS
	NoRecursion bool
}

// NewForward returns the defaults for the names under from.
func NewForward(from wire.Name, upstreams []Upstream) Forward {
	return Forward{
		From:        from,
		Upstreams:   upstreams,
		Timeout:     2 * time.Second,
		Failover:    true,
		Health:      HealthCheck{Interval: 500 * time.Millisecond, MaxFails: 2, Name: wire.Root},
		IdleTimeout: 10 * time.Second,
	}
}

// Cache says how long forwarded answers are kept. Cluster answers never are.
type Cache struct {
	// Zones are the names that are cached at all.
	Zones           []wire.Name
	Success, Denial Retention
	// ServFail is how long an upstream's own SERVFAIL is kept.
	ServFail time.Duration
	// KeepTTL stops TTLs from counting down.
	KeepTTL  bool
	Prefetch Prefetch
	Stale    Stale
	// CapsOwnRecords applies each MaxTTL to the block's own records too, as a Corefile's cache does. They are still never cached.
	CapsOwnRecords bool
}

// Retention bounds the lifetime of one kind of answer.
type Retention struct {
	MinTTL, MaxTTL time.Duration
	// Disabled are the zones whose answers of this kind are not kept.
	Disabled []wire.Name
}

// Prefetch refreshes an entry in the last Percent of its life, once it has had
// Hits hits with no gap as long as Gap. It is off when Hits is zero.
type Prefetch struct {
	Hits    int
	Gap     time.Duration
	Percent int
}

// Stale says when an expired answer is served (RFC 8767).
type Stale struct {
	// For is how long after its expiry. Zero turns it off.
	For time.Duration
	// After is how long a refresh may take first. With zero the client does not wait for it.
	After time.Duration
	// Recheck is how long after a failed refresh the stale answer is served without another.
	Recheck time.Duration
	TTL     time.Duration
	// All includes denials, and answers that came with TTL 0.
	All bool
	// PreferPositive keeps serving a positive answer after a denial.
	PreferPositive bool
}

// AfterTimeout is a [Stale.After] that waits until an attempt has timed out. So an upstream that is only slow is always heard.
const AfterTimeout time.Duration = -1

// MaxStale is the longest that an answer is served after its expiry, unless a Corefile says otherwise.
const MaxStale = time.Hour

// NewCache returns the defaults.
func NewCache() Cache {
	return Cache{
		Zones:    []wire.Name{wire.Root},
		Success:  Retention{MaxTTL: time.Hour},
		Denial:   Retention{MaxTTL: 30 * time.Second},
		ServFail: time.Second,
		Prefetch: Prefetch{Hits: 2, Gap: time.Minute, Percent: 10},
		Stale:    Stale{For: MaxStale, After: AfterTimeout, Recheck: 2 * time.Second, TTL: 30 * time.Second},
	}
}
