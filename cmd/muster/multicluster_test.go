package main_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/xds"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"musterdns.io/muster/grpcapi/client"
	"musterdns.io/muster/grpcapi/musterv1"
	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testcluster"
	"musterdns.io/muster/internal/test/testmuster"
)

// ciliumCorefile is kubeadm's, on loopback, as Cilium's setup job leaves it.
const ciliumCorefile = `.:0 {
    bind 127.0.0.1
    errors
    ready 127.0.0.1:0
    kubernetes cluster.local clusterset.local in-addr.arpa ip6.arpa {
       multicluster clusterset.local
       pods insecure
       fallthrough in-addr.arpa ip6.arpa
       ttl 30
    }
    cache 30 {
       disable success cluster.local clusterset.local
       disable denial cluster.local clusterset.local
    }
    reload
    loadbalance
}
`

// copyExports does the work of an MCS controller for the headless Services in default.
func copyExports(t *testing.T, from, to cluster, source string) {
	t.Helper()
	api := dynamic.NewForConfigOrDie(from.Config)
	exports, err := api.Resource(schema.GroupVersionResource{Group: "multicluster.x-k8s.io", Version: "v1beta1", Resource: "serviceexports"}).List(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	for _, export := range exports.Items {
		name := export.GetName()
		to.apply(t, "{apiVersion: multicluster.x-k8s.io/v1beta1, kind: ServiceImport, metadata: {name: "+name+"}, spec: {type: Headless, ports: []}}")
		slices, err := api.Resource(discoveryv1.SchemeGroupVersion.WithResource("endpointslices")).List(t.Context(), metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + name})
		if err != nil {
			t.Fatal(err)
		}
		for _, slice := range slices.Items {
			slice.SetName(source + "-" + slice.GetName())
			slice.SetLabels(map[string]string{"multicluster.kubernetes.io/service-name": name, "multicluster.kubernetes.io/source-cluster": source})
			text, err := yaml.Marshal(slice.Object)
			if err != nil {
				t.Fatal(err)
			}
			to.apply(t, string(text))
		}
	}
}

// addBackend starts a gRPC server, and makes it an endpoint of rpc. An API server takes a loopback address only in a slice of type FQDN.
func addBackend(t *testing.T, c cluster, hostname string) (addr string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(listener) }() // the calls would fail
	t.Cleanup(server.Stop)
	c.apply(t, fmt.Sprintf("{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: %[1]s, labels: {kubernetes.io/service-name: rpc}}, "+
		"addressType: FQDN, ports: [{name: grpc, port: %[2]d}], endpoints: [{hostname: %[1]s, addresses: [127.0.0.1]}]}", hostname, listener.Addr().(*net.TCPAddr).Port))
	return listener.Addr().String()
}

func awaitBackend(t *testing.T, conn *grpc.ClientConn, want string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testmuster.Timeout)
	defer cancel()
	for reached := (peer.Peer{}); reached.Addr == nil || reached.Addr.String() != want; time.Sleep(time.Millisecond) {
		if _, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, nil, grpc.Peer(&reached), grpc.WaitForReady(true)); err != nil {
			t.Fatalf("%s did not reach %s: %v", conn.Target(), want, err)
		}
	}
}

