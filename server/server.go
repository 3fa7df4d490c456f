package server

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/forward"
	"musterdns.io/muster/internal/limit"
	"musterdns.io/muster/internal/logqueue"
	"musterdns.io/muster/internal/policy"
	"musterdns.io/muster/zone"
)

// Options are the settings that last as long as a Server.
type Options struct {
	// Log must not block. LogQueue is what it writes to, if its dropped lines are to be counted.
	Log      *slog.Logger
	LogQueue *logqueue.Queue
	// Registry is what /metrics serves. The server adds its own metrics.
	Registry *prometheus.Registry
	// Waiting says why the zones have not synced, for /ready.
	Waiting func() []string
	// Unready, unless it is nil, gives a further reason for /ready to fail, once the zones have synced.
	Unready func() string
	// ProbeRcode, unless it is nil, gives the code for a status probe with an ID.
	ProbeRcode func(id uint16) int
	// Contact returns when the zones were last known to follow the API server, if that is what they follow.
	Contact func() (time.Time, bool)
	// Namespace is the replica's own, whose Services lead to the others.
	Namespace string
	// CacheBytes bounds the cache of forwarded answers.
	CacheBytes int64
	// QueryLog takes the lines of --query-log, and of the log and errors directives. It is standard output if nil.
	QueryLog io.Writer
	// Version is what the chaos directive tells.
	Version string
}

// Server answers DNS under a configuration that can be replaced while it runs.
type Server struct {
	options   Options
	log       *slog.Logger
	metrics   *metrics
	kubeDNS   *kubeDNSMetrics
	forwarder *forward.Forwarder
	// ctx ends when the server closes.
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	goMetrics    goMetrics
	queryLog     *logqueue.Queue
	ruleMetrics  *ruleMetrics
	policyReport *policy.Reporter
	tenancy      *tenancyReport
	podWaiters   podWaiters
	podPatience  time.Duration // which tests lengthen

	routing atomic.Pointer[routing]
	// applied tells the audit of a new routing.
	applied chan struct{}
	// parked counts the requests that have left their loop to wait for an upstream or the Pod watch.
	parked atomic.Int32
	conns  connections
	// lastQuery is when a query last came, in Unix nanoseconds. It is zero, and not kept, until the server drains.
	lastQuery atomic.Int64
	lastPanic atomic.Int64
	// outdated is a replica that has the API server while this one has lost it, or nil.
	outdated atomic.Pointer[netip.Addr]

	mu        sync.Mutex // held to change what follows
	listeners map[config.Listen]*listener
	sites     map[string]*site
}

// New returns a server that listens nowhere until [Server.Apply] is called.
func New(options Options) *Server {
	s := &Server{options: options, log: options.Log, listeners: map[config.Listen]*listener{}, sites: map[string]*site{}}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.metrics, s.kubeDNS = newMetrics(s), newKubeDNSMetrics(options.Registry)
	s.queryLog, s.ruleMetrics = logqueue.New(cmp.Or[io.Writer](options.QueryLog, os.Stdout)), newRuleMetrics(s)
	s.tenancy, s.podPatience = newTenancyReport(options.Registry, s.log), podPatience
	s.policyReport = policy.NewReporter(s.log)
	s.conns.limit = maxConnections(limit.ForClients(), limit.Descriptors())
	s.conns.pipelines = make(chan struct{}, maxPipelines)
	s.forwarder = forward.New(forward.Options{CacheBytes: options.CacheBytes, Log: s.log, OnPanic: s.metrics.panics.Inc, Resolve: s.resolveHost})
	s.routing.Store(new(routing))
	s.applied = make(chan struct{}, 1)
	options.Registry.MustRegister(s.metrics, s.ruleMetrics, s.policyReport, s.forwarder, &s.goMetrics, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	s.running.Go(s.audit)
	s.running.Go(s.compareWithPeers)
	return s
}

// Apply puts a configuration in force, with a zone for each of its sources. If
// it fails, the one before stays whole. Sockets and cached answers that both
// have in common are kept.
func (s *Server) Apply(c *config.Config, zones map[config.Source]*zone.Zone) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	next, err := s.compile(c, zones)
	if err != nil {
		return err
	}
	listeners, err := s.bindListeners(next)
	if err != nil {
		next.close()
		return err
	}
	sites, err := s.bindSites(c.Endpoints)
	if err != nil {
		closeAbsent(listeners, s.listeners)
		next.close()
		return err
	}

	// Nothing fails from here on.
	s.goMetrics.all.Store(c.RuntimeMetrics)
	runtime.SetBlockProfileRate(c.BlockProfileRate)
	s.startPolicies(next)
	previous := s.routing.Swap(next)
	for listen, l := range listeners {
		l.serve(next.tables[listen])
	}
	for addr, site := range sites {
		site.serve(s.handler(addr, c))
	}
	closeAbsent(s.listeners, listeners)
	closeAbsent(s.sites, sites)
	s.listeners, s.sites = listeners, sites
	previous.close()
	select {
	case s.applied <- struct{}{}:
	default:
	}
	return nil
}

// closeAbsent closes the members of from that kept lacks.
func closeAbsent[K comparable, V interface{ close() }](from, kept map[K]V) {
	for key, member := range from {
		if _, ok := kept[key]; !ok {
			member.close()
		}
	}
}

// Addrs returns the addresses that DNS is served on, in the configuration's order.
func (s *Server) Addrs() (addrs []netip.AddrPort) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, listen := range s.routing.Load().order {
		addrs = append(addrs, s.listeners[listen].addr)
	}
	return addrs
}

// Drain fails /ready at once, and goes on answering for at least the first
// duration. It returns when no query has come for the quiet time after that,
// or once the longest time has passed, or ctx ends.
func (s *Server) Drain(ctx context.Context, least, quiet, longest time.Duration) {
	start := time.Now()
	s.lastQuery.Store(start.UnixNano())
	for {
		end := max(time.Unix(0, s.lastQuery.Load()).Sub(start)+quiet, least)
		left := min(end, max(longest, least)) - time.Since(start)
		if left <= 0 {
			return
		}
		select {
		case <-time.After(left):
		case <-ctx.Done():
			return
		}
	}
}

func (s *Server) draining() bool { return s.lastQuery.Load() != 0 }

// heard notes that a query came.
func (s *Server) heard(now time.Time) {
	if s.draining() {
		s.lastQuery.Store(now.UnixNano())
	}
}

// Close stops the server. Requests that wait for an upstream are failed first, so that their clients ask elsewhere.
func (s *Server) Close() {
	s.cancel()
	s.forwarder.Close()
	for deadline := time.Now().Add(time.Second); s.parked.Load() > 0 && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	s.mu.Lock()
	closeAbsent(s.listeners, nil)
	closeAbsent(s.sites, nil)
	s.listeners, s.sites = nil, nil
	s.routing.Swap(new(routing)).close()
	s.mu.Unlock()
	s.running.Wait()
	s.queryLog.Flush()
}

// panicked counts a panic, and logs one a second at most, since a packet may have caused it.
func (s *Server) panicked(cause any, stack []byte) {
	s.metrics.panics.Inc()
	if now := time.Now().Unix(); s.lastPanic.Swap(now) != now {
		s.log.Error("recovered from a panic while answering; please report it", "cause", fmt.Sprint(cause), "stack", string(stack))
	}
}
