package server

import (
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"musterdns.io/muster/internal/config"
)

// maxHTTPConnections bounds the connections to one HTTP address. At the limit
// the longest idle goes: if a new one had to wait, any pod could fail the liveness probe.
const maxHTTPConnections = 64

// maxHTTPRequest bounds a request's header, which has room for a bearer token, and its body.
const maxHTTPRequest = 8 << 10

// site is one HTTP address. A reload swaps its handler, so probes see no gap.
type site struct {
	server   *Server
	listener net.Listener
	http     http.Server
	handler  atomic.Pointer[http.ServeMux]

	mu    sync.Mutex
	conns map[net.Conn]time.Time // when each last changed its state
}

// bindSites returns a site for each address, keeping those that exist.
func (s *Server) bindSites(endpoints []config.Endpoint) (map[string]*site, error) {
	sites := map[string]*site{}
	for _, e := range endpoints {
		if kept := s.sites[e.Addr]; kept != nil {
			sites[e.Addr] = kept
		}
		if sites[e.Addr] != nil {
			continue
		}
		listener, err := s.listenHTTP(e)
		switch {
		case err == nil:
			sites[e.Addr] = &site{server: s, listener: listener, conns: map[net.Conn]time.Time{}}
			s.log.Info("serving HTTP", "addr", listener.Addr(), "paths", paths(e.Addr, endpoints))
		case !e.Optional:
			closeAbsent(sites, s.sites)
			return nil, listenError(e.Addr, err)
		case len(s.listeners) == 0: // not again at each reload
			s.log.Warn("going on without "+paths(e.Addr, endpoints), "error", listenError(e.Addr, err))
		}
	}
	return sites, nil
}

// listenHTTP binds an address. Of two agents the newer gets the connections,
// since it is that one's readiness that a rollout waits for.
func (s *Server) listenHTTP(e config.Endpoint) (net.Listener, error) {
	if _, port, _ := net.SplitHostPort(e.Addr); !e.Shared && port != "0" && !s.servesHTTPOn(port) {
		if _, err := freeTCPPort(e.Addr); err != nil {
			return nil, err
		}
	}
	listener, err := sharing(sharePort).Listen(s.ctx, "tcp", e.Addr)
	if err == nil && e.Shared {
		s.preferNewest(listener.(*net.TCPListener))
	}
	return listener, err
}

func (s *Server) servesHTTPOn(port string) bool {
	for _, site := range s.sites {
		if strings.HasSuffix(site.listener.Addr().String(), ":"+port) {
			return true
		}
	}
	return false
}

func (site *site) serve(handler *http.ServeMux) {
	if site.handler.Swap(handler) != nil {
		return
	}
	current := func(w http.ResponseWriter, r *http.Request) { site.handler.Load().ServeHTTP(w, r) }
	site.http.Handler, site.http.ConnState = http.MaxBytesHandler(http.HandlerFunc(current), maxHTTPRequest), site.track
	site.http.ReadTimeout, site.http.WriteTimeout, site.http.IdleTimeout = 5*time.Second, 30*time.Second, 30*time.Second
	site.http.MaxHeaderBytes = maxHTTPRequest - 4096 // net/http adds that much
	site.http.ErrorLog = slog.NewLogLogger(site.server.log.Handler(), slog.LevelDebug)
	site.server.running.Go(func() {
		_ = site.http.Serve(site.listener) // it ends only by close
	})
}

func (site *site) track(conn net.Conn, state http.ConnState) {
	site.mu.Lock()
	defer site.mu.Unlock()
	if _, open := site.conns[conn]; state == http.StateClosed {
		delete(site.conns, conn)
	} else if open || state == http.StateNew {
		site.conns[conn] = time.Now()
	}
	if len(site.conns) > maxHTTPConnections {
		oldest := conn
		for other, since := range site.conns {
			if since.Before(site.conns[oldest]) {
				oldest = other
			}
		}
		delete(site.conns, oldest)
		oldest.Close()
	}
}

func (site *site) close() {
	site.http.Close()
	site.listener.Close()
}

var endpointPaths = map[config.EndpointKind]string{
	config.Health: "/health", config.Ready: "/ready", config.Metrics: "/metrics", config.Pprof: "/debug/pprof/",
	config.KubeDNSReady: "/readiness", config.Sidecar: "/healthcheck/,/healthz", config.Explain: "/explain",
}

func kindsAt(addr string, endpoints []config.Endpoint) (kinds []config.EndpointKind) {
	for _, e := range endpoints {
		if e.Addr == addr && !slices.Contains(kinds, e.Kind) {
			kinds = append(kinds, e.Kind)
		}
	}
	return kinds
}

func paths(addr string, endpoints []config.Endpoint) string {
	var all []string
	for _, kind := range kindsAt(addr, endpoints) {
		all = append(all, endpointPaths[kind])
	}
	return strings.Join(all, ",")
}

func (s *Server) handler(addr string, c *config.Config) *http.ServeMux {
	var metrics prometheus.Gatherer = s.options.Registry
	if c.KubeDNS {
		metrics = s.kubeDNS
	}
	mux := http.NewServeMux()
	for _, kind := range kindsAt(addr, c.Endpoints) {
		switch path := endpointPaths[kind]; kind {
		case config.Health:
			mux.HandleFunc(path, s.serveHealth)
		case config.Ready:
			mux.HandleFunc(path, s.serveReady("OK"))
		case config.KubeDNSReady:
			mux.HandleFunc(path, s.serveReady("ok\n"))
		case config.Sidecar:
			mux.HandleFunc("/healthz", s.serveHealth)
			for _, label := range probeLabels {
				mux.HandleFunc("/healthcheck/"+label, s.serveHealthcheck(label))
			}
		case config.Metrics:
			// Compressing a few kilobytes is not worth the megabyte that it takes.
			mux.Handle(path, promhttp.HandlerFor(metrics, promhttp.HandlerOpts{DisableCompression: true, MaxRequestsInFlight: 8}))
		case config.Explain:
			mux.HandleFunc("GET "+path, s.serveExplain)
		case config.Pprof:
			mux.HandleFunc(path, pprof.Index)
			mux.HandleFunc(path+"profile", pprof.Profile)
			mux.HandleFunc(path+"symbol", pprof.Symbol)
			mux.HandleFunc(path+"trace", pprof.Trace)
		}
	}
	return mux
}
