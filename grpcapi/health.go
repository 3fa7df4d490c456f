package grpcapi

import (
	"context"
	"time"

	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
)

// readinessInterval is how soon those who watch the health service hear of a change.
const readinessInterval = 250 * time.Millisecond

// readiness is the health service. It says what /ready does.
type readiness struct {
	*health.Server
	backend Backend
}

func newReadiness(backend Backend) *readiness {
	r := &readiness{health.NewServer(), backend}
	r.refresh()
	return r
}

func (r *readiness) refresh() {
	serving := grpc_health_v1.HealthCheckResponse_NOT_SERVING
	if r.backend.Ready() {
		serving = grpc_health_v1.HealthCheckResponse_SERVING
	}
	r.SetServingStatus("", serving)
}

func (r *readiness) Check(ctx context.Context, req *grpc_health_v1.HealthCheckRequest) (*grpc_health_v1.HealthCheckResponse, error) {
	r.refresh()
	return r.Server.Check(ctx, req)
}
