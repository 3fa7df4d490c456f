package operator

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"musterdns.io/muster/api/v1alpha1"
)

// rolledOut reports whether a Deployment has just the pods that it should, and all are ready.
func rolledOut(d *appsv1.Deployment) bool {
	s, wanted := d.Status, *d.Spec.Replicas
	return s.ObservedGeneration >= d.Generation && s.Replicas == wanted && s.UpdatedReplicas == wanted && s.AvailableReplicas == wanted
}

// conclude adds the conditions that follow from what the pass saw, and from its error.
func (p *pass) conclude(ctx context.Context, failure error) {
	const ready, upToDate, takeover = v1alpha1.ClusterDNSReady, v1alpha1.ClusterDNSUpToDate, v1alpha1.ClusterDNSTakeover
	r := &p.report
	if r.partial = failure != nil; apierrors.IsForbidden(failure) {
		r.bad(upToDate, "Forbidden", "%v. Check the operator's role against deploy/operator, and the namespace's quotas and admission policies.", failure)
	} else if failure != nil {
		r.bad(upToDate, "Failed", "%v. The operator keeps trying.", failure)
	}
	if !p.hasRead {
		return
	}
	if p.handedBack {
		if p.service == nil {
			const message = "There is no Service %s, and Muster does not run. To install it, remove spec.takeover.handBack."
			r.bad(ready, "NoService", message, serviceName)
			r.bad(takeover, "NothingToHandBack", message, serviceName)
		}
		// Helm and Flux wait for Ready. If it were false, they would take the hand-back for a failed upgrade, and could undo it.
		r.good(ready, "HandedBack", "The previous server answers, and Muster does not run. To take over again, remove spec.takeover.handBack.")
		r.good(v1alpha1.ClusterDNSAccepted, "Accepted", "Only spec.takeover.handBack counts now.")
		r.good(upToDate, "HandedBack", "Muster's Deployment is gone.")
		r.good(takeover, "HandedBack", "The Service %s is as it was before Muster.", serviceName)
		return
	}
	if p.deployment == nil {
		r.bad(ready, "NotInstalled", "Muster does not run: see the conditions Accepted and UpToDate.")
		r.bad(upToDate, "NotInstalled", "There is no Deployment %s.", serverName)
		return
	}

	wanted, status, reason, why := *p.deployment.Spec.Replicas, p.deployment.Status, "", ""
	if !rolledOut(p.deployment) {
		reason, why = p.diagnose(ctx, serverName)
		if at := slices.IndexFunc(status.Conditions, func(c appsv1.DeploymentCondition) bool { return c.Type == appsv1.DeploymentReplicaFailure }); at >= 0 {
			reason, why = "PodsRefused", status.Conditions[at].Message
		}
		r.bad(upToDate, cmp.Or(reason, "RollingOut"), "Of %d replicas, %d are new and %d are ready. %s", wanted, status.UpdatedReplicas, status.AvailableReplicas, why)
	}
	if p.plan != nil && p.plan.spec.ClusterIP != "" && p.service != nil && !hasAddress(p.service.Spec.ClusterIPs, p.plan.spec.ClusterIP) {
		r.bad(upToDate, "AddressKept", "The Service %s keeps %s, which pods have in resolv.conf. Remove spec.clusterIP or, to move DNS to %s, delete the Service.",
			serviceName, p.service.Spec.ClusterIP, p.plan.spec.ClusterIP)
	}
	if p.blocksDrains {
		r.bad(upToDate, "DrainsBlocked", "The PodDisruptionBudget %s also selects the agents, so it lets no replica be evicted. Delete it, or give it a number as minAvailable.", p.otherBudget)
	} else if p.otherBudget != "" {
		r.good(upToDate, "UpToDate", "Every object is as the accepted spec says. The replicas have no PodDisruptionBudget of their own while %s covers them.", p.otherBudget)
	}
	r.good(upToDate, "UpToDate", "Every object is as the accepted spec says.")

	switch {
	case wanted == 0:
		r.bad(ready, "NoReplicas", "Something has scaled deployment/%s to 0: scale it up, or remove spec.scaling.external.", serverName)
	case status.AvailableReplicas == 0:
		r.bad(ready, cmp.Or(reason, "Starting"), "No replica is ready. %s", why)
	case p.service == nil:
		r.bad(ready, "NoService", "There is no Service %s: see the condition UpToDate.", serviceName)
	case p.hold != nil && p.hold.joined:
		r.good(ready, "Holding", "%d of %d replicas answer at %s, beside %s.", status.AvailableReplicas, wanted, p.service.Spec.ClusterIP, p.state.Previous.Workload)
	case p.hold != nil:
		r.bad(ready, "CannotHold", "The Service %s does not lead to Muster: see the condition Takeover.", serviceName)
	case !leadsToMuster(p.service):
		r.bad(ready, "TakingOver", "The Service %s moves once the spec is accepted and every replica is ready.", serviceName)
	default:
		r.good(ready, "Serving", "%d of %d replicas answer at %s.", status.AvailableReplicas, wanted, p.service.Spec.ClusterIP)
	}
	if p.state == nil || p.state.Previous == nil {
		return
	}
	switch old := p.state.Previous.Workload; {
	case leadsToMuster(p.service):
		r.good(takeover, "TakenOver", "The Service no longer leads to %s. You may scale that to 0, or delete it if you will never set spec.takeover.handBack.", old)
	case p.hold == nil:
		r.bad(takeover, "TakingOver", "The Service leads to %s until every replica of Muster is ready.", old)
	case rolledOut(p.deployment) && failure == nil:
		r.good(takeover, "Holding", "Muster answers beside %s, with no agents. Compare them with kubectl muster status. "+
			"To go on, remove spec.takeover.hold. To go back, set spec.takeover.handBack.", old)
	default:
		r.bad(takeover, "Starting", "One replica of Muster joins %s once it is ready.", old)
	}
}

// diagnose says why a pod with this name label is not ready, if that is more than a matter of time.
func (p *pass) diagnose(ctx context.Context, name string) (reason, why string) {
	look := fmt.Sprintf("If this lasts, see kubectl -n %s describe pods -l %s=%s", namespace, nameLabel, name)
	var pods corev1.PodList
	// A sample will do, where there may be one for each of thousands of nodes.
	if err := p.client.List(ctx, &pods, client.InNamespace(namespace), client.MatchingLabels{nameLabel: name}, client.Limit(50)); err != nil {
		return "", look
	}
	for _, pod := range pods.Items {
		for _, c := range pod.Status.Conditions {
			if c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable {
				return "Unschedulable", fmt.Sprintf("The pod %s fits no node: %s Check spec.placement, spec.resources and podTemplatePatch.", pod.Name, c.Message)
			}
		}
		for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			exit := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
			switch {
			case c.Ready || pod.DeletionTimestamp != nil:
			case c.State.Waiting != nil && slices.Contains(imageFaults, c.State.Waiting.Reason):
				return "ImageUnavailable", fmt.Sprintf("The pod %s cannot get the image %s: correct spec.image, or the operator's --image.", pod.Name, c.Image)
			case exit != nil && exit.Reason == "OOMKilled":
				return "OutOfMemory", fmt.Sprintf("The pod %s ran out of memory. For a replica, raise spec.resources.limits.memory.", pod.Name)
			case exit != nil && exit.ExitCode != 0:
				return "Crashing", fmt.Sprintf("The pod %s exited with status %d: see kubectl -n %s logs %[1]s -c %[4]s", pod.Name, exit.ExitCode, namespace, c.Name)
			}
		}
	}
	return "", look
}

var imageFaults = []string{"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"}
