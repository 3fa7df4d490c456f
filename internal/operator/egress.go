package operator

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"musterdns.io/muster/api/v1alpha1"
	"musterdns.io/muster/internal/netpol"
)

// The limits on reading NetworkPolicies. The operator holds one page, and a summary of one namespace.
const (
	// egressPolls is the time between two readings, in units of [reconciler.poll].
	egressPolls   = 12
	egressPage    = 50
	egressTimeout = 20 * time.Second
	// maxSuspects and maxSelectors are for each namespace. Past them the warning errs towards too many policies.
	maxSuspects, maxSelectors = 4096, 4096
	maxNamed                  = 5
)

// linkLocalAddress is that of deploy/components/node-link-local.
var linkLocalAddress = netip.MustParseAddr("169.254.20.10")

// reportEgress warns of the NetworkPolicies under which a pod resolves through the Service, and would not through the link-local address.
func (p *pass) reportEgress(ctx context.Context, agents *appsv1.DaemonSet) {
	p.report.add(p.egress.get(fmt.Sprint(agents.UID, agents.Generation), p.now(), egressPolls*p.poll, func() metav1.Condition {
		const kind = v1alpha1.ClusterDNSEgressAllowed
		audit := &egressAudit{replacement: netpol.Peer{Addresses: []netip.Addr{linkLocalAddress}}}
		var err error
		if audit.original, err = p.replicasAsDestination(ctx); err == nil {
			err = p.eachNetworkPolicy(ctx, audit.add)
		}
		if err == nil {
			audit.endNamespace()
		}
		switch {
		case audit.count > 0:
			return condition(kind, metav1.ConditionFalse, "NetworkPolicy", fmt.Sprintf(
				"%d NetworkPolicies allow DNS to the replicas but not to %s, among them %s. Their pods' queries time out at that address. "+
					"%s, which policies allow by the label k8s-app=kube-dns, or allow egress to UDP and TCP port 53 of %[2]s.",
				audit.count, linkLocalAddress, strings.Join(audit.named, ", "), trySameNode))
		case err != nil:
			return condition(kind, metav1.ConditionUnknown, "Unreadable", fmt.Sprintf("The NetworkPolicies are not known: %v. Check the operator's role against deploy/operator.", err))
		}
		return condition(kind, metav1.ConditionTrue, "Allowed", fmt.Sprintf("No NetworkPolicy cuts pods off from %s. Network plugins' own kinds of policy are not checked.", linkLocalAddress))
	}))
}

func (p *pass) replicasAsDestination(ctx context.Context) (replicas netpol.Peer, err error) {
	replicas.Namespace = namespace
	var namespaces corev1.NamespaceList
	if err := p.client.List(ctx, &namespaces, client.MatchingFields{"metadata.name": namespace}); err != nil {
		return replicas, err
	}
	for _, n := range namespaces.Items {
		replicas.NamespaceLabels = n.Labels
	}
	if p.deployment != nil {
		replicas.PodLabels = p.deployment.Spec.Template.Labels
	}
	pods, err := p.readyReplicas(ctx)
	if err != nil && len(pods) == 0 {
		return replicas, err
	}
	addresses := slices.Clone(p.state.ClusterIPs)
	for _, pod := range pods {
		addresses = append(addresses, pod.Status.PodIP)
	}
	for _, text := range addresses {
		if addr, err := netip.ParseAddr(text); err == nil {
			replicas.Addresses = append(replicas.Addresses, addr)
		}
	}
	return replicas, nil
}

func (p *pass) eachNetworkPolicy(ctx context.Context, visit func(*networkingv1.NetworkPolicy)) error {
	ctx, cancel := context.WithTimeout(ctx, egressTimeout)
	defer cancel()
	for next := ""; ; {
		var page networkingv1.NetworkPolicyList
		if err := p.client.List(ctx, &page, client.Limit(egressPage), client.Continue(next)); err != nil {
			return err
		}
		for i := range page.Items {
			visit(&page.Items[i])
		}
		if next = page.Continue; next == "" {
			return nil
		}
	}
}

// selectorDigest stands for a pod selector, which may be large.
type selectorDigest [sha256.Size]byte

func digestSelector(selector *metav1.LabelSelector) selectorDigest {
	return sha256.Sum256([]byte(metav1.FormatLabelSelector(selector)))
}

// egressAudit finds the policies that let pods reach one destination, and not its replacement.
// It takes policies in the API server's order, in which those of a namespace are together.
//
// Policies add up. So a policy does not count if another allows the replacement to all pods of the namespace, or
// to those of the same selector. Selectors that overlap in other ways would need every Pod's labels.
type egressAudit struct {
	original, replacement netpol.Peer
	// count is the number of policies that cut pods off, and named has the first few.
	count int
	named []string

	// These are of the present namespace.
	namespace string
	suspects  []suspectPolicy
	allowed   map[selectorDigest]netpol.Protocols
}

// suspectPolicy allows some protocols to the original, and not to the replacement.
type suspectPolicy struct {
	name     string
	selector selectorDigest
	missing  netpol.Protocols
}

func (a *egressAudit) add(policy *networkingv1.NetworkPolicy) {
	if policy.Namespace != a.namespace {
		a.endNamespace()
		a.namespace = policy.Namespace
	}
	if !slices.Contains(policy.Spec.PolicyTypes, networkingv1.PolicyTypeEgress) {
		return
	}
	selector := digestSelector(&policy.Spec.PodSelector)
	toReplacement := a.replacement.AllowedBy(policy)
	if toReplacement != 0 && len(a.allowed) < maxSelectors {
		a.allowed[selector] |= toReplacement
	}
	switch missing := a.original.AllowedBy(policy) &^ toReplacement; {
	case missing == 0:
	case len(a.suspects) < maxSuspects:
		a.suspects = append(a.suspects, suspectPolicy{policy.Name, selector, missing})
	default:
		a.record(policy.Name)
	}
}

func (a *egressAudit) endNamespace() {
	toAll := a.allowed[digestSelector(&metav1.LabelSelector{})]
	for _, suspect := range a.suspects {
		if suspect.missing&^(toAll|a.allowed[suspect.selector]) != 0 {
			a.record(suspect.name)
		}
	}
	a.suspects, a.allowed = nil, map[selectorDigest]netpol.Protocols{}
}

func (a *egressAudit) record(name string) {
	a.count++
	if len(a.named) < maxNamed {
		a.named = append(a.named, a.namespace+"/"+name)
	}
}
