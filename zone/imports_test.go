package zone

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/ptr"
)

// imported is [slice] for an import, from a cluster.
func imported(name, service, cluster string, endpoints ...string) *Slice {
	s := slice("shop", name, service, endpoints...)
	spec, _ := s.record.spec(s.service, nil)
	spec.Imported, spec.Cluster, spec.Managed = true, cluster, false
	return must(NewSlice(spec))
}

// newClusterset has web and db both as Services and as imports.
func newClusterset() *Authority {
	a := newAuthority()
	a.SetDomains(a.Domains, []wire.Name{wire.MustName("clusterset.local")})
	z := a.Zone
	z.SetService(must(NewService(ServiceSpec{Namespace: "shop", Name: "web", ClusterIPs: addrs("10.96.0.1")})))
	addHeadless(z, "shop", "db")
	z.SetSlice(slice("shop", "db-1", "db", "10.1.0.1=db-0"))
	ports := []Port{{"tcp", "TCP", 42}, {"udp", "UDP", 42}}
	z.ReplaceImports([]*Service{
		must(NewService(ServiceSpec{Namespace: "shop", Name: "web", Imported: true, ClusterIPs: addrs("10.97.0.1", "fd00::1"), Ports: ports})),
		must(NewService(ServiceSpec{Namespace: "shop", Name: "db", Imported: true, Headless: true})),
		must(NewService(ServiceSpec{Namespace: "shop", Name: "idle", Imported: true, Headless: true})),
		must(NewService(ServiceSpec{Namespace: "shop", Name: "pending", Imported: true, Ports: ports})),
	})
	z.ReplaceImportedSlices([]*Slice{
		imported("db-1", "db", "east", "10.1.0.1=db-0"),
		imported("db-2", "db", "West.Example", "10.2.0.1=db-0", "10.2.0.2", "fd00:2::1=db-0"),
		imported("web-1", "web", "east", "10.1.0.9"),
		imported("web-2", "web", "west", "10.1.0.9"),
	})
	z.SetImportsRead(true)
	return a
}

const clustersetAnswers = `
	web.shop.svc.clusterset.local A => NOERROR | A 10.97.0.1
	web.shop.svc.clusterset.local AAAA => NOERROR | AAAA fd00::1
	web.shop.svc.clusterset.local SRV => NOERROR | SRV 42 web.shop.svc.clusterset.local.
	_udp._udp.web.shop.svc.clusterset.local SRV => NOERROR | SRV 42 web.shop.svc.clusterset.local.
	_udp._tcp.web.shop.svc.clusterset.local SRV => NXDOMAIN
	tcp.tcp.web.shop.svc.clusterset.local SRV => NXDOMAIN
	10-1-0-9.west.web.shop.svc.clusterset.local SRV => NOERROR | SRV 80 10-1-0-9.west.web.shop.svc.clusterset.local.
	db.shop.svc.clusterset.local A => NOERROR | A 10.1.0.1 | A 10.2.0.1 | A 10.2.0.2
	db-0.east.db.shop.svc.clusterset.local A => NOERROR | A 10.1.0.1
	db-0.east.db.shop.svc.clusterset.local AAAA => NOERROR
	db-0.west.example.db.shop.svc.clusterset.local A => NOERROR | A 10.2.0.1
	_http._tcp.db.shop.svc.clusterset.local SRV => NOERROR | SRV 80 10-2-0-2.west.example.db.shop.svc.clusterset.local. | SRV 80 db-0.east.db.shop.svc.clusterset.local. | SRV 80 db-0.west.example.db.shop.svc.clusterset.local.
	db-0.db.shop.svc.clusterset.local A => NXDOMAIN
	10-2-0-2.east.db.shop.svc.clusterset.local A => NXDOMAIN
	x.db-0.east.db.shop.svc.clusterset.local A => NXDOMAIN
	east.db.shop.svc.clusterset.local A => NOERROR
	example.db.shop.svc.clusterset.local A => NOERROR
	west.db.shop.svc.clusterset.local A => NXDOMAIN
	idle.shop.svc.clusterset.local A => NXDOMAIN
	pending.shop.svc.clusterset.local A => NOERROR
	pending.shop.svc.clusterset.local SRV => NOERROR
	dns-version.clusterset.local TXT => NOERROR | TXT "1.0.0"`

