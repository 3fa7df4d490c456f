package resolver

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/miekg/dns"
	"github.com/prometheus/client_golang/prometheus"

	"musterdns.io/muster/internal/adminapi"
	"musterdns.io/muster/internal/policy"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// The bounds on the record of an audit. Names that do not exist get a quarter of each, since a search list makes many.
const (
	maxAuditedOfNamespace = 1024
	maxAudited            = 16384
)

// auditedName is one that a run has met, and a list in Audit would refuse.
type auditedName struct {
	buf    [wire.MaxName]byte
	length uint8
	// missing is set if an upstream has said that it does not exist.
	missing bool
}

func (a *auditedName) name() []byte { return a.buf[:a.length] }

func (req *Request) findAudited(name []byte) *auditedName {
	for i := range req.audited {
		if bytes.Equal(req.audited[i].name(), name) {
			return &req.audited[i]
		}
	}
	return nil
}

func (req *Request) noteAudited(name []byte, rule *policy.Rule) {
	if req.findAudited(name) != nil {
		return
	}
	var a auditedName
	a.length = uint8(copy(a.buf[:], name))
	req.audited = append(req.audited, a)
	req.Note(func() string {
		if req.lists.mayBePod && rule.ForSome() {
			return fmt.Sprintf("%s is in Audit, and may be for this client", rule)
		}
		return fmt.Sprintf("%s lacks %s, and would refuse it if it were not in Audit", rule, wire.Name(name))
	})
}

// listAudit keeps, for each namespace, the names that lists in Audit would have refused. It outlives reloads.
type listAudit struct {
	queries           *prometheus.CounterVec
	refused, recorded prometheus.Counter
	started           time.Time

	mu          sync.Mutex
	byNamespace map[string]*auditRecord
	names       int
	// unidentified counts the queries of clients that may be Pods, and so are in no record.
	unidentified uint64
	// older has the lists that were in Audit before this process started. It is nil until the policies have been read.
	older map[policy.Origin]bool
}

type auditRecord struct {
	names   map[wire.Name]*adminapi.SeenName
	dropped uint64
	// declared is set if the zone had the Namespace when the record began, and so can tell that it has been deleted.
	declared bool
}

func newListAudit() *listAudit {
	queries := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "muster_policy_unlisted_total", Help: "Queries with a name that an allow-list has refused, or in Audit would have.",
	}, []string{"mode"})
	return &listAudit{
		queries: queries, refused: queries.WithLabelValues("enforce"), recorded: queries.WithLabelValues("audit"),
		started: time.Now(), byNamespace: map[string]*auditRecord{},
	}
}

// add records the audited names of a request, after its last run.
func (a *listAudit) add(req *Request, reply *wire.Reply) {
	names := req.audited
	// An endpoint's reverse name is decided before the cluster has had its say.
	if req.Source == FromCluster && bytes.Equal(names[0].name(), req.Name()) {
		if names = names[1:]; len(names) == 0 {
			return
		}
	}
	a.recorded.Inc()
	a.mu.Lock()
	defer a.mu.Unlock()
	if req.lists.namespace == "" {
		if req.lists.mayBePod {
			a.unidentified++
		}
		return
	}
	record := a.byNamespace[req.lists.namespace]
	if record == nil {
		z := req.block.handler.listsFrom.cluster.Zone
		record = &auditRecord{names: map[wire.Name]*adminapi.SeenName{}, declared: z.HasNamespaceObject(req.lists.namespace)}
		a.byNamespace[strings.Clone(req.lists.namespace)] = record
	}
	for i := range names {
		name := names[i].name()
		a.count(record, name, names[i].missing || reply.Rcode == dns.RcodeNameError && reply.Count(wire.Answer) == 0)
	}
}

func (a *listAudit) count(record *auditRecord, name []byte, missing bool) {
	seen := record.names[wire.Name(name)]
	switch {
	case seen != nil:
	case missing && (len(record.names) >= maxAuditedOfNamespace/4 || a.names >= maxAudited/4):
		return
	case len(record.names) >= maxAuditedOfNamespace || a.names >= maxAudited:
		record.dropped++
		return
	default:
		seen = &adminapi.SeenName{Missing: true}
		record.names[wire.Name(name)] = seen
		a.names++
	}
	seen.Queries++
	seen.Missing = seen.Missing && missing
}

// follow takes the policies of a synced zone, and forgets the namespaces whose audit has ended, or that are gone.
func (a *listAudit) follow(set *policy.Set, z *zone.Zone) {
	if set.Unread()&zone.UnreadPolicies != 0 {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	older := map[policy.Origin]bool{}
	for _, list := range set.ListsInAudit() {
		if a.older == nil || a.older[list] {
			older[list] = true
		}
	}
	if a.older = older; len(set.ListsInAudit()) == 0 {
		a.unidentified = 0
	}
	maps.DeleteFunc(a.byNamespace, func(namespace string, record *auditRecord) bool {
		ended := !set.Audits(namespace) || record.declared && !z.HasNamespaceObject(namespace)
		if ended {
			a.names -= len(record.names)
		}
		return ended
	})
}

// Audit returns what the lists in Audit have recorded of a namespace.
func (r *Resolver) Audit(namespace string) (*adminapi.Audit, error) {
	if namespace == "" {
		return nil, errors.New("an audit is of one namespace: give namespace=NAME")
	}
	var set *policy.Set
	if h := r.Pipeline().main; h != nil && h.policies != nil {
		set = h.policies.inForce.Load()
	}
	a, report := r.audit, new(adminapi.Audit)
	if !set.Audits(namespace) {
		return report, nil
	}
	lists := set.ListsOf(namespace)
	described := lists.All()
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, list := range described {
		if !list.Audit {
			continue
		}
		report.Lists = append(report.Lists, adminapi.AuditedList{Kind: list.Kind(), Object: list.Object(), Names: list.Names})
		if a.older[list.Origin] {
			report.Since = a.started.UTC()
		}
	}
	report.Unidentified = a.unidentified
	if record := a.byNamespace[namespace]; record != nil {
		report.Dropped = record.dropped
		for name, seen := range record.names {
			report.Names = append(report.Names, adminapi.SeenName{Name: name.String(), Queries: seen.Queries, Missing: seen.Missing})
		}
	}
	slices.SortFunc(report.Names, func(a, b adminapi.SeenName) int { return strings.Compare(a.Name, b.Name) })
	return report, nil
}
