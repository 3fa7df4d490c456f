// Package convert turns Kubernetes objects into a zone's values, alike for an API server and for manifests.
//
// Each conversion returns what the zone should hold of an object, and whether it should hold anything.
// An error says what is invalid in the object, and can come with the rest of it. Nothing here writes to a zone.
//
// Package watch decodes only some fields of an API server's objects, so one that is read here must be added to its decoder.
// It also decodes each object over the last, so a result must share no list or map with the object.
package convert

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"sync"

	netutils "k8s.io/utils/net"
	"k8s.io/utils/ptr"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/kube"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// SliceController is the managed-by label of the slices that Kubernetes writes.
const SliceController = "endpointslice-controller.k8s.io"

// The annotation and labels that are read, beside Kubernetes' own.
const (
	TolerateUnreadyAnnotation = "service.alpha.kubernetes.io/tolerate-unready-endpoints"
	TenantLabel               = "musterdns.io/tenant"
	SharedLabel               = "musterdns.io/shared"
)

// Converter converts the kinds of which a source decides how much is kept.
type Converter struct{ Source config.Source }

// lists are those of a spec. The zone copies what it is given, so they serve one conversion after another.
type lists struct {
	addrs     []netip.Addr
	ports     []zone.Port
	endpoints []zone.EndpointSpec
	group     [1]zone.Group
}

var spareLists = sync.Pool{New: func() any { return new(lists) }}

// Service converts a Service.
func (c *Converter) Service(s *kube.Service) (*zone.Service, bool, error) {
	l := spareLists.Get().(*lists)
	defer spareLists.Put(l)
	spec := zone.ServiceSpec{Namespace: s.Namespace, Name: s.Name, Selects: len(s.Spec.Selector) > 0 && s.DeletionTimestamp == nil}
	spec.Shared = isShared(s.Labels)
	if text, ok := s.Annotations[TolerateUnreadyAnnotation]; ok {
		spec.TolerateUnready, _ = strconv.ParseBool(text) // anything else is false
	}
	switch addrs := ClusterIPs(s); {
	case IsExternalName(s):
		if spec.ExternalName = s.Spec.ExternalName; spec.ExternalName == "" {
			return nil, false, errors.New("its type is ExternalName, but it has no externalName")
		}
	case len(addrs) > 0 && strings.EqualFold(addrs[0], kube.ClusterIPNone):
		spec.Headless = true
	default:
		var err error
		if l.addrs, err = appendAddrs(l.addrs[:0], addrs); err != nil {
			return nil, false, fmt.Errorf("clusterIP: %w", err)
		}
		spec.ClusterIPs = l.addrs
	}
	var invalid error
	l.ports = l.ports[:0]
	for _, p := range s.Spec.Ports {
		l.ports = appendPort(l.ports, p.Name, p.Protocol, p.Port, &invalid)
	}
	spec.Ports = l.ports
	if c.Source.ExternalAddrs {
		invalid = cmp.Or(invalid, addExternal(&spec, s))
	}
	service, err := zone.NewService(spec)
	return service, service != nil, cmp.Or(err, invalid)
}

// IsExternalName reports whether a Service is of that type.
func IsExternalName(s *kube.Service) bool {
	return strings.EqualFold(s.Spec.Type, kube.ServiceTypeExternalName)
}

// ClusterIPs returns a Service's addresses as they are written.
func ClusterIPs(s *kube.Service) []string {
	if len(s.Spec.ClusterIPs) == 0 && s.Spec.ClusterIP != "" {
		return []string{s.Spec.ClusterIP}
	}
	return s.Spec.ClusterIPs
}

// Slice converts an EndpointSlice.
func (c *Converter) Slice(s *kube.EndpointSlice) (*zone.Slice, bool, error) {
	service := s.Labels[kube.LabelServiceName]
	// DNS ignores letter case and the controller does not, so it never sees a slice of "WEB".
	managed := s.Labels[kube.LabelManagedBy] == SliceController && s.DeletionTimestamp == nil && service == strings.ToLower(service)
	return c.slice(s, zone.SliceSpec{Service: service, Managed: managed})
}

