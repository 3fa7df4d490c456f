// Package testserver runs a server inside a test's own process, on loopback and from manifests.
package testserver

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

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/config/flags"
	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/server"
	"musterdns.io/muster/watch"
	"musterdns.io/muster/zone"
)

// Timeout bounds each wait of a test.
const Timeout = 30 * time.Second

// FlagServer is a server on loopback that flags configure, with the cluster of the cases and more.
type FlagServer struct {
	*server.Server
	T     testing.TB
	Addr  string
	Zones server.Zones
	File  string
}

// StartFlags starts one with further manifests.
func StartFlags(t testing.TB, manifests string, args ...string) *FlagServer {
	t.Helper()
	f := &FlagServer{T: t, Zones: server.Zones{}, File: filepath.Join(t.TempDir(), "cluster.yaml")}
	if err := os.WriteFile(f.File, []byte(cases.Cluster+"\n---\n"+manifests), 0o600); err != nil {
		t.Fatal(err)
	}
	f.Server = server.New(server.Options{Log: slog.New(slog.DiscardHandler), Registry: prometheus.NewRegistry()})
	t.Cleanup(f.Close)
	f.Use(f.Configure(args...))
	f.Addr = f.Addrs()[0].String()
	return f
}

// Configure loads what the flags stand for, so that a test can change it.
func (f *FlagServer) Configure(args ...string) *config.Config {
	f.T.Helper()
	if !slices.Contains(args, "--listen") {
		args = append(args, "--listen", "127.0.0.1:0")
	}
	parsed, err := flags.Parse(append(args, "--manifests", f.File, "--http=", "--admin="), func(string) (string, bool) { return "", false })
	if err != nil {
		f.T.Fatal(err)
	}
	c, err := parsed.Load()
	if err != nil {
		f.T.Fatal(err)
	}
	return c
}

// Use puts a configuration in force.
func (f *FlagServer) Use(c *config.Config) {
	f.T.Helper()
	if source := c.Clusters()[0].Source; f.Zones[source] == nil {
		f.Zones[source] = zone.New()
		if _, err := watch.New(source, f.Zones[source], slog.New(slog.DiscardHandler), watch.NewMetrics()); err != nil {
			f.T.Fatal(err)
		}
	}
	if err := f.Apply(c, f.Zones); err != nil {
		f.T.Fatal(err)
	}
}

// Check is [cases.Check] on this server.
func (f *FlagServer) Check(lines string) {
	f.T.Helper()
	cases.Check(f.T, f.Addr, lines)
}

// Dial returns a connection that the test's end closes.
func (f *FlagServer) Dial(network string) *dns.Conn {
	f.T.Helper()
	conn, err := net.Dial(network, f.Addr)
	if err == nil {
		err = conn.SetDeadline(time.Now().Add(Timeout))
	}
	if err != nil {
		f.T.Fatal(err)
	}
	f.T.Cleanup(func() { conn.Close() })
	return &dns.Conn{Conn: conn, UDPSize: dns.MaxMsgSize}
}

// Exchange returns a reply, and its bytes.
func (f *FlagServer) Exchange(network string, query *dns.Msg) (*dns.Msg, []byte) {
	f.T.Helper()
	conn := f.Dial(network)
	defer conn.Close()
	Send(f.T, conn, Pack(f.T, query))
	return Receive(f.T, conn)
}

// Pack packs a message.
func Pack(t testing.TB, m *dns.Msg) []byte {
	t.Helper()
	msg, err := m.Pack()
	if err != nil {
		t.Fatal(err)
	}
	return msg
}

// Send writes a message.
func Send(t testing.TB, conn *dns.Conn, msg []byte) {
	t.Helper()
	if _, err := conn.Write(msg); err != nil {
		t.Fatal(err)
	}
}

// Receive returns the next reply, and its bytes.
func Receive(t testing.TB, conn *dns.Conn) (*dns.Msg, []byte) {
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

// EDNS returns a query for NAME TYPE with a UDP size.
func EDNS(question string, size uint16) *dns.Msg { return cases.Query(question).SetEdns0(size, false) }

// Headless returns the manifests of a Service in namespace a, whose endpoints are w-0 and so on.
func Headless(name string, endpoints int) string {
	var text strings.Builder
	fmt.Fprintf(&text, "---\n{apiVersion: v1, kind: Service, metadata: {name: %s, namespace: a}, spec: {clusterIP: None}}\n", name)
	for i := range endpoints {
		if i%100 == 0 {
			fmt.Fprintf(&text, "---\napiVersion: discovery.k8s.io/v1\nkind: EndpointSlice\nmetadata: {name: %s-%d, namespace: a, labels: {kubernetes.io/service-name: %s}}\n", name, i, name)
			text.WriteString("ports: [{name: http, port: 80}]\nendpoints:\n")
		}
		fmt.Fprintf(&text, "- {addresses: [10.1.%d.%d], hostname: w-%d}\n", i/250, i%250+1, i)
	}
	return text.String()
}

// ExternalName returns the manifest of such a Service in namespace a.
func ExternalName(name, target string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Service, metadata: {name: %s, namespace: a}, spec: {type: ExternalName, externalName: %s}}\n", name, target)
}

// UsePatiently applies flags, under which no lookup times out while a test runs.
func (f *FlagServer) UsePatiently(args ...string) {
	c := f.Configure(append(args, "--failover=false")...)
	for i := range c.Blocks[0].Forwards {
		c.Blocks[0].Forwards[i].Timeout = Timeout
	}
	f.Use(c)
}
