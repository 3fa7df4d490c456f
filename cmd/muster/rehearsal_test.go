package main_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/check"
	"musterdns.io/muster/internal/config/flags"
	"musterdns.io/muster/internal/config/machine"
	"musterdns.io/muster/internal/diff"
	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testcluster"
	"musterdns.io/muster/internal/test/testcluster/child"
	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testmuster"
)

const rehearsedObjects = `apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Namespace, metadata: {name: shop}}
- {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}, spec: {clusterIP: 10.96.1.10, ports: [{port: 80}]}}
- {apiVersion: v1, kind: Service, metadata: {name: cart, namespace: shop}, spec: {clusterIP: 10.96.1.11, ports: [{port: 80}]}}
- {apiVersion: v1, kind: Service, metadata: {name: pay, namespace: shop}, spec: {type: ExternalName, externalName: unasked.example.test}}
- {apiVersion: v1, kind: Service, metadata: {name: db, namespace: shop}, spec: {clusterIP: None}}
- {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: db, namespace: shop, labels: {kubernetes.io/service-name: db}},
   addressType: IPv4, ports: [{port: 5432}], endpoints: [{addresses: [198.51.100.7], hostname: box}]}
- {apiVersion: v1, kind: Pod, metadata: {name: job-1, namespace: shop}, spec: {containers: [{name: c, image: c}]}, status: {phase: Running, podIP: 127.0.0.7, podIPs: [{ip: 127.0.0.7}]}}
`

const rehearsedCorefile = `.:$PORT {
    bind 127.0.0.2
    log
    hosts $DIR/hosts {
        192.0.2.10 registry.example.test
        fallthrough
    }
    rewrite name api.example.test web.shop.svc.cluster.local
    rewrite stop {
        name regex (.*)\.apps\.test {1}.shop.svc.cluster.local
        answer name (.*)\.shop\.svc\.cluster\.local {1}.apps.test
    }
    template IN A ip.test {
        match ^ip-(?P<n>[0-9]+)\.ip\.test\.$
        answer "{{ .Name }} 60 IN A 10.0.0.{{ .Group.n }}"
    }
    kubernetes cluster.local in-addr.arpa ip6.arpa {
        $CLUSTER
        fallthrough in-addr.arpa ip6.arpa
    }
    forward . $UPSTREAM
}
corp.test:$PORT {
    bind 127.0.0.2
    log
    forward . $STUB
}
import $DIR/*.server
`

const (
	rehearsedImport = "zone.test:$PORT {\n bind 127.0.0.2\n file $DIR/zone.db\n}\n"
	rehearsedZone   = "@ 60 SOA ns admin 1 7200 1800 86400 60\n@ 60 NS ns\nns 60 A 192.0.2.20\n*.any 60 TXT \"right\"\n"
)

// rehearsal is a real CoreDNS on a real API server.
type rehearsal struct {
	cluster        *testcluster.Cluster
	addr           netip.AddrPort
	upstream, stub *testdns.Upstream
	log            string
}

// files returns those of the running server for a folder, with some words replaced.
func (r *rehearsal) files(dir string, oldAndNew ...string) map[string][]byte {
	words := strings.NewReplacer("$PORT", fmt.Sprint(r.addr.Port()), "$DIR", dir, "$CLUSTER", "", "$UPSTREAM", r.upstream.Addr.String(), "$STUB", r.stub.Addr.String())
	files := map[string][]byte{}
	for name, text := range map[string]string{"Corefile": rehearsedCorefile, "a.server": rehearsedImport, "zone.db": rehearsedZone, "hosts": "192.0.2.11 node-1\n"} {
		files[filepath.Join(dir, name)] = []byte(words.Replace(strings.NewReplacer(oldAndNew...).Replace(text)))
	}
	return files
}

func (r *rehearsal) corefile(t *testing.T, oldAndNew ...string) string {
	dir := t.TempDir()
	for path, text := range r.files(dir, oldAndNew...) {
		writeFile(t, path, string(text))
	}
	return filepath.Join(dir, "Corefile")
}

