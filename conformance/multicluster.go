package conformance

import (
	"context"
	"fmt"
	"net/netip"
	"regexp"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// serviceImports are the versions of the resource, the preferred one first.
var serviceImports = []resource{{"/apis/multicluster.x-k8s.io/v1beta1", "serviceimports"}, {"/apis/multicluster.x-k8s.io/v1alpha1", "serviceimports"}}

// clustersetVersion matches 1.0.0 and the later versions that must include it.
var clustersetVersion = regexp.MustCompile(`^1\.(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)(\+[0-9A-Za-z.-]+)?$`)

// planMultiCluster adds the statements of the specification of multi-cluster DNS (KEP-1645), and what the
// conformance tests of that API ask beyond it. The suite writes the imports itself, so one cluster is enough.
func (s *suite) planMultiCluster() {
	if s.opts.ClustersetDomain == "" {
		return
	}
	version := "dns-version." + s.opts.ClustersetDomain + "."
	s.check("mcs/version", "dns-version holds the schema's version", func(t *checkRun) {
		t.expect(answered(version, dns.TypeTXT, "1.0.0, or a later 1.x", func(m *dns.Msg) bool {
			got := dataAt(m.Answer, version, dns.TypeTXT)
			return len(got) == 1 && clustersetVersion.MatchString(got[0])
		}))
	})
	s.planClustersetIPs()
	s.planHeadlessImports()
}

// samePort is httpPort's number under another protocol.
var samePort = corev1.ServicePort{Name: "datagram", Protocol: corev1.ProtocolUDP, Port: httpPort.Port}

func (s *suite) planClustersetIPs() {
	primary := s.cluster.primary()
	fresh := func(f family) netip.Addr { return s.addresses.honest[f].next() }
	web := s.imported(s.service("both", httpPort, samePort), fresh(ipv4), fresh(ipv6))
	for _, f := range families {
		s.check("mcs/cluster-set-ip/address/"+f.label(), "An import's name has its clusterset IP", func(t *checkRun) {
			t.expect(web.resolves(f))
		}, web)
	}
	s.check("mcs/cluster-set-ip/srv", "Each named port has its SRV", func(t *checkRun) {
		t.expect(hasExactly(web.srvName(httpPort), dns.TypeSRV, srv(httpPort, web.name())), hasExactly(web.srvName(samePort), dns.TypeSRV, srv(samePort, web.name())))
	}, web)
	s.check("mcs/cluster-set-ip/bare-srv", "SRV at an import's name has each port number once", func(t *checkRun) {
		t.expect(hasExactly(web.name(), dns.TypeSRV, srv(httpPort, web.name())))
	}, web)

	gone := s.imported(s.service("withdrawn", httpPort), fresh(primary))
	s.check("mcs/cluster-set-ip/deleted", "A deleted import loses its name", func(t *checkRun) {
		t.given(gone.resolves(primary))
		t.change(gone.deleteImport)
		t.expect(isNXDOMAIN(gone.name(), primary.qtype()))
	}, gone)

	local, unexported := s.service("both", httpPort), s.shared.plain
	s.check("mcs/local/same-name", "A Service keeps its own address beside an import of its name", func(t *checkRun) {
		t.given(answered(web.name(), primary.qtype(), "an address", func(m *dns.Msg) bool { return len(m.Answer) > 0 }))
		t.expect(local.resolves(primary))
	}, web, local)
	s.check("mcs/local/not-imported", "A Service without an import has no name in the clusterset", func(t *checkRun) {
		t.given(unexported.resolves(primary))
		t.expect(isNXDOMAIN(unexported.service.Name+"."+s.home+".svc."+s.opts.ClustersetDomain+".", primary.qtype()))
	}, unexported)
}

func (s *suite) planHeadlessImports() {
	primary := s.cluster.primary()
	from := func(cluster string, f family, hostname string, state endpointState) endpoint {
		m := s.endpoint(f, hostname, state)
		m.cluster = cluster
		return m
	}
	sets := map[family]*fixture{}
	for _, f := range families {
		set := s.imported(s.headless("spread-"+f.label(), httpPort, samePort)).with(
			from("east", f, "pet-0", ready), from("west", f, "pet-0", ready), from("west", f, "", ready), from("west", f, "sick", unready))
		sets[f] = set
		s.check("mcs/headless/addresses/"+f.label(), "A headless import's name has the ready endpoints of all clusters", func(t *checkRun) {
			t.expect(set.resolves(f))
		}, set)
		s.check("mcs/headless/hostname/"+f.label(), "HOST.CLUSTER has the address of that cluster's endpoint", func(t *checkRun) {
			t.expect(set.endpointResolves(0), set.endpointResolves(1))
		}, set)
	}
	set := sets[primary]
	targets := []string{srv(httpPort, set.endpointName(0)), srv(httpPort, set.endpointName(1)), srv(httpPort, set.endpointName(2))}
	s.check("mcs/headless/srv", "A named port has an SRV for each ready endpoint, at HOST.CLUSTER", func(t *checkRun) {
		t.expect(hasExactly(set.srvName(httpPort), dns.TypeSRV, targets...))
	}, set)
	s.check("mcs/headless/bare-srv", "SRV at a headless import's name has each endpoint and port number once", func(t *checkRun) {
		t.expect(hasExactly(set.name(), dns.TypeSRV, targets...))
	}, set)
	s.check("mcs/headless/no-cluster-name", "A cluster's name has no records", func(t *checkRun) {
		t.given(set.resolves(primary))
		t.expect(hasNone(set.below("east"), primary.qtype()))
	}, set)
	s.check("mcs/local/no-imported-names", "An import has no name in the cluster domain, and its endpoints no PTR there", func(t *checkRun) {
		t.given(set.resolves(primary))
		t.expect(isNXDOMAIN(s.inZone(set.service.Name+"."+s.home+".svc"), primary.qtype()), neverPointsInto(set.endpoints[0].addr, s.inZone(s.home+".svc")))
	}, set)

	dotted := s.imported(s.headless("dotted", httpPort)).with(from("east.example", primary, "pet-0", ready))
	s.check("mcs/headless/two-label-cluster", "A cluster's name may have two labels", func(t *checkRun) {
		t.expect(dotted.endpointResolves(0))
	}, dotted)

	fading := s.imported(s.headless("fading", httpPort)).with(from("east", primary, "pet-0", ready))
	s.check("mcs/headless/none-ready", "A headless import is NXDOMAIN once no endpoint is ready", func(t *checkRun) {
		t.given(fading.resolves(primary))
		fading.endpoints[0].state = unready
		t.change(fading.storeSlices)
		t.expect(isNXDOMAIN(fading.name(), primary.qtype()))
	}, fading)
}

// imported makes a fixture a ServiceImport, of which its Service is then only the description.
func (s *suite) imported(f *fixture, ips ...netip.Addr) *fixture {
	f.domain, f.setUp, f.service.Spec.ClusterIPs = s.opts.ClustersetDomain, f.createImport, texts(ips)
	return f
}

func (f *fixture) endpointName(i int) string {
	m := f.endpoints[i]
	if m.hostname == "" {
		m.hostname = dashed(m.addr)
	}
	return f.below(m.hostname + "." + m.cluster)
}

func (f *fixture) endpointResolves(i int) expectation {
	addr := f.endpoints[i].addr
	return hasAddresses(f.endpointName(i), familyOf(addr), []netip.Addr{addr})
}

type serviceImport struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Type  string               `json:"type"`
		IPs   []string             `json:"ips,omitempty"`
		Ports []corev1.ServicePort `json:"ports"`
	} `json:"spec"`
}

