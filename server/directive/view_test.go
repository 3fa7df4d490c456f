package directive_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testmuster"
	"musterdns.io/muster/internal/test/testserver"
)

// labelled is a cluster whose Pods have labels. 127.0.0.9 is no Pod.
var labelled = []string{"cluster.yaml", strings.TrimSuffix(testserver.Cluster, "]}") + `,
 {apiVersion: v1, kind: Pod, metadata: {name: web-1, namespace: b, labels: {app: web, example.com/team: red, blank: ""}}, status: {podIP: 127.0.0.7}}
]}`}

const withPods = "metadata\nkubernetes cluster.local in-addr.arpa {\npods verified\n}\n"

// inView is a server block with a view, unless that has no name.
func inView(zone, name, expression, more string) string {
	if name != "" {
		more += fmt.Sprintf("\nview %s {\nexpr %s\n}", name, expression)
	}
	return zone + ":0 {\nbind 127.0.0.1\n" + more + "\n}\n"
}

// says answers every query with a text.
func says(text string) string {
	return "template IN ANY {\nanswer \"{{.Name}} 1 TXT " + strings.ReplaceAll(text, `"`, `\"`) + "\"\n}\n"
}

func TestViews(t *testing.T) {
	const isOne = "client_ip() == '127.0.0.2'"
	run(t, []scenario{
		{"in file order, then shorter zones, then nothing", inView(".", "root", "proto() == 'tcp'", says("root")) +
			inView("a.test", "first", isOne, says("first")) + inView("a.test", "second", "incidr(client_ip(), '127.0.0.2/31')", says("second")), nil, `
			x.a.test TXT 127.0.0.2 => NOERROR aa | @ 1 TXT "first"
			x.a.test TXT 127.0.0.3 => NOERROR aa | @ 1 TXT "second"
			x.a.test TXT tcp => NOERROR aa | @ 1 TXT "root"
			x.a.test DS 127.0.0.2 => NOERROR aa | @ 1 TXT "second"
			x.a.test DS tcp => NOERROR aa | @ 1 TXT "root"
			x.a.test TXT => REFUSED`},
		{"every expression", inView(".", "a", "server_ip() == '127.0.0.1'\nexpr class() == 'IN' && bufsize() == 4096", says("view")) + inView(".", "", "", says("rest")), nil, `
			a.test TXT edns => NOERROR aa | @ 1 TXT "view"
			a.test TXT => NOERROR aa | @ 1 TXT "rest"`},
		{"a wait does not show a view what bufsize did", inView(".", "large", "bufsize() > 1232", "bufsize 512\nforward . UPSTREAM"), nil, `
			www.example.test A edns => NOERROR | @ 60 A 192.0.2.1`},
		{"the client's Pod", inView(".", "red", "metadata('kubernetes/client-label/example.com/team') == 'red'", withPods+says("red")) +
			inView(".", "a", "metadata('kubernetes/client-namespace') == 'a'", says("a")) + inView(".", "", "", says("rest")), labelled, `
			a.test TXT 127.0.0.7 => NOERROR aa | @ 1 TXT "red"
			a.test TXT 127.0.0.2 => NOERROR aa | @ 1 TXT "a"
			a.test TXT 127.0.0.3 => NOERROR aa | @ 1 TXT "rest"
			a.test TXT 127.0.0.6 => NOERROR aa | @ 1 TXT "rest"`},
		{"a CNAME's target has its own view, unless it stays in the cluster",
			inView(".", "www", isOne+" && name() in ['www.example.test.', 'db.b.svc.cluster.local.']", "hosts DIR/none {\n192.0.2.77 www.example.test db.b.svc.cluster.local\n}") +
				testserver.Block("template IN A made.test {\nanswer \"{{.Name}} 9 CNAME www.example.test.\"\n}\nrewrite name old.test www.example.test"), nil, `
			out.a.svc.cluster.local A 127.0.0.2 => NOERROR aa | @ 5 CNAME www.example.test. | www.example.test. 3600 A 192.0.2.77
			out.a.svc.cluster.local A => NOERROR aa | @ 5 CNAME www.example.test. | www.example.test. 60 A 192.0.2.1
			made.test A 127.0.0.2 => NOERROR aa | @ 9 CNAME www.example.test. | www.example.test. 3600 A 192.0.2.77
			to-db.a.svc.cluster.local A 127.0.0.2 => NOERROR aa | @ 5 CNAME db.b.svc.cluster.local. | db.b.svc.cluster.local. 5 A 10.96.1.2
			old.test A 127.0.0.2 => NOERROR | @ 60 A 192.0.2.1`},
		{"autopath stays in the view", inView(".", "a", "name() endsWith '.cluster.local.'", withPods+"autopath @kubernetes\nforward . UPSTREAM"), nil, `
			api.a.svc.cluster.local A 127.0.0.2 => NOERROR | @ 60 CNAME api.corp.test. | api.corp.test. 60 A 192.0.2.3
			api.corp.test A 127.0.0.2 => REFUSED`},
	})
}

