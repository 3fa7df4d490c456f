package server_test

import (
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"
	"github.com/prometheus/client_golang/prometheus"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testmuster"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server"
	"musterdns.io/muster/watch"
	"musterdns.io/muster/zone"
)

// rulesCluster is the cluster of these tests. Its Pods are on loopback, so that a test can ask as one.
const rulesCluster = `
{apiVersion: v1, kind: List, items: [
 {apiVersion: v1, kind: Namespace, metadata: {name: a}},
 {apiVersion: v1, kind: Namespace, metadata: {name: b}},
 {apiVersion: v1, kind: Service, metadata: {name: web, namespace: a}, spec: {clusterIP: 10.96.1.1, ports: [{name: http, port: 80}]}},
 {apiVersion: v1, kind: Service, metadata: {name: db, namespace: b}, spec: {clusterIP: 10.96.1.2, ports: [{name: sql, port: 5432}]}},
 {apiVersion: v1, kind: Service, metadata: {name: out, namespace: a}, spec: {type: ExternalName, externalName: www.example.test}},
 {apiVersion: v1, kind: Service, metadata: {name: to-db, namespace: a}, spec: {type: ExternalName, externalName: db.b.svc.cluster.local}},
 {apiVersion: v1, kind: Service, metadata: {name: shop, namespace: a},
  spec: {type: LoadBalancer, clusterIP: 10.96.1.3, externalIPs: [198.51.100.1], ports: [{name: http, port: 80}]},
  status: {loadBalancer: {ingress: [{ip: 198.51.100.2}]}}},
 {apiVersion: v1, kind: Service, metadata: {name: cloud, namespace: a}, spec: {type: LoadBalancer, clusterIP: 10.96.1.4, ports: [{name: http, port: 80}]},
  status: {loadBalancer: {ingress: [{hostname: www.example.test}]}}},
 {apiVersion: v1, kind: Service, metadata: {name: thief, namespace: b}, spec: {clusterIP: 10.96.1.5, externalIPs: [10.96.1.1], ports: [{port: 80}]}},
 {apiVersion: v1, kind: Service, metadata: {name: kube-dns, namespace: kube-system}, spec: {clusterIP: 10.96.0.10, externalIPs: [198.51.100.53], ports: [{port: 53}]}},
 {apiVersion: v1, kind: Service, metadata: {name: set, namespace: a}, spec: {clusterIP: None, ports: [{name: peer, port: 7000}]}},
 {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: set, namespace: a, labels: {kubernetes.io/service-name: set}},
  addressType: IPv4, ports: [{name: peer, port: 7000}], endpoints: [{addresses: [10.1.0.1], hostname: set-0}]},
 {apiVersion: v1, kind: Pod, metadata: {name: one, namespace: a}, status: {podIP: 127.0.0.2}},
 {apiVersion: v1, kind: Pod, metadata: {name: node, namespace: a}, spec: {hostNetwork: true}, status: {podIP: 127.0.0.3}},
 {apiVersion: v1, kind: Pod, metadata: {name: done, namespace: a}, status: {podIP: 127.0.0.4, phase: Succeeded}},
 {apiVersion: v1, kind: Pod, metadata: {name: twin, namespace: a}, status: {podIP: 127.0.0.5}},
 {apiVersion: v1, kind: Pod, metadata: {name: twin, namespace: b}, status: {podIP: 127.0.0.5}},
 {apiVersion: v1, kind: Pod, metadata: {name: old, namespace: a}, status: {podIP: 127.0.0.6, phase: Failed}},
 {apiVersion: v1, kind: Pod, metadata: {name: new, namespace: b}, status: {podIP: 127.0.0.6, phase: Running}}
]}`

// rulesOutside is what the upstream knows.
var rulesOutside = append(testdns.Addresses("big.example.test.", 60, 100),
	"www.example.test. 60 A 192.0.2.1",
	"www.example.test. 60 TXT hello",
	"new.example.test. 60 A 192.0.2.2",
	"alias.example.test. 60 CNAME www.example.test.",
	"api.corp.test. 60 A 192.0.2.3",
	"three.example.test. 60 A 192.0.2.1",
	"three.example.test. 60 A 198.51.100.1",
	"three.example.test. 60 A 203.0.113.1",
)

// rulesBlock is a server block with the cluster and the upstream, and more directives.
func rulesBlock(more string) string {
	return ".:0 {\nbind 127.0.0.1\nkubernetes cluster.local {\npods verified\n}\nforward . UPSTREAM\n" + more + "\n}\n"
}

