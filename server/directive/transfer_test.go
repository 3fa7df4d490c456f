package directive_test

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testcluster/child"
	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testmuster"
	"musterdns.io/muster/internal/test/testserver"
	"musterdns.io/muster/server"
	"musterdns.io/muster/zone"
)

const transferToAll = "transfer {\nto *\n}\n"

func axfr(name string) *dns.Msg { return new(dns.Msg).SetAxfr(dns.Fqdn(name)) }

// transferred returns the records between the SOAs, sorted and without TTLs, or else the error.
func transferred(t *testing.T, s *testserver.CorefileServer, from, name string) string {
	t.Helper()
	records, err := testdns.Transfer(s.Addr, from, axfr(name))
	if err != nil {
		return err.Error()
	}
	if first, last := records[0], records[len(records)-1]; first.String() != last.String() || first.Header().Name != dns.Fqdn(name) {
		t.Errorf("%s begins with %s, and ends with %s", name, first, last)
	}
	var lines []string
	for _, rr := range records[1 : len(records)-1] {
		lines = append(lines, cmp.Or(strings.TrimSuffix(rr.Header().Name, "."+dns.Fqdn(name)), "@")+" "+cases.Data([]dns.RR{rr})[0])
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

func checkTransfer(t *testing.T, s *testserver.CorefileServer, from, name, want string) {
	t.Helper()
	if got, want := transferred(t, s, from, name), strings.ReplaceAll(strings.TrimSpace(want), "\t", ""); got != want {
		t.Errorf("%s gives %s\n%s\nwant\n%s", name, from, got, want)
	}
}

func onlyZone(s *testserver.CorefileServer) *zone.Zone { return s.Pipeline().Authorities[0].Zone }

func addService(t *testing.T, z *zone.Zone, name, addr string) {
	t.Helper()
	service, err := zone.NewService(zone.ServiceSpec{Namespace: "a", Name: name, ClusterIPs: []netip.Addr{netip.MustParseAddr(addr)}})
	if err != nil {
		t.Fatal(err)
	}
	z.SetService(service)
}

// tenants has a forged claim too: red's hand-made slice names the address of blue's endpoint.
const tenants = `{apiVersion: v1, kind: List, items: [
 {apiVersion: v1, kind: Namespace, metadata: {name: red, labels: {musterdns.io/tenant: red}}},
 {apiVersion: v1, kind: Namespace, metadata: {name: blue, labels: {musterdns.io/tenant: blue}}},
 {apiVersion: v1, kind: Service, metadata: {name: web, namespace: red}, spec: {clusterIP: 10.96.1.1, externalIPs: [198.51.100.1], ports: [{name: http, port: 80}]}},
 {apiVersion: v1, kind: Service, metadata: {name: out, namespace: red}, spec: {type: ExternalName, externalName: www.example.test}},
 {apiVersion: v1, kind: Service, metadata: {name: forged, namespace: red}, spec: {clusterIP: None}},
 {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: forged, namespace: red, labels: {kubernetes.io/service-name: forged}},
  addressType: IPv4, endpoints: [{addresses: [10.1.0.1]}]},
 {apiVersion: v1, kind: Service, metadata: {name: set, namespace: blue}, spec: {clusterIP: None, selector: {app: set}, ports: [{name: peer, port: 7000}]}},
 {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, ports: [{name: peer, port: 7000}], endpoints: [{addresses: [10.1.0.1], hostname: set-0}],
  metadata: {name: set, namespace: blue, labels: {kubernetes.io/service-name: set, endpointslice.kubernetes.io/managed-by: endpointslice-controller.k8s.io}}},
 {apiVersion: v1, kind: Pod, metadata: {name: one, namespace: red}, status: {podIP: 127.0.0.2}},
 {apiVersion: v1, kind: Pod, metadata: {name: one, namespace: blue}, status: {podIP: 127.0.0.3}}
]}`

func TestATransferHasWhatTheClientsQueriesWouldGet(t *testing.T) {
	t.Parallel()
	s := testserver.NewCorefileServer(t, server.Options{}, "cluster.yaml", tenants)
	s.Flags = []string{"--tenancy", "enforce", "--trusted-cidr", "127.0.0.1", "--pod-cidr", "127.0.0.0/29"}
	s.Use(".:0 {\nbind 127.0.0.1\nkubernetes cluster.local in-addr.arpa\nk8s_external ext.test\n" + transferToAll + "}")

	onlyZone(s).DeleteService("default", "kubernetes")
	const fixed = "cluster.local. NS ns.dns.cluster.local.\ndns-version TXT \"1.1.0\"\n"
	checkTransfer(t, s, "127.0.0.3", "cluster.local", "_peer._tcp.set.blue.svc SRV 7000 set-0.set.blue.svc.cluster.local.\n"+fixed+
		`set-0.set.blue.svc A 10.1.0.1
		set.blue.svc A 10.1.0.1
		set.blue.svc SRV 7000 set-0.set.blue.svc.cluster.local.`)
	checkTransfer(t, s, "127.0.0.2", "cluster.local", "10-1-0-1.forged.red.svc A 10.1.0.1\n_http._tcp.web.red.svc SRV 80 web.red.svc.cluster.local.\n"+fixed+
		`forged.red.svc A 10.1.0.1
		out.red.svc CNAME www.example.test.
		web.red.svc A 10.96.1.1
		web.red.svc SRV 80 web.red.svc.cluster.local.`)
	checkTransfer(t, s, "127.0.0.9", "cluster.local", fixed)
	checkTransfer(t, s, "127.0.0.4", "cluster.local", "SERVFAIL") // it may be any tenant's Pod

	const reverseNS = "in-addr.arpa. NS ns.dns.cluster.local."
	checkTransfer(t, s, "127.0.0.1", "in-addr.arpa", "1.0.1.10 PTR set-0.set.blue.svc.cluster.local.\n1.1.96.10 PTR web.red.svc.cluster.local.\n"+reverseNS)
	checkTransfer(t, s, "127.0.0.2", "in-addr.arpa", "1.1.96.10 PTR web.red.svc.cluster.local.\n"+reverseNS)
	checkTransfer(t, s, "127.0.0.1", "96.10.in-addr.arpa", "1.1 PTR web.red.svc.cluster.local.\n96.10."+reverseNS)

	checkTransfer(t, s, "127.0.0.3", "ext.test", "ext.test. NS ns1.dns.ext.test.")
	checkTransfer(t, s, "127.0.0.2", "ext.test", `
		_http._tcp.web.red SRV 80 web.red.ext.test.
		ext.test. NS ns1.dns.ext.test.
		web.red A 198.51.100.1
		web.red SRV 80 web.red.ext.test.`)
}

func zoneFile(serial int, records string) string {
	return fmt.Sprintf("$TTL 60\n@ SOA ns admin %d 7200 1800 86400 60\n@ NS ns\nns A 192.0.2.53\n%s\n", serial, records)
}

func TestWhoGetsATransfer(t *testing.T) {
	t.Parallel()
	s := testserver.StartCorefile(t, testserver.Block(`
		file DIR/zone.db zone.test
		file DIR/absent.db absent.test
		acl zone.test {
			block type AXFR net 127.0.0.8
		}
		transfer test {
			to *
		}
		transfer cluster.local {
			to 127.0.0.2:5353
		}`), "zone.db", zoneFile(7, "www CNAME ns\nwww TXT hidden\nns.example.test. A 192.0.2.1\n*.wild TXT any"))
	checkTransfer(t, s, "127.0.0.1", "zone.test", "*.wild TXT \"any\"\nns A 192.0.2.53\nwww CNAME ns.zone.test.\nzone.test. NS ns.zone.test.")
	checkTransfer(t, s, "127.0.0.8", "zone.test", "REFUSED")
	checkTransfer(t, s, "127.0.0.1", "absent.test", "SERVFAIL")
	checkTransfer(t, s, "127.0.0.1", "cluster.local", "REFUSED")
	for _, name := range []string{"svc.cluster.local", "www.zone.test", "example.test", "example.org"} {
		checkTransfer(t, s, "127.0.0.2", name, "REFUSED")
	}
	s.Check("zone.test AXFR => REFUSED\nzone.test IXFR => REFUSED\nzone.test IXFR tcp => SERVFAIL")
	if n := s.Upstream.Count(); n > 0 {
		t.Errorf("%d queries were forwarded", n)
	}
	for serial, want := range map[uint32]int{6: 6, 7: 1, 8: 6} {
		if records, err := testdns.Transfer(s.Addr, "127.0.0.1", new(dns.Msg).SetIxfr("zone.test.", serial, "ns.", "admin.")); len(records) != want {
			t.Errorf("IXFR from %d gives %v, %v", serial, records, err)
		}
	}
	for result, want := range map[string]float64{"complete": 3, "current": 1, "refused": 7, "failed": 2} {
		s.CheckMetric(want, "muster_transfers_total", result)
	}

	// A secondary would deny the names that these lack.
	onlyZone(s).SetDropped([]zone.Dropped{{Namespace: "b"}})
	checkTransfer(t, s, "127.0.0.2", "cluster.local", "SERVFAIL")
	onlyZone(s).SetDropped(nil)
	onlyZone(s).MarkRestored()
	checkTransfer(t, s, "127.0.0.2", "cluster.local", "SERVFAIL")
}

func TestEachChangeAfterATransferRaisesTheSerial(t *testing.T) {
	t.Parallel()
	s := testserver.StartCorefile(t, testserver.Block(transferToAll))
	for i := range 2 {
		addService(t, onlyZone(s), fmt.Sprint("before-", i), "10.96.9.1")
		records, err := testdns.Transfer(s.Addr, "127.0.0.1", axfr("cluster.local"))
		if err != nil {
			t.Fatal(err)
		}
		addService(t, onlyZone(s), fmt.Sprint("after-", i), "10.96.9.2")
		if had, now := records[0].(*dns.SOA).Serial, s.Ask("cluster.local SOA").Answer[0].(*dns.SOA).Serial; now <= had {
			t.Errorf("the serial went from %d to %d", had, now)
		}
	}
}

func TestStalledTransfersAreBoundedAndHoldUpNothing(t *testing.T) {
	t.Parallel()
	corefile := func(timeout string) string {
		return testserver.Block("file DIR/zone.db zone.test\n" + transferToAll + "timeouts {\nwrite " + timeout + "\n}")
	}
	s := testserver.StartCorefile(t, corefile("1h"), "zone.db", zoneFile(1, "$GENERATE 1-8000 r$ TXT "+strings.Repeat("x", 200)))
	stall := func(from string) *dns.Conn {
		conn, err := (&dns.Client{Net: "tcp", Dialer: &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}}).Dial(s.Addr)
		if err == nil {
			t.Cleanup(func() { conn.Close() })
			err = cmp.Or(conn.Conn.(*net.TCPConn).SetReadBuffer(32<<10), conn.WriteMsg(axfr("zone.test")))
		}
		if err != nil {
			t.Fatal(err)
		}
		if m, err := conn.ReadMsg(); err != nil || m.Rcode != dns.RcodeSuccess {
			t.Fatalf("the first message is %v, %v", m, err)
		}
		return conn
	}
	var stalled []*dns.Conn
	for _, from := range []string{"127.0.0.2", "127.0.0.3"} {
		for range 8 {
			stalled = append(stalled, stall(from))
		}
		checkTransfer(t, s, from, "zone.test", "REFUSED")
	}
	s.Use(corefile("2h")) // the bound outlasts a reload
	checkTransfer(t, s, "127.0.0.4", "zone.test", "REFUSED")
	s.CheckMetric(3, "muster_transfers_total", "busy")
	addService(t, onlyZone(s), "new", "10.96.9.1")
	s.Check("new.a.svc.cluster.local A tcp => NOERROR aa | @ 5 A 10.96.9.1")

	awaitFailed := func(want float64) {
		testmuster.Eventually(t, func() error {
			if got := s.Metric("muster_transfers_total", "failed"); got < want {
				return fmt.Errorf("%v transfers have failed, want %v", got, want)
			}
			return nil
		})
	}
	for _, conn := range stalled {
		conn.Close()
	}
	awaitFailed(16)
	s.Use(corefile("1s"))
	stall("127.0.0.2")
	awaitFailed(17)
	s.Use(corefile("1h"))
	if records, err := testdns.Transfer(s.Addr, "127.0.0.2", axfr("zone.test")); len(records) != 8004 {
		t.Errorf("the zone has %d records, %v", len(records), err)
	}
	stall("127.0.0.2") // it must not keep the server from closing
	s.Close()
}

// Knot is told of the file by NOTIFY alone. Of the cluster it learns by asking for the serial.
const knotSecondary = `
server:
  listen: 127.0.0.1@%[1]d
  rundir: %[2]q
  udp-workers: 1
  tcp-workers: 1
  background-workers: 2
log:
  - target: stderr
    any: info
database:
  storage: %[2]q
remote:
  - id: muster
    address: 127.0.0.1@%[3]d
acl:
  - id: notify
    address: 127.0.0.7
    action: notify
template:
  - id: default
    storage: %[2]q
    master: muster
    acl: notify
    zonefile-sync: -1
    journal-content: none
zone:
  - domain: zone.test
  - domain: in-addr.arpa
  - domain: cluster.local
    refresh-max-interval: 2
`

func TestKnotFollowsAsASecondary(t *testing.T) {
	t.Parallel()
	port, err := child.FreePort()
	if err != nil {
		t.Fatal(err)
	}
	s := testserver.StartCorefile(t, fmt.Sprintf(`.:0 {
		bind 127.0.0.1
		kubernetes cluster.local in-addr.arpa
		file DIR/zone.db zone.test {
			reload 10ms
		}
		transfer {
			to 127.0.0.1:%d
			source 127.0.0.7
		}
	}`, port), "zone.db", zoneFile(1, "www A 192.0.2.1"))
	s.Write("knot.conf", fmt.Sprintf(knotSecondary, port, s.Dir, s.Addrs()[0].Port()))
	program, _ := exec.LookPath("knotd")
	knot, err := child.Start("knotd", exec.Command(cmp.Or(program, "/usr/sbin/knotd"), "-c", filepath.Join(s.Dir, "knot.conf")), filepath.Join(s.Dir, "knot.log"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(knot.Kill)
	await := func(lines string) {
		t.Helper()
		testmuster.Eventually(t, func() error { return cmp.Or(knot.Err(), cases.Verify(fmt.Sprint("127.0.0.1:", port), lines)) })
	}
	await(`www.zone.test A => NOERROR | A 192.0.2.1
		10.96.1.1 PTR => NOERROR | PTR web.a.svc.cluster.local.
		ns.dns.cluster.local A => NOERROR | A 10.96.0.10
		_peer._tcp.set.a.svc.cluster.local SRV => NOERROR | SRV 7000 set-0.set.a.svc.cluster.local.
		to-db.a.svc.cluster.local A => NOERROR | A 10.96.1.2 | CNAME db.b.svc.cluster.local.`)

	s.Write("zone.db", zoneFile(2, "www A 192.0.2.2"))
	addService(t, onlyZone(s), "new", "10.96.9.1")
	onlyZone(s).DeleteService("a", "web")
	await(`www.zone.test A => NOERROR | A 192.0.2.2
		new.a.svc.cluster.local A => NOERROR | A 10.96.9.1
		web.a.svc.cluster.local A => NXDOMAIN`)
}
