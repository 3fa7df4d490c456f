package conformance

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
)

func (s *suite) planHeadlessAddresses() {
	primary, large := s.cluster.primary(), s.shared.large
	for _, f := range families {
		peers := s.shared.peers[f]
		s.check("spec/2.4.1/addresses/"+f.label(), "A headless Service's name has its ready endpoints", func(t *checkRun) {
			t.expect(peers.resolves(f))
		}, peers)
		s.check("spec/2.4.1/hostname/"+f.label(), "An endpoint's hostname has its address", func(t *checkRun) {
			t.expect(peers.hostResolves("pet-0", f), peers.hostResolves("pet-1", f))
		}, peers)

		twins := s.headless("twins-"+f.label(), httpPort).with(s.endpoint(f, "twin", ready), s.endpoint(f, "twin", ready))
		s.check("spec/2.4.1/shared-hostname/"+f.label(), "A hostname of several endpoints has all their addresses", func(t *checkRun) {
			t.expect(twins.hostResolves("twin", f))
		}, twins)

		fading := s.headless("fading-"+f.label(), httpPort).with(s.endpoint(f, "pet-0", ready))
		s.check("spec/2.4.1/none-ready/"+f.label(), "A headless Service is NXDOMAIN once no endpoint is ready", func(t *checkRun) {
			t.given(fading.resolves(f))
			fading.endpoints[0].state = unready
			t.change(fading.storeEndpoints)
			t.expect(isNXDOMAIN(fading.name(), f.qtype()))
		}, fading)
	}

	empty := s.headless("empty", httpPort)
	s.check("spec/2.4.1/no-endpoints", "A headless Service is NXDOMAIN while there is no endpoint", func(t *checkRun) {
		t.given(s.caughtUp())
		t.expect(isNXDOMAIN(empty.name(), dns.TypeA), isNXDOMAIN(empty.name(), dns.TypeAAAA))
	}, empty, large)

	dual := s.shared.dual
	s.check("spec/2.4.1/dual-stack", "Endpoints of both families give both kinds of record", func(t *checkRun) {
		t.expect(dual.resolves(ipv4), dual.resolves(ipv6), dual.hostResolves("pet-0", ipv4), dual.hostResolves("pet-0", ipv6))
	}, dual)

	rolling := s.headless("rolling", httpPort).with(s.endpoint(primary, "old", ready), s.endpoint(primary, "new", unready))
	s.check("spec/2.4.1/changed", "The records follow endpoints that come and go", func(t *checkRun) {
		t.given(rolling.resolves(primary), rolling.hostResolves("old", primary))
		rolling.endpoints = rolling.endpoints[1:]
		rolling.endpoints[0].state = ready
		t.change(rolling.storeEndpoints)
		t.expect(rolling.resolves(primary), rolling.hostResolves("new", primary), hasNone(rolling.below("old"), primary.qtype()))
	}, rolling)
}

func (s *suite) planHeadlessPorts() {
	primary := s.cluster.primary()
	for _, f := range families {
		peers := s.shared.peers[f]
		s.check("spec/2.4.2/srv/"+f.label(), "N ready endpoints and M named ports give N times M SRVs", func(t *checkRun) {
			t.expect(namesEveryEndpoint(peers, httpPort, f), namesEveryEndpoint(peers, quicPort, f))
		}, peers)
	}
	unnamed := s.headless("unnamed-port", unnamedPort).with(s.endpoint(primary, "pet-0", ready))
	s.check("spec/2.4.2/unnamed-port", "An unnamed port has no SRV", func(t *checkRun) {
		t.given(unnamed.resolves(primary))
		t.expect(hasNone(unnamed.below("_80._tcp"), dns.TypeSRV), hasNone(unnamed.below("_http._tcp"), dns.TypeSRV))
	}, unnamed)
	peers := s.shared.peers[primary]
	s.check("spec/2.4.2/additional", "Addresses beside the SRVs, if any, are the endpoints'", func(t *checkRun) {
		t.expect(glue(peers.srvName(httpPort), false))
	}, peers)
}

func (s *suite) planHeadlessPointers() {
	for _, f := range families {
		work, noPTR := s.workload(f)
		s.check("spec/2.4.3/ptr/"+f.label(), "An endpoint's address points to its hostname", func(t *checkRun) {
			t.expect(pointsTo(t.addressOf(work, "pet-0", f), work.below("pet-0")))
		}, work).skip(noPTR)
		s.check("spec/2.4.3/assigned-hostname/"+f.label(), "Without a hostname, the address points to a name that leads back to it", func(t *checkRun) {
			t.expect(pointsBack(t.addressOf(work, "", f), work))
		}, work).skip(noPTR)
	}
}

