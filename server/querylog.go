package server

import (
	"encoding/json"
	"net/netip"
	"slices"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/time/rate"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
)

// jsonLog is a config.QueryLog at work, on all addresses.
type jsonLog struct {
	*config.QueryLog
	limiter *rate.Limiter
}

func newJSONLog(spec *config.QueryLog) *jsonLog {
	if spec == nil {
		return nil
	}
	return &jsonLog{spec, rate.NewLimiter(rate.Limit(spec.Rate), spec.Rate)}
}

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

func (t *table) logJSON(req *request, reply *wire.Reply, msg []byte) {
	l, client := t.queryLog, req.client.Addr()
	if !allows(l.Types, req.Type) || !allows(l.Hidden, req.who.Hidden) ||
		len(l.Rcodes) > 0 && (msg == nil || !slices.Contains(l.Rcodes, reply.Rcode)) ||
		len(l.Clients) > 0 && !l.Clients.Contains(client) ||
		len(l.Domains) > 0 && !wire.Within(l.Domains, req.Name()) {
		return
	}
	var namespace, pod string
	if t.cluster != nil {
		namespace, pod = t.cluster.Zone.PodAt(client)
	}
	if !allows(l.Namespaces, namespace) || !allows(l.Pods, pod) {
		return
	}
	now := time.Now()
	if !l.limiter.AllowN(now, 1) {
		if len(l.Hidden) == 0 { // or the count would tell a tenant which names exist
			t.server.tenancy.unlogged.Inc()
		}
		return
	}
	entry := loggedQuery{
		Time: req.start.UTC(), Client: client, Namespace: namespace, Pod: pod, Protocol: req.protocol(),
		Type: dns.Type(req.Type).String(), Rcode: "DROPPED", Source: writerNames[req.by], Hidden: req.who.Hidden, Seconds: now.Sub(req.start).Seconds(),
	}
	if len(req.Name()) > 0 {
		entry.Name = wire.Name(req.Name()).String()
	}
	if msg != nil {
		entry.Rcode, entry.Answers = rcodeName(reply.Rcode), reply.Count(wire.Answer)
	}
	line, _ := json.Marshal(entry) // each of its fields has an encoding
	t.server.queryLog.Add(append(line, '\n'))
}