// slice completes a spec that says whose the slice is.
func (c *Converter) slice(s *kube.EndpointSlice, spec zone.SliceSpec) (*zone.Slice, bool, error) {
	if spec.Service == "" {
		return nil, false, nil // other APIs use slices too
	}
	byName := strings.EqualFold(s.AddressType, kube.AddressTypeFQDN)
	l := spareLists.Get().(*lists)
	defer spareLists.Put(l)
	l.addrs, l.ports, l.endpoints = l.addrs[:0], l.ports[:0], l.endpoints[:0]
	var invalid error
	for _, p := range s.Ports {
		if p.Port != nil { // nil means all ports, which no SRV record can say
			l.ports = appendPort(l.ports, p.Name, p.Protocol, *p.Port, &invalid)
		}
	}
	for i := range s.Endpoints {
		// Only ready counts. The controller sets it for a Service that publishes unready addresses.
		if e := &s.Endpoints[i]; ptr.Deref(e.Conditions.Ready, true) {
			first := len(l.endpoints)
			for _, addr := range e.Addresses {
				if byName && netutils.ParseIPSloppy(addr) == nil {
					spec.Hosts = appendHost(spec.Hosts, addr, e.Hostname, &invalid)
				} else {
					l.endpoints = c.appendEndpoint(l.endpoints, addr, e.Hostname, e.TargetRef, &invalid)
				}
			}
			for at := first; c.Source.Topology && at < len(l.endpoints); at++ {
				l.endpoints[at].Zone = e.Zone
			}
		} else if len(e.Addresses) > 0 { // the controller writes one
			if addr, err := netip.ParseAddr(e.Addresses[0]); err == nil {
				l.addrs = append(l.addrs, addr)
			}
		}
	}
	l.group[0] = zone.Group{Ports: l.ports, Endpoints: l.endpoints}
	spec.Namespace, spec.Name, spec.Groups, spec.NotReady = s.Namespace, s.Name, l.group[:], l.addrs
	slice, err := zone.NewSlice(spec)
	return slice, slice != nil, cmp.Or(err, invalid)
}

// EndpointsSliceName names the slice that stands for an Endpoints object. No EndpointSlice can have this name.
func EndpointsSliceName(name string) string { return name + "/endpoints" }

// Endpoints converts v1 Endpoints, which are all that kube-dns's role may read, to a slice.
func (c *Converter) Endpoints(e *kube.Endpoints) (*zone.Slice, bool, error) {
	if len(e.Subsets) == 0 {
		return nil, false, nil
	}
	spec := zone.SliceSpec{Namespace: e.Namespace, Name: EndpointsSliceName(e.Name), Service: e.Name, Managed: e.DeletionTimestamp == nil}
	var invalid error
	for _, subset := range e.Subsets {
		ready, unready := zone.Group{}, zone.Group{Unready: true}
		for _, p := range subset.Ports {
			ready.Ports = appendPort(ready.Ports, p.Name, p.Protocol, p.Port, &invalid)
		}
		unready.Ports = ready.Ports
		for _, a := range subset.Addresses {
			ready.Endpoints = c.appendEndpoint(ready.Endpoints, a.IP, a.Hostname, a.TargetRef, &invalid)
		}
		for _, a := range subset.NotReadyAddresses {
			unready.Endpoints = c.appendEndpoint(unready.Endpoints, a.IP, a.Hostname, a.TargetRef, &invalid)
		}
		spec.Groups = append(spec.Groups, ready, unready)
	}
	slice, err := zone.NewSlice(spec)
	return slice, slice != nil, cmp.Or(err, invalid)
}

func (c *Converter) appendEndpoint(endpoints []zone.EndpointSpec, text, hostname string, target *kube.ObjectReference, invalid *error) []zone.EndpointSpec {
	addr, err := parseAddr(text)
	if err != nil {
		*invalid = cmp.Or(*invalid, err)
		return endpoints
	}
	if hostname == "" && c.Source.PodHostnames && target != nil && len(target.Name) <= wire.MaxLabel && !strings.Contains(target.Name, ".") {
		hostname = target.Name
	}
	return append(endpoints, zone.EndpointSpec{Addr: addr, Hostname: hostname})
}