func startRehearsal(t *testing.T) *rehearsal {
	program := cmp.Or(os.Getenv("TEST_COREDNS"), grpcTool(t, "coredns")) // another release of it
	c, err := testcluster.Start(t.Context(), testcluster.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Stop)
	if err := c.Apply(t.Context(), []byte(rehearsedObjects)); err != nil {
		t.Fatal(err)
	}
	var turn atomic.Int32
	steady := testdns.Zone("www.example.test. 60 A 192.0.2.1", "unasked.example.test. 60 A 192.0.2.2")
	r := &rehearsal{cluster: c, log: filepath.Join(t.TempDir(), "log"), stub: testdns.Start(t, testdns.Zone("db.corp.test. 60 A 192.0.2.4"))}
	r.upstream = testdns.Start(t, func(q *testdns.Query) *dns.Msg {
		if q.Name() == "cdn.example.test." {
			return testdns.Address(fmt.Sprint("203.0.113.", turn.Add(1)%250), 60)(q)
		}
		return steady(q)
	})
	// While this holds the port on 127.0.0.1, no other test picks it.
	r.addr = netip.AddrPortFrom(netip.MustParseAddr("127.0.0.2"), testdns.Start(t, testdns.Silent).Addr.Port())
	coredns, err := child.Start("CoreDNS", exec.Command(program, "-conf", r.corefile(t, "$CLUSTER", "kubeconfig "+c.Kubeconfig)), r.log)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(coredns.Kill)
	await(t, r.addr.String(), webLine+"\nbox.db.shop.svc.cluster.local A => NOERROR | A 198.51.100.7")
	return r
}

func (r *rehearsal) diff(t *testing.T, args ...string) (output string, status int) {
	t.Helper()
	return execute(t, nil, append([]string{"diff", "--against", r.addr.String(), "--kubeconfig", r.cluster.Kubeconfig}, args...)...)
}

func (r *rehearsal) report(t *testing.T, args ...string) *diff.Report {
	t.Helper()
	out, status := r.diff(t, append(args, "--json")...)
	var report diff.Report
	_, text, _ := strings.Cut(out, `{"against"`)
	if err := json.NewDecoder(strings.NewReader(`{"against"` + text)).Decode(&report); err != nil || (status == 1) != (report.Unexpected > 0) {
		t.Fatalf("status %d, and %v:\n%s", status, err, out)
	}
	return &report
}

// wantDifferences wants these, as CAUSE: NAME TYPE: THEIRS, MUSTER'S, and no unexpected difference at any other name.
func wantDifferences(t *testing.T, report *diff.Report, want ...string) {
	t.Helper()
	var got []string
	for _, cause := range report.Causes {
		for _, d := range cause.Differences {
			prefix := fmt.Sprintf("%s: %s ", cause.ID, d.Name)
			got = append(got, fmt.Sprintf("%s%s: %s, %s", prefix, d.Type, d.Theirs, d.Muster))
			if !cause.Deliberate && !slices.ContainsFunc(want, func(line string) bool { return strings.HasPrefix(line, prefix) }) {
				t.Errorf("unexpected: %s %q", got[len(got)-1], d.Steps)
			}
		}
	}
	for _, line := range want {
		if !slices.Contains(got, line) {
			t.Errorf("%q is not among:\n%s", line, strings.Join(got, "\n"))
		}
	}
}

func causeOf(t *testing.T, report *diff.Report, id string) *diff.Cause {
	t.Helper()
	at := slices.IndexFunc(report.Causes, func(c *diff.Cause) bool { return c.ID == id })
	if at < 0 {
		t.Fatalf("there is no cause %s", id)
	}
	return report.Causes[at]
}

const guardedPTR = "ptr-guard: 198.51.100.7 PTR: PTR box.db.shop.svc.cluster.local., NXDOMAIN"

