package resolver_test

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testserver"
	"musterdns.io/muster/server"
	"musterdns.io/muster/zone"
)

// setPolicy sets a namespace's policy, or with no namespace the cluster's.
func (s tenantServer) setPolicy(namespace, spec string) {
	s.zone().SetPolicy(zone.Policy{Namespace: namespace, Name: "default", Spec: spec})
}

// allowLoopback lets namespaces forward to some upstreams.
func (s tenantServer) allowLoopback(upstreams ...*testdns.Upstream) {
	ports := ""
	for _, u := range upstreams {
		ports += fmt.Sprint(",", u.Addr.Port())
	}
	s.zone().SetPolicy(zone.Policy{Name: "servers", Spec: `{"allowedServers":[{"cidr":"127.0.0.0/8","ports":[` + ports[1:] + `]}]}`})
}

func TestPoliciesApplyAtEveryStep(t *testing.T) {
	for name, rules := range map[string]string{"without rules": "", "with rules": "any"} {
		t.Run(name, func(t *testing.T) {
			s := tenantStart(t, 0, tenantBlock(rules), "--tenancy", "enforce")
			service, err := zone.NewService(zone.ServiceSpec{Namespace: "infra", Name: "out", ExternalName: "www.example.test"})
			s.must(err)
			s.zone().SetService(service)
			s.setPolicy("", `{"blocked":["new.example.test"],"records":[{"name":"all.test","type":"A","values":["192.0.2.9"]}]}`)
			s.setPolicy("blue", `{"records":"broken"}`)
			s.setPolicy("red", `{"blocked":["www.example.test"],
				"records":[{"name":"all.test","type":"A","values":["192.0.2.8"]},{"name":"new.example.test","type":"A","values":["192.0.2.8"]}],
				"aliases":[{"name":"web.test","service":"web"},{"name":"db.test","service":"db","serviceNamespace":"blue"}]}`)
			s.Await("web.test A RED => NOERROR web.red.svc.Z 10.96.1.1")
			s.Check(`
				db.test A RED => NXDOMAIN db.blue.svc.Z
				web.test A BLUE => NXDOMAIN
				all.test A RED => NOERROR 192.0.2.8
				all.test A BLUE => NOERROR 192.0.2.9
				all.test A OUTSIDER => NOERROR 192.0.2.9
				all.test A RED CH => REFUSED
				new.example.test A RED => NXDOMAIN
				out.infra.svc.Z A BLUE => NOERROR www.example.test. 192.0.2.1
				out.infra.svc.Z A RED => NXDOMAIN www.example.test.`)
			s.AwaitLog("object=blue/default")

			s.Use(tenantBlock(rules + "\nloadbalance"))
			s.Check("www.example.test A RED => NXDOMAIN")
			s.zone().DeletePolicy("red", "default")
			s.Await("www.example.test A RED => NOERROR 192.0.2.1")
		})
	}
}

func TestPoliciesAmongACorefilesRules(t *testing.T) {
	own := testdns.Start(t, testdns.Address("192.0.2.50", 60))
	s := tenantStart(t, 0, tenantBlock(`
		rewrite name exact old.test www.example.test
		rewrite name exact banned.test new.example.test
		hosts {
			192.0.2.7 host.test mine.test
			fallthrough
		}
		acl mine.test {
			block net 127.0.1.2
		}
		autopath @kubernetes`)+"corp.test:0 {\nbind 127.0.0.1\nforward . UPSTREAM\n}\n")
	s.allowLoopback(own)
	s.setPolicy("", `{"records":[{"name":"mine.test","type":"A","values":["192.0.2.8"]}]}`)
	s.setPolicy("red", fmt.Sprintf(`{"blocked":["www.example.test","banned.test"],"upstreams":[%q]}`, own.Addr))
	s.Await("anything.test A RED => NOERROR 192.0.2.50")
	s.Check(`
		old.test A RED => NXDOMAIN
		old.test A BLUE => NOERROR 192.0.2.1
		banned.test A RED => NXDOMAIN
		banned.test A BLUE => NOERROR 192.0.2.2
		host.test A RED => NOERROR 192.0.2.7
		mine.test A RED => NOERROR 192.0.2.8
		mine.test A BLUE => REFUSED
		api.corp.test A RED => NOERROR 192.0.2.3
		db.blue.svc.Z A RED => NOERROR 10.96.2.1
		10.96.2.1 PTR RED => NOERROR db.blue.svc.Z
		www.example.test.blue.svc.Z A BLUE => NOERROR www.example.test. 192.0.2.1
		www.example.test.red.svc.Z A RED => NXDOMAIN`)
}