// addressOf returns an endpoint's address. Pods need not get every family that Services do.
func (t *checkRun) addressOf(work *fixture, hostname string, f family) netip.Addr {
	addrs := work.named(hostname, f)
	if len(addrs) == 0 {
		t.skip(fmt.Sprintf("the cluster gives Pods no %s address", f))
		return netip.Addr{}
	}
	return addrs[0]
}

// isEndpointName reports whether the name is one label below the Service's.
func (f *fixture) isEndpointName(name string) bool {
	label, ok := strings.CutSuffix(name, "."+f.name())
	return ok && !strings.Contains(label, ".")
}

// namesEveryEndpoint expects one SRV for each ready endpoint. The target is its hostname or, without
// one, any name below the Service that has its address alone.
func namesEveryEndpoint(service *fixture, port corev1.ServicePort, f family) expectation {
	name, addrs := service.srvName(port), service.addresses(f)
	return expectation{
		want: fmt.Sprintf("%s SRV: port %d, at one name for each of %s", name, port.Port, abridge(texts(addrs))),
		try: func(ctx context.Context, l link) error {
			m, err := l.ask(ctx, name, dns.TypeSRV)
			if err != nil {
				return err
			}
			records := dataAt(m.Answer, name, dns.TypeSRV)
			if m.Rcode != dns.RcodeSuccess || len(records) != len(addrs) {
				return wrong("%s", summarize(m))
			}
			left := slices.Clone(service.endpoints)
			for _, record := range records {
				target, ok := strings.CutPrefix(record, srv(port, ""))
				if !ok || !service.isEndpointName(target) {
					return wrong("%s", summarize(m))
				}
				at, err := l.ask(ctx, target, f.qtype())
				if err != nil {
					return err
				}
				found := slices.IndexFunc(left, func(m endpoint) bool {
					return m.published() && (m.hostname == "" || target == service.below(m.hostname)) &&
						holdsExactly(at, target, f.qtype(), []string{m.addr.String()})
				})
				if found < 0 {
					return wrong("the target %s, which gives %s", target, summarize(at))
				}
				left = slices.Delete(left, found, found+1)
			}
			return nil
		},
	}
}

// pointsBack expects a PTR to a name below the Service that has this address alone.
func pointsBack(addr netip.Addr, service *fixture) expectation {
	name := reverseName(addr)
	return expectation{
		want: fmt.Sprintf("%s PTR: a name below %s with the address %s", name, service.name(), addr),
		try: func(ctx context.Context, l link) error {
			m, err := l.ask(ctx, name, dns.TypePTR)
			if err != nil {
				return err
			}
			targets := dataAt(m.Answer, name, dns.TypePTR)
			at := slices.IndexFunc(targets, service.isEndpointName)
			if m.Rcode != dns.RcodeSuccess || at < 0 {
				return wrong("%s", summarize(m))
			}
			if err := hasAddresses(targets[at], familyOf(addr), []netip.Addr{addr}).try(ctx, l); err != nil {
				return fmt.Errorf("%s, which gives %w", targets[at], err)
			}
			return nil
		},
	}
}

// glue expects that each address in the additional section of an SRV reply is one that its target
// has when asked directly; and if complete is set, that none is missing.
func glue(name string, complete bool) expectation {
	want := "SRVs, and beside them no address but their targets'"
	if complete {
		want = "SRVs, and beside them every address of their targets"
	}
	return expectation{want: name + " SRV: " + want, try: func(ctx context.Context, l link) error {
		m, err := l.ask(ctx, name, dns.TypeSRV)
		if err != nil {
			return err
		}
		records := dataAt(m.Answer, name, dns.TypeSRV)
		if len(records) == 0 {
			return wrong("%s", summarize(m))
		}
		for _, record := range records {
			_, target, _ := strings.Cut(record, " ")
			for _, f := range families {
				direct, err := l.ask(ctx, target, f.qtype())
				if err != nil {
					return err
				}
				has, beside := dataAt(direct.Answer, target, f.qtype()), dataAt(m.Extra, target, f.qtype())
				if (complete || len(beside) > 0) && !slices.Equal(has, beside) {
					return wrong("%s has %s, but the additional section holds %s", target, abridge(has), listRecords(m, m.Extra))
				}
			}
		}
		return nil
	}}
}