func TestMetadataInTemplates(t *testing.T) {
	var parts string
	for _, part := range strings.Fields("kind namespace service endpoint port-name protocol parse-error") {
		parts += "{{.Meta `kubernetes/" + part + "`}}/"
	}
	client := "{{.Meta `kubernetes/client-namespace`}}/{{ $.Meta `kubernetes/client-pod-name`}}/{{`kubernetes/client-label/app` | .Meta}}/{{.Meta `view/name`}}"
	run(t, []scenario{
		{"of the name", inView(".", "", "", withPods+says(`"`+parts+`"`)+"rewrite name old.a.svc.cluster.local new.b.svc.cluster.local"), nil, `
			WEB.a.svc.cluster.local TXT => NOERROR aa | @ 1 TXT "svc/a/web/////"
			set-0.set.a.svc.cluster.local TXT => NOERROR aa | @ 1 TXT "svc/a/set/set-0////"
			_http._tcp.web.a.svc.cluster.local TXT => NOERROR aa | @ 1 TXT "svc/a/web//http/tcp//"
			1-2-3-4.a.pod.cluster.local TXT => NOERROR aa | @ 1 TXT "pod/a/1-2-3-4/////"
			svc.cluster.local TXT => NOERROR aa | @ 1 TXT "///////"
			a.b.c.web.a.svc.cluster.local TXT => NOERROR aa | @ 1 TXT "//////invalid query name/"
			1.in-addr.arpa TXT => NOERROR aa | @ 1 TXT "//////invalid query name/"
			old.a.svc.cluster.local TXT => NOERROR aa | @ 1 TXT "svc/a/old/////"
			a.test TXT => NOERROR aa | @ 1 TXT "///////"`},
		{"of imports and zones", inView(".", "", "", "metadata\nkubernetes cluster.local set.local {\nmulticluster set.local\nzonal\n}\n"+
			says("{{.Meta `kubernetes/endpoint`}}/{{.Meta `kubernetes/cluster`}}/{{.Meta `kubernetes/zone`}}/{{.Meta `kubernetes/port-name`}}")), nil, `
			db-0.east.db.b.svc.set.local TXT => NOERROR aa | @ 1 TXT "db-0/east//"
			db-0.east.eu.db.b.svc.set.local TXT => NOERROR aa | @ 1 TXT "db-0/east.eu//"
			_sql._tcp.db.b.svc.set.local TXT => NOERROR aa | @ 1 TXT "///sql"
			db-0.east.db.b.svc.cluster.local TXT => NOERROR aa | @ 1 TXT "///db-0"
			eu.west-1.prefer._zone.db.b.svc.cluster.local TXT => NOERROR aa | @ 1 TXT "//eu.west-1/"`},
		{"of the client", inView(".", "all", "true", strings.Replace(withPods, "metadata", "metadata a.test", 1)+says(client)), labelled, `
			a.test TXT 127.0.0.7 => NOERROR aa | @ 1 TXT "b/web-1/web/all"
			a.test TXT 127.0.0.2 => NOERROR aa | @ 1 TXT "a/one//all"
			a.test TXT 127.0.0.3 => NOERROR aa | @ 1 TXT "///all"
			b.test TXT 127.0.0.7 => NOERROR aa | @ 1 TXT "///"`},
	})
}

