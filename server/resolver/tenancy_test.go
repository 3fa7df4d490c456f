package resolver_test

import (
	"net"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testmuster"
	"musterdns.io/muster/internal/test/testserver"
	"musterdns.io/muster/server"
	"musterdns.io/muster/server/resolver"
	"musterdns.io/muster/zone"
)

const forever = time.Hour

func TestWhoSeesWhat(t *testing.T) {
	s := tenantStart(t, 0, tenantBlock(""), "--tenancy", "enforce")
	s.Check(`
		web.red.svc.Z A RED => NOERROR 10.96.1.1
		web.red-dev.svc.Z A RED => NOERROR 10.96.1.2
		logs.infra.svc.Z A RED => NOERROR 10.96.3.1
		wiki.blue-docs.svc.Z A RED => NOERROR 10.96.2.4
		api.blue-api.svc.Z A RED => NOERROR 10.96.2.2
		10.96.2.2 PTR RED => NOERROR api.blue-api.svc.Z
		blue-api.svc.Z A RED => NOERROR
		admin.blue-api.svc.Z A RED => NXDOMAIN
		db.blue.svc.Z A RED => NXDOMAIN
		db.blue.svc.Z AAAA RED => NXDOMAIN
		_sql._tcp.db.blue.svc.Z SRV RED => NXDOMAIN
		any.any.svc.Z SRV RED => NXDOMAIN
		blue.svc.Z A RED => NXDOMAIN
		blue.pod.Z A RED => NXDOMAIN
		127-0-1-2.blue.pod.Z A RED => NXDOMAIN
		10.96.2.1 PTR RED => NXDOMAIN
		peek.red.svc.Z A RED => NOERROR
		db.blue.svc.Z A BLUE => NOERROR 10.96.2.1
		127-0-1-2.blue.pod.Z A BLUE => NOERROR 127.0.1.2
		10.96.2.1 PTR BLUE => NOERROR db.blue.svc.Z
		web.red.svc.Z A BLUE => NXDOMAIN
		peek.red.svc.Z A INFRA => NOERROR db.blue.svc.Z 10.96.2.1
		peek.red.svc.Z A TRUSTED => NOERROR db.blue.svc.Z 10.96.2.1
		web.red.svc.Z A NODE => NXDOMAIN
		web.red.svc.Z A OUTSIDER => NXDOMAIN
		api.blue-api.svc.Z A OUTSIDER => NOERROR 10.96.2.2
		www.example.test A OUTSIDER => NOERROR 192.0.2.1`)
	s.CheckMetric(12, "muster_tenancy_hidden_total", "enforce")
	s.CheckMetric(0, "muster_identity_waits_total")
}

func TestLabelsTakeEffectAtOnce(t *testing.T) {
	s := tenantStart(t, 0, tenantBlock(""), "--tenancy", "enforce")
	s.Check("db.blue.svc.Z A RED => NXDOMAIN\nweb.red-dev.svc.Z A RED => NOERROR 10.96.1.2")
	s.zone().SetNamespace(zone.Namespace{Name: "red", Tenant: "blue"})
	s.Check("db.blue.svc.Z A RED => NOERROR 10.96.2.1\nweb.red-dev.svc.Z A RED => NXDOMAIN")
	s.zone().DeleteService("blue-api", "api")
	s.Check("blue-api.svc.Z A OUTSIDER => NXDOMAIN")

	// Until a Namespace has come, its labels may be anything.
	s.zone().DeleteNamespace("infra")
	s.Check("logs.infra.svc.Z A RED => NXDOMAIN\ndb.blue.svc.Z A INFRA => SERVFAIL")
}

