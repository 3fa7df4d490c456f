package client_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/peer"

	"musterdns.io/muster/grpcapi/client"
	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testmuster"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("net/http.(*persistConn).readLoop"), goleak.IgnoreAnyFunction("net/http.(*persistConn).writeLoop"))
}

const db = "db.shop.svc.cluster.local."

// world is three backends, manifests that make some of them the endpoints of db.shop, and a Service's address before the replicas.
type world struct {
	t         *testing.T
	ports     []string
	manifests string
	front     string
	replica   atomic.Pointer[string] // nil while there is none
	attempts  atomic.Int32
}

func newWorld(t *testing.T, endpoints ...int) *world {
	t.Parallel()
	w := &world{t: t, manifests: filepath.Join(t.TempDir(), "cluster.yaml")}
	for range 3 {
		listener, server := w.listen(), grpc.NewServer()
		grpc_health_v1.RegisterHealthServer(server, health.NewServer())
		go func() { _ = server.Serve(listener) }() // the calls would fail
		t.Cleanup(server.Stop)
		w.ports = append(w.ports, fmt.Sprint(listener.Addr().(*net.TCPAddr).Port))
	}
	front := w.listen()
	w.front = front.Addr().String()
	go func() {
		for conn, err := front.Accept(); err == nil; conn, err = front.Accept() {
			go w.relay(conn)
		}
	}()
	w.scale(endpoints...)
	return w
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) listen() net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	w.must(err)
	w.t.Cleanup(func() { listener.Close() })
	return listener
}

func (w *world) relay(conn net.Conn) {
	defer conn.Close()
	w.attempts.Add(1)
	if addr := w.replica.Load(); addr != nil {
		if replica, err := net.Dial("tcp", *addr); err == nil {
			go func() {
				_, _ = io.Copy(replica, conn) // either end sees the break
				replica.Close()
			}()
			_, _ = io.Copy(conn, replica)
		}
	}
}

func (w *world) scale(endpoints ...int) {
	text := `{apiVersion: v1, kind: Service, metadata: {name: db, namespace: shop}, spec: {clusterIP: None}}
---
{apiVersion: v1, kind: Service, metadata: {name: old, namespace: shop}, spec: {type: ExternalName, externalName: db.shop.svc.cluster.local}}
---
{apiVersion: v1, kind: Service, metadata: {name: away, namespace: shop}, spec: {type: ExternalName, externalName: db.example.com}}
`
	for _, i := range endpoints {
		text += fmt.Sprintf("---\n{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: db-%d, namespace: shop, labels: {kubernetes.io/service-name: db}}, "+
			"ports: [{name: sql, port: %s}], endpoints: [{hostname: db-%[1]d, addresses: [127.0.0.1]}]}\n", i, w.ports[i])
	}
	w.must(os.WriteFile(w.manifests+".new", []byte(text), 0o600))
	w.must(os.Rename(w.manifests+".new", w.manifests))
}

// startReplica starts a server, to which new connections then go.
func (w *world) startReplica() *testmuster.Process {
	m := testmuster.Start(w.t, "--manifests", w.manifests, "--grpc", "127.0.0.1:0")
	_, rest, _ := strings.Cut(m.Log(), "serving gRPC addr=")
	w.replica.Store(&strings.Fields(rest)[0])
	return m
}

func (w *world) dial(endpoint string, options client.Options) *grpc.ClientConn {
	conn, err := grpc.NewClient("muster://"+w.front+"/"+endpoint,
		grpc.WithResolvers(client.NewBuilder(options)), grpc.WithTransportCredentials(insecure.NewCredentials()))
	w.must(err)
	w.t.Cleanup(func() { conn.Close() })
	return conn
}

// reaches checks that a round of calls goes to just these backends.
func (w *world) reaches(conn *grpc.ClientConn, backends ...int) error {
	ctx, cancel := context.WithTimeout(w.t.Context(), testmuster.Timeout)
	defer cancel()
	reached := map[int]bool{}
	for range 6 {
		var answerer peer.Peer
		if _, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, nil, grpc.Peer(&answerer)); err != nil {
			return err
		}
		reached[slices.Index(w.ports, fmt.Sprint(answerer.Addr.(*net.TCPAddr).Port))] = true
	}
	if got := slices.Sorted(maps.Keys(reached)); !slices.Equal(got, backends) {
		return fmt.Errorf("calls reach %v, want %v", got, backends)
	}
	return nil
}