func TestRehearsalAgainstCoreDNS(t *testing.T) {
	t.Parallel()
	r := startRehearsal(t)
	dead := testdns.Start(t, testdns.Silent).Addr.String() + " {\n read_timeout 50ms\n}"

	// Real traffic, as kubectl logs --prefix --timestamps prints it.
	ask := func(from, question string, times int) {
		client := dns.Client{Timeout: testmuster.Timeout, Dialer: &net.Dialer{LocalAddr: &net.UDPAddr{IP: net.ParseIP(from)}}}
		for range times {
			if _, _, err := client.Exchange(cases.Query(question), r.addr.String()); err != nil {
				t.Fatal(err)
			}
		}
	}
	ask("127.0.0.7", "198.51.100.7 PTR", 5)
	ask("127.0.0.8", "198.51.100.7 PTR", 2)
	for _, name := range []string{"www.example.test", "cdn.example.test", "db.corp.test", "www.example.test.shop.svc.cluster.local", "last.example.test"} {
		ask("127.0.0.8", name+" A", 1)
	}
	var log string
	testmuster.Eventually(t, func() error {
		text, err := os.ReadFile(r.log)
		if log = string(text); err == nil && !strings.Contains(log, "last.example.test") {
			return fmt.Errorf("the log is only %s", log)
		}
		return err
	})
	queries := writeFile(t, filepath.Join(t.TempDir(), "log"), strings.ReplaceAll("\n"+log, "\n", "\n[pod/coredns-5d78c9869d-x7k2p/coredns] 2026-01-02T03:04:05.123456789Z "))

	t.Run("the same Corefile", func(t *testing.T) {
		report := r.report(t, "-conf", r.corefile(t))
		wantDifferences(t, report, guardedPTR)
		for _, q := range slices.Concat(r.upstream.Queries(), r.stub.Queries()) {
			if q.Name() == "unasked.example.test." {
				t.Errorf("an upstream was asked for %s", q.Name())
			}
		}
		if probes := r.upstream.LoopProbes() + r.stub.LoopProbes(); probes > 0 {
			t.Errorf("the upstreams got %d loop probes", probes)
		}
	})

	t.Run("wrong lines", func(t *testing.T) {
		wantDifferences(t, r.report(t, "-conf", r.corefile(t,
			"192.0.2.10", "192.0.2.99", "192.0.2.11", "192.0.2.98", "test web.shop", "test cart.shop", "{1}.shop", "{1}.shpo", "$STUB", dead, "10.0.0.{{", "10.0.1.{{", "right", "wrong")),
			"hosts: registry.example.test. A: A 192.0.2.10, A 192.0.2.99",
			"hosts: 192.0.2.99 PTR: NXDOMAIN, PTR registry.example.test.",
			"hosts: node-1. A: A 192.0.2.11, A 192.0.2.98",
			"hosts: 192.0.2.98 PTR: NXDOMAIN, PTR node-1.",
			"rewrite: api.example.test. A: A 10.96.1.10, A 10.96.1.11",
			"rewrite: web.apps.test. A: A 10.96.1.10, NXDOMAIN",
			"rewrite: cart.apps.test. A: A 10.96.1.11, NXDOMAIN",
			"rewrite: db.apps.test. A: A 198.51.100.7, NXDOMAIN",
			"upstream-unreachable: corp.test. A: NXDOMAIN, SERVFAIL",
			"template: ip-1.ip.test. A: A 10.0.0.1, A 10.0.1.1",
			`file: muster-diff.any.zone.test. TXT: TXT "right", TXT "wrong"`)
	})

	t.Run("traffic", func(t *testing.T) {
		other := testdns.Start(t, testdns.Zone("db.corp.test. 60 A 192.0.2.44")).Addr.String()
		report := r.report(t, "-conf", r.corefile(t, "$STUB", other), "--queries", queries)
		wantDifferences(t, report, guardedPTR, "upstream: db.corp.test. A: A 192.0.2.4, A 192.0.2.44")
		got := causeOf(t, report, "ptr-guard")
		if want := "{7 2 [{127.0.0.7 shop/job-1 5} {127.0.0.8  2}]}"; fmt.Sprint(got.Weight) != want || report.Rotating != 1 || report.Causes[0].ID != "upstream" {
			t.Errorf("the guard weighs %v, want %s; %d rotate, and %s comes first", got.Weight, want, report.Rotating, report.Causes[0].ID)
		}
		out, status := r.diff(t, "-conf", r.corefile(t), "--queries", queries, "--tcp")
		if !strings.Contains(out, "of the log's queries: 7, from shop/job-1 (5), 127.0.0.8 (2)\n  198.51.100.7 PTR, 7 queries\n") || status != 0 {
			t.Errorf("status %d:\n%s", status, out)
		}
	})

	t.Run("clients that Muster would treat apart", func(t *testing.T) {
		report := r.report(t, "--queries", queries, "--allow-from", "127.0.0.8", "-conf", r.corefile(t, "forward . $STUB", "forward . $STUB\nacl {\nblock net 127.0.0.8\n}"))
		wantDifferences(t, report, guardedPTR, "client: db.corp.test. A: NOERROR, in the log, REFUSED", "allow-from: 198.51.100.7 PTR: PTR box.db.shop.svc.cluster.local., REFUSED")
		if got := causeOf(t, report, "ptr-guard").Queries; got != 2 {
			t.Errorf("the guard meets %d queries", got)
		}
	})

	t.Run("from a ConfigMap, through a port-forward", func(t *testing.T) {
		pod, err := machine.NewMounts(r.files("/etc/coredns", "$UPSTREAM", "/etc/resolv.conf", "$STUB", dead, "192.0.2.11", "192.0.2.98", "$DIR/*", "*"))
		if err != nil {
			t.Fatal(err)
		}
		defer pod.Close()
		f, err := flags.ParseInPod(pod, []string{"-conf", "/etc/coredns/Corefile"}, nil)
		if err != nil {
			t.Fatal(err)
		}
		if checked := check.Run(f); len(checked.Errors)+len(checked.Warnings)+len(checked.NotChecked) > 0 ||
			!slices.ContainsFunc(checked.Differences, func(d check.Difference) bool { return d.File == "/etc/coredns/a.server" }) {
			t.Errorf("check gives %+v", checked)
		}
		report, err := diff.Run(t.Context(), diff.Options{Flags: f, API: r.cluster.Config, Relay: true, Against: diff.Server{
			Addr: "coredns-1", Dial: func(ctx context.Context) (net.Conn, error) {
				return new(net.Dialer).DialContext(ctx, "tcp", r.addr.String())
			},
		}})
		if err != nil {
			t.Fatal(err)
		}
		wantDifferences(t, report, guardedPTR, "hosts: node-1. A: A 192.0.2.11, A 192.0.2.98", "hosts: 192.0.2.98 PTR: NXDOMAIN, PTR node-1.")
	})

	t.Run("a stub that fails on both", func(t *testing.T) {
		r.stub.Handle(testdns.Rcode(dns.RcodeServerFailure))
		wantDifferences(t, r.report(t, "-conf", r.corefile(t)), "upstream-fails: corp.test. A: SERVFAIL, SERVFAIL")
	})
}

