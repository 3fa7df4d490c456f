package resolver

import "musterdns.io/muster/server/telemetry"

// Source is what writes an answer, such as the cluster, the cache or a hosts file.
type Source struct {
	plugin telemetry.Plugin
	traits Trait
}

// Trait is something that other stages must know about the answers of a Source. Each follows CoreDNS.
type Trait uint8

// The traits.
const (
	// OwnRecords are the server's own, and not an upstream's or a policy's. The cache directive caps their TTLs.
	OwnRecords Trait = 1 << iota
	// Services marks records of the cluster. They fail only while the answer cannot be known, which no CNAME before them may hide.
	Services
	// KeepsCNAME means that its CNAME is an answer even if the lookup of the target is refused.
	KeepsCNAME
	// FailsIfMissing means that it gives SERVFAIL for a name that it lacks.
	FailsIfMissing
	// Unedited answers are left alone by the header and minimal directives.
	Unedited
)

// NewSource is for a package's variables. The name is that of the plugin that would have answered in CoreDNS.
func NewSource(name string, traits Trait) *Source { return &Source{telemetry.NewPlugin(name), traits} }

// Has reports whether the source has a trait.
func (s *Source) Has(trait Trait) bool { return s.traits&trait != 0 }

// FromCluster is the zone.
var FromCluster = NewSource("kubernetes", OwnRecords|Services|KeepsCNAME)

var (
	// core stands for no source: the reply is an error of the server's own.
	core         = NewSource("", Unedited)
	fromUpstream = NewSource("forward", 0)
	fromCache    = NewSource("cache", 0)
	fromPolicy   = NewSource("policy", 0)
)
