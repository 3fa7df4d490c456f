package telemetry

import (
	"encoding/json"
	"net/netip"
	"slices"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/time/rate"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// QueryLog is a config.QueryLog at work, on all addresses.
type QueryLog struct {
	*config.QueryLog
	reporter *Reporter
	limiter  *rate.Limiter
}

// NewQueryLog returns nil if there is to be no log.
func (r *Reporter) NewQueryLog(spec *config.QueryLog) *QueryLog {
	if spec == nil {
		return nil
	}
	return &QueryLog{spec, r, rate.NewLimiter(rate.Limit(spec.Rate), spec.Rate)}
}

// Query is a query that has had its reply.
type Query struct {
	*wire.Query
	Protocol string
	Start    time.Time
	Plugin   Plugin
	// Hidden is set if tenancy hid the name, or in an audit would have.
	Hidden bool
	// Dropped is set if there was no reply, and so no Rcode or Answers.
	Dropped        bool
	Rcode, Answers int
}

// Dropped stands for the code of a query that got no reply.
const Dropped = "DROPPED"

// loggedQuery is one line of the log.
type loggedQuery struct {
	Time      time.Time  `json:"time"`
	Client    netip.Addr `json:"client"`
	Namespace string     `json:"namespace,omitempty"`
	Pod       string     `json:"pod,omitempty"`
	Protocol  string     `json:"protocol"`
	// Name is in the text form of a zone file, which escapes every byte that is not printable ASCII.
	Name    string  `json:"name"`
	Type    string  `json:"type"`
	Rcode   string  `json:"rcode"`
	Answers int     `json:"answers"`
	Source  string  `json:"source,omitempty"`
	Hidden  bool    `json:"hidden,omitempty"`
	Seconds float64 `json:"seconds"`
}

// allows reports whether one key of the filter, which may have no values, lets a value through.
func allows[T comparable](values []T, value T) bool {
	return len(values) == 0 || slices.Contains(values, value)
}

// Add logs a query, if the filter and the rate allow. The cluster, which may be nil, knows who asks.
func (l *QueryLog) Add(cluster *zone.Authority, q *Query) {
	client := q.Client
	if !allows(l.Types, q.Type) || !allows(l.Hidden, q.Hidden) ||
		len(l.Rcodes) > 0 && (q.Dropped || !slices.Contains(l.Rcodes, q.Rcode)) ||
		len(l.Clients) > 0 && !l.Clients.Contains(client) ||
		len(l.Domains) > 0 && !wire.Within(l.Domains, q.Name()) {
		return
	}
	var namespace, pod string
	if cluster != nil {
		namespace, pod = cluster.Zone.PodAt(client)
	}
	if !allows(l.Namespaces, namespace) || !allows(l.Pods, pod) {
		return
	}
	now := time.Now()
	if !l.limiter.AllowN(now, 1) {
		if len(l.Hidden) == 0 { // or the count would tell a tenant which names exist
			l.reporter.unlogged.Inc()
		}
		return
	}
	entry := loggedQuery{
		Time: q.Start.UTC(), Client: client, Namespace: namespace, Pod: pod, Protocol: q.Protocol,
		Type: dns.Type(q.Type).String(), Rcode: Dropped, Source: q.Plugin.String(), Hidden: q.Hidden, Seconds: now.Sub(q.Start).Seconds(),
	}
	if len(q.Name()) > 0 {
		entry.Name = wire.Name(q.Name()).String()
	}
	if !q.Dropped {
		entry.Rcode, entry.Answers = wire.RcodeName(q.Rcode), q.Answers
	}
	line, _ := json.Marshal(entry) // each of its fields has an encoding
	l.reporter.Lines.Add(append(line, '\n'))
}
