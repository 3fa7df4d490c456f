package server

import (
	"context"
	"time"
)

// MaxPodWaitersOfAddr is for the tests outside the package.
const MaxPodWaitersOfAddr = maxPodWaitersOfAddr

// SetPodPatience must be called before the server listens.
func (s *Server) SetPodPatience(d time.Duration) { s.podPatience = d }

// Parked returns how many requests wait.
func (s *Server) Parked() int { return int(s.parked.Load()) }

// Explain is /explain without HTTP.
func (s *Server) Explain(ctx context.Context, name, qtype, from string) (*Explanation, error) {
	return s.explain(ctx, name, qtype, from)
}