type rulesText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (r *rulesText) Write(b []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.text.Write(b)
}

func (r *rulesText) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.text.String()
}

// rulesServer is a server on loopback. In its Corefile, UPSTREAM and DIR stand for its own.
type rulesServer struct {
	*server.Server
	t         *testing.T
	addr, dir string
	upstream  *testdns.Upstream
	registry  *prometheus.Registry
	log       rulesText // both the server's own lines and those of the directives
	zones     map[config.Source]*zone.Zone
	flags     []string
}

// rulesStart starts a server beside files, which are pairs of name and content.
func rulesStart(t *testing.T, corefile string, files ...string) *rulesServer {
	t.Helper()
	return rulesStartWith(t, nil, corefile, files...)
}

func rulesStartWith(t *testing.T, queryLog io.Writer, corefile string, files ...string) *rulesServer {
	t.Helper()
	s := newRulesServer(t, queryLog, files...)
	s.apply(corefile)
	return s
}

// newRulesServer returns a server that has no configuration yet.
func newRulesServer(t *testing.T, queryLog io.Writer, files ...string) *rulesServer {
	t.Helper()
	s := &rulesServer{
		t: t, dir: t.TempDir(), upstream: testdns.Start(t, testdns.Zone(rulesOutside...)),
		registry: prometheus.NewRegistry(), zones: map[config.Source]*zone.Zone{},
	}
	if queryLog == nil {
		queryLog = &s.log
	}
	for pair := range slices.Chunk(append([]string{"cluster.yaml", rulesCluster}, files...), 2) {
		s.write(pair[0], pair[1])
	}
	s.Server = server.New(server.Options{
		Log: slog.New(slog.NewTextHandler(&s.log, nil)), QueryLog: queryLog, Registry: s.registry, Version: "1.2.3", CacheBytes: 1 << 20,
	})
	t.Cleanup(s.Close)
	return s
}

func (s *rulesServer) apply(corefile string) {
	s.t.Helper()
	c, err := s.load(corefile)
	if err == nil {
		err = s.Apply(c, s.zones)
	}
	if err != nil {
		s.t.Fatal(err)
	}
	s.addr = s.Addrs()[0].String()
}

// write replaces a file in one step.
func (s *rulesServer) write(name, content string) {
	s.t.Helper()
	path := filepath.Join(s.dir, name)
	err := os.WriteFile(path+".new", []byte(content), 0o600)
	if err == nil {
		err = os.Rename(path+".new", path)
	}
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *rulesServer) load(corefile string) (*config.Config, error) {
	s.write("Corefile", strings.NewReplacer("UPSTREAM", s.upstream.Addr.String(), "DIR", s.dir).Replace(corefile))
	args := []string{"-conf", s.dir + "/Corefile", "--manifests", s.dir + "/cluster.yaml", "--service-cidr", "10.96.0.0/12", "--admin="}
	flags, err := config.ParseFlags(append(args, s.flags...), func(string) (string, bool) { return "", false })
	if err != nil {
		return nil, err
	}
	c, err := flags.Load()
	if err != nil {
		return nil, err
	}
	for _, b := range c.Blocks {
		b.Metrics = true
		if b.Rules != nil && b.Rules.Autopath != nil && b.Rules.Autopath.Kubernetes {
			b.Rules.Autopath.Search = []wire.Name{wire.MustName("corp.test")} // and not this machine's
		}
		if b.Cluster != nil && s.zones[b.Cluster.Source] == nil {
			s.zones[b.Cluster.Source] = zone.New()
			if _, err := watch.New(b.Cluster.Source, s.zones[b.Cluster.Source], slog.New(slog.DiscardHandler), watch.NewMetrics()); err != nil {
				return nil, err
			}
		}
	}
	return c, nil
}

// rulesQuery reads NAME TYPE, and then any of CH, anyclass, edns (4096 bytes, asking for the NSID), tcp and the client's address.
func rulesQuery(question string) (*dns.Msg, *dns.Client) {
	words := strings.Fields(question)
	query, client := cases.Query(words[0]+" "+words[1]), &dns.Client{Timeout: testmuster.Timeout, UDPSize: dns.MaxMsgSize}
	for _, word := range words[2:] {
		switch word {
		case "CH":
			query.Question[0].Qclass = dns.ClassCHAOS
		case "anyclass":
			query.Question[0].Qclass = dns.ClassANY
		case "edns":
			query.SetEdns0(4096, false).IsEdns0().Option = []dns.EDNS0{&dns.EDNS0_NSID{Code: dns.EDNS0NSID}}
		case "tcp":
			client.Net = "tcp"
		default:
			client.Dialer = &net.Dialer{LocalAddr: &net.UDPAddr{IP: net.ParseIP(word)}}
		}
	}
	return query, client
}

