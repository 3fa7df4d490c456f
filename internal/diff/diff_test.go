package diff

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config/flags"
	"musterdns.io/muster/internal/diff/replay"
	"musterdns.io/muster/internal/test/testdns"
)

// rehearse compares a Corefile with a server that gives some records. The log may be empty.
func rehearse(t *testing.T, running testdns.Handler, corefile, log string, args ...string) *Report {
	t.Helper()
	args = append(args, "-conf", write(t, corefile), "--against", testdns.Start(t, running).Addr.String())
	f, err := flags.ParseDiff(args, func(string) (string, bool) { return "", false })
	if err != nil {
		t.Fatal(err)
	}
	o := Options{Flags: f.Flags, Against: Server{Addr: f.Against.String()}}
	if log != "" {
		if o.Traffic, err = replay.Read(strings.NewReader(log)); err != nil {
			t.Fatal(err)
		}
	}
	report, err := Run(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	report.Print(t.Output())
	return report
}

func write(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// wantCause wants a question's difference to have a cause.
func wantCause(t *testing.T, report *Report, name, qtype, id string) {
	t.Helper()
	if !slices.ContainsFunc(report.Causes, func(c *Cause) bool {
		return c.ID == id && slices.ContainsFunc(c.Differences, func(d Difference) bool { return d.Name == name && d.Type == qtype })
	}) {
		t.Errorf("%s %s is not under %s", name, qtype, id)
	}
}

func TestWhatTheClusterSendsToAnUpstream(t *testing.T) {
	t.Parallel()
	const objects = `apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {clusterIP: 10.96.1.10, ports: [{port: 80}]}}
- {apiVersion: v1, kind: Service, metadata: {name: ext}, spec: {clusterIP: None, ports: [{name: http, port: 80}]}}
- {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: ext, labels: {kubernetes.io/service-name: ext}},
   addressType: FQDN, ports: [{name: http, port: 80}], endpoints: [{addresses: [tenant.example.test], hostname: one}]}
`
	upstream, records := testdns.Start(t, testdns.Zone()), testdns.Zone("1.0.96.10.in-addr.arpa. 5 PTR kubernetes.default.svc.cluster.local.")
	var askedAlias atomic.Bool
	report := rehearse(t, func(q *testdns.Query) *dns.Msg {
		if strings.HasSuffix(q.Name(), "ext.default.svc.cluster.local.") {
			askedAlias.Store(true)
			if q.Question[0].Qtype != dns.TypeCNAME {
				t.Errorf("the running server would look up the target of %v", q.Question)
			}
		}
		return records(q)
	}, ". {\nkubernetes cluster.local\nforward . "+upstream.Addr.String()+"\n}", "", "--manifests", write(t, objects))
	for _, q := range upstream.Queries() {
		if q.Name() != "." && q.Name() != "1.0.96.10.in-addr.arpa." {
			t.Errorf("the upstream was asked for %s", q.Name())
		}
	}
	if !askedAlias.Load() {
		t.Error("the endpoint's CNAME was not compared")
	}
	wantCause(t, report, "10.96.0.1", "PTR", "upstream") // the reverse zone is missing
}

func TestAPolicyExcusesOnlyWhatItAnswers(t *testing.T) {
	t.Parallel()
	upstream := testdns.Start(t, testdns.Address("192.0.2.7", 60)).Addr.String()
	policy := "{apiVersion: musterdns.io/v1alpha1, kind: ClusterDNSPolicy, metadata: {name: p}, spec: {upstreams: ['" + upstream + "']}}"
	report := rehearse(t, testdns.Zone("registry.test. 60 A 192.0.2.1", "www.test. 60 A 192.0.2.2"),
		". {\nkubernetes cluster.local\nhosts {\n192.0.2.99 registry.test\nfallthrough\n}\n}", "www.test A", "--manifests", write(t, "---\n"+policy))
	wantCause(t, report, "registry.test.", "A", "hosts")
	wantCause(t, report, "www.test.", "A", "policy")
}

func TestTenancyExcusesNoWrongRecord(t *testing.T) {
	t.Parallel()
	const objects = `apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Namespace, metadata: {name: a, labels: {musterdns.io/tenant: a}}}
- {apiVersion: v1, kind: Service, metadata: {name: web, namespace: a}, spec: {clusterIP: 10.96.1.10}}
`
	report := rehearse(t, testdns.Zone("api.test. 5 A 10.96.1.11"), ". {\nkubernetes cluster.local\nrewrite name api.test web.a.svc.cluster.local\n}", "",
		"--manifests", write(t, objects), "--tenancy", "enforce", "--pod-cidr", "10.244.0.0/16")
	wantCause(t, report, "api.test.", "A", "rewrite")
}

func TestListedDifferencesAtNamesFromALog(t *testing.T) {
	t.Parallel()
	corefile := ". {\nkubernetes cluster.local clusterset.local in-addr.arpa {\nmulticluster clusterset.local\nfallthrough in-addr.arpa\n}\nforward . "
	// This is what CoreDNS 1.14.7 answers.
	running := testdns.Zone(`dns-version.clusterset.local. 5 TXT "1.1.0"`, "1.2.0.192.in-addr.arpa. 5 PTR a.test.")
	report := rehearse(t, running, corefile+testdns.Start(t, testdns.Zone()).Addr.String()+"\n}",
		"clusterset.local TXT\nclusterset.local NS\ndns-version.clusterset.local TXT\n1.2.0.192.in-addr.arpa SOA", "--manifests", write(t, "# none"))
	wantCause(t, report, "clusterset.local.", "TXT", "nodata")
	wantCause(t, report, "clusterset.local.", "NS", "name-server")
	wantCause(t, report, "dns-version.clusterset.local.", "TXT", "schema-version")
	wantCause(t, report, "192.0.2.1", "SOA", "reverse-soa")
}

func TestThisMachinesHostsAreNotTheServers(t *testing.T) {
	t.Parallel()
	report := rehearse(t, testdns.Zone("a.test. 5 A 192.0.2.1", "1.2.0.192.in-addr.arpa. 5 PTR a.test.", "localhost. 5 A 127.0.0.1", "localhost. 5 AAAA ::1",
		"1.0.0.127.in-addr.arpa. 5 PTR localhost."), ". {\nhosts {\n192.0.2.1 a.test\n}\n}", "localhost A\nlocalhost AAAA\n1.0.0.127.in-addr.arpa PTR")
	if report.Same != 6 || report.Questions != 6 {
		t.Error("want 6 questions, all the same")
	}
}

func TestOneFailedLookupIsNoDifference(t *testing.T) {
	t.Parallel()
	var asked atomic.Int32
	records := testdns.Zone("www.test. 60 A 192.0.2.1")
	upstream := testdns.Start(t, func(q *testdns.Query) *dns.Msg {
		if q.Name() == "www.test." && asked.Add(1) == 2 { // the one that is asked as the log's client
			return q.Reply(dns.RcodeServerFailure)
		}
		return records(q)
	})
	report := rehearse(t, records, fmt.Sprintf("test {\nacl {\nblock net 192.0.2.0/24\n}\nforward . %s\n}", upstream.Addr),
		`{"client":"10.244.0.1","name":"www.test.","type":"A","rcode":"NOERROR"}`)
	if report.Same != report.Questions || asked.Load() < 4 {
		t.Errorf("want no difference after a second look, and the upstream was asked %d times", asked.Load())
	}
	if !slices.ContainsFunc(report.Notes, func(note string) bool { return strings.Contains(note, "as acl and view treat 127.0.0.1") }) {
		t.Error("no note says whom the ACL was tested for")
	}
}

func TestWhichRecordsAreEqual(t *testing.T) {
	of := func(record string) answer { return newAnswer(&dns.Msg{Answer: testdns.RRs(record)}) }
	for pair, want := range map[[2]string]bool{
		{`a. 5 TXT "Key"`, `a. 5 TXT "key"`}:                 false,
		{`A. 5 CNAME B.`, `a. 9 CNAME b.`}:                   true,
		{`a. 5 TYPE65280 \# 1 01`, `a. 9 TYPE65280 \# 1 01`}: true,
		{`a. 5 TYPE65280 \# 1 01`, `a. 5 TYPE65280 \# 1 02`}: false,
	} {
		if of(pair[0]).equals(of(pair[1])) != want {
			t.Errorf("%q: want %t", pair, want)
		}
	}
}