func TestMetadataInTheLog(t *testing.T) {
	const format = `log . "{/view/name} {/kubernetes/client-pod-name} <{/kubernetes/client-label/blank}> {/kubernetes/service} {/forward/upstream} {/zone/wildcard} {/log/class} {/log/type}"`
	s := testserver.StartCorefile(t, inView(".", "v", "proto() == 'udp'", withPods+"cache\nforward . UPSTREAM\nfile DIR/zone z.test\n"+format),
		append([]string{"zone", "@ 60 SOA ns root 1 1 1 1 1\n*.w A 192.0.2.8\n"}, labelled...)...)
	for _, question := range []string{"web.a.svc.cluster.local AAAA 127.0.0.7", "www.example.test A 127.0.0.2", "www.example.test A 127.0.0.9", "a.b.w.z.test A 127.0.0.9", "no.z.test A"} {
		s.Ask(question)
	}
	checkLines(s,
		`\[INFO\] v web-1 <> web - - denial NODATA`,
		`\[INFO\] v one <-> - `+s.Upstream.Addr.String()+` - success NOERROR`,
		`\[INFO\] v - <-> - - - success NOERROR`,
		`\[INFO\] v - <-> - - \*\.w\.z\.test\. success NOERROR`,
		`\[INFO\] v - <-> - - - denial NXDOMAIN`)
	s.CheckMetric(0, "muster_identity_waits_total")
}

// counting has the upstream give each query an address of its own, and hold all replies until so many queries have come.
func counting(s *testserver.CorefileServer, together int32) {
	var asked atomic.Int32
	all := make(chan struct{})
	s.Upstream.Handle(func(q *testdns.Query) *dns.Msg {
		n := asked.Add(1)
		if n == together {
			close(all)
		}
		select {
		case <-all:
		case <-s.T.Context().Done():
		}
		return testdns.Address(fmt.Sprint("192.0.2.", n), 3600)(q)
	})
}

// dialFrom returns a UDP socket of a client, which the test's end closes.
func dialFrom(s *testserver.CorefileServer, addr string) *dns.Conn {
	s.T.Helper()
	_, client := testserver.Query(". A " + addr)
	conn, err := client.Dial(s.Addr)
	if err == nil {
		err = conn.SetDeadline(time.Now().Add(testmuster.Timeout))
	}
	if err != nil {
		s.T.Fatal(err)
	}
	s.T.Cleanup(func() { conn.Close() })
	return conn
}

// checkApart has clients ask at once, and then again. Each must have had a lookup of its own, and then a cache entry.
func checkApart(s *testserver.CorefileServer, clients ...string) {
	s.T.Helper()
	counting(s, int32(len(clients)))
	var conns []*dns.Conn
	for _, client := range clients {
		conn := dialFrom(s, client)
		sendOn(s, conn, "www.example.test A")
		conns = append(conns, conn)
	}
	var got []string
	for i, conn := range conns {
		reply, err := conn.ReadMsg()
		if err != nil || len(reply.Answer) != 1 {
			s.T.Fatalf("%s got %v, %v", clients[i], reply, err)
		}
		addr := reply.Answer[0].(*dns.A).A.String()
		if again := s.Ask("www.example.test A " + clients[i]); slices.Contains(got, addr) || !strings.HasSuffix(testserver.Summary(again), " A "+addr) {
			s.T.Errorf("%s got %s after %v, and then %s", clients[i], addr, got, testserver.Summary(again))
		}
		got = append(got, addr)
	}
}

