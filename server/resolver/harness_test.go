package resolver_test

import (
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
	"go.uber.org/goleak"

	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testmuster"
	"musterdns.io/muster/internal/test/testserver"
	"musterdns.io/muster/server"
	"musterdns.io/muster/zone"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const web = "web.shop.svc.cluster.local A"

// tenantCluster has the tenants red and blue. The pod range is 127.0.1.0/24, so that a test can ask as a Pod.
const tenantCluster = `
{apiVersion: v1, kind: List, items: [
 {apiVersion: v1, kind: Namespace, metadata: {name: red, labels: {musterdns.io/tenant: red}}},
 {apiVersion: v1, kind: Namespace, metadata: {name: red-dev, labels: {musterdns.io/tenant: red}}},
 {apiVersion: v1, kind: Namespace, metadata: {name: blue, labels: {musterdns.io/tenant: blue}}},
 {apiVersion: v1, kind: Namespace, metadata: {name: blue-api, labels: {musterdns.io/tenant: blue}}},
 {apiVersion: v1, kind: Namespace, metadata: {name: blue-docs, labels: {musterdns.io/tenant: blue, musterdns.io/shared: "true"}}},
 {apiVersion: v1, kind: Namespace, metadata: {name: infra}},
 {apiVersion: v1, kind: Service, metadata: {name: web, namespace: red}, spec: {clusterIP: 10.96.1.1}},
 {apiVersion: v1, kind: Service, metadata: {name: web, namespace: red-dev}, spec: {clusterIP: 10.96.1.2}},
 {apiVersion: v1, kind: Service, metadata: {name: peek, namespace: red}, spec: {type: ExternalName, externalName: db.blue.svc.cluster.local}},
 {apiVersion: v1, kind: Service, metadata: {name: db, namespace: blue}, spec: {clusterIP: 10.96.2.1, externalIPs: [198.51.100.1], ports: [{name: sql, port: 5432}]}},
 {apiVersion: v1, kind: Service, metadata: {name: api, namespace: blue-api, labels: {musterdns.io/shared: "true"}}, spec: {clusterIP: 10.96.2.2}},
 {apiVersion: v1, kind: Service, metadata: {name: admin, namespace: blue-api}, spec: {clusterIP: 10.96.2.3}},
 {apiVersion: v1, kind: Service, metadata: {name: wiki, namespace: blue-docs}, spec: {clusterIP: 10.96.2.4}},
 {apiVersion: v1, kind: Service, metadata: {name: logs, namespace: infra}, spec: {clusterIP: 10.96.3.1}},
 {apiVersion: v1, kind: Service, metadata: {name: trap, namespace: red}, spec: {clusterIP: None}},
 {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: trap, namespace: red, labels: {kubernetes.io/service-name: trap}},
  addressType: IPv4, endpoints: [{addresses: [203.0.113.9], hostname: bank}]},
 {apiVersion: v1, kind: Pod, metadata: {name: app, namespace: red}, status: {podIP: 127.0.1.1}},
 {apiVersion: v1, kind: Pod, metadata: {name: app, namespace: blue}, status: {podIP: 127.0.1.2}},
 {apiVersion: v1, kind: Pod, metadata: {name: ingress, namespace: infra}, status: {podIP: 127.0.1.3}},
 {apiVersion: v1, kind: Pod, metadata: {name: done, namespace: infra}, status: {podIP: 127.0.1.4, phase: Succeeded}},
 {apiVersion: v1, kind: Pod, metadata: {name: twin, namespace: red}, status: {podIP: 127.0.1.5}},
 {apiVersion: v1, kind: Pod, metadata: {name: twin, namespace: infra}, status: {podIP: 127.0.1.5}},
 {apiVersion: v1, kind: Pod, metadata: {name: old, namespace: red}, status: {podIP: 127.0.1.6, phase: Succeeded}},
 {apiVersion: v1, kind: Pod, metadata: {name: heir, namespace: blue}, status: {podIP: 127.0.1.6}},
 {apiVersion: v1, kind: Pod, metadata: {name: agent, namespace: infra}, spec: {hostNetwork: true}, status: {podIP: 127.0.2.1}}
]}`

// In a scenario, a client goes by one of these names, and Z is the cluster domain.
var tenantWords = strings.NewReplacer(
	"RED", "127.0.1.1", "BLUE", "127.0.1.2", "INFRA", "127.0.1.3", "FINISHED", "127.0.1.4", "TWINS", "127.0.1.5", "HEIR", "127.0.1.6",
	"NEW", "127.0.1.9", "NODE", "127.0.2.1", "TRUSTED", "127.0.3.1", "OUTSIDER", "127.0.4.1", ".Z", ".cluster.local.")

// tenantServer is a server of tenantCluster. Its scenarios state only the code and the answers' data.
type tenantServer struct{ *testserver.CorefileServer }

// tenantStart starts a server whose wait for a Pod lasts as long as podTimeout.
func tenantStart(t *testing.T, podTimeout time.Duration, corefile string, args ...string) tenantServer {
	t.Helper()
	s := testserver.NewCorefileServer(t, server.Options{PodTimeout: podTimeout}, "cluster.yaml", tenantCluster)
	s.Flags = append([]string{"--pod-cidr", "127.0.1.0/24", "--trusted-cidr", "127.0.3.0/24"}, args...)
	s.Use(corefile)
	return tenantServer{s}
}

func (s tenantServer) zone() *zone.Zone { return slices.Collect(maps.Values(s.Zones))[0] }

func brief(m *dns.Msg) string {
	text := dns.RcodeToString[m.Rcode]
	for _, rr := range m.Answer {
		text += " " + strings.TrimPrefix(rr.String(), rr.Header().String())
	}
	return text
}

// compare asks each line NAME TYPE CLIENT => CODE DATA..., and returns the differences.
func (s tenantServer) compare(lines string) (differences []error) {
	s.T.Helper()
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		question, want, _ := strings.Cut(tenantWords.Replace(strings.TrimSpace(line)), " => ")
		if got := brief(s.Ask(question)); got != want {
			differences = append(differences, fmt.Errorf("%s: got %s", strings.TrimSpace(line), got))
		}
	}
	return differences
}