func (s *rulesServer) ask(question string) *dns.Msg {
	s.t.Helper()
	query, client := rulesQuery(question)
	reply, _, err := client.Exchange(query, s.addr)
	if err != nil {
		s.t.Fatalf("%s: %v", question, err)
	}
	if len(reply.Question) != 1 || reply.Question[0] != query.Question[0] {
		s.t.Errorf("%s: the reply's question is %v", question, reply.Question)
	}
	return reply
}

// rulesSummary gives the code, the AA and TC flags, and every record. Sets are
// sorted, the name asked is @ if it has the client's case, and an SOA has no data.
func rulesSummary(m *dns.Msg) string {
	parts := []string{dns.RcodeToString[m.Rcode]}
	if m.Authoritative {
		parts[0] += " aa"
	}
	if m.Truncated {
		parts[0] += " tc"
	}
	for i, section := range [][]dns.RR{m.Answer, m.Ns, m.Extra} {
		setStart, setHead := 0, ""
		for _, rr := range section {
			h := rr.Header()
			owner, data := h.Name, " "+strings.TrimPrefix(rr.String(), h.String())
			if owner == m.Question[0].Name {
				owner = "@"
			}
			if opt, ok := rr.(*dns.OPT); ok {
				for _, option := range opt.Option {
					parts = append(parts, "option "+strings.TrimSuffix(option.String(), ": ()"))
				}
				continue
			} else if h.Rrtype == dns.TypeSOA {
				data = ""
			}
			head := fmt.Sprint([]string{"", "ns: ", "extra: "}[i], owner, " ", h.Ttl, " ", dns.Type(h.Rrtype))
			if head != setHead {
				setStart, setHead = len(parts), head
			}
			parts = append(parts, head+data)
			slices.Sort(parts[setStart:])
		}
	}
	return strings.Join(parts, " | ")
}

// check asks each line QUESTION => SUMMARY.
func (s *rulesServer) check(lines string) {
	s.t.Helper()
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		question, want, _ := strings.Cut(strings.TrimSpace(line), " => ")
		if got := rulesSummary(s.ask(question)); got != want {
			s.t.Errorf("%s\n got %s\nwant %s", question, got, want)
		}
	}
}

func (s *rulesServer) await(question, want string) {
	s.t.Helper()
	testmuster.Eventually(s.t, func() error {
		if got := rulesSummary(s.ask(question)); got != want {
			return fmt.Errorf("%s gives %s, want %s", question, got, want)
		}
		return nil
	})
}

func (s *rulesServer) awaitLog(text string) {
	s.t.Helper()
	testmuster.Eventually(s.t, func() error {
		if log := s.log.String(); !strings.Contains(log, text) {
			return fmt.Errorf("the log lacks %q:\n%s", text, log)
		}
		return nil
	})
}

// metric sums the series of a counter or gauge that have all the label values.
func (s *rulesServer) metric(name string, values ...string) (sum float64) {
	s.t.Helper()
	families, err := s.registry.Gather()
	if err != nil {
		s.t.Fatal(err)
	}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			lacking := slices.Clone(values)
			for _, label := range m.GetLabel() {
				lacking = slices.DeleteFunc(lacking, func(value string) bool { return value == label.GetValue() })
			}
			if family.GetName() == name && len(lacking) == 0 {
				sum += m.GetCounter().GetValue() + m.GetGauge().GetValue()
			}
		}
	}
	return sum
}

func (s *rulesServer) checkMetric(want float64, name string, values ...string) {
	s.t.Helper()
	if got := s.metric(name, values...); got != want {
		s.t.Errorf("%s%v is %v, want %v", name, values, got, want)
	}
}

func (s *rulesServer) dial() net.Conn {
	s.t.Helper()
	conn, err := net.Dial("udp", s.addr)
	if err == nil {
		err = conn.SetDeadline(time.Now().Add(testmuster.Timeout))
	}
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { conn.Close() })
	return conn
}
