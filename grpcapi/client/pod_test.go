package client_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/resolver"

	"musterdns.io/muster/grpcapi/client"
	"musterdns.io/muster/internal/test/testmuster"
)

// asInAPod gives an example a real server, on which db.shop has one endpoint, a gRPC server.
func asInAPod() (stop func()) {
	t := new(testmuster.Example)
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	endpoint := grpc.NewServer()
	grpc_health_v1.RegisterHealthServer(endpoint, health.NewServer())
	go func() { _ = endpoint.Serve(listener) }() // the calls would fail
	t.Cleanup(endpoint.Stop)

	dir, err := os.MkdirTemp("", "example")
	must(err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	manifests := filepath.Join(dir, "cluster.yaml")
	must(os.WriteFile(manifests, fmt.Appendf(nil, `{apiVersion: v1, kind: Service, metadata: {name: db, namespace: shop}, spec: {clusterIP: None}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: db, namespace: shop, labels: {kubernetes.io/service-name: db}},
 ports: [{name: sql, port: %d}], endpoints: [{hostname: db-0, addresses: [127.0.0.1]}]}
`, listener.Addr().(*net.TCPAddr).Port), 0o600))

	nowhere := t.SilentUpstream()
	m := testmuster.Start(t, "--manifests", manifests, "--grpc", "127.0.0.1:0", "--upstream", nowhere)
	_, rest, _ := strings.Cut(m.Log(), "serving gRPC addr=")
	must(os.Setenv(client.ServerVariable, strings.Fields(rest)[0]))
	t.Cleanup(func() { os.Unsetenv(client.ServerVariable) })

	// On a slow machine the fallback would ask the system's resolver.
	usual := resolver.Get("muster")
	resolver.Register(client.NewBuilder(client.Options{DNSServer: nowhere}))
	t.Cleanup(func() { resolver.Register(usual) })
	return t.Close
}