func (w *world) await(conn *grpc.ClientConn, backends ...int) {
	w.t.Helper()
	testmuster.Eventually(w.t, func() error { return w.reaches(conn, backends...) })
}

// brokenDNS is a fallback that cannot explain any address.
func brokenDNS(t *testing.T) (*testdns.Upstream, client.Options) {
	u := testdns.Start(t, testdns.Rcode(2))
	return u, client.Options{DNSServer: u.Addr.String()}
}

func TestCallsFollowTheService(t *testing.T) {
	w := newWorld(t)
	w.startReplica()
	_, options := brokenDNS(t)
	byName, byNumber, byAlias := w.dial("DB.shop:SQL", options), w.dial("db.shop:"+w.ports[1], options), w.dial("old.shop.svc:sql", options)
	if w.reaches(byName) == nil {
		t.Error("calls succeed without endpoints")
	}
	w.scale(0)
	w.await(byName, 0)
	w.await(byAlias, 0)
	w.await(byNumber, 1)
	w.scale(0, 1, 2)
	w.await(byName, 0, 1, 2)
	w.scale(2)
	w.await(byName, 2)
	w.await(byAlias, 2)

	options.DNSServer = testdns.Start(t, testdns.Zone("db.example.com. 60 A 127.0.0.1")).Addr.String()
	w.await(w.dial("away.shop:"+w.ports[1], options), 1)
}

func TestAClientOutlivesItsServers(t *testing.T) {
	w := newWorld(t, 0)
	first := w.startReplica()
	dns, options := brokenDNS(t)
	conn := w.dial("db.shop:sql", options)
	w.await(conn, 0)
	w.scale(0, 1) // so that the next replica's revisions are lower
	w.await(conn, 0, 1)

	asked := dns.Count()
	w.replica.Store(nil)
	first.Signal(syscall.SIGKILL)
	first.Wait()
	w.scale(1, 2)
	testmuster.Eventually(t, func() error {
		if w.must(w.reaches(conn, 0, 1)); dns.Count() < asked+5 {
			return fmt.Errorf("DNS has not been asked enough: %d", dns.Count())
		}
		return nil
	})
	second := w.startReplica()
	w.await(conn, 1, 2)

	w.startReplica()
	second.Signal(syscall.SIGTERM)
	w.scale(0, 2)
	w.await(conn, 0, 2)
}

func TestDNSStandsInUntilPushIsThere(t *testing.T) {
	w := newWorld(t, 0, 1)
	dns := testmuster.Start(t, "--manifests", w.manifests)
	options := client.Options{DNSServer: dns.Addr, DNSInterval: 100 * time.Millisecond}
	byName := w.dial(db+":sql", options)
	w.await(byName, 0, 1)
	w.await(w.dial(db+":"+w.ports[2], options), 2)
	w.scale(1, 2)
	w.await(byName, 1, 2)

	options.Credentials = credentials.NewTLS(new(tls.Config))
	if err := w.reaches(w.dial(db+":sql", options), 1, 2); err == nil || !strings.Contains(err.Error(), "muster: watching") {
		t.Errorf("a client with credentials and no push server got %v", err)
	}
	options.InsecureFallback = true
	w.await(w.dial(db+":sql", options), 1, 2)

	// From here on the replica and DNS disagree, which shows who is believed.
	w.manifests = filepath.Join(t.TempDir(), "other.yaml")
	w.scale(0)
	replica := w.startReplica()
	w.await(byName, 0)
	w.replica.Store(nil)
	replica.Signal(syscall.SIGKILL)
	w.await(byName, 1, 2)
}

func TestWatchBacksOff(t *testing.T) {
	w := newWorld(t)
	start, failures := time.Now(), 0
	for state, err := range client.Watch(t.Context(), db, client.Options{Server: w.front}) {
		if err == nil {
			t.Fatalf("got %v", state)
		}
		if failures++; failures == 5 {
			break
		}
	}
	if took := time.Since(start); took < (50+100+200+400)*time.Millisecond || w.attempts.Load() < 5 {
		t.Errorf("%d connections in %v", w.attempts.Load(), took)
	}
}
