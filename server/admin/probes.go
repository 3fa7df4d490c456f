package admin

import (
	"io"
	"net/http"
	"strconv"
	"time"
)

// DataAgeHeader has the age of the data in seconds, in each reply of /ready. Replicas compare themselves by it.
const DataAgeHeader = "Muster-Data-Age"

// serveHealth passes whatever the API server and upstreams do: all replicas
// would be killed together, and lose the state that they still answer from.
func (s *Server) serveHealth(w http.ResponseWriter, _ *http.Request) {
	start := time.Now()
	if _, err := io.WriteString(w, "OK"); err != nil {
		s.healthFailures.Inc()
	}
	s.healthTime.Observe(time.Since(start).Seconds())
}

func (s *Server) serveReady(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if age, ok := s.backend.DataAge(); ok {
			w.Header().Set(DataAgeHeader, strconv.Itoa(int(age.Seconds())))
		}
		if reason := s.backend.Unready(); reason != "" {
			http.Error(w, reason, http.StatusServiceUnavailable)
		} else {
			_, _ = io.WriteString(w, body) // the prober sees the failure itself
		}
	}
}
