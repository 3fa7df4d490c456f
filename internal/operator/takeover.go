package operator

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"musterdns.io/muster/api/v1alpha1"
)

// predecessor is the DNS server that the cluster had. The operator never changes it: it runs on
// without clients, ready to have the Service back, until its owner stops it.
type predecessor struct {
	// Workload is as kubectl takes it, such as deployment/coredns.
	Workload string `json:"workload"`

	// These are the Service's, as they were until it moved.
	Labels              map[string]string    `json:"labels,omitempty"`
	Annotations         map[string]string    `json:"annotations,omitempty"`
	Selector            map[string]string    `json:"selector"`
	Ports               []corev1.ServicePort `json:"ports"`
	TrafficDistribution *string              `json:"trafficDistribution,omitempty"`

	// The configuration is imported once, so that an upgrade of the old add-on cannot overwrite it.
	corefile string
	Env      map[string]string `json:"env,omitempty"`
	Files    *previousFiles    `json:"files,omitempty"`
	// NotImported is why there is none.
	NotImported string `json:"notImported,omitempty"`
}

// workload is a Deployment or a DaemonSet.
type workload struct {
	name          string
	pod           *corev1.PodSpec
	wanted, ready int32
}

// selected returns the workload, other than Muster's, that has the most ready pods with some labels, or nil.
func selected(ctx context.Context, c client.Reader, selector map[string]string) (best *workload, err error) {
	var deployments appsv1.DeploymentList
	var daemonSets appsv1.DaemonSetList
	if err := errors.Join(c.List(ctx, &deployments, client.InNamespace(namespace)), c.List(ctx, &daemonSets, client.InNamespace(namespace))); err != nil {
		return nil, fmt.Errorf("looking for the DNS server that the cluster had: %w", err)
	}
	consider := func(name string, pod *corev1.PodTemplateSpec, wanted, ready int32) {
		if len(selector) > 0 && labels.SelectorFromSet(selector).Matches(labels.Set(pod.Labels)) &&
			name != "deployment/"+serverName && name != "daemonset/"+agentName && (best == nil || ready > best.ready) {
			best = &workload{name, &pod.Spec, wanted, ready}
		}
	}
	for _, d := range deployments.Items {
		consider("deployment/"+d.Name, &d.Spec.Template, ptr.Deref(d.Spec.Replicas, 1), d.Status.ReadyReplicas)
	}
	for _, d := range daemonSets.Items {
		consider("daemonset/"+d.Name, &d.Spec.Template, d.Status.DesiredNumberScheduled, d.Status.NumberReady)
	}
	return best, nil
}

// findPredecessor returns nil if the Service leads to no other server.
func findPredecessor(ctx context.Context, c client.Reader, service *corev1.Service) (*predecessor, error) {
	if service == nil || leadsToMuster(service) {
		return nil, nil
	}
	old, err := selected(ctx, c, service.Spec.Selector)
	if old == nil {
		return nil, err
	}
	p := &predecessor{Workload: old.name, Files: filesOf(old.pod)}
	p.record(service)
	if p.corefile, p.Env, err = importConfig(configMaps(ctx, c), old.pod); isRefusal(err) {
		p.NotImported, err = err.Error(), nil
	}
	return p, err
}

func (p *predecessor) record(service *corev1.Service) {
	p.Labels, p.Annotations = service.Labels, service.Annotations
	p.Selector, p.Ports, p.TrafficDistribution = service.Spec.Selector, service.Spec.Ports, service.Spec.TrafficDistribution
}

// followService keeps up with what its owner does to a Service that has not moved, as in a hold, so that a hand-back undoes none of it.
func (p *pass) followService(ctx context.Context) error {
	previous, service := p.state.Previous, p.service.DeepCopy()
	if previous == nil || service == nil || leadsToMuster(service) || service.Annotations[digestAnnotation] != "" {
		return nil
	}
	if maps.Equal(service.Spec.Selector, previous.sharedSelector()) { // as a hold makes it
		service.Spec.Selector = previous.Selector
	}
	old, err := selected(ctx, p.client, service.Spec.Selector)
	if old != nil {
		previous.Workload = old.name
		previous.record(service)
	}
	return err
}

func (p *predecessor) selects(podLabels map[string]string) bool {
	return labels.SelectorFromSet(p.Selector).Matches(labels.Set(podLabels))
}

// checkPorts refuses a Service that would send queries to a port of Muster's pods where nothing listens.
func (p *predecessor) checkPorts() error {
	for _, port := range p.Ports {
		if target := port.TargetPort; port.Port == dnsPort && target.Type == intstr.Int && target.IntVal != dnsPort {
			return refusef("the Service %s sends queries to port %d of its pods, and Muster's listen on %d: "+
				"give that port a name in %s, and make the name the Service's targetPort", serviceName, target.IntVal, dnsPort, p.Workload)
		}
	}
	return nil
}