func TestAServiceOfOneClusterIsFoundInAnother(t *testing.T) {
	t.Parallel()
	east, west := startCluster(t, testcluster.Options{Streaming: true}), startCluster(t, testcluster.Options{Streaming: true})
	for _, c := range []cluster{east, west} {
		if err := c.InstallMultiCluster(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	dir, snapshot := mirrorCerts(t), filepath.Join(t.TempDir(), "zone")
	replica := testmuster.Run(t, asReplica(dir, "-conf", writeFile(t, filepath.Join(t.TempDir(), "Corefile"), ciliumCorefile), "--kubeconfig", west.Kubeconfig, "--grpc", "127.0.0.1:0")...)
	agentFlags := append(asAgent(dir, replica), "--snapshot", snapshot)
	agent := testmuster.Start(t, agentFlags...)
	await(t, agent.Addr, "rpc.default.svc.clusterset.local A => NXDOMAIN") // the first list of a new CRD may be turned away

	east.apply(t, "{apiVersion: v1, kind: Service, metadata: {name: rpc}, spec: {clusterIP: None}}")
	east.apply(t, "{apiVersion: multicluster.x-k8s.io/v1beta1, kind: ServiceExport, metadata: {name: rpc}}")
	first := addBackend(t, east, "rpc-0")
	copyExports(t, east, west, "east")
	const names = `
		rpc.default.svc.clusterset.local A => NOERROR | A 127.0.0.1
		rpc-0.east.rpc.default.svc.clusterset.local A => NOERROR | A 127.0.0.1
		nope.default.svc.clusterset.local A => NXDOMAIN
		kubernetes.default.svc.clusterset.local A => NXDOMAIN
		rpc.default.svc.cluster.local A => NXDOMAIN`
	await(t, replica.Addr, names)
	await(t, agent.Addr, names)

	replica.AwaitLog("serving gRPC")
	byXDS, err := xds.NewXDSResolverWithConfigForTesting(fmt.Appendf(nil,
		`{"xds_servers": [{"server_uri": %q, "channel_creds": [{"type": "insecure"}], "server_features": ["xds_v3"]}], "node": {"id": "test"}}`, grpcAddrOf(replica)))
	if err != nil {
		t.Fatal(err)
	}
	var conns []*grpc.ClientConn
	for _, builder := range []resolver.Builder{byXDS, client.NewBuilder(client.Options{Server: grpcAddrOf(replica)})} {
		conn, err := grpc.NewClient(builder.Scheme()+":///rpc.default.svc.clusterset.local:grpc", grpc.WithResolvers(builder),
			grpc.WithTransportCredentials(insecure.NewCredentials()))
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		awaitBackend(t, conn, first)
		conns = append(conns, conn)
	}
	second, added := addBackend(t, east, "rpc-1"), time.Now()
	copyExports(t, east, west, "east")
	for _, conn := range conns {
		awaitBackend(t, conn, second)
		t.Logf("%s reached the new backend %v after its cluster had it", conn.Target(), time.Since(added).Round(time.Millisecond))
	}

	// An agent that restarts while the replicas are away answers from its snapshot.
	testmuster.Eventually(t, func() error {
		if stored, err := os.ReadFile(snapshot); !strings.Contains(string(stored), "rpc-0") {
			return errors.Join(errors.New("the snapshot lacks the import"), err)
		}
		return nil
	})
	for _, m := range []*testmuster.Process{agent, replica} {
		m.Signal(os.Kill)
		m.Wait()
	}
	restarted := testmuster.Launch(t, agentFlags...)
	restarted.AwaitLog("answering from the snapshot")
	cases.Check(t, restarted.Addr, names)
}

const importManifests = `
{apiVersion: multicluster.x-k8s.io/v1alpha1, kind: ServiceImport, metadata: {name: web, namespace: shop},
  spec: {type: ClusterSetIP, ips: [10.97.0.1], ports: [{name: http, port: 80}], sessionAffinity: None}, status: {clusters: [{cluster: east}]}}
---
{apiVersion: multicluster.x-k8s.io/v1beta1, kind: ServiceExport, metadata: {name: web, namespace: shop}}
`

func TestABlockForTheClustersetAloneIsNotTakenForTheCluster(t *testing.T) {
	t.Parallel()
	corefile := "clusterset.local:0 {\n bind 127.0.0.1\n kubernetes {\n multicluster clusterset.local\n }\n}\n" +
		"cluster.local:0 {\n bind 127.0.0.1\n ready 127.0.0.1:0\n kubernetes\n}\n"
	dir := mirrorCerts(t)
	replica := testmuster.Run(t, asReplica(dir, "-conf", writeFile(t, filepath.Join(t.TempDir(), "Corefile"), corefile),
		"--manifests", manifests(t, importManifests), "--grpc", "127.0.0.1:0")...)
	for _, m := range []*testmuster.Process{replica, testmuster.Start(t, asAgent(dir, replica)...)} {
		cases.Check(t, m.Addr, webLine+"\nweb.shop.svc.clusterset.local A => NOERROR | A 10.97.0.1")
	}
	conn, err := grpc.NewClient("passthrough:///"+grpcAddrOf(replica), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	stream, err := musterv1.NewWatchServiceClient(conn).Watch(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	_ = stream.Send(&musterv1.WatchRequest{Subscribe: []string{"web.shop"}}) // Recv has the reason
	if response, err := stream.Recv(); !strings.Contains(response.String(), "10.96.1.10") {
		t.Errorf("a short name gives %v: %v", response, err)
	}
}

func TestMistakesWithTheClustersetDomain(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"--clusterset-domain=Cluster.Local.":                               "needs its own",
		"--clusterset-domain=set.test --stub-domain=set.test=127.0.0.1":    "would hide",
		"--clusterset-domain=set.test -conf=Corefile":                      "use the multicluster option",
		"--clusterset-domain=set.test --mirror=127.0.0.1 --mirror-certs=.": "give it to the replicas",
	} {
		if out, status := execute(t, nil, strings.Fields(args)...); status == 0 || !strings.Contains(out, want) {
			t.Errorf("%s gives status %d: %s", args, status, out)
		}
	}
}
