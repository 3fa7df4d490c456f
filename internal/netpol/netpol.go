// Package netpol says what a NetworkPolicy allows of DNS. The operator and kubectl muster explain both warn by it.
package netpol

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

const dnsPort = 53

// Protocols is a set of those that DNS uses.
type Protocols uint8

// The protocols.
const (
	UDP Protocols = 1 << iota
	TCP
)

// Peer is a DNS server or a client: some addresses, which with PodLabels are those of pods.
type Peer struct {
	Addresses                  []netip.Addr
	Namespace                  string
	NamespaceLabels, PodLabels labels.Set
}

// AllowedBy returns what a policy's egress rules allow to port 53 of a server.
func (d Peer) AllowedBy(policy *networkingv1.NetworkPolicy) (allowed Protocols) {
	for _, rule := range policy.Spec.Egress {
		if d.isAmong(rule.To, policy.Namespace) {
			allowed |= d.OnPorts(rule.Ports)
		}
	}
	return allowed
}

// AllowedFrom returns what a policy's ingress rules allow from a client to port 53 of a server.
func (d Peer) AllowedFrom(client Peer, policy *networkingv1.NetworkPolicy) (allowed Protocols) {
	for _, rule := range policy.Spec.Ingress {
		if client.isAmong(rule.From, policy.Namespace) {
			allowed |= d.OnPorts(rule.Ports)
		}
	}
	return allowed
}

// isAmong holds for a rule without peers too.
func (d Peer) isAmong(peers []networkingv1.NetworkPolicyPeer, policyNamespace string) bool {
	return len(peers) == 0 || slices.ContainsFunc(peers, func(peer networkingv1.NetworkPolicyPeer) bool { return d.Is(peer, policyNamespace) })
}

// OnPorts returns what a rule's list of ports allows.
func (d Peer) OnPorts(ports []networkingv1.NetworkPolicyPort) (allowed Protocols) {
	if len(ports) == 0 {
		return UDP | TCP
	}
	for _, port := range ports {
		allowed |= d.onPort(port)
	}
	return allowed
}

// Is reports whether a rule's peer stands for this one.
func (d Peer) Is(peer networkingv1.NetworkPolicyPeer, policyNamespace string) bool {
	if block := peer.IPBlock; block != nil {
		return slices.ContainsFunc(d.Addresses, func(addr netip.Addr) bool {
			contains := func(cidr string) bool {
				prefix, err := netip.ParsePrefix(cidr)
				return err == nil && prefix.Contains(addr)
			}
			return contains(block.CIDR) && !slices.ContainsFunc(block.Except, contains)
		})
	}
	inNamespace := peer.NamespaceSelector == nil && policyNamespace == d.Namespace || Selects(peer.NamespaceSelector, d.NamespaceLabels)
	return d.PodLabels != nil && inNamespace && (peer.PodSelector == nil || Selects(peer.PodSelector, d.PodLabels))
}

// Selects is false for a nil selector.
func Selects(selector *metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(set)
}

func (d Peer) onPort(port networkingv1.NetworkPolicyPort) Protocols {
	protocol, name := UDP, "dns"
	switch ptr.Deref(port.Protocol, corev1.ProtocolTCP) {
	case corev1.ProtocolUDP:
	case corev1.ProtocolTCP:
		protocol, name = TCP, "dns-tcp"
	default:
		return 0
	}
	switch number := port.Port; {
	case number == nil,
		number.Type == intstr.String && number.StrVal == name && d.PodLabels != nil, // Only a pod's ports have names.
		number.Type == intstr.Int && number.IntVal <= dnsPort && dnsPort <= ptr.Deref(port.EndPort, number.IntVal):
		return protocol
	}
	return 0
}
