package admin

import (
	"context"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"musterdns.io/muster/internal/adminapi"
	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/server/telemetry"
	"musterdns.io/muster/server/traffic"
	"musterdns.io/muster/server/transport"
)

// Backend is the server that the endpoints tell about.
type Backend interface {
	// Unready says why the server should not be sent queries, if there is a reason.
	Unready() string
	// DataAge returns the time since the zones were last known to follow the API server, if they follow one.
	DataAge() (time.Duration, bool)
	// Addrs returns the addresses that DNS is served on.
	Addrs() []netip.AddrPort
	Explain(ctx context.Context, name, qtype, from string) (*adminapi.Explanation, error)
	Status() *adminapi.Status
	Audit(namespace string) (*adminapi.Audit, error)
}

// Server is all HTTP addresses. Its caller makes one call at a time.
type Server struct {
	backend  Backend
	traffic  *traffic.Recorder
	log      *slog.Logger
	registry *prometheus.Registry
	kubeDNS  *telemetry.KubeDNS
	running  sync.WaitGroup
	sites    map[string]*site // nil until the first Apply

	healthTime     prometheus.Histogram
	healthFailures prometheus.Counter
}

// New returns a server that listens nowhere yet. The registry is what /metrics serves.
func New(backend Backend, recorder *traffic.Recorder, log *slog.Logger, registry *prometheus.Registry) *Server {
	s := &Server{
		backend: backend, traffic: recorder, log: log, registry: registry, kubeDNS: telemetry.NewKubeDNS(registry),
		healthTime: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "coredns_health_request_duration_seconds", Help: "Time that /health took to answer.",
			Buckets: prometheus.ExponentialBuckets(telemetry.FirstTimeBound.Seconds(), 10, 5), NativeHistogramBucketFactor: telemetry.NativeFactor,
		}),
		healthFailures: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "coredns_health_request_failures_total", Help: "Requests for /health that could not be answered.",
		}),
	}
	registry.MustRegister(s.healthTime, s.healthFailures)
	return s
}

// Apply serves a configuration's endpoints in place of those before. After an error nothing has changed.
func (s *Server) Apply(c *config.Config) error {
	sites := map[string]*site{}
	for _, e := range c.Endpoints {
		if kept := s.sites[e.Addr]; kept != nil {
			sites[e.Addr] = kept
		}
		if sites[e.Addr] != nil {
			continue
		}
		listener, err := s.listen(e)
		switch {
		case err == nil:
			sites[e.Addr] = &site{server: s, listener: listener, conns: map[net.Conn]time.Time{}}
			s.log.Info("serving HTTP", "addr", listener.Addr(), "paths", paths(e.Addr, c.Endpoints))
		case !e.Optional:
			closeOthers(sites, s.sites)
			return err
		case s.sites == nil: // not again at each reload
			s.log.Warn("going on without "+paths(e.Addr, c.Endpoints), "error", err)
		}
	}
	for addr, site := range sites {
		site.serve(s.handler(addr, c))
	}
	closeOthers(s.sites, sites)
	s.sites = sites
	return nil
}

func (s *Server) listen(e config.Endpoint) (net.Listener, error) {
	if adminapi.IsSocket(e.Addr) {
		return listenSocket(e.Addr)
	}
	return transport.ListenTCP(e.Addr, s.hasPortOf(e.Addr), e.Shared, s.log)
}

func (s *Server) hasPortOf(addr string) bool {
	_, port, _ := net.SplitHostPort(addr)
	for _, site := range s.sites {
		if strings.HasSuffix(site.listener.Addr().String(), ":"+port) {
			return true
		}
	}
	return false
}

// closeOthers closes the sites that are not kept.
func closeOthers(sites, kept map[string]*site) {
	for addr, site := range sites {
		if kept[addr] == nil {
			site.close()
		}
	}
}

// Close closes all addresses.
func (s *Server) Close() {
	closeOthers(s.sites, nil)
	clear(s.sites)
	s.running.Wait()
}
