package grpcapi

import (
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// The reasons for a refusal, besides the names of the quotas.
const (
	refusedPerStream = "stream_subscriptions"
	refusedName      = "bad_name"
	refusedDenied    = "denied"
	refusedStalled   = "stalled"
)

type metrics struct {
	refusals *prometheus.CounterVec
}

func newMetrics() *metrics {
	return &metrics{refusals: prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "muster_grpc_refusals_total", Help: "Connections, streams and subscriptions that were refused or cut off.",
	}, []string{"reason"})}
}

func (m *metrics) register(registry prometheus.Registerer, s *Server) {
	registry.MustRegister(m.refusals)
	for _, q := range []*quota{s.connections, s.streams, s.subscriptions, s.unsent} {
		m.refusals.WithLabelValues(q.what)
		registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "muster_grpc_" + q.what, Help: "The " + q.String() + " of gRPC clients."}, q.inUse))
	}
	for _, reason := range []string{refusedPerStream, refusedName, refusedDenied, refusedStalled} {
		m.refusals.WithLabelValues(reason)
	}
}

// refuse counts a refusal, and returns its status.
func (m *metrics) refuse(reason string, code codes.Code, format string, args ...any) error {
	m.refusals.WithLabelValues(reason).Inc()
	return status.Errorf(code, format, args...)
}
