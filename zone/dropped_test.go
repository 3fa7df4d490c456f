package zone

import (
	"net/netip"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
)

func TestADroppedNamespaceIsNeverDenied(t *testing.T) {
	a := newAuthority()
	a.Pods, a.PodRanges, a.Fallthrough = PodsInsecure, ranges("10.1.0.0/16"), []wire.Name{wire.MustName(".")}
	for i, namespace := range []string{"a", "b"} {
		addHeadless(a.Zone, namespace, "s")
		a.Zone.SetSlice(slice(namespace, "x", "s", []string{"10.1.0.1=w", "10.1.0.2=w"}[i]))
	}
	a.Zone.SetDropped([]Dropped{{Namespace: "a"}})
	a.Zone.DeleteServicesIn("a")
	check(t, a, `
		s.a.svc.cluster.local A => SERVFAIL
		w.s.a.svc.cluster.local AAAA => SERVFAIL
		_http._tcp.s.a.svc.cluster.local SRV => SERVFAIL
		a.svc.cluster.local A => SERVFAIL
		10-1-0-1.a.pod.cluster.local A => SERVFAIL
		10.1.0.1 PTR => SERVFAIL
		10.1.0.2 PTR => NOERROR | PTR w.s.b.svc.cluster.local.
		192.0.2.1 PTR => PASSED
		s.b.svc.cluster.local A => NOERROR | A 10.1.0.2
		a.b.svc.cluster.local A => PASSED`)

	var reply wire.Reply
	q := query("s.a.out.test", dns.TypeA)
	q.EDNS = true
	reply.Reset(nil, q, wire.MaxMessage)
	a.AnswerExternal(&External{Zones: []wire.Name{wire.MustName("out.test")}, Apex: "dns"}, nil, &reply, q.Name(), wire.Asked, q.Type)
	if reply.Rcode != dns.RcodeServerFailure || reply.Explanation() != explainDropped {
		t.Errorf("an outside name gives %d, with %q", reply.Rcode, reply.Explanation())
	}
}

func TestADroppedNamespaceStaysHidden(t *testing.T) {
	a := newAuthority()
	a.Tenancy, a.Fallthrough = TenancyEnforce, nil
	a.Zone.ReplaceNamespaces([]Namespace{{Name: "red", Tenant: "red"}, {Name: "blue", Tenant: "blue"}})
	clients := map[string]netip.Addr{"red": netip.MustParseAddr("10.1.0.1"), "blue": netip.MustParseAddr("10.1.0.2")}
	for namespace, addr := range clients {
		a.Zone.SetPod(must(NewPod(PodSpec{Namespace: namespace, Name: "p", Addrs: []netip.Addr{addr}})))
	}
	for _, c := range []struct {
		client  string
		sharing bool
		rcode   int
		kind    Kind
	}{
		{"red", false, dns.RcodeServerFailure, KindDropped},
		{"blue", false, dns.RcodeNameError, KindMissing},
		{"blue", true, dns.RcodeServerFailure, KindDropped},
	} {
		a.Zone.SetDropped([]Dropped{{Namespace: "red", Sharing: c.sharing}})
		for _, q := range []*wire.Query{query("s.red.svc.cluster.local", dns.TypeA), query("9.0.1.10.in-addr.arpa", dns.TypePTR)} {
			var reply wire.Reply
			reply.Reset(nil, q, wire.MaxMessage)
			a.AnswerClient(&Client{Addr: clients[c.client]}, &reply, q.Name(), wire.Asked, q.Type)
			if reply.Rcode != c.rcode {
				t.Errorf("%+v: %q gives %d", c, q.Name(), reply.Rcode)
			}
		}
		name, _ := a.Select(wire.MustName("s.red.svc.cluster.local"))
		name.View = a.ViewOf(&Client{Addr: clients[c.client]})
		if got := a.State(name, nil).Kind; got != c.kind {
			t.Errorf("%+v: the state is of kind %d", c, got)
		}
	}
}

// checkingSink is a copy of a zone that is checked after each change of its Services, or of what is dropped.
type checkingSink struct {
	*Secondary
	check func()
}

func (s checkingSink) SetDropped(all []Dropped) {
	s.Secondary.SetDropped(all)
	s.check()
}

func (s checkingSink) DeleteService(namespace, name string) {
	s.Secondary.DeleteService(namespace, name)
	s.check()
}

func TestACopyDeniesNothingWhileANamespaceGoesOrComesBack(t *testing.T) {
	z, copied := New(), newAuthority()
	serve := func(namespace string) {
		addHeadless(z, namespace, "s")
		z.SetSlice(slice(namespace, "x", "s", "10.1.0.1"))
	}
	sink := checkingSink{NewSecondary(copied.Zone), func() {
		for _, name := range []string{"s.a.svc.cluster.local", "s.b.svc.cluster.local"} {
			if reply, _ := ask(copied, name, dns.TypeA, wire.MaxMessage); reply.Rcode == dns.RcodeNameError {
				t.Errorf("%s is denied", name)
			}
		}
	}}
	serve("a")
	serve("b")
	cursor := z.NewCursor(false, true)
	defer cursor.Close()
	cursor.Snapshot().Emit(sink)
	resync := func() {
		sink.Begin()
		z.Snapshot(false).Emit(sink)
		sink.End()
	}
	advance := func() { cursor.Advance(sink) }
	for i, emit := range []func(){advance, advance, resync, resync} {
		goes, comes := "ab"[i%2:][:1], "ba"[i%2:][:1]
		serve(comes)
		z.SetDropped([]Dropped{{Namespace: goes}})
		z.DeleteServicesIn(goes)
		emit()
		check(t, copied, "s."+goes+".svc.cluster.local A => SERVFAIL\nnope."+comes+".svc.cluster.local A => NXDOMAIN")
	}
}
