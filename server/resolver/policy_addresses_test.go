package resolver_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// setHosts takes the hosts of the class c, and those of the Gateway infra/g.
func (s tenantServer) setHosts(ofClass, ofGateway string) {
	var hosts zone.IngressHosts
	for parent, names := range map[zone.Parent]string{zone.ClassParent("c"): ofClass, zone.GatewayParent("infra", "g"): ofGateway} {
		for name := range strings.FieldsSeq(names) {
			hosts.Change(parent, []wire.Name{wire.MustName(name)}, nil)
		}
	}
	s.zone().SetIngressHosts(hosts)
}

func publicStart(t *testing.T, more string, args ...string) tenantServer {
	public := testdns.Start(t, testdns.Zone("www.example.test. 60 A 192.0.2.1", "www.example.test. 60 AAAA 2001:db8::1", "www.example.test. 60 MX 1 mail.test.",
		`_acme-challenge.www.example.test. 60 TXT "token"`, "new.example.test. 60 A 192.0.2.2"))
	return tenantStart(t, 0, strings.Replace(tenantBlock(more), "UPSTREAM", public.Addr.String(), 1), args...)
}

func TestHostsHaveTheControllersAddresses(t *testing.T) {
	s := publicStart(t, "cache 30", "--tenancy", "enforce")
	s.Check("www.example.test A RED => NOERROR 192.0.2.1\nwww.example.test AAAA RED => NOERROR 2001:db8::1") // which the cache has from now on
	service, err := zone.NewService(zone.ServiceSpec{Namespace: "infra", Name: "out", ExternalName: "www.example.test"})
	s.must(err)
	s.zone().SetService(service)
	s.setHosts("www.example.test *.www.example.test gone.test", "*.gw.example.test")
	s.setPolicy("", `{"ingresses":[{"className":"c","service":"db","serviceNamespace":"blue","domains":["example.test"]},
		{"className":"c","service":"gone","serviceNamespace":"infra","domains":["gone.test"]}],
		"gateways":[{"name":"g","namespace":"infra","service":"trap","serviceNamespace":"red","domains":["example.test"]}]}`)
	s.Await("www.example.test A RED => NOERROR 10.96.2.1")
	s.Check(`
		WWW.example.test A OUTSIDER => NOERROR 10.96.2.1
		www.example.test AAAA RED => NOERROR
		www.example.test MX RED => NOERROR 1 mail.test.
		www.example.test A RED CH => REFUSED
		_acme-challenge.www.example.test TXT RED => NOERROR "token"
		new.example.test A RED => NOERROR 192.0.2.2
		a.b.gw.example.test A BLUE => NOERROR 203.0.113.9
		out.infra.svc.Z A RED => NOERROR www.example.test. 10.96.2.1
		gone.test A RED => SERVFAIL`)
	if reply := s.Ask("www.example.test AAAA"); len(reply.Ns) != 1 || reply.Ns[0].Header().Rrtype != dns.TypeSOA || !reply.RecursionAvailable {
		t.Errorf("the denial is %v", reply)
	}

	for name, want := range map[string]string{
		"www.example.test": "the name is a host of the Ingresses of the class c | ClusterDNSPolicy default spec.ingresses[0] applies: hosts | the name has the addresses of db.blue.svc.cluster.local.",
		"new.example.test": "the name lies in the domains of ClusterDNSPolicy default spec.gateways[0], but is no host of the routes that the Gateway infra/g has accepted",
	} {
		explanation, err := s.Explain(t.Context(), name, "A", "red/app")
		s.must(err)
		for step := range strings.SplitSeq(want, " | ") {
			if !slices.Contains(explanation.Steps, step) {
				t.Errorf("%q is not among %q", step, explanation.Steps)
			}
		}
	}

	s.setPolicy("red", `{"allowed":["gw.example.test"]}`)
	s.Await("www.example.test A RED => NXDOMAIN")
	s.Check("a.gw.example.test A RED => NOERROR 203.0.113.9")
	s.zone().DeletePolicy("red", "default")
	s.setHosts("", "")
	s.Await("www.example.test A RED => NOERROR 192.0.2.1")
}

func TestAnAliasForAddressesOnly(t *testing.T) {
	s := publicStart(t, "", "--tenancy", "enforce")
	s.setPolicy("red", `{"aliases":[{"name":"*.example.test","service":"web","addressesOnly":true},{"name":"peek.test","service":"peek","addressesOnly":true},
		{"name":"db.test","service":"db","serviceNamespace":"blue","addressesOnly":true},{"name":"no.test","service":"no","serviceNamespace":"blue","addressesOnly":true}]}`)
	s.Await("www.example.test A RED => NOERROR 10.96.1.1")
	s.Check(`
		www.example.test AAAA RED => NOERROR
		_acme-challenge.www.example.test TXT RED => NOERROR "token"
		www.example.test A BLUE => NOERROR 192.0.2.1
		peek.test A RED => SERVFAIL
		db.test A RED => SERVFAIL
		no.test A RED => SERVFAIL`)
	s.zone().SetUnread(zone.UnreadPods)
	s.Await("www.example.test A NEW => SERVFAIL")
}
