package conformance

import (
	"context"
	"regexp"
	"strings"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
)

// schemaVersion matches 1.1.0 and the later versions that must include it.
var schemaVersion = regexp.MustCompile(`^1\.[1-9][0-9]*\.(0|[1-9][0-9]*)(\+[0-9A-Za-z.-]+)?$`)

// planSpec adds the statements of the Kubernetes DNS specification 1.1.0, by section.
func (s *suite) planSpec() {
	s.planDefinitions()
	version := s.inZone("dns-version")
	s.check("spec/2.2/version", "dns-version holds the schema's version", func(t *checkRun) {
		t.expect(answered(version, dns.TypeTXT, "1.1.0, or a later 1.x", func(m *dns.Msg) bool {
			got := dataAt(m.Answer, version, dns.TypeTXT)
			return m.Rcode == dns.RcodeSuccess && len(got) == 1 && schemaVersion.MatchString(got[0])
		}))
	})
	s.planServiceAddresses()
	s.planServicePorts()
	s.planServicePointers()
	s.planHeadlessAddresses()
	s.planHeadlessPorts()
	s.planHeadlessPointers()
	s.planExternalNames()
}

func (s *suite) planDefinitions() {
	primary := s.cluster.primary()
	web, peers := s.shared.web[primary], s.shared.peers[primary]
	s.check("spec/2.1/case", "Names match in any letter case", func(t *checkRun) {
		reverse := mixCase(reverseName(web.addresses(primary)[0]))
		t.given(web.resolves(primary), peers.hostResolves("pet-0", primary))
		t.expect(
			hasAddresses(strings.ToUpper(web.name()), primary, web.addresses(primary)),
			hasAddresses(mixCase(peers.below("pet-0")), primary, peers.named("pet-0", primary)),
			hasExactly(mixCase(web.srvName(httpPort)), dns.TypeSRV, srv(httpPort, web.name())),
			hasExactly(reverse, dns.TypePTR, web.name()))
	}, web, peers)

	for _, f := range families {
		peers := s.shared.peers[f]
		s.check("spec/2.1/assigned-hostname/"+f.label(), "An endpoint without a hostname gets a name of its own", func(t *checkRun) {
			t.expect(namesEveryEndpoint(peers, httpPort, f))
		}, peers)
		s.check("spec/2.1/ready/"+f.label(), "An endpoint that is not ready has no name", func(t *checkRun) {
			t.given(peers.hostResolves("pet-0", f))
			t.expect(hasNone(peers.below("sick"), f.qtype()))
		}, peers)
	}

	// Kubernetes has replaced the annotation with a field. A Service that wants the effect today
	// sets both, and the controllers list its unready Pods as ready.
	tolerant := s.podService("tolerant", "pet-0")
	tolerant.service.Annotations = map[string]string{"service.alpha.kubernetes.io/tolerate-unready-endpoints": "true"}
	tolerant.service.Spec.PublishNotReadyAddresses = true
	tolerant.pods[0].Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "conformance.musterdns.io/never"}}
	s.check("spec/2.1/tolerate-unready", "A Service that tolerates unready Pods publishes them", func(t *checkRun) {
		t.expect(tolerant.resolves(primary), tolerant.hostResolves("pet-0", primary))
	}, tolerant).skip(s.cluster.lacksPods())
}

func (s *suite) planServiceAddresses() {
	primary := s.cluster.primary()
	for _, f := range families {
		web := s.shared.web[f]
		s.check("spec/2.3.1/address/"+f.label(), "A Service's name has its cluster IP", func(t *checkRun) {
			t.expect(web.resolves(f))
		}, web).skip(s.cluster.lacks(f))
	}

	dual := s.service("dual", httpPort).ofFamilies(families...)
	s.check("spec/2.3.1/dual-stack", "A dual-stack Service has both addresses and both PTRs", func(t *checkRun) {
		t.expect(dual.resolves(ipv4), dual.resolves(ipv6),
			pointsTo(dual.addresses(ipv4)[0], dual.name()), pointsTo(dual.addresses(ipv6)[0], dual.name()))
	}, dual).skip(s.cluster.lacks(families...))

	nodePort := s.service("node-port", httpPort)
	nodePort.service.Spec.Type, nodePort.optional = corev1.ServiceTypeNodePort, true
	s.check("spec/2.3.1/node-port", "A NodePort Service's name has its cluster IP", func(t *checkRun) {
		t.expect(nodePort.resolves(primary))
	}, nodePort)

	plain, namesake := s.shared.plain, s.service("plain", unnamedPort).in(s.other)
	s.check("spec/2.3.1/namespaces", "Services of one name in two namespaces stay apart", func(t *checkRun) {
		t.expect(plain.resolves(primary), namesake.resolves(primary))
	}, plain, namesake)

	late := s.service("late", httpPort)
	s.check("spec/2.3.1/created", "A new Service appears, though its name was asked for before", func(t *checkRun) {
		t.given(hasNone(late.name(), primary.qtype()))
		t.change(late.create)
		t.expect(late.resolves(primary))
	})

	doomed := s.service("doomed", httpPort)
	s.check("spec/2.3.1/deleted", "A deleted Service loses its name and its PTR", func(t *checkRun) {
		addr := doomed.addresses(primary)[0]
		t.given(doomed.resolves(primary))
		t.change(func(ctx context.Context, a *api) error { return a.delete(ctx, doomed.path()) })
		t.expect(hasNone(doomed.name(), primary.qtype()), neverPointsInto(addr, doomed.name()))
	}, doomed)
}