func (s tenantServer) Check(lines string) {
	s.T.Helper()
	for _, err := range s.compare(lines) {
		s.T.Error(err)
	}
}

func (s tenantServer) Await(line string) {
	s.T.Helper()
	testmuster.Eventually(s.T, func() error { return append(s.compare(line), nil)[0] })
}

// send sends a query over UDP, and returns the function that reads its reply.
func (s tenantServer) send(question, client string) func() string {
	s.T.Helper()
	dialer := net.Dialer{LocalAddr: &net.UDPAddr{IP: net.ParseIP(tenantWords.Replace(client))}}
	socket, err := dialer.Dial("udp", s.Addr)
	s.must(err)
	s.T.Cleanup(func() { socket.Close() })
	s.must(socket.SetDeadline(time.Now().Add(testmuster.Timeout)))
	conn := &dns.Conn{Conn: socket}
	s.must(conn.WriteMsg(cases.Query(tenantWords.Replace(question))))
	return func() string {
		s.T.Helper()
		reply, err := conn.ReadMsg()
		s.must(err)
		return brief(reply)
	}
}

func (s tenantServer) must(err error) {
	s.T.Helper()
	if err != nil {
		s.T.Fatal(err)
	}
}

func (s tenantServer) awaitParked(n int) {
	s.T.Helper()
	testmuster.Eventually(s.T, func() error {
		if parked := s.Parked(); parked != n {
			return fmt.Errorf("%d requests wait, want %d", parked, n)
		}
		return nil
	})
}

func (s tenantServer) addPod(namespace, name, client string) {
	s.T.Helper()
	pod, err := zone.NewPod(zone.PodSpec{Namespace: namespace, Name: name, Addrs: []netip.Addr{netip.MustParseAddr(tenantWords.Replace(client))}})
	s.must(err)
	s.zone().SetPod(pod)
}

func tenantBlock(more string) string {
	return ".:0 {\nbind 127.0.0.1\nkubernetes cluster.local in-addr.arpa {\npods verified\nfallthrough in-addr.arpa\n}\nforward . UPSTREAM\n" + more + "\n}\n"
}