// inServedVersion makes a request in each version of ServiceImport, until one is found.
func inServedVersion(request func(resource) error) (err error) {
	for _, r := range serviceImports {
		if err = request(r); !apierrors.IsNotFound(err) {
			return err
		}
	}
	return fmt.Errorf("ServiceImports, which need their CRD: %w", err)
}

func (f *fixture) createImport(ctx context.Context, a *api) error {
	object := serviceImport{ObjectMeta: f.service.ObjectMeta}
	object.Spec.Type, object.Spec.IPs, object.Spec.Ports = "ClusterSetIP", f.service.Spec.ClusterIPs, f.service.Spec.Ports
	if f.service.Spec.ClusterIP == corev1.ClusterIPNone {
		object.Spec.Type = "Headless"
	}
	err := inServedVersion(func(r resource) error {
		object.TypeMeta = metav1.TypeMeta{APIVersion: r.root[len("/apis/"):], Kind: "ServiceImport"}
		return create(ctx, a, r.path(object.Namespace, ""), &object)
	})
	if err != nil {
		return err
	}
	return f.createSlices(ctx, a, f.slices())
}

func (f *fixture) deleteImport(ctx context.Context, a *api) error {
	return inServedVersion(func(r resource) error { return a.delete(ctx, r.path(f.service.Namespace, f.service.Name)) })
}

// importSlice gives a slice to the import of its Service's name, from a cluster.
func importSlice(slice *discoveryv1.EndpointSlice, cluster string) {
	slice.Labels["multicluster.kubernetes.io/service-name"] = slice.Labels[discoveryv1.LabelServiceName]
	slice.Labels["multicluster.kubernetes.io/source-cluster"] = cluster
	delete(slice.Labels, discoveryv1.LabelServiceName)
}