const ownAnswers = `
	web.shop.svc.cluster.local A => NOERROR | A 10.96.0.1
	db.shop.svc.cluster.local A => NOERROR | A 10.1.0.1
	db-0.east.db.shop.svc.cluster.local A => NXDOMAIN
	pending.shop.svc.cluster.local A => NXDOMAIN
	web.shop.svc.svc.cluster.local A => NXDOMAIN
	dns-version.cluster.local TXT => NOERROR | TXT "1.1.0"
	10.1.0.1 PTR => NOERROR | PTR db-0.db.shop.svc.cluster.local.
	10.2.0.1 PTR => PASSED
	10.97.0.1 PTR => PASSED`

func TestImportsAreAnsweredApartFromServices(t *testing.T) {
	a := newClusterset()
	check(t, a, clustersetAnswers+ownAnswers)
	a.Guard.Mode = ptr.Standard
	if refusals := slices.Collect(a.Refusals()); len(refusals) > 0 {
		t.Errorf("the guard refuses %v", refusals)
	}
	reply, _ := ask(a, "db.shop.svc.clusterset.local", dns.TypeSRV, 1232)
	for _, rr := range reply.Extra {
		if west := strings.Contains(rr.Header().Name, "west"); west == (dns.Field(rr, 1) == "10.1.0.1") {
			t.Errorf("the glue has %v", rr)
		}
	}
	if len(reply.Extra) != 4 {
		t.Errorf("the glue is %v", reply.Extra)
	}
}

func TestAListOfOneKindLeavesTheOther(t *testing.T) {
	a := newClusterset()
	a.Zone.ReplaceServices(nil)
	a.Zone.ReplaceSlices(nil)
	check(t, a, clustersetAnswers+"\nweb.shop.svc.cluster.local A => NXDOMAIN")

	a = newClusterset()
	a.Zone.ReplaceImportedSlices(nil)
	a.Zone.DeleteImport("shop", "web")
	check(t, a, ownAnswers+"\nweb.shop.svc.clusterset.local A => NXDOMAIN\ndb.shop.svc.clusterset.local A => NXDOMAIN")
}

func TestUnreadImportsDenyNothing(t *testing.T) {
	a := newClusterset()
	selector, _ := a.Select(wire.MustName("nope.shop.svc.clusterset.local"))
	a.Zone.SetImportsRead(false)
	check(t, a, ownAnswers+`
		nope.shop.svc.cluster.local A => NXDOMAIN
		web.shop.svc.clusterset.local A => NOERROR | A 10.97.0.1
		nope.shop.svc.clusterset.local A => SERVFAIL`)
	before := a.State(selector, nil)
	a.Zone.SetImportsRead(true)
	if after := a.State(selector, before); before.Kind != KindUnread || after.Kind != KindMissing {
		t.Errorf("the state is %v, and then %v", before.Kind, after.Kind)
	}
}

func TestImportsAndServicesAreDroppedApart(t *testing.T) {
	for _, imports := range []bool{false, true} {
		a := newClusterset()
		a.Fallthrough = nil
		a.Zone.SetDropped([]Dropped{{Namespace: "shop", Imports: imports}})
		if imports {
			a.Zone.DeleteImportsIn("shop")
			check(t, a, strings.ReplaceAll(ownAnswers, "PASSED", "NXDOMAIN")+"\nweb.shop.svc.clusterset.local A => SERVFAIL\nweb.other.svc.clusterset.local A => NXDOMAIN")
		} else {
			a.Zone.DeleteServicesIn("shop")
			check(t, a, clustersetAnswers+"\nweb.shop.svc.cluster.local A => SERVFAIL")
		}
		for domain, dropped := range map[string]bool{"cluster.local": !imports, "clusterset.local": imports} {
			selector, _ := a.Select(wire.MustName("web.shop.svc." + domain))
			kind, err := a.State(selector, nil).Kind, a.NewTransfer(nil, Client{}, wire.MustName(domain)).Check()
			if (kind == KindDropped) != dropped || (err != nil) != dropped {
				t.Errorf("imports dropped: %t; in %s the state is of kind %d, and a transfer gives %v", imports, domain, kind, err)
			}
		}
	}
}