func TestAPolicyAnswersWhereNoBlockWould(t *testing.T) {
	s := tenantStart(t, 0, "cluster.local:0 {\nbind 127.0.0.1\nkubernetes {\npods verified\n}\nany\n}\n")
	s.setPolicy("red", `{"aliases":[{"name":"web.test","service":"web"}]}`)
	s.Await("web.test A RED => NOERROR web.red.svc.Z 10.96.1.1")
	s.Check("web.test A BLUE => REFUSED")
}

func TestAPodsFirstQueryGetsItsPolicy(t *testing.T) {
	s := tenantStart(t, forever, tenantBlock(""))
	s.setPolicy("red", `{"blocked":["www.example.test"]}`)
	s.Await("www.example.test A RED => NXDOMAIN")
	reply := s.send("www.example.test A", "NEW")
	s.awaitParked(1)
	s.Check("web.red.svc.Z A NEW => NOERROR 10.96.1.1\nwww.example.test A OUTSIDER => NOERROR 192.0.2.1")
	if s.addPod("red", "first", "NEW"); reply() != "NXDOMAIN" {
		t.Error("the query went round the policy")
	}
}

func TestAPodsFirstQueryGetsItsPolicyWithoutPodRanges(t *testing.T) {
	s := tenantServer{testserver.NewCorefileServer(t, server.Options{PodTimeout: forever}, "cluster.yaml", tenantCluster)}
	s.Use(tenantBlock(""))
	s.setPolicy("red", `{"blocked":["www.example.test"]}`)
	s.Await("www.example.test A RED => NXDOMAIN")
	reply := s.send("www.example.test A", "NEW")
	s.awaitParked(1)
	s.Check("new.example.test A NEW => NOERROR 192.0.2.2\nwww.example.test A NODE => NOERROR 192.0.2.1")
	if s.addPod("red", "first", "NEW"); reply() != "NXDOMAIN" {
		t.Error("the query went round the policy")
	}
}

func TestAnAddressThatStaysUnknownWaitsForAPolicyOnce(t *testing.T) {
	s := tenantStart(t, time.Millisecond, tenantBlock(""))
	s.setPolicy("red", `{"blocked":["www.example.test"]}`)
	s.Await("www.example.test A RED => NXDOMAIN")
	s.Check("www.example.test A NEW => NOERROR 192.0.2.1\nnew.example.test A NEW => NOERROR 192.0.2.2")
	s.CheckMetric(1, "muster_identity_waits_total")
}

func TestUnreadPoliciesFailOutsideNamesAlone(t *testing.T) {
	for name, rules := range map[string]string{"without rules": "", "with rules": "any"} {
		t.Run(name, func(t *testing.T) {
			s := tenantStart(t, 0, tenantBlock(rules))
			service, err := zone.NewService(zone.ServiceSpec{Namespace: "infra", Name: "out", ExternalName: "www.example.test"})
			s.must(err)
			s.zone().SetService(service)
			s.Check("www.example.test A RED => NOERROR 192.0.2.1") // which the cache has from now on
			s.zone().SetUnread(zone.UnreadCluster)
			s.Await("www.example.test A RED => SERVFAIL")
			s.Check(`
				out.infra.svc.Z A RED => SERVFAIL
				web.red.svc.Z A RED => NOERROR 10.96.1.1
				nope.red.svc.Z A RED => NXDOMAIN
				10.96.1.1 PTR RED => NOERROR web.red.svc.Z`)
			s.zone().SetUnread(0)
			s.Check("www.example.test A RED => NOERROR 192.0.2.1")
		})
	}
}

func TestClientsWhosePodsAreUnread(t *testing.T) {
	s := tenantStart(t, 0, tenantBlock(""))
	last := zone.LastPolicies{Policies: []zone.Policy{
		{Namespace: "red", Name: "p", Spec: `{"records":[{"name":"www.example.test","type":"A","values":["192.0.2.8"]}]}`},
		{Namespace: "greedy", Name: "p", Spec: `{"upstreams":["192.0.2.53"]}`},
	}}
	for addr, namespace := range map[string]string{"127.0.1.21": "red", "127.0.1.22": "blue", "127.0.1.23": "greedy"} {
		s.must(last.SetAddrOwners(netip.MustParseAddr(addr), []zone.AddrOwner{{Namespace: namespace}}))
	}
	s.zone().Assume(last)
	s.Await("www.example.test A NEW => SERVFAIL")
	s.Check(`
		new.example.test A NEW => NOERROR 192.0.2.2
		www.example.test A RED => NOERROR 192.0.2.8
		www.example.test A BLUE => NOERROR 192.0.2.1
		www.example.test A OUTSIDER => NOERROR 192.0.2.1
		www.example.test A 127.0.1.21 => SERVFAIL
		new.example.test A 127.0.1.21 => NOERROR 192.0.2.2
		www.example.test A 127.0.1.22 => NOERROR 192.0.2.1
		new.example.test A 127.0.1.23 => SERVFAIL`)
}
