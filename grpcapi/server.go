package grpcapi

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	"musterdns.io/muster/grpcapi/musterv1"
	"musterdns.io/muster/internal/grpcapi/corednspb"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// Backend is the DNS server, under the configuration in force.
type Backend interface {
	// Query answers a DNS message. The answer is nil if the message is no query, or is dropped.
	Query(ctx context.Context, msg []byte, client netip.AddrPort) (answer []byte, isQuery bool)
	// Admits reports whether a client is served at all.
	Admits(client netip.Addr) bool
	// Locate returns the cluster that a name is routed to, or nil, and whether a client may follow the name.
	Locate(name wire.Name, client netip.Addr) (cluster *zone.Authority, allowed bool)
	// AwaitPod gives the watch a moment to learn of a client.
	AwaitPod(ctx context.Context, cluster *zone.Authority, client netip.Addr)
	// ViewZones returns the zones whose Pods decide where a client's names are routed.
	ViewZones() []*zone.Zone
	// Domain completes short names. It is empty if no cluster is served.
	Domain() wire.Name
	Ready() bool
}

// Options are the settings that last as long as a Server.
type Options struct {
	Addr string
	// With a CertFile and a KeyFile the server speaks only TLS, and with a ClientCAFile it requires client certificates.
	CertFile, KeyFile, ClientCAFile string

	Backend  Backend
	Limits   Limits
	Log      *slog.Logger
	Registry prometheus.Registerer
}

// Server is a gRPC listener with its services. Reloaded, Leave and Close do nothing on a nil Server.
type Server struct {
	backend Backend
	limits  Limits
	log     *slog.Logger
	metrics *metrics
	grpc    *grpc.Server
	addr    net.Addr
	health  *readiness
	hub     *hub

	connections, streams, subscriptions, unsent *quota

	unary map[string]bool // by a method's full name

	// leaving ends at shutdown, when every follower ends with errLeaving.
	leaving      context.Context
	startLeaving context.CancelFunc
	leave        sync.Once
	running      sync.WaitGroup

	stopViewZones atomic.Pointer[context.CancelFunc]
}

var errLeaving = status.Error(codes.Unavailable, "this replica is shutting down: connect again to reach another")

// Listen starts a server.
func Listen(options Options) (*Server, error) {
	s := &Server{backend: options.Backend, limits: options.Limits, log: options.Log, hub: newHub()}
	s.metrics = newMetrics()
	s.connections = newQuota("connections", s.limits.Connections, s.metrics)
	s.streams = newQuota("streams", s.limits.Streams, s.metrics)
	s.subscriptions = newQuota("subscriptions", s.limits.Subscriptions, s.metrics)
	s.unsent = newQuota("unsent_bytes", s.limits.UnsentBytes, s.metrics)

	settings := s.limitOptions()
	var certs certificates
	if options.CertFile != "" || options.KeyFile != "" || options.ClientCAFile != "" {
		var err error
		if certs, err = loadCertificates(options); err != nil {
			return nil, err
		}
		settings = append(settings, grpc.Creds(credentials.NewTLS(certs.config())))
	}
	socket, err := net.Listen("tcp", options.Addr)
	if err != nil {
		return nil, fmt.Errorf("--grpc: %w", err)
	}
	s.grpc, s.addr, s.health = grpc.NewServer(settings...), socket.Addr(), newReadiness(s.backend)
	s.leaving, s.startLeaving = context.WithCancel(context.Background())
	s.register()
	s.metrics.register(options.Registry, s)

	s.followViewZones()
	s.running.Go(func() {
		if err := s.grpc.Serve(&listener{socket, s}); err != nil && s.leaving.Err() == nil {
			s.log.Error("gRPC is no longer served", "error", err)
		}
	})
	s.running.Go(func() { s.every(readinessInterval, s.health.refresh) })
	if certs.Follower != nil {
		options.Registry.MustRegister(certs.healthy())
		s.running.Go(func() { certs.Run(s.leaving) })
	}
	return s, nil
}

// register adds the services.
func (s *Server) register() {
	corednspb.RegisterDnsServiceServer(s.grpc, queryService{server: s})
	musterv1.RegisterWatchServiceServer(s.grpc, watchService{server: s})
	grpc_health_v1.RegisterHealthServer(s.grpc, s.health)
	s.registerXDS()
	reflection.Register(described{s.grpc})

	s.unary = map[string]bool{}
	for name, service := range s.grpc.GetServiceInfo() {
		for _, method := range service.Methods {
			s.unary["/"+name+"/"+method.Name] = !method.IsClientStream && !method.IsServerStream
		}
	}
}

func (s *Server) every(interval time.Duration, do func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			do()
		case <-s.leaving.Done():
			return
		}
	}
}

// Addr returns the address that the server listens on.
func (s *Server) Addr() net.Addr { return s.addr }

// Reloaded says that the Backend has a new configuration, under which every subscription is judged again.
func (s *Server) Reloaded() {
	if s != nil {
		s.followViewZones()
		s.hub.reroute()
	}
}

// Leave tells clients to move: the listener closes, connections get GOAWAY, and
// streams end. Queries under way go on. It does not wait.
func (s *Server) Leave() {
	if s != nil {
		s.leave.Do(func() {
			s.health.Shutdown()
			s.running.Go(s.grpc.GracefulStop)
			s.startLeaving()
		})
	}
}

// Close is Leave, and cuts off whoever is still there after a second.
func (s *Server) Close() {
	if s != nil {
		s.Leave()
		defer time.AfterFunc(time.Second, s.grpc.Stop).Stop()
		s.running.Wait()
		s.hub.running.Wait()
	}
}