// mayMove reports whether the Service may lead to Muster alone.
func (p *pass) mayMove(ctx context.Context) (bool, error) {
	switch {
	case p.service == nil || leadsToMuster(p.service):
		return true, nil
	case p.deployment == nil || p.deployment.Status.AvailableReplicas == 0:
		return false, nil
	case rolledOut(p.deployment):
		return true, nil
	}
	// Some of Muster's replicas are better than no server.
	old, err := selected(ctx, p.client, p.service.Spec.Selector)
	return err == nil && (old == nil || old.ready == 0), err
}

// handBack reports whether the Service is the old server's again, and Muster has been told to stop.
func (p *pass) handBack(ctx context.Context) (done bool, err error) {
	previous := p.state.Previous
	if previous == nil {
		// A Deployment that someone has deleted is no hand-back, and must be repaired.
		installed := p.deployment != nil || p.state.Accepted != nil || leadsToMuster(p.service)
		if installed {
			p.report.bad(v1alpha1.ClusterDNSTakeover, "NothingToHandBack",
				"Muster goes on serving, since it took over from no other server. Remove spec.takeover.handBack.")
		}
		return !installed, nil
	}
	if p.service == nil || p.deployment == nil && leadsToMuster(p.service) {
		return false, nil // The rest of the pass brings them back first.
	}
	if returned, err := p.returnService(ctx, "WaitingToHandBack"); !returned {
		return false, err
	}
	// The pods answer until their clients have left, and keep their account and role for that.
	base, err := render()
	if err != nil {
		return false, err
	}
	if err := errors.Join(remove(ctx, p.client, base.find("Deployment", serverName)), remove(ctx, p.client, base.find("PodDisruptionBudget", serverName))); err != nil {
		return false, err
	}
	p.deployment = nil
	return true, remove(ctx, p.client, coreObject("ConfigMap", stateName))
}

// returnService makes the Service the previous server's again, once that is ready and the agents have stopped. The reason is for the wait.
func (p *pass) returnService(ctx context.Context, reason string) (returned bool, err error) {
	previous := p.state.Previous
	old, err := selected(ctx, p.client, previous.Selector)
	if err != nil {
		return false, err
	}
	// Some of its replicas are better than no server.
	if p.deployment != nil && (old == nil || old.wanted == 0 || old.ready == 0 || old.ready < old.wanted && p.deployment.Status.AvailableReplicas > 0) {
		advice := howToStart(previous.Workload, old, max(2, *p.deployment.Spec.Replicas))
		if selectsAgents(p.service) {
			advice = "If its pods may not share a node with k8s-app=kube-dns, the agents keep them off every node: set spec.nodeLocal.variant to Disabled. " + advice
		}
		p.report.bad(v1alpha1.ClusterDNSTakeover, reason, "Muster goes on serving until every replica of %s is ready. %s", previous.Workload, advice)
		return false, nil
	}
	// The old selector may cover the agents, and they need the replicas to the end.
	if _, stopped, err := p.stopAgents(ctx, p.spec.Image); !stopped {
		p.stoppingAgents = true
		p.report.bad(v1alpha1.ClusterDNSTakeover, "CleaningUp", "The replicas go on serving until the agents have stopped.")
		return false, err
	}
	err = p.patchService(ctx, func(service *corev1.Service) {
		if ownsTrafficDistribution(service) {
			service.Spec.TrafficDistribution = previous.TrafficDistribution
		}
		service.Labels, service.Annotations = previous.Labels, previous.Annotations
		service.Spec.Selector, service.Spec.Ports = previous.Selector, previous.Ports
	})
	return err == nil, err
}

// patchService changes the Service for the previous server, and so not by an apply.
func (p *pass) patchService(ctx context.Context, change func(*corev1.Service)) error {
	changed := p.service.DeepCopy()
	change(changed)
	changed = changed.DeepCopy() // The reply is decoded into it, and must not reach the state's maps.
	if err := p.client.Patch(ctx, changed, client.MergeFromWithOptions(p.service, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("leading the Service to %s: %w", p.state.Previous.Workload, err)
	}
	p.service = changed
	return nil
}

func howToStart(name string, old *workload, replicas int32) string {
	switch {
	case old == nil:
		return "It is gone: install it again, or remove hold and handBack from spec.takeover."
	case old.wanted == 0 && strings.HasPrefix(name, "deployment/"):
		return fmt.Sprintf("Start it: kubectl -n %s scale %s --replicas=%d", namespace, old.name, replicas)
	}
	return fmt.Sprintf("%d of %d are: see kubectl -n %s describe %s", old.ready, old.wanted, namespace, old.name)
}