func TestAnUnknownPodIsToldOfNoTenant(t *testing.T) {
	s := tenantStart(t, time.Millisecond, tenantBlock(""), "--tenancy", "enforce")
	for _, client := range []string{"NEW", "FINISHED", "TWINS"} {
		s.Check(strings.ReplaceAll(`
			web.red.svc.Z A WHO => SERVFAIL
			web.red.svc.Z AAAA WHO => SERVFAIL
			nope.red.svc.Z A WHO => SERVFAIL
			web.nowhere.svc.Z A WHO => SERVFAIL
			red.svc.Z A WHO => SERVFAIL
			10.96.1.1 PTR WHO => SERVFAIL
			10.96.9.9 PTR WHO => SERVFAIL
			192.0.2.77 PTR WHO => NXDOMAIN
			logs.infra.svc.Z A WHO => NOERROR 10.96.3.1
			nope.infra.svc.Z A WHO => NXDOMAIN
			api.blue-api.svc.Z A WHO => NOERROR 10.96.2.2
			10.96.3.1 PTR WHO => NOERROR logs.infra.svc.Z
			www.example.test A WHO => NOERROR 192.0.2.1`, "WHO", client))
	}
	s.CheckMetric(3*8, "muster_identity_waits_total", "timeout")
	s.CheckMetric(3*8, "muster_tenancy_unidentified_total", "enforce")
}

func TestAPodsFirstQueryWaitsForTheWatch(t *testing.T) {
	s := tenantStart(t, forever, tenantBlock("multisocket 1"), "--tenancy", "enforce")
	own, other := s.send("web.fresh.svc.Z A", "NEW"), s.send("db.blue.svc.Z A", "NEW")
	s.awaitParked(2)
	s.Check("web.red.svc.Z A RED => NOERROR 10.96.1.1\nlogs.infra.svc.Z A NEW => NOERROR 10.96.3.1")

	service, err := zone.NewService(zone.ServiceSpec{Namespace: "fresh", Name: "web", ExternalName: "web.red.svc.cluster.local"})
	s.must(err)
	s.zone().SetService(service)
	s.addPod("fresh", "first", "NEW")
	s.zone().SetNamespace(zone.Namespace{Name: "fresh", Tenant: "red"})
	if own, other := own(), other(); own != "NOERROR web.red.svc.cluster.local. 10.96.1.1" || other != "NXDOMAIN" {
		t.Errorf("got %s and %s", own, other)
	}
	s.CheckMetric(2, "muster_identity_waits_total", "identified")
}

func TestOneAddressCannotTakeEveryPlaceInTheWait(t *testing.T) {
	s := tenantStart(t, forever, tenantBlock(""), "--tenancy", "enforce")
	for range resolver.MaxPodWaitersOfAddr {
		s.send("web.red.svc.Z A", "FINISHED")
	}
	s.awaitParked(resolver.MaxPodWaitersOfAddr)
	s.Check("web.red.svc.Z A FINISHED => SERVFAIL")
	s.CheckMetric(1, "muster_identity_waits_total", "shed")

	reply := s.send("web.red.svc.Z A", "NEW")
	s.awaitParked(resolver.MaxPodWaitersOfAddr + 1)
	if s.addPod("red", "first", "NEW"); reply() != "NOERROR 10.96.1.1" {
		t.Error("another address could not wait")
	}
}

func TestASnapshotDeniesBrieflyAndDoesNotWait(t *testing.T) {
	s := tenantStart(t, forever, tenantBlock(""), "--tenancy", "enforce")
	s.zone().MarkRestored()
	s.CorefileServer.Check(tenantWords.Replace("web.red.svc.Z A NEW => NXDOMAIN aa | ns: cluster.local. 1 SOA"))
}

func TestAuditChangesNoAnswer(t *testing.T) {
	s := tenantStart(t, forever, tenantBlock(""), "--tenancy", "audit")
	s.Check(`
		db.blue.svc.Z A RED => NOERROR 10.96.2.1
		db.blue.svc.Z AAAA RED => NOERROR
		nope.blue.svc.Z A RED => NXDOMAIN
		web.red.svc.Z A RED => NOERROR 10.96.1.1
		10.96.2.1 PTR RED => NOERROR db.blue.svc.Z
		nope.red.svc.Z A NEW => NXDOMAIN`)
	s.CheckMetric(3, "muster_tenancy_hidden_total", "audit")
	s.CheckMetric(1, "muster_tenancy_unidentified_total", "audit")
	s.AwaitLog(`is no known Pod" client=127.0.1.9`)
	if n := strings.Count(s.Log.String(), `would hide a name from this client" client=127.0.1.1 namespace=red pod=app name=db.blue.svc.cluster.local.`); n != 1 {
		t.Errorf("the name is logged %d times:\n%s", n, s.Log.String())
	}
}

