package conformance

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"
	discoveryv1 "k8s.io/api/discovery/v1"
)

// planEndToEnd adds the DNS cases of Kubernetes' end-to-end tests. Those query from a Pod; these
// query from the suite, with the search list that the kubelet would give a Pod.
func (s *suite) planEndToEnd() {
	const (
		kubelets = "it tests the kubelet, and asks cluster DNS nothing"
		rewrites = "it rewrites the server's configuration"
	)
	never := func(id, claim, reason string) { s.check("e2e/"+id, claim, nil).skip(reason) }
	primary := s.cluster.primary()
	pod := searchList{s.inZone(s.home + ".svc"), s.inZone("svc"), s.opts.Domain + "."}
	apiAddress := s.cluster.apiAddress
	partialNames := func(list searchList) func(*checkRun) {
		return func(t *checkRun) {
			t.expect(list.findsAddresses("kubernetes.default", apiAddress), list.findsAddresses("kubernetes.default.svc", apiAddress))
		}
	}

	s.check("e2e/01-cluster", "The API server's full name resolves", func(t *checkRun) {
		t.expect(pod.findsAddresses("kubernetes.default.svc."+s.opts.Domain, apiAddress))
	})
	never("02-cloud-names", "Names of Google Cloud resolve", "it asks only for names outside the cluster")
	s.check("e2e/03-partial-names", "The API server's partial names resolve", partialNames(pod))
	never("04-hosts-file", "A Pod is in its own /etc/hosts", kubelets)

	work, _ := s.workload(primary)
	web := s.shared.web[primary]
	serviceNames := func(t *checkRun, suffix string) {
		t.expect(
			pod.findsAddresses(work.service.Name+suffix, work.addresses(primary)...),
			pod.finds("_http._tcp."+work.service.Name+suffix, dns.TypeSRV, srv(httpPort, work.below("pet-0"))),
			pod.finds("_http._tcp."+web.service.Name+suffix, dns.TypeSRV, srv(httpPort, web.name())),
			pointsTo(web.addresses(primary)[0], web.name()))
	}
	fullSuffix := "." + s.home + ".svc." + s.opts.Domain
	s.check("e2e/05-services", "Services have addresses, SRVs and a PTR", func(t *checkRun) { serviceNames(t, fullSuffix) }, work, web)
	s.planSeveralSlices(pod)
	s.check("e2e/07-partial-service-names", "Services' partial names resolve", func(t *checkRun) {
		for _, suffix := range []string{"", "." + s.home, "." + s.home + ".svc"} {
			serviceNames(t, suffix)
		}
	}, work, web)
	never("08-pod-hostname", "A Pod's hostname is in its /etc/hosts", kubelets)
	s.check("e2e/09-pod-subdomain", "A Pod's hostname and subdomain resolve", func(t *checkRun) {
		t.expect(
			pod.findsAddresses("pet-0."+work.service.Name+fullSuffix, t.addressOf(work, "pet-0", primary)),
			pod.findsAddresses(work.service.Name+fullSuffix, work.addresses(primary)...))
	}, work)
	s.planChangingExternalName()
	never("11-pod-nameservers", "A Pod may name its own servers", kubelets)
	never("12-pod-resolv-conf", "A Pod may set its resolver's options", kubelets)

	// The kubelet puts a Pod's own domains last, where these lookups would never reach them. Here
	// they come first, and lie in the cluster's zone, so that the server has to deny them.
	var long searchList
	for i := range 6 {
		long = append(long, s.inZone(fmt.Sprint(strings.Repeat("long-", 12), i, ".search")))
	}
	s.check("e2e/13-long-search-list", "Partial names resolve behind six long search domains", partialNames(slices.Concat(long, pod)))
	odd := slices.Concat(searchList{s.inZone("_sip._tcp.abc_d.search")}, pod)
	s.check("e2e/14-odd-search-list", "Partial names resolve behind a search domain with underscores", partialNames(odd))

	digit := s.service("1service", unnamedPort)
	digit.optional = true // It needs the feature gate RelaxedServiceNameValidation.
	s.check("e2e/15-leading-digit", "A Service's name may start with a digit", func(t *checkRun) {
		t.expect(pod.findsAddresses(digit.service.Name+fullSuffix, digit.addresses(primary)...))
	}, digit)
	never("16-host-network", "Partial names resolve on the host's network", "it sends the queries of e2e/07 from a node: run the suite there")
	never("17-hostname-set", "A Pod gets the hostname that it asks for", kubelets)
	never("18-hostname-host-network", "A host-network Pod keeps the node's hostname", kubelets)
	never("19-stub-domain", "A changed stub domain takes effect", rewrites)
	never("20-forward-ptr", "Outside PTRs are forwarded", rewrites)
	never("21-forward-external-name", "ExternalName targets are forwarded", rewrites)
	s.planManyServices()
}

