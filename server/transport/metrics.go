package transport

import "github.com/prometheus/client_golang/prometheus"

var (
	kernelDropsDesc = prometheus.NewDesc("muster_udp_kernel_drops_total", "Queries that the kernel dropped because a socket's queue was full.", []string{"server"}, nil)
	connectionsDesc = prometheus.NewDesc("muster_tcp_connections", "Open TCP connections.", nil, nil)
	evictedDesc     = prometheus.NewDesc("muster_tcp_evictions_total", "TCP connections that were closed to stay within a limit.", nil, nil)
)

type collector struct{ *Transport }

// Describe sends nothing, since the series come and go with the configuration.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	out <- prometheus.MustNewConstMetric(connectionsDesc, prometheus.GaugeValue, float64(c.conns.count()))
	out <- prometheus.MustNewConstMetric(evictedDesc, prometheus.CounterValue, float64(c.conns.evicted.Load()))
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, l := range c.listeners {
		drops := 0.0
		for _, socket := range l.udp {
			drops += float64(socket.kernelDrops())
		}
		out <- prometheus.MustNewConstMetric(kernelDropsDesc, prometheus.CounterValue, drops, Label(l.address))
	}
}
