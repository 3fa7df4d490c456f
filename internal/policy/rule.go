package policy

import (
	"slices"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/forward"
	"musterdns.io/muster/internal/wire"
)

// defaultTTL is that of aliases, of denials, and of records that state none.
const defaultTTL = 30

// Action is what a rule does.
type Action uint8

// The actions.
const (
	Block     Action = iota + 1 // the name does not exist
	Records                     // static records
	Alias                       // a CNAME to a Service
	Forward                     // the rule's Group is asked
	Fail                        // SERVFAIL, for a rule that cannot be used: its names must not leak
	Unread                      // SERVFAIL, since policies have not been read
	Unlisted                    // the name does not exist, since an allow-list lacks it
	Addresses                   // A and AAAA are those of a Service
	Hosts                       // likewise, for the hosts of Ingresses or routes
)

func (a Action) String() string {
	return [...]string{"none", "block", "records", "alias", "forward", "fail", "unread", "unlisted", "addresses", "hosts"}[a]
}

// Rule is one entry of a policy, or all of its records for one name.
type Rule struct {
	Action Action
	// Fallback marks a rule that stands in only for the server's default upstreams.
	Fallback bool
	selected bool // its policy has a selector
	// Group is set for [Forward], unless the set was compiled without a forwarder.
	Group *forward.Group
	Origin

	pattern
	sets   []recordSet
	target wire.Name // of a CNAME, or the Service that has the addresses
	ttl    uint32    // of a CNAME
}

// ForSome reports whether the rule is only for some namespaces. It must not be followed for a client that has no identity.
func (r *Rule) ForSome() bool { return r.Namespace != "" || r.selected }

type recordSet struct {
	rrtype  uint16
	records wire.Records
}

// Origin is a place in a policy.
type Origin struct {
	// Namespace is empty for a ClusterDNSPolicy.
	Namespace, Name string
	// Field is a path such as spec.records[2].
	Field string
}

// Kind returns the kind of the object.
func (o Origin) Kind() string {
	if o.Namespace == "" {
		return "ClusterDNSPolicy"
	}
	return "DNSPolicy"
}

// Object returns the object's name, behind its namespace if it has one.
func (o Origin) Object() string {
	if o.Namespace == "" {
		return o.Name
	}
	return o.Namespace + "/" + o.Name
}

func (o Origin) String() string { return o.Kind() + " " + o.Object() + " " + o.Field }

var (
	explainUnread   = wire.NewExplanation(dns.ExtendedErrorCodeNotReady, "DNS policies have not been read")
	explainUnusable = wire.NewExplanation(dns.ExtendedErrorCodeOther, "a DNS policy that may cover this name cannot be used")
	explainUnlisted = wire.NewExplanation(dns.ExtendedErrorCodeBlocked, "the name is not on the allow-list of the client's DNS policy")
)

// Answer completes a reply that spells name at owner, for any action but [Forward],
// [Addresses] and [Hosts]. If it added a CNAME that is still to be followed, it returns the target.
func (r *Rule) Answer(reply *wire.Reply, name []byte, owner wire.Owner, qtype uint16) (target wire.Owner, aliased bool) {
	// Without RA or AA, some resolvers take a denial for a lame server's.
	reply.RA = true
	if r.Action == Fail || r.Action == Unread || r.Action == Forward {
		reply.Fail(dns.RcodeServerFailure)
		if r.Action == Unread {
			reply.Explain(explainUnread)
		} else {
			reply.Explain(explainUnusable)
		}
		return 0, false
	}
	reply.AA = reply.AA || owner == wire.Asked
	if r.target != "" {
		var buf [wire.MaxName]byte
		target, fitted := reply.AddTarget(wire.Answer, owner, dns.TypeCNAME, r.ttl, append(buf[:0], r.target...))
		return target, fitted && qtype != dns.TypeCNAME && qtype != dns.TypeANY
	}
	// One set is an answer to ANY (RFC 8482 section 4.1).
	if i := slices.IndexFunc(r.sets, func(s recordSet) bool { return s.rrtype == qtype || qtype == dns.TypeANY }); i >= 0 {
		reply.AddRecords(&r.sets[i].records, owner, wire.Render{})
		return 0, false
	}
	if r.Action == Block || r.Action == Unlisted {
		reply.Rcode = dns.RcodeNameError
	}
	if r.Action == Unlisted {
		reply.Explain(explainUnlisted)
	}
	reply.AddSOA(wire.Authority, name[len(name)-len(r.name):], 1, defaultTTL)
	return 0, false
}
