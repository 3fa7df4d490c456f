package conformance

import (
	"context"
	"net/netip"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/sleep"
)

// planExtras adds what CoreDNS gives beyond the specification, and people rely on.
func (s *suite) planExtras() {
	s.planExtraSRVs()
	s.planExtraEndpoints()
	s.planExtraZone()
	s.planPodNames()
}

func (s *suite) planExtraSRVs() {
	primary := s.cluster.primary()
	web, plain, dual := s.shared.web[primary], s.shared.plain, s.shared.dual
	s.check("extras/srv/service", "SRV at a Service's name lists its ports, named or not", func(t *checkRun) {
		t.expect(
			hasExactly(web.name(), dns.TypeSRV, srv(httpPort, web.name()), srv(quicPort, web.name()), srv(sctpPort, web.name())),
			hasExactly(plain.name(), dns.TypeSRV, srv(unnamedPort, plain.name())))
	}, web, plain)

	set := s.headless("set", httpPort, quicPort).with(s.endpoint(primary, "pet-0", ready), s.endpoint(primary, "pet-1", ready))
	first, second := set.below("pet-0"), set.below("pet-1")
	s.check("extras/srv/headless", "SRV at a headless Service's name lists its endpoints", func(t *checkRun) {
		t.expect(hasExactly(set.name(), dns.TypeSRV, srv(httpPort, first), srv(quicPort, first), srv(httpPort, second), srv(quicPort, second)))
	}, set)
	s.check("extras/srv/member", "SRV at an endpoint's name lists its ports", func(t *checkRun) {
		t.expect(hasExactly(first, dns.TypeSRV, srv(httpPort, first), srv(quicPort, first)))
	}, set)
	s.check("extras/srv/glue", "SRVs come with their targets' addresses, in both families", func(t *checkRun) {
		t.given(web.resolves(primary), dual.hostResolves("pet-0", ipv4), dual.hostResolves("pet-0", ipv6))
		t.expect(glue(web.srvName(httpPort), true), glue(dual.srvName(httpPort), true))
	}, web, dual)
	s.check("extras/srv/address", "A port's name has the Service's address", func(t *checkRun) {
		t.expect(hasAddresses(web.srvName(httpPort), primary, web.addresses(primary)))
	}, web)
	s.check("extras/srv/wrong-protocol", "A port has no SRV under another protocol", func(t *checkRun) {
		t.given(web.resolves(primary))
		t.expect(isNXDOMAIN(web.below("_http._udp"), dns.TypeSRV))
	}, web)
}

func (s *suite) planExtraEndpoints() {
	primary := s.cluster.primary()
	for _, f := range families {
		peers := s.shared.peers[f]
		s.check("extras/member/dashed-name/"+f.label(), "Without a hostname, an endpoint is named by its dashed address", func(t *checkRun) {
			addr := peers.named("", f)[0]
			t.expect(hasAddresses(peers.below(dashed(addr)), f, []netip.Addr{addr}))
		}, peers)
		work, noPTR := s.workload(f)
		s.check("extras/member/dashed-ptr/"+f.label(), "Without a hostname, an endpoint's address points to its dashed name", func(t *checkRun) {
			addr := t.addressOf(work, "", f)
			t.expect(pointsTo(addr, work.below(dashed(addr))))
		}, work).skip(noPTR)
	}

	peers := s.shared.peers[primary]
	s.check("extras/member/one-name", "An endpoint with a hostname has no dashed name", func(t *checkRun) {
		t.given(peers.hostResolves("pet-0", primary))
		t.expect(isNXDOMAIN(peers.below(dashed(peers.named("pet-0", primary)[0])), primary.qtype()))
	}, peers)
	s.check("extras/member/unready-ptr", "An endpoint that is not ready has no PTR", func(t *checkRun) {
		t.given(pointsTo(peers.named("pet-0", primary)[0], peers.below("pet-0")))
		t.expect(neverPointsInto(peers.endpoints[len(peers.endpoints)-1].addr, peers.name()))
	}, peers).skip(s.addresses.lacksRange(primary))

	backed := s.service("backed", httpPort).with(s.endpoint(primary, "pet-0", ready), s.endpoint(primary, "", ready))
	s.check("extras/member/of-cluster-ip", "The endpoints of a ClusterIP Service have names too", func(t *checkRun) {
		unnamed := backed.named("", primary)
		t.expect(backed.hostResolves("pet-0", primary), hasAddresses(backed.below(dashed(unnamed[0])), primary, unnamed))
	}, backed)

	mixed := s.headless("mixed", httpPort).with(s.endpoint(primary, "", ready),
		s.endpoint(primary, "", unstated), s.endpoint(primary, "", draining), s.endpoint(primary, "", readyDraining))
	s.check("extras/member/conditions", "Only the ready condition counts, and a missing one is true", func(t *checkRun) {
		t.expect(mixed.resolves(primary))
	}, mixed)

	once := s.endpoint(primary, "pet-0", ready)
	again, other := once, s.endpoint(primary, "pet-1", ready)
	again.slice, other.slice = 1, 1
	doubled := s.headless("doubled", httpPort).with(once, again, other)
	s.check("extras/member/in-two-slices", "An endpoint of two slices appears once", func(t *checkRun) {
		t.given(s.caughtUp())
		t.expect(doubled.resolves(primary), doubled.hostResolves("pet-0", primary),
			hasExactly(doubled.srvName(httpPort), dns.TypeSRV, srv(httpPort, doubled.below("pet-0")), srv(httpPort, doubled.below("pet-1"))))
	}, doubled, s.shared.large)

	portless := s.headless("portless").with(s.endpoint(primary, "pet-0", ready))
	s.check("extras/member/no-ports", "A Service without ports has addresses and no SRV", func(t *checkRun) {
		t.expect(portless.resolves(primary), portless.hostResolves("pet-0", primary), isNODATA(portless.name(), dns.TypeSRV))
	}, portless)
}