func appendHost(hosts []zone.Host, text, hostname string, invalid *error) []zone.Host {
	target, err := wire.ParseName(text)
	if err != nil {
		*invalid = cmp.Or(*invalid, err)
		return hosts
	}
	return append(hosts, zone.Host{Hostname: hostname, Target: target})
}

func appendPort(ports []zone.Port, name, protocol string, number int32, invalid *error) []zone.Port {
	if number < 1 || number > 65535 {
		*invalid = cmp.Or(*invalid, fmt.Errorf("%d is not a port number", number))
		return ports
	}
	return append(ports, zone.Port{Name: name, Protocol: protocol, Number: uint16(number)})
}

// PodIPs returns a Pod's addresses as they are written.
func PodIPs(p *kube.Pod) []string { return appendPodIPs(nil, p) }

func appendPodIPs(texts []string, p *kube.Pod) []string {
	for _, ip := range p.Status.PodIPs {
		texts = append(texts, ip.IP)
	}
	if len(p.Status.PodIPs) == 0 && p.Status.PodIP != "" {
		texts = append(texts, p.Status.PodIP)
	}
	return texts
}

// HasFinished reports whether a Pod in a phase has. It then still shows its address, which may be another's by now.
func HasFinished(phase string) bool {
	return strings.EqualFold(phase, kube.PodSucceeded) || strings.EqualFold(phase, kube.PodFailed)
}

// Pod converts a Pod that has an address and has not finished.
func (c *Converter) Pod(p *kube.Pod) (zone.Pod, bool, error) {
	texts := appendPodIPs(make([]string, 0, 2), p)
	if len(texts) == 0 || HasFinished(p.Status.Phase) {
		return zone.Pod{}, false, nil
	}
	addrs, err := appendAddrs(make([]netip.Addr, 0, 2), texts)
	if err != nil {
		return zone.Pod{}, false, fmt.Errorf("podIP: %w", err)
	}
	spec := zone.PodSpec{Namespace: p.Namespace, Name: p.Name, Addrs: addrs, HostNetwork: p.Spec.HostNetwork, Terminating: p.DeletionTimestamp != nil}
	if c.Source.Nodes {
		spec.Node = p.Spec.NodeName
	}
	spec.Labels = zone.SelectLabels(p.Labels, c.Source.PodLabelKeys())
	pod, err := zone.NewPod(spec)
	return pod, err == nil, err
}

// Namespace converts a Namespace.
func Namespace(ns *kube.Namespace) (zone.Namespace, bool, error) {
	return zone.Namespace{
		Name: strings.Clone(ns.Name), Tenant: strings.Clone(ns.Labels[TenantLabel]), Shared: isShared(ns.Labels), Labels: zone.NewNamespaceLabels(ns.Labels),
	}, true, nil
}

func isShared(labels map[string]string) bool { return strings.EqualFold(labels[SharedLabel], "true") }

// ServiceCIDR converts a ServiceCIDR.
func ServiceCIDR(c *kube.ServiceCIDR) (zone.ServiceRange, bool, error) {
	r := zone.ServiceRange{Name: strings.Clone(c.Name)}
	for _, text := range c.Spec.CIDRs {
		prefix, err := netip.ParsePrefix(text)
		if err != nil {
			return r, false, fmt.Errorf("%.100q is not an address range", text)
		}
		r.Prefixes = append(r.Prefixes, prefix.Masked())
	}
	return r, true, nil
}

// ParseAddrs reads IP addresses as the API server does.
func ParseAddrs(texts []string) ([]netip.Addr, error) { return appendAddrs(nil, texts) }

func appendAddrs(addrs []netip.Addr, texts []string) ([]netip.Addr, error) {
	for _, text := range texts {
		addr, err := parseAddr(text)
		if err != nil {
			return nil, err
		}
		addrs = append(addrs, addr)
	}
	return addrs, nil
}

func parseAddr(text string) (netip.Addr, error) {
	if addr, err := netip.ParseAddr(text); err == nil && addr.Zone() == "" {
		return addr, nil
	}
	// The API server admits leading zeros, and reads them as decimal.
	if addr, ok := netip.AddrFromSlice(netutils.ParseIPSloppy(text)); ok {
		return addr.Unmap(), nil
	}
	return netip.Addr{}, fmt.Errorf("%.100q is not an IP address", text)
}
