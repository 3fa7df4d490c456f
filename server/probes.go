package server

import (
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"musterdns.io/muster/zone"
)

// serveHealth is well whatever the API server and upstreams do: all replicas
// would be killed together, and lose the state that they still answer from.
func (s *Server) serveHealth(w http.ResponseWriter, _ *http.Request) {
	start := time.Now()
	if _, err := io.WriteString(w, "OK"); err != nil {
		s.metrics.healthFailures.Inc()
	}
	s.metrics.healthTime.Observe(time.Since(start).Seconds())
}

func (s *Server) serveReady(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if age, ok := s.dataAge(); ok {
			w.Header().Set(dataAgeHeader, strconv.Itoa(int(age.Seconds())))
		}
		if reason := s.unready(); reason != "" {
			http.Error(w, reason, http.StatusServiceUnavailable)
		} else {
			_, _ = io.WriteString(w, body) // the prober sees the failure itself
		}
	}
}

// unready says why the server should not be sent queries, if there is a reason.
func (s *Server) unready() string {
	switch peer := s.outdated.Load(); {
	case s.draining():
		return "shutting down"
	case !s.routing.Load().synced():
		return strings.Join(append([]string{"kubernetes has not synced"}, s.options.Waiting()...), "\n")
	case peer != nil:
		return "this replica has lost the API server, and the one at " + peer.String() + " has not"
	case s.unbound():
		return "not answering the intercepted address yet"
	case s.options.Unready != nil:
		return s.options.Unready()
	}
	return ""
}

func (r *routing) synced() bool {
	return !slices.ContainsFunc(r.authorities, func(a *zone.Authority) bool { return !a.Zone.Synced() }) &&
		!slices.ContainsFunc(r.policies, (*livePolicies).lagging)
}

// isProbe reports whether a request is one of Muster's own probes, which no query log shows.
func (t *table) isProbe(req *request) bool {
	return req.IsStatusProbe() || t.cluster != nil && req.IsReplicaProbe(t.cluster.Domains[0])
}
