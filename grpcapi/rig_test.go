package grpcapi_test

import (
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"musterdns.io/muster/grpcapi"
	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/config/flags"
	"musterdns.io/muster/internal/test/testmuster"
	"musterdns.io/muster/server"
	"musterdns.io/muster/server/resolver"
	"musterdns.io/muster/zone"
)

// rig is a real DNS server with its gRPC listener, on a zone that the test writes.
type rig struct {
	t        *testing.T
	zone     *zone.Zone
	dns      *server.Server
	grpc     *grpcapi.Server
	registry *prometheus.Registry
}

// newRig starts a server that has not synced. When the test ends, it must hold nothing for any client, and leave no goroutine.
func newRig(t *testing.T, edit func(*grpcapi.Options), args ...string) *rig {
	t.Helper()
	before := goleak.IgnoreCurrent()
	log := slog.New(slog.NewTextHandler(t.Output(), nil))
	r := &rig{t: t, zone: zone.New(), registry: prometheus.NewRegistry()}
	r.dns = server.New(server.Options{Log: log, Registry: r.registry, CacheBytes: 1 << 20, PodTimeout: resolver.DefaultPodTimeout})
	r.configure(args...)
	options := grpcapi.Options{Addr: "127.0.0.1:0", Backend: r.dns, Limits: grpcapi.DefaultLimits(), Log: log, Registry: r.registry}
	if edit != nil {
		edit(&options)
	}
	var err error
	if r.grpc, err = grpcapi.Listen(options); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		for _, held := range []string{"connections", "streams", "subscriptions", "unsent_bytes"} {
			r.awaitMetric("muster_grpc_"+held, "", 0)
		}
		r.grpc.Close()
		r.dns.Close()
		goleak.VerifyNone(t, before)
	})
	return r
}

// configure applies flags, as a reload does.
func (r *rig) configure(args ...string) {
	r.t.Helper()
	if !slices.Contains(args, "-conf") {
		args = append(args, "--listen", "127.0.0.1:0", "--http=")
	}
	f, err := flags.Parse(append(args, "--admin="), func(string) (string, bool) { return "", false })
	r.must(err)
	c, err := f.Load()
	r.must(err)
	r.must(r.dns.Apply(c, map[config.Source]*zone.Zone{c.Clusters()[0].Source: r.zone}))
	r.grpc.Reloaded()
}

// corefile applies a block with these directives.
func (r *rig) corefile(directives string) {
	r.t.Helper()
	path := filepath.Join(r.t.TempDir(), "Corefile")
	r.must(os.WriteFile(path, []byte(".:0 {\nbind 127.0.0.1\n"+directives+"\n}\n"), 0o600))
	r.configure("-conf", path)
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) service(spec zone.ServiceSpec) {
	r.t.Helper()
	spec.Namespace = "shop"
	s, err := zone.NewService(spec)
	r.must(err)
	r.zone.SetService(s)
}

func (r *rig) slice(service, name string, ports []zone.Port, endpoints ...zone.EndpointSpec) {
	r.t.Helper()
	s, err := zone.NewSlice(zone.SliceSpec{Namespace: "shop", Name: name, Service: service, Groups: []zone.Group{{Ports: ports, Endpoints: endpoints}}})
	r.must(err)
	r.zone.SetSlice(s)
}

// scale makes a headless Service in shop of the endpoints from one number up to another, with the port sql.
func (r *rig) scale(service string, from, to int) {
	r.t.Helper()
	var endpoints []zone.EndpointSpec
	for i := from; i < to; i++ {
		endpoints = append(endpoints, zone.EndpointSpec{Addr: netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}), Hostname: fmt.Sprint("m", i)})
	}
	r.slice(service, service, []zone.Port{{Name: "sql", Number: 5432}}, endpoints...)
	r.service(zone.ServiceSpec{Name: service, Headless: true})
}

// dial connects without TLS, unless the options have it.
func (r *rig) dial(options ...grpc.DialOption) *grpc.ClientConn {
	r.t.Helper()
	conn, err := grpc.NewClient("passthrough:///"+r.grpc.Addr().(*net.TCPAddr).String(),
		append([]grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}, options...)...)
	r.must(err)
	r.t.Cleanup(func() { conn.Close() })
	return conn
}

// metric returns the sum of the series that have a label's value, if one is given.
func (r *rig) metric(name, label string) (sum float64, found bool) {
	families, err := r.registry.Gather()
	r.must(err)
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if family.GetName() == name && (label == "" || strings.Contains(fmt.Sprint(m.GetLabel()), `"`+label+`"`)) {
				sum, found = sum+m.GetGauge().GetValue()+m.GetCounter().GetValue(), true
			}
		}
	}
	return sum, found
}

func (r *rig) awaitMetric(name, label string, want float64) {
	r.t.Helper()
	testmuster.Eventually(r.t, func() error {
		if sum, found := r.metric(name, label); !found || sum != want {
			return fmt.Errorf("%s{%s} is %v (found: %v), want %v", name, label, sum, found, want)
		}
		return nil
	})
}

func (r *rig) wantStatus(err error, code codes.Code, text string) {
	r.t.Helper()
	if s := status.Convert(err); s.Code() != code || !strings.Contains(s.Message(), text) {
		r.t.Errorf("got %v, want %v with %q", err, code, text)
	}
}