func (s *suite) planServicePorts() {
	primary := s.cluster.primary()
	for _, f := range families {
		web := s.shared.web[f]
		s.check("spec/2.3.2/srv/"+f.label(), "Each named port, of TCP, UDP or SCTP, has its SRV", func(t *checkRun) {
			for _, port := range web.service.Spec.Ports {
				t.expect(hasExactly(web.srvName(port), dns.TypeSRV, srv(port, web.name())))
			}
		}, web).skip(s.cluster.lacks(f))
	}

	mapped := s.service("mapped", httpPort).with(s.endpoint(primary, "pet-0", ready))
	mapped.setUp = func(ctx context.Context, a *api) error {
		behind := mapped.slices()
		behind[0].Ports[0].Port = new(int32(8080))
		mapped.service.Spec.Ports[0].TargetPort.IntVal = 8080
		if err := mapped.createService(ctx, a); err != nil {
			return err
		}
		return mapped.createSlices(ctx, a, behind)
	}
	s.check("spec/2.3.2/service-port", "The SRV names the Service and its port, not an endpoint's", func(t *checkRun) {
		t.given(s.caughtUp())
		t.expect(hasExactly(mapped.srvName(httpPort), dns.TypeSRV, srv(httpPort, mapped.name())))
	}, mapped, s.shared.large)

	plain, web := s.shared.plain, s.shared.web[primary]
	s.check("spec/2.3.2/unnamed-port", "An unnamed port has no SRV", func(t *checkRun) {
		t.given(plain.resolves(primary))
		t.expect(hasNone(plain.below("_80._tcp"), dns.TypeSRV), hasNone(plain.below("_http._tcp"), dns.TypeSRV))
	}, plain)
	s.check("spec/2.3.2/additional", "Addresses beside an SRV, if any, are the Service's", func(t *checkRun) {
		t.expect(glue(web.srvName(httpPort), false))
	}, web)
}

func (s *suite) planServicePointers() {
	for _, f := range families {
		web := s.shared.web[f]
		s.check("spec/2.3.3/ptr/"+f.label(), "A cluster IP points to its Service", func(t *checkRun) {
			t.expect(pointsTo(web.addresses(f)[0], web.name()))
		}, web).skip(s.cluster.lacks(f))
	}
}

func (s *suite) planExternalNames() {
	outside := s.externalName("outside", outsideName)
	s.check("spec/2.5/cname", "An ExternalName Service is a CNAME", func(t *checkRun) {
		t.expect(hasExactly(outside.name(), dns.TypeCNAME, outsideName))
	}, outside)
	for _, f := range families {
		s.check("spec/2.5/outside/"+f.label(), "An address query gets the CNAME, whatever becomes of its target", func(t *checkRun) {
			t.expect(startsWithCNAME(outside.name(), f.qtype(), outsideName))
		}, outside)
	}
	// Only a target inside the cluster has addresses that the suite can know.
	for _, f := range families {
		peers := s.shared.peers[f]
		alias := s.externalName("alias-"+f.label(), peers.name())
		s.check("spec/2.5/target/"+f.label(), "The target's addresses follow the CNAME", func(t *checkRun) {
			t.expect(leadsTo(f, peers.addresses(f), alias.name(), peers.name()))
		}, alias, peers)
	}
}

// mixCase puts every other character in upper case.
func mixCase(name string) string {
	mixed := []byte(name)
	for i := 0; i < len(mixed); i += 2 {
		mixed[i] = strings.ToUpper(name[i : i+1])[0]
	}
	return string(mixed)
}