func TestTheStateOfAnImport(t *testing.T) {
	a := newClusterset()
	for name, want := range map[string]string{
		"web":                  "10.97.0.1 fd00::1",
		"_http._tcp.db":        "10.1.0.1=db-0.east 10.2.0.1=db-0.west.example 10.2.0.2=10-2-0-2.west.example fd00:2::1=db-0.west.example",
		"db-0.east.db":         "10.1.0.1=db-0.east",
		"db-0.west.example.db": "10.2.0.1=db-0.west.example fd00:2::1=db-0.west.example",
		"db-0.db":              "",
	} {
		selector, ok := a.Select(wire.MustName(name + ".shop.svc.clusterset.local"))
		if !ok {
			t.Fatalf("%s cannot be followed", name)
		}
		var got []string
		for _, e := range a.State(selector, nil).Endpoints {
			got = append(got, strings.TrimSuffix(fmt.Sprint(e.Addr, "=", e.Hostname), "="))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s has %v", name, got)
		}
	}
}

func TestTenancyHidesImports(t *testing.T) {
	a := newClusterset()
	a.Tenancy = TenancyEnforce
	for i, namespace := range []string{"shop", "other"} {
		a.Zone.SetNamespace(Namespace{Name: namespace, Tenant: namespace})
		a.Zone.SetPod(must(NewPod(PodSpec{Namespace: namespace, Name: "p", Addrs: addrs(fmt.Sprint("10.3.0.", i))})))
	}
	a.Zone.SetService(must(NewService(ServiceSpec{Namespace: "shop", Name: "open", Imported: true, Shared: true, ClusterIPs: addrs("10.97.0.2")})))
	for name, visible := range map[string][2]bool{"web": {true, false}, "db-0.east.db": {true, false}, "east.db": {true, false}, "open": {true, true}} {
		for i, want := range visible {
			var reply wire.Reply
			q, client := query(name+".shop.svc.clusterset.local", dns.TypeA), &Client{Addr: addrs(fmt.Sprint("10.3.0.", i))[0]}
			reply.Reset(nil, q, 512)
			if a.AnswerClient(client, &reply, q.Name(), wire.Asked, q.Type); want != (reply.Rcode == dns.RcodeSuccess) {
				t.Errorf("%s from %s has the code %d", name, client.Addr, reply.Rcode)
			}
		}
	}
}

func TestAClusterThatIsNoNameIsLeftOutOfNames(t *testing.T) {
	for _, cluster := range []string{"a..b", "_tcp", "a._b", "a b", strings.Repeat("a.", 40) + "a"} {
		a := newClusterset()
		group := Group{Endpoints: []EndpointSpec{{Addr: netip.MustParseAddr("10.4.0.1"), Hostname: "w"}}}
		s, err := NewSlice(SliceSpec{Namespace: "shop", Name: "x", Service: "idle", Imported: true, Cluster: cluster, Groups: []Group{group}})
		if err == nil {
			t.Errorf("%q is taken", cluster)
		}
		a.Zone.SetSlice(s)
		check(t, a, "w.idle.shop.svc.clusterset.local A => NOERROR | A 10.4.0.1")
	}
}

// checkNoAllocations asks the questions of lines of cases.
func checkNoAllocations(t *testing.T, a *Authority, lines string) {
	var reply wire.Reply
	buf := make([]byte, 0, 1232)
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		question, _, _ := strings.Cut(strings.TrimSpace(line), " => ")
		asked := cases.Query(question).Question[0]
		q := query(asked.Name, asked.Qtype)
		if allocs := testing.AllocsPerRun(10, func() {
			reply.Reset(buf, q, 1232)
			a.Answer(&reply, q.Name(), wire.Asked, q.Type)
		}); allocs > 0 {
			t.Errorf("%s allocates %v times", question, allocs)
		}
	}
}

func TestImportsAreAnsweredWithoutAllocating(t *testing.T) {
	checkNoAllocations(t, newClusterset(), clustersetAnswers)
}

func TestPrefetchingFindsTheImportOfAName(t *testing.T) {
	var p Prefetcher
	p.Add(newClusterset(), []byte(wire.MustName("db-0.east.db.shop.svc.clusterset.local")))
	if p.n != 1 || p.wanted[0].hash != keyHash(must(serviceKey("shop", "db", true))) {
		t.Errorf("%d were added, with hash %d", p.n, p.wanted[0].hash)
	}
}
