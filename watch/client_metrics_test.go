package watch_test

import (
	"testing"

	clientmetrics "k8s.io/client-go/tools/metrics"

	"musterdns.io/muster/watch"
)

var latencyAtStart = clientmetrics.RequestLatency

// kubectl muster diff has a port-forward open by the time that it makes its feeds.
func TestNewMetricsWritesNothingThatClientsRead(t *testing.T) {
	watch.NewMetrics()
	if clientmetrics.RequestLatency != latencyAtStart {
		t.Error("client-go's metrics were replaced after the start")
	}
}
