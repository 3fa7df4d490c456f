package conformance

import (
	"context"
	"net/netip"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var (
	httpPort    = corev1.ServicePort{Name: "http", Protocol: corev1.ProtocolTCP, Port: 80}
	httpsPort   = corev1.ServicePort{Name: "https", Protocol: corev1.ProtocolTCP, Port: 443}
	quicPort    = corev1.ServicePort{Name: "quic", Protocol: corev1.ProtocolUDP, Port: 8443}
	sctpPort    = corev1.ServicePort{Name: "diameter", Protocol: corev1.ProtocolSCTP, Port: 3868}
	unnamedPort = corev1.ServicePort{Protocol: corev1.ProtocolTCP, Port: 80}
)

// endpoint is an endpoint of a Service.
type endpoint struct {
	addr     netip.Addr
	hostname string
	state    endpointState
	slice    int    // endpoints of one family with the same number share a slice
	cluster  string // where it is imported from, if it is
}

type endpointState int

const (
	ready endpointState = iota
	unready
	unstated      // no conditions, which means ready
	draining      // serving and terminating, but not ready
	readyDraining // what publishNotReadyAddresses makes of a terminating Pod
)

func (m endpoint) published() bool { return m.state != unready && m.state != draining }

// fixture is a Service with what stands behind it. It is described while planning, created before
// the checks begin, and from then on changed only by a check that has it to itself.
type fixture struct {
	domain    string
	service   *corev1.Service // once created, as the API server stored it
	endpoints []endpoint
	pods      []*corev1.Pod // if there are any, endpoints is filled in when they run

	// setUp, if set, takes the place of create.
	setUp func(context.Context, *api) error
	// optional means that a cluster may well refuse it, and its checks are then skipped.
	optional bool
	err      error
	running  sync.Once
	runErr   error
}

// service describes a ClusterIP Service of the primary family.
func (s *suite) service(name string, ports ...corev1.ServicePort) *fixture {
	return &fixture{domain: s.opts.Domain, service: &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: s.home},
		Spec:       corev1.ServiceSpec{Ports: slices.Clone(ports)},
	}}
}

func (s *suite) headless(name string, ports ...corev1.ServicePort) *fixture {
	f := s.service(name, ports...)
	f.service.Spec.ClusterIP = corev1.ClusterIPNone
	return f
}

func (s *suite) externalName(name, target string) *fixture {
	f := s.service(name)
	f.service.Spec.Type, f.service.Spec.ExternalName = corev1.ServiceTypeExternalName, target[:len(target)-1]
	return f
}

// endpoint describes an endpoint at a fresh address.
func (s *suite) endpoint(f family, hostname string, state endpointState) endpoint {
	return endpoint{addr: s.addresses.honest[f].next(), hostname: hostname, state: state}
}

func (f *fixture) in(namespace string) *fixture {
	f.service.Namespace = namespace
	return f
}

func (f *fixture) with(endpoints ...endpoint) *fixture {
	f.endpoints = append(f.endpoints, endpoints...)
	return f
}

func (f *fixture) selecting(app string) *fixture {
	f.service.Spec.Selector = map[string]string{"app": app}
	return f
}

func (f *fixture) ofFamilies(wanted ...family) *fixture {
	for _, family := range wanted {
		f.service.Spec.IPFamilies = append(f.service.Spec.IPFamilies, corev1.IPFamily(family))
	}
	if len(wanted) > 1 {
		f.service.Spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyRequireDualStack)
	}
	return f
}

// name is the Service's full name.
func (f *fixture) name() string {
	return f.service.Name + "." + f.service.Namespace + ".svc." + f.domain + "."
}

// below is the full name of the labels under the Service.
func (f *fixture) below(labels string) string { return labels + "." + f.name() }

func (f *fixture) path() string { return services.path(f.service.Namespace, f.service.Name) }

// addresses are those that the Service's name has in the family.
func (f *fixture) addresses(family family) (addrs []netip.Addr) {
	for _, text := range f.service.Spec.ClusterIPs {
		if addr, err := netip.ParseAddr(text); err == nil && familyOf(addr) == family {
			addrs = append(addrs, addr)
		}
	}
	if f.service.Spec.ClusterIP != corev1.ClusterIPNone {
		return addrs
	}
	for _, m := range f.endpoints {
		if m.published() && familyOf(m.addr) == family {
			addrs = append(addrs, m.addr)
		}
	}
	return addrs
}

// named returns the addresses of the published endpoints with the hostname, which may be empty.
func (f *fixture) named(hostname string, family family) (addrs []netip.Addr) {
	for _, m := range f.endpoints {
		if m.published() && m.hostname == hostname && familyOf(m.addr) == family {
			addrs = append(addrs, m.addr)
		}
	}
	return addrs
}

// resolves expects the Service's name to have exactly its addresses.
func (f *fixture) resolves(family family) expectation {
	return hasAddresses(f.name(), family, f.addresses(family))
}

// hostResolves expects an endpoint's name to have exactly its addresses.
func (f *fixture) hostResolves(hostname string, family family) expectation {
	return hasAddresses(f.below(hostname), family, f.named(hostname, family))
}