func TestRulesLeadToNoHiddenName(t *testing.T) {
	s := tenantStart(t, 0, tenantBlock(`
		rewrite name exact db.example.test db.blue.svc.cluster.local
		template IN A alias.test {
			answer "{{ .Name }} 5 IN CNAME db.blue.svc.cluster.local."
		}
		k8s_external out.test
		autopath @kubernetes`), "--tenancy", "enforce")
	s.Check(`
		db.example.test A BLUE => NOERROR 10.96.2.1
		db.example.test A RED => NXDOMAIN
		db.example.test A NEW => SERVFAIL
		alias.test A BLUE => NOERROR db.blue.svc.Z 10.96.2.1
		alias.test A RED => NOERROR db.blue.svc.Z
		alias.test A NEW => SERVFAIL
		db.blue.out.test A BLUE => NOERROR 198.51.100.1
		db.blue.out.test A RED => NXDOMAIN
		db.blue.out.test A NEW => SERVFAIL
		db.blue.infra.svc.Z A INFRA => NOERROR db.blue.svc.Z 10.96.2.1
		db.blue.red.svc.Z A RED => NXDOMAIN`)
}

func TestTenancyAndPoliciesAllocateNothing(t *testing.T) {
	s := tenantStart(t, 0, tenantBlock("cache"), "--tenancy", "enforce")
	s.setPolicy("red", `{"blocked":["ads.example.test"],"aliases":[{"name":"web.test","service":"web"}]}`)
	s.Await("web.test A RED => NOERROR web.red.svc.Z 10.96.1.1")
	conn, err := (&net.Dialer{LocalAddr: &net.UDPAddr{IP: net.IPv4(127, 0, 1, 1)}, Timeout: forever}).Dial("udp", s.Addr)
	s.must(err)
	defer conn.Close()
	s.must(conn.SetDeadline(time.Now().Add(time.Minute)))
	buf := make([]byte, 512)
	for _, question := range []string{
		"web.red-dev.svc.Z A", "db.blue.svc.Z A", "example.com.svc.Z A", "10.96.2.1 PTR", "10.96.1.1 PTR", "127-0-1-2.blue.pod.Z A",
		"ads.example.test A", "web.test A", "www.example.test A",
	} {
		msg, err := cases.Query(tenantWords.Replace(question)).Pack()
		s.must(err)
		if allocs := testmuster.Allocations(func() {
			_, err := conn.Write(msg)
			if err == nil {
				_, err = conn.Read(buf)
			}
			if err != nil {
				t.Fatal(err)
			}
		}); allocs > 0 {
			t.Errorf("%s: %v allocations", question, allocs)
		}
	}
}

func TestTheManualsExample(t *testing.T) {
	manual, err := os.ReadFile("../../docs/guides/tenancy.md")
	if err != nil {
		t.Fatal(err)
	}
	cluster, err := os.ReadFile("../../examples/tenants.yaml")
	s := tenantServer{testserver.NewCorefileServer(t, server.Options{}, "cluster.yaml", string(cluster))}
	s.must(err)
	s.Flags = []string{"--tenancy", "enforce", "--pod-cidr", "127.0.1.0/24"}
	s.Use(tenantBlock(""))
	rows := regexp.MustCompile("(?m)^\\| `(127[.0-9]+)`.* \\| `(.*)` \\| (.*) \\|$").FindAllStringSubmatch(string(manual), -1)
	if len(rows) == 0 {
		t.Fatal("the manual has no table of replies")
	}
	for _, row := range rows {
		s.Check(row[2] + " " + row[1] + " => " + row[3])
	}
}

func TestAClaimRevealsNoHiddenPod(t *testing.T) {
	s := tenantStart(t, 0, tenantBlock(""), "--tenancy", "enforce", "--ptr-allow", "203.0.113.0/24")
	const accepted = "203.0.113.9 PTR RED => NOERROR bank.trap.red.svc.Z"
	s.Check(accepted)
	s.addPod("blue", "owner", "203.0.113.9")
	s.Check(accepted + "\n203.0.113.9 PTR INFRA => NXDOMAIN")
	s.addPod("red-dev", "owner", "203.0.113.9")
	s.Check("203.0.113.9 PTR RED => NXDOMAIN")
}
