package directive_test

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	dnstap "github.com/dnstap/golang-dnstap"
	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/forward"
	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testcluster/child"
	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testmuster"
	"musterdns.io/muster/internal/test/testserver"
	"musterdns.io/muster/internal/test/testtap"
	"musterdns.io/muster/server"
)

const (
	askWeb      = "web.a.svc.cluster.local A => NOERROR aa | @ 5 A 10.96.1.1"
	answeredWeb = "CLIENT_RESPONSE web.a.svc.cluster.local. A"
)

func listen(t *testing.T, network, addr string) net.Listener {
	t.Helper()
	listener, err := net.Listen(network, addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

// collect returns a collector, and its socket as a Corefile has it.
func collect(t *testing.T) (*testtap.Collector, string) {
	c, listener := testtap.New(t), listen(t, "tcp", "127.0.0.1:0")
	c.Accept(listener)
	return c, "tcp://" + listener.Addr().String()
}

// socketPath is short, since that of a socket may have only about a hundred bytes.
func socketPath(t *testing.T) string {
	dir, err := os.MkdirTemp("", "dnstap")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return filepath.Join(dir, "socket")
}

func checkEvents(t *testing.T, events []*dnstap.Dnstap, want ...string) {
	t.Helper()
	var got []string
	for _, e := range events {
		got = append(got, testtap.Summary(e))
	}
	if got, want := strings.Join(got, "\n"), strings.Join(want, "\n"); got != want {
		t.Fatalf("the events are\n%s\nwant\n%s", got, want)
	}
}

func TestDnstapTransferAndUntranslatedQueriesAllocateNothing(t *testing.T) {
	// The events stay in the queue, since a collector would allocate.
	s := testserver.StartCorefile(t, testserver.Block(dns64ForAll+transferToAll+"hosts /dev/null {\n2001:db8::1 v6.test\nfallthrough\n}\ndnstap "+socketPath(t)+" full"))
	conn, buf := s.Dial(), make([]byte, 4096)
	for _, question := range []string{"web.a.svc.cluster.local A", "v6.test AAAA", "nope.a.svc.cluster.local AAAA"} {
		query, _ := testserver.Query(question)
		msg := testdns.Pack(query)
		if allocs := testmuster.Allocations(func() {
			if _, err := conn.Write(msg); err != nil {
				t.Fatal(err)
			}
			if _, err := conn.Read(buf); err != nil || buf[3]&0xf == dns.RcodeServerFailure {
				t.Fatalf("%s: % x, %v", question, buf[:4], err)
			}
		}); allocs > 0 {
			t.Errorf("%s: %v allocations", question, allocs)
		}
	}
}

func TestDnstapEvents(t *testing.T) {
	t.Parallel()
	full, fullSocket := collect(t)
	brief, briefSocket := collect(t)
	s := testserver.NewCorefileServer(t, server.Options{})
	s.Flags = []string{"--failover=false"} // on a busy machine a second try would add events
	s.Use(testserver.Block("metadata\ncache\ndnstap " + briefSocket + "\ndnstap " + fullSocket + ` full 2 3 {
		identity east
		version v1
		extra "{/kubernetes/client-namespace} {type} {rcode} {/forward/upstream}!"
	}`))
	if _, err := s.Explain(t.Context(), "web.a.svc.cluster.local", "A", "a/one"); err != nil {
		t.Fatal(err)
	}
	start, upstream := time.Now(), s.Upstream.Addr
	reply := s.Ask("wWw.example.test A 127.0.0.2")
	events := full.Await("CLIENT_RESPONSE")
	extra := " UDP a A - " + upstream.String() + "!"
	checkEvents(t, events, "CLIENT_QUERY wWw.example.test. A UDP a A - -!",
		"FORWARDER_QUERY www.example.test. A"+extra, "FORWARDER_RESPONSE www.example.test. A"+extra, "CLIENT_RESPONSE wWw.example.test. A"+extra)
	if got := testtap.Message(events[3]); got.String() != reply.String() {
		t.Errorf("the event has\n%v\nand the client got\n%v", got, reply)
	}
	endpoint := func(addr []byte, port uint32) netip.AddrPort {
		ip, _ := netip.AddrFromSlice(addr)
		return netip.AddrPortFrom(ip, uint16(port))
	}
	for i, e := range events {
		m, isResponse := e.GetMessage(), i >= 2
		from, to := endpoint(m.GetQueryAddress(), m.GetQueryPort()), endpoint(m.GetResponseAddress(), m.GetResponsePort())
		ends := from.Addr().String() == "127.0.0.2" && from.Port() != 0 && !to.IsValid()
		if i == 1 || i == 2 {
			ends = from == s.Upstream.Queries()[0].From && to == upstream
		}
		asked, answered := time.Unix(int64(m.GetQueryTimeSec()), int64(m.GetQueryTimeNsec())), time.Unix(int64(m.GetResponseTimeSec()), int64(m.GetResponseTimeNsec()))
		if !ends || asked.Before(start) || asked.After(time.Now()) || answered.After(asked) != isResponse ||
			string(e.GetIdentity()) != "east" || string(e.GetVersion()) != "v1" || m.GetSocketFamily() != dnstap.SocketFamily_INET {
			t.Errorf("an event is %v", e)
		}
	}

	s.Ask("www.example.test A tcp")
	checkEvents(t, full.Await("CLIENT_RESPONSE"), "CLIENT_QUERY www.example.test. A TCP - A - -!", "CLIENT_RESPONSE www.example.test. A TCP - A - -!")
	s.Ask("big.example.test A")
	checkEvents(t, brief.Await("FORWARDER_RESPONSE TCP"), "CLIENT_QUERY UDP", "FORWARDER_QUERY UDP", "FORWARDER_RESPONSE UDP", "CLIENT_RESPONSE UDP",
		"CLIENT_QUERY TCP", "CLIENT_RESPONSE TCP", "CLIENT_QUERY UDP", "FORWARDER_QUERY UDP", "FORWARDER_RESPONSE UDP", "FORWARDER_QUERY TCP", "FORWARDER_RESPONSE TCP")
	if e := brief.Await("CLIENT_RESPONSE")[0]; string(e.GetVersion()) != "Muster-1.2.3" || len(e.GetIdentity()) == 0 {
		t.Errorf("by default an event is %v", e)
	}
}

func TestDnstapSeesLookupsOverHTTPS(t *testing.T) {
	t.Parallel()
	c, socket := collect(t)
	u := testdns.Start(t, testdns.Address("192.0.2.1", 60))
	s := testserver.StartCorefile(t, fmt.Sprintf(".:0 {\nbind 127.0.0.1\ndnstap %s full\nforward . https://%s {\ntls %s\ndoh_method GET\n}\n}", socket, u.ServeHTTPS(t, true, nil), u.CAFile))
	s.Check("www.example.test A => NOERROR | @ 60 A 192.0.2.1")
	c.Await("FORWARDER_QUERY www.example.test. A TCP")
	c.Await("FORWARDER_RESPONSE www.example.test. A TCP")
}

// The collector is the command of that name. It starts late, and is then replaced.
func TestDnstapToARealCollector(t *testing.T) {
	t.Parallel()
	path := socketPath(t)
	s := testserver.StartCorefile(t, testserver.Block("dnstap "+path+" full"))
	s.AwaitLog("dnstap has no connection to its collector")
	for _, name := range []string{"www.example.test", "new.example.test"} {
		s.Ask(name + " A")
		out := filepath.Join(s.Dir, name)
		collector, err := child.Start("dnstap", exec.Command("dnstap", "-q", "-u", path), out)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(collector.Kill)
		want := regexp.MustCompile(strings.ReplaceAll(`(?s) CQ @ FQ @ FR @ CR @`, "@", `127.0.0.1 UDP \d+b "`+name+`." IN A\n.*`))
		testmuster.Eventually(t, func() error {
			if text, _ := os.ReadFile(out); !want.Match(text) {
				return fmt.Errorf("the collector has printed:\n%s", text)
			}
			return nil
		})
		collector.Kill()
		// An event that is written before the server has seen the end would be lost.
		awaitCollectors(s, 0)
	}
	s.CheckMetric(0, "muster_dnstap_dropped_events_total")
}

func TestDnstapKeepsItsConnectionAcrossAReloadAndFlushesAtTheEnd(t *testing.T) {
	t.Parallel()
	c, socket := collect(t)
	s := testserver.StartCorefile(t, testserver.Block("dnstap "+socket))
	s.Check(askWeb)
	c.Await("CLIENT_RESPONSE UDP")
	s.Use(testserver.Block("dnstap " + socket + " full"))
	s.Check(askWeb)
	s.Use(testserver.Block(""))
	c.Await(answeredWeb)
	if c.Streams() != 1 || s.Metric("muster_dnstap_sent_events_total") != 4 || s.Metric("muster_dnstap_collectors") != 0 {
		t.Errorf("%v events went over %d connections", s.Metric("muster_dnstap_sent_events_total"), c.Streams())
	}
}

func TestDnstapDropsWhatDoesNotFitAndHoldsUpNoQuery(t *testing.T) {
	t.Parallel()
	askMany := func(s *testserver.CorefileServer, n int) {
		query := testdns.Pack(cases.Query("web.a.svc.cluster.local A"))
		for range n {
			if reply, _ := s.Query(t.Context(), query, netip.MustParseAddrPort("127.0.0.1:1")); reply == nil {
				t.Fatal("a query got no reply")
			}
		}
	}
	s := testserver.StartCorefile(t, testserver.Block("dnstap "+socketPath(t)))
	askMany(s, 5100)
	s.CheckMetric(200, "muster_dnstap_dropped_events_total")

	// This collector does the handshake, and reads nothing. An event has 9 kB, so fewer than 500 fit in the queue.
	path := socketPath(t)
	listener := listen(t, "unix", path)
	s = testserver.StartCorefile(t, testserver.Block("dnstap "+path+" {\nidentity "+strings.Repeat("x", 9000)+"\n}"))
	conn, err := listener.Accept()
	if err == nil {
		defer conn.Close()
		_, err = dnstap.NewReader(conn, &dnstap.ReaderOptions{Bidirectional: true})
	}
	if err != nil {
		t.Fatal(err)
	}
	askMany(s, 1000)
	if n := s.Metric("muster_dnstap_dropped_events_total"); n < 1400 {
		t.Errorf("only %v of 2000 events were dropped", n)
	}
	s.Use(testserver.Block(""))
	s.CheckMetric(2000-s.Metric("muster_dnstap_sent_events_total"), "muster_dnstap_dropped_events_total")
}

func TestDnstapOverTLS(t *testing.T) {
	t.Parallel()
	u := testdns.Start(t, testdns.Silent) // for its certificate
	conf, _, err := forward.LoadTLS(config.UpstreamTLS{CAFile: u.CAFile, CertFile: u.CAFile, KeyFile: u.KeyFile})
	if err != nil {
		t.Fatal(err)
	}
	c, listener := testtap.New(t), listen(t, "tcp", "127.0.0.1:0")
	c.Accept(tls.NewListener(listener, conf))
	line := "dnstap tls://" + listener.Addr().String() + " full"
	s := testserver.StartCorefile(t, testserver.Block(line))
	s.AwaitLog("certificate signed by unknown authority")
	s.Use(testserver.Block(line + " {\nskipverify\n}"))
	s.Check(askWeb)
	c.Await(answeredWeb)

	s.Use(testserver.Block(fmt.Sprintf("dnstap listen tls://127.0.0.1:0 full {\ntls %s %s %[1]s\n}", u.CAFile, u.KeyFile)))
	s.AwaitLog("dnstap listens")
	addr := regexp.MustCompile(`dnstap listens.* addr=(\S+)`).FindStringSubmatch(s.Log.String())[1]
	connect := func(conf *tls.Config) *testtap.Collector {
		conn, err := tls.Dial("tcp", addr, conf)
		if err != nil {
			t.Fatal(err)
		}
		c := testtap.New(t)
		c.Read(conn)
		return c
	}
	anonymous := connect(&tls.Config{RootCAs: conf.RootCAs})
	s.AwaitLog("client didn't provide a certificate")
	known := connect(conf)
	awaitCollectors(s, 1)
	s.Check(askWeb)
	known.Await(answeredWeb)
	if anonymous.Streams() > 0 {
		t.Error("a collector without a certificate was accepted")
	}
}

func awaitCollectors(s *testserver.CorefileServer, want float64) {
	s.T.Helper()
	testmuster.Eventually(s.T, func() error {
		if n := s.Metric("muster_dnstap_collectors"); n != want {
			return fmt.Errorf("there are %v collectors, want %v", n, want)
		}
		return nil
	})
}

func TestDnstapListensWhereAKilledServerDid(t *testing.T) {
	t.Parallel()
	path := socketPath(t)
	stale := listen(t, "unix", path).(*net.UnixListener)
	stale.SetUnlinkOnClose(false)
	stale.Close()
	s := testserver.StartCorefile(t, testserver.Block("dnstap listen unix://"+path+" full"))
	s.AwaitLog("dnstap listens")
	s.Ask("db.b.svc.cluster.local A") // nobody is there to see it
	collectors := []*testtap.Collector{testtap.New(t), testtap.New(t)}
	for _, c := range collectors {
		conn, err := net.Dial("unix", path)
		if err != nil {
			t.Fatal(err)
		}
		c.Read(conn)
	}
	awaitCollectors(s, 2)
	s.Check(askWeb)
	for _, c := range collectors {
		checkEvents(t, c.Await(answeredWeb), "CLIENT_QUERY web.a.svc.cluster.local. A UDP", answeredWeb+" UDP")
	}
	collectors[0].Hangup()
	awaitCollectors(s, 1)
	s.Check(askWeb)
	if m := testtap.Message(collectors[1].Await(answeredWeb)[1]); m.Rcode != dns.RcodeSuccess || len(m.Answer) != 1 {
		t.Errorf("the reply is %v", m)
	}
}
