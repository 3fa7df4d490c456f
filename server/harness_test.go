package server

import (
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/watch"
	"musterdns.io/muster/zone"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = 30 * time.Second

// fixture is a server on loopback, with the cluster of the cases and more.
type fixture struct {
	*Server
	t     testing.TB
	addr  string
	zones map[config.Source]*zone.Zone
	file  string
}

func start(t testing.TB, manifests string, args ...string) *fixture {
	t.Helper()
	f := &fixture{t: t, zones: map[config.Source]*zone.Zone{}, file: filepath.Join(t.TempDir(), "cluster.yaml")}
	if err := os.WriteFile(f.file, []byte(cases.Cluster+"\n---\n"+manifests), 0o600); err != nil {
		t.Fatal(err)
	}
	f.Server = New(Options{Log: slog.New(slog.DiscardHandler), Registry: prometheus.NewRegistry(), Waiting: func() []string { return nil }})
	t.Cleanup(f.Close)
	f.apply(f.config(args...))
	f.addr = f.Addrs()[0].String()
	return f
}

func (f *fixture) config(args ...string) *config.Config {
	f.t.Helper()
	if !slices.Contains(args, "--listen") {
		args = append(args, "--listen", "127.0.0.1:0")
	}
	flags, err := config.ParseFlags(append(args, "--manifests", f.file, "--http=", "--admin="), func(string) (string, bool) { return "", false })
	if err != nil {
		f.t.Fatal(err)
	}
	c, err := flags.Load()
	if err != nil {
		f.t.Fatal(err)
	}
	return c
}

func (f *fixture) apply(c *config.Config) {
	f.t.Helper()
	if source := c.Clusters()[0].Source; f.zones[source] == nil {
		f.zones[source] = zone.New()
		if _, err := watch.New(source, f.zones[source], f.log, watch.NewMetrics()); err != nil {
			f.t.Fatal(err)
		}
	}
	if err := f.Apply(c, f.zones); err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) check(lines string) {
	f.t.Helper()
	cases.Check(f.t, f.addr, lines)
}

func (f *fixture) dial(network string) *dns.Conn {
	f.t.Helper()
	conn, err := net.Dial(network, f.addr)
	if err == nil {
		err = conn.SetDeadline(time.Now().Add(patience))
	}
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { conn.Close() })
	return &dns.Conn{Conn: conn, UDPSize: dns.MaxMsgSize}
}

// exchange returns a reply, and its bytes.
func (f *fixture) exchange(network string, query *dns.Msg) (*dns.Msg, []byte) {
	f.t.Helper()
	conn := f.dial(network)
	defer conn.Close()
	send(f.t, conn, pack(f.t, query))
	return receive(f.t, conn)
}

func pack(t testing.TB, m *dns.Msg) []byte {
	t.Helper()
	msg, err := m.Pack()
	if err != nil {
		t.Fatal(err)
	}
	return msg
}

func send(t testing.TB, conn *dns.Conn, msg []byte) {
	t.Helper()
	if _, err := conn.Write(msg); err != nil {
		t.Fatal(err)
	}
}

func receive(t testing.TB, conn *dns.Conn) (*dns.Msg, []byte) {
	t.Helper()
	msg, err := conn.ReadMsgHeader(nil)
	reply := new(dns.Msg)
	if err == nil {
		err = reply.Unpack(msg)
	}
	if err != nil {
		t.Fatal(err)
	}
	return reply, msg
}

func edns(question string, size uint16) *dns.Msg { return cases.Query(question).SetEdns0(size, false) }

// headless returns the manifests of a Service in namespace a, whose members are w-0 and so on.
func headless(name string, members int) string {
	var text strings.Builder
	fmt.Fprintf(&text, "---\n{apiVersion: v1, kind: Service, metadata: {name: %s, namespace: a}, spec: {clusterIP: None}}\n", name)
	for i := range members {
		if i%100 == 0 {
			fmt.Fprintf(&text, "---\napiVersion: discovery.k8s.io/v1\nkind: EndpointSlice\nmetadata: {name: %s-%d, namespace: a, labels: {kubernetes.io/service-name: %s}}\n", name, i, name)
			text.WriteString("ports: [{name: http, port: 80}]\nendpoints:\n")
		}
		fmt.Fprintf(&text, "- {addresses: [10.1.%d.%d], hostname: w-%d}\n", i/250, i%250+1, i)
	}
	return text.String()
}

func externalName(name, target string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Service, metadata: {name: %s, namespace: a}, spec: {type: ExternalName, externalName: %s}}\n", name, target)
}