func (s *suite) planExtraZone() {
	primary, zone := s.cluster.primary(), s.opts.Domain+"."
	web, large := s.shared.web[primary], s.shared.large
	s.check("extras/zone/soa", "The zone has an SOA", func(t *checkRun) {
		t.expect(answered(zone, dns.TypeSOA, "one SOA", func(m *dns.Msg) bool { return len(dataAt(m.Answer, zone, dns.TypeSOA)) == 1 }))
	})
	s.check("extras/zone/ns", "The zone has an NS", func(t *checkRun) {
		t.expect(answered(zone, dns.TypeNS, "an NS", func(m *dns.Msg) bool { return len(dataAt(m.Answer, zone, dns.TypeNS)) > 0 }))
	})
	s.check("extras/zone/authoritative", "Cluster answers are authoritative", func(t *checkRun) {
		t.given(web.resolves(primary))
		t.expect(exchanged("the AA flag", query(web.name(), primary.qtype()), func(r reply) bool { return r.Authoritative }))
	}, web)
	s.check("extras/zone/namespaces", "A namespace's name exists, even without Services; a missing one does not", func(t *checkRun) {
		t.expect(isNODATA(s.inZone("svc"), dns.TypeA), isNODATA(s.inZone(s.home+".svc"), dns.TypeA),
			isNODATA(s.inZone(s.idle+".svc"), dns.TypeA), isNXDOMAIN(s.inZone(s.home+"-missing.svc"), dns.TypeA))
	})
	s.check("extras/zone/no-wildcards", "Wildcards do not list Services", func(t *checkRun) {
		t.given(web.resolves(primary))
		for _, labels := range []string{"*." + s.home, "any." + s.home, web.service.Name + ".*", "any.any"} {
			t.expect(isNXDOMAIN(s.inZone(labels+".svc"), primary.qtype()), isNXDOMAIN(s.inZone(labels+".svc"), dns.TypeSRV))
		}
	}, web)
	s.check("extras/zone/partial-answer", "A truncated reply keeps records, for clients that never try TCP", func(t *checkRun) {
		t.given(s.caughtUp())
		t.expect(exchanged("TC, and some of the addresses", query(large.name(), primary.qtype()), func(r reply) bool {
			return r.Truncated && len(r.Answer) > 0
		}).onlyOver(udp))
	}, large)

	near := s.externalName("near", web.name())
	far := s.externalName("far", near.name())
	s.check("extras/external-name/chain", "A chain of ExternalNames is followed in order", func(t *checkRun) {
		t.expect(leadsTo(primary, web.addresses(primary), far.name(), near.name(), web.name()))
	}, web, near, far)
	s.check("extras/external-name/nothing-below", "An ExternalName captures no name below it", func(t *checkRun) {
		t.given(hasExactly(near.name(), dns.TypeCNAME, web.name()))
		t.expect(isNXDOMAIN(near.below("x"), primary.qtype()))
	}, near, web)
}

func (s *suite) planPodNames() {
	for _, f := range families {
		work, _ := s.workload(f)
		s.check("extras/pod-name/"+f.label(), "A dashed address under pod resolves, in a namespace that exists", func(t *checkRun) {
			addr := t.addressOf(work, "pet-0", f)
			name := s.inZone(dashed(addr) + "." + s.home + ".pod")
			t.given(work.hostResolves("pet-0", f))
			// A server that verifies Pods hears of them by another watch, which may lag.
			off := func() bool { return t.holds(isNXDOMAIN(name, f.qtype())) }
			if off() && (len(work.pods) == 0 || stillAfterLag(t.ctx, off)) {
				t.skip("the server has pod names off, or finds no Pod at " + addr.String())
			}
			t.expect(hasAddresses(name, f, []netip.Addr{addr}), isNODATA(name, f.opposite().qtype()),
				isNXDOMAIN(s.inZone(dashed(addr)+"."+s.home+"-missing.pod"), f.qtype()),
				isNXDOMAIN(s.inZone("no-address."+s.home+".pod"), f.qtype()))
		}, work)
	}
}

func stillAfterLag(ctx context.Context, holds func() bool) bool {
	return sleep.For(ctx, resendInterval) && holds()
}