func (s *suite) planSeveralSlices(pod searchList) {
	primary := s.cluster.primary()
	split := s.headless("split", httpPort, httpsPort).with(s.endpoint(primary, "pet-0", ready), s.endpoint(primary, "pet-1", ready))
	split.endpoints[1].slice = 1
	split.setUp = split.onlySlices(func(*discoveryv1.EndpointSlice) {})
	s.check("e2e/06-several-slices", "A Service with two slices and no v1 Endpoints resolves", func(t *checkRun) {
		t.expect(pod.findsAddresses(split.service.Name, split.addresses(primary)...))
		for _, port := range split.service.Spec.Ports {
			t.expect(hasExactly(split.srvName(port), dns.TypeSRV, srv(port, split.below("pet-0")), srv(port, split.below("pet-1"))))
		}
	}, split)
}

// onlySlices returns a setUp that writes no v1 Endpoints, and lets edit change each slice.
func (f *fixture) onlySlices(edit func(*discoveryv1.EndpointSlice)) func(context.Context, *api) error {
	return func(ctx context.Context, a *api) error {
		if err := f.createService(ctx, a); err != nil {
			return err
		}
		all := f.slices()
		for _, slice := range all {
			edit(slice)
		}
		return f.createSlices(ctx, a, all)
	}
}

func (s *suite) planChangingExternalName() {
	moving := s.externalName("moving", "foo.example.com.")
	s.check("e2e/10-external-name", "An ExternalName changes its target, then becomes a ClusterIP", func(t *checkRun) {
		t.given(hasExactly(moving.name(), dns.TypeCNAME, "foo.example.com."))
		t.change(moving.changeSpec(`{"externalName": "bar.example.com"}`))
		t.expect(hasExactly(moving.name(), dns.TypeCNAME, "bar.example.com."))
		t.change(moving.changeSpec(`{"type": "ClusterIP", "externalName": null, "ports": [{"name": "http", "port": 80}]}`))
		t.expect(moving.resolves(s.cluster.primary()))
	}, moving)
}

func (s *suite) planManyServices() {
	const mostAsked = 500
	many := make([]*fixture, s.opts.Services)
	for i := range many {
		many[i] = s.service(fmt.Sprint("many-", i), httpPort)
		if i >= len(many)/2 {
			many[i].in(s.other)
		}
	}
	s.check("e2e/22-many-services", "Many Services in two namespaces resolve, each to its own address", func(t *checkRun) {
		var sample []expectation
		for i := 0; i < len(many); i += (len(many) + mostAsked - 1) / mostAsked {
			sample = append(sample, many[i].resolves(s.cluster.primary()))
		}
		t.expect(sample...)
	}, many...)
}

// searchList is a Pod's search domains, with final dots. The last is the cluster's zone.
type searchList []string

// ndots is the kubelet's setting: a name with fewer dots goes through the search list first.
const ndots = 5

// candidates are the names that a resolver tries, but for those outside the zone, which the server
// might send upstream.
func (list searchList) candidates(name string) (all []string) {
	for _, domain := range list {
		if _, fits := dns.IsDomainName(name + "." + domain); fits {
			all = append(all, name+"."+domain)
		}
	}
	switch absolute := name + "."; {
	case !dns.IsSubDomain(list[len(list)-1], absolute):
		return all
	case strings.Count(name, ".") >= ndots:
		return append([]string{absolute}, all...)
	default:
		return append(all, absolute)
	}
}

// finds expects the lookup to end in an answer that includes the data. Like musl, the strictest of
// the resolvers, it goes on to the next domain only after NXDOMAIN.
func (list searchList) finds(name string, qtype uint16, data ...string) expectation {
	return expectation{
		want: fmt.Sprintf("%s %s, through the search list: %s", name, dns.Type(qtype), abridge(data)),
		try: func(ctx context.Context, l link) error {
			for _, candidate := range list.candidates(name) {
				m, err := l.ask(ctx, candidate, qtype)
				if err != nil {
					return err
				}
				if m.Rcode == dns.RcodeNameError {
					continue
				}
				got := dataAt(m.Answer, candidate, qtype)
				missing := slices.ContainsFunc(data, func(d string) bool { return !slices.Contains(got, d) })
				if m.Rcode != dns.RcodeSuccess || len(got) == 0 || missing {
					return wrong("the search ends at %s: %s", candidate, summarize(m))
				}
				return nil
			}
			return wrong("NXDOMAIN in every domain")
		},
	}
}

func (list searchList) findsAddresses(name string, addrs ...netip.Addr) expectation {
	f := ipv4
	if len(addrs) > 0 {
		f = familyOf(addrs[0])
	}
	return list.finds(name, f.qtype(), texts(addrs)...)
}