func TestOutsideNamesAreAskedAtTheirOwnRate(t *testing.T) {
	t.Parallel()
	const names, rate = 60, 20
	list := ""
	for i := range names {
		list += fmt.Sprintf("host-%d.example.test A\n", i)
	}
	upstream, running := testdns.Start(t, testdns.Address("192.0.2.1", 60)), testdns.Start(t, testdns.Address("192.0.2.1", 60))
	corefile := writeFile(t, filepath.Join(t.TempDir(), "Corefile"), "example.test {\nforward . "+upstream.Addr.String()+"\n}")
	testmuster.Binary(t)
	start := time.Now()
	out, status := execute(t, nil, "diff", "--against", running.Addr.String(), "-conf", corefile, "--outside-rate", fmt.Sprint(rate),
		"--queries", writeFile(t, filepath.Join(t.TempDir(), "names"), list))
	if took := time.Since(start); status != 0 || took < names/rate*time.Second || upstream.Count() < names {
		t.Errorf("status %d after %s, and %d queries upstream:\n%s", status, took, upstream.Count(), out)
	}
}

func TestARehearsalTellsNoCollectorOrSecondary(t *testing.T) {
	t.Parallel()
	collector, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer collector.Close()
	dir, secondary := t.TempDir(), testdns.Start(t, testdns.Silent)
	corefile := writeFile(t, filepath.Join(dir, "Corefile"), fmt.Sprintf("zone.test {\nfile %s\ndnstap tcp://%s full\ntransfer {\nto %s\n}\n}",
		writeFile(t, filepath.Join(dir, "zone.db"), rehearsedZone), collector.Addr(), secondary.Addr))
	if out, status := execute(t, nil, "check", "-conf", corefile); status != 0 {
		t.Errorf("check gives status %d:\n%s", status, out)
	}
	// The differences make it last through a second look.
	running := testdns.Start(t, testdns.Rcode(dns.RcodeNameError))
	if out, _ := execute(t, nil, "diff", "--against", running.Addr.String(), "-conf", corefile); !strings.Contains(out, "The file directive gives another answer") {
		t.Errorf("diff gives:\n%s", out)
	}
	if err := collector.SetDeadline(time.Now().Add(100 * time.Millisecond)); err != nil {
		t.Fatal(err)
	}
	if conn, err := collector.Accept(); err == nil {
		conn.Close()
		t.Error("the collector got a connection")
	}
	if secondary.Count() > 0 {
		t.Error("the secondary got a message")
	}
}
