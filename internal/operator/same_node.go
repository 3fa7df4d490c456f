package operator

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"musterdns.io/muster/api/v1alpha1"
)

// chooseEndpoints has the Service select the agents of SameNode too, and prefer the client's node, as far as
// the cluster allows. It reports what keeps traffic from being local.
func (p *pass) chooseEndpoints(ctx context.Context, object *unstructured.Unstructured) error {
	unstructured.RemoveNestedField(object.Object, "spec", "trafficDistribution")
	// SameNode has overwritten the Service's own.
	if previous := p.state.Previous; previous != nil && previous.TrafficDistribution != nil && ownsTrafficDistribution(p.service) {
		if err := unstructured.SetNestedField(object.Object, *previous.TrafficDistribution, "spec", "trafficDistribution"); err != nil {
			return err
		}
	}
	if !p.plan.sameNode() || p.stoppingAgents {
		p.samePolicies = cachedCondition{}
		return nil
	}
	if may, err := p.maySelectAgents(ctx, object); !may {
		return err
	}
	selector := map[string]string{dnsLabel: serviceName, endpointLabel: "true"}
	if err := unstructured.SetNestedStringMap(object.Object, selector, "spec", "selector"); err != nil {
		return err
	}
	local := object.DeepCopy()
	if err := unstructured.SetNestedField(local.Object, corev1.ServiceTrafficDistributionPreferSameNode, "spec", "trafficDistribution"); err != nil {
		return err
	}
	if takes, err := p.takesPreferSameNode(ctx, local, object); err != nil {
		return err
	} else if !takes {
		p.report.bad(v1alpha1.ClusterDNSLocalTraffic, "Unsupported", "Traffic is not local, because the API server does not take trafficDistribution: PreferSameNode. "+
			"Any agent or replica answers a pod, and the answers are right. Upgrade to Kubernetes 1.34, with the feature gate PreferSameTrafficDistribution on.")
		return nil
	}
	object.Object = local.Object
	for _, name := range []string{corev1.AnnotationTopologyMode, corev1.DeprecatedAnnotationTopologyAwareHints} {
		if p.service != nil && strings.EqualFold(p.service.Annotations[name], "auto") {
			p.report.bad(v1alpha1.ClusterDNSLocalTraffic, "NotLocal",
				"Traffic is not local, because the annotation %s overrules trafficDistribution. Remove it from the Service %s.", name, serviceName)
		}
	}
	return nil
}

func ownsTrafficDistribution(service *corev1.Service) bool {
	return service != nil && ownedFields(service)["f:spec"]["f:trafficDistribution"] != nil
}

// maySelectAgents reports whether the selector that covers agents would keep every replica, and every port and NetworkPolicy working.
func (p *pass) maySelectAgents(ctx context.Context, object *unstructured.Unstructured) (bool, error) {
	var own []corev1.ServicePort
	if err := edit(object.DeepCopy(), []string{"spec"}, func(spec *corev1.ServiceSpec) { own = spec.Ports }); err != nil {
		return false, err
	}
	for _, port := range ptr.Deref(p.service, corev1.Service{}).Spec.Ports {
		isOwn := slices.ContainsFunc(own, func(o corev1.ServicePort) bool { return o.Port == port.Port && o.Protocol == port.Protocol })
		// A target that is a name leads only to the pods that have such a port.
		if target := port.TargetPort; !isOwn && target.Type == intstr.Int && target.IntVal != dnsPort && target.IntVal != metricsPort {
			p.report.bad(v1alpha1.ClusterDNSLocalTraffic, "PortNotServed", "The agents stay out of the Service %s, because it sends its port %d to port %d, where they do not listen. "+
				"Remove that port, or make its targetPort the name of a replica's port.", serviceName, port.Port, target.IntVal)
			return false, nil
		}
	}
	if c := p.checkSamePolicies(ctx); c.Status != metav1.ConditionTrue {
		p.report.add(c)
		// A failure to read them moves no traffic, either way.
		return c.Status == metav1.ConditionUnknown && selectsAgents(p.service), nil
	}
	if selectsAgents(p.service) {
		return true, nil
	}
	unlabeled, err := labels.Parse(nameLabel + "=" + serverName + ",!" + endpointLabel)
	if err != nil {
		return false, err
	}
	var pods corev1.PodList
	if err := p.client.List(ctx, &pods, client.InNamespace(namespace), client.MatchingLabelsSelector{Selector: unlabeled}, client.Limit(maxReplicasRead)); err != nil {
		return false, err
	}
	if p.deployment == nil || p.deployment.Spec.Template.Labels[endpointLabel] == "" || slices.ContainsFunc(pods.Items, isEndpoint) {
		p.report.bad(v1alpha1.ClusterDNSLocalTraffic, "RollingOut", "The agents join the Service %s once every ready replica has the label %s.", serviceName, endpointLabel)
		return false, nil
	}
	return true, nil
}

// takesPreferSameNode tries the Service in a dry run. Depending on its version and feature gates, an API server
// takes the value, refuses it, drops it, or fails on the unknown field.
func (p *pass) takesPreferSameNode(ctx context.Context, with, without *unstructured.Unstructured) (bool, error) {
	if p.service != nil && ptr.Deref(p.service.Spec.TrafficDistribution, "") == corev1.ServiceTrafficDistributionPreferSameNode {
		return true, nil
	}
	stored, err := send(ctx, p.client, with, client.DryRunAll)
	if err != nil { // It is the field's fault only if the rest passes.
		_, err = send(ctx, p.client, without, client.DryRunAll)
		return false, err
	}
	_, kept, err := unstructured.NestedString(stored.Object, "spec", "trafficDistribution")
	return kept, err
}