// patient forwards with no second try, so that the upstream sees each lookup once.
const patient = "cache\nforward . UPSTREAM {\nmax_connect_attempts 1\nread_timeout 1m\n}\n"

func TestViewsShareNoAnswersAndHaveTheirOwnMetrics(t *testing.T) {
	const more = patient + "acl {\nblock type MX\n}\ntemplate IN TXT\n"
	s := testserver.StartCorefile(t, inView(".", "one", "client_ip() == '127.0.0.2'", more)+inView(".", "two", "client_ip() == '127.0.0.3'", more)+
		inView(".", "two", "false", more)+inView(".", "", "", more))
	checkApart(s, "127.0.0.2", "127.0.0.3", "127.0.0.4")
	s.Check("a.test MX 127.0.0.2 => REFUSED\na.test TXT 127.0.0.2 => NOERROR aa")
	for name, want := range map[string]float64{
		"coredns_dns_requests_total": 4, "coredns_dns_responses_total": 4, "coredns_cache_misses_total": 1, "coredns_cache_hits_total": 1, "coredns_cache_entries": 1,
		"coredns_acl_allowed_requests_total": 3, "coredns_acl_blocked_requests_total": 1, "coredns_template_matches_total": 1, "coredns_plugin_enabled": 6,
	} {
		s.CheckMetric(want, name, "one")
	}
	s.CheckMetric(2, "coredns_dns_requests_total", "two")
}

func TestExplainNamesTheView(t *testing.T) {
	s := testserver.StartCorefile(t, inView(".", "b", "metadata('kubernetes/client-namespace') == 'b'", withPods)+inView(".", "stubs", "proto() == 'udp'", withPods))
	e, err := s.Explain(t.Context(), "web.a.svc.cluster.local", "A", "a/one")
	want := []string{
		`the label kubernetes/client-namespace is "a"`,
		"the view b does not take the query: metadata('kubernetes/client-namespace') == 'b' is false",
		"web.a.svc.cluster.local. A: taken by the server block . with the view stubs",
	}
	if err != nil || len(e.Steps) < len(want) || !slices.Equal(e.Steps[:len(want)], want) {
		t.Errorf("got %+v, %v", e, err)
	}
}

func TestViewsLabelsAndOptionsAllocateNothing(t *testing.T) {
	s := testserver.StartCorefile(t,
		inView(".", "other", "incidr(client_ip(), '10.0.0.0/8') || metadata('kubernetes/client-namespace') in ['a', 'c'] || name() endsWith '.corp.test.'", withPods)+
			inView(".", "red", "type() in ['A', 'SRV'] && metadata('kubernetes/client-label/app') + metadata('kubernetes/client-pod-name') == 'webweb-1'\n"+
				"expr metadata('kubernetes/service') != 'db' && client_ip() + port() + server_ip() + server_port() + class() + proto() != '' && size() < bufsize()",
				withPods+"cache\nforward . UPSTREAM\nrewrite continue edns0 subnet set 24 56\nrewrite edns0 local set 65001 {kubernetes/client-namespace}"), labelled...)
	s.Upstream.Handle(testdns.Address("192.0.2.1", 3600))
	conn, buf := dialFrom(s, "127.0.0.7"), make([]byte, 4096)
	for _, question := range []string{"web.a.svc.cluster.local A", "_peer._tcp.set.a.svc.cluster.local SRV", "www.example.test A", "out.a.svc.cluster.local A"} {
		query, _ := testserver.Query(question)
		msg := testdns.Pack(query)
		if allocs := testmuster.Allocations(func() {
			if _, err := conn.Conn.Write(msg); err != nil {
				t.Fatal(err)
			}
			if _, err := conn.Conn.Read(buf); err != nil || buf[3]&0xf != dns.RcodeSuccess || buf[7] == 0 {
				t.Fatalf("%s: % x, %v", question, buf[:8], err)
			}
		}); allocs > 0 {
			t.Errorf("%s: %v allocations", question, allocs)
		}
	}
}
