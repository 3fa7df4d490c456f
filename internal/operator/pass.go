package operator

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"musterdns.io/muster/api/v1alpha1"
)

// pass is one reconcile of the ClusterDNS that counts.
type pass struct {
	*reconciler
	spec   v1alpha1.ClusterDNSSpec
	report report

	state *storedState
	// plan is nil until a spec has been accepted.
	plan       *plan
	hold       *hold
	handedBack bool
	// otherBudget names the PodDisruptionBudget that covers the replicas in place of their own.
	otherBudget  string
	blocksDrains bool
	// stoppingAgents is set while a hand-back or a hold waits for nothing else. The rest of the pass must not bring them back.
	stoppingAgents bool
	// These are as last read, and nil if there is none.
	service    *corev1.Service
	deployment *appsv1.Deployment
	hasRead    bool
}

func (p *pass) run(ctx context.Context) (err error) {
	if err := p.read(ctx); err != nil {
		return err
	}
	if p.state, err = loadState(ctx, p.client); err != nil {
		return err
	}
	if p.state == nil { // If the Deployment is there, so should the ConfigMap be.
		if p.state = new(storedState); p.deployment != nil {
			*p.state = p.lastState
		}
	}
	if err := p.followService(ctx); err != nil {
		return err
	}
	if p.spec.Takeover.HandBack {
		if p.handedBack, err = p.handBack(ctx); err != nil {
			return err
		} else if p.handedBack {
			p.lastState = storedState{}
			return p.removeAgents(ctx, p.spec.Image)
		}
	}
	if err := p.choosePlan(ctx); err != nil || p.plan == nil {
		return err
	}
	if p.state.ClusterIPs, err = p.addresses(ctx, p.plan.spec.ClusterIP); err != nil {
		return err
	}
	if err := p.state.store(ctx, p.client); err != nil {
		return err
	}
	p.lastState = *p.state
	if err := p.keepHold(ctx); err != nil {
		return err
	}
	return p.applyPlan(ctx)
}

func (p *pass) read(ctx context.Context) error {
	service, serviceErr := get[corev1.Service](ctx, p.client, serviceName)
	deployment, deploymentErr := get[appsv1.Deployment](ctx, p.client, serverName)
	if err := errors.Join(serviceErr, deploymentErr); err != nil {
		return err
	}
	p.service, p.deployment, p.hasRead = service, deployment, true
	return nil
}

// choosePlan takes the spec or, if that is refused, the last one that was not.
func (p *pass) choosePlan(ctx context.Context) (err error) {
	accepted := p.state.Accepted
	if accepted == nil {
		if p.state.Previous, err = findPredecessor(ctx, p.client, p.service); err != nil {
			return err
		}
	}
	changed := accepted == nil || !sameSpec(accepted, &p.spec)
	wanted, err := newPlan(p.spec, planInputs{p.image, p.state.Previous, configMaps(ctx, p.client)})
	// The pods have k8s-app=kube-dns from the start, since NetworkPolicies let DNS through
	// by it. So under the usual selector each joins the old pods as soon as it is ready.
	if previous := p.state.Previous; err == nil && previous != nil && previous.selects(wanted.podLabels("Deployment", serverName)) {
		err = previous.checkPorts()
	}
	if err == nil && accepted == nil {
		err = p.checkNothingDropped(wanted)
	}
	if err == nil && changed {
		err = p.dryRunWorkloads(ctx, wanted)
	}
	switch {
	case err == nil:
		p.plan, p.state.Accepted = wanted, &wanted.spec
		if warnings := wanted.config.Warnings; len(warnings) > 0 {
			p.report.good(v1alpha1.ClusterDNSAccepted, "AcceptedWithWarnings", "The spec is in force, but: %s", strings.Join(warnings, "; "))
		}
		p.report.good(v1alpha1.ClusterDNSAccepted, "Accepted", "The spec is in force.")
		return nil
	case !isRefusal(err):
		return err
	case accepted == nil:
		p.report.bad(v1alpha1.ClusterDNSAccepted, "Refused", "Nothing was changed, since %v.", err)
		return nil
	case changed:
		p.report.bad(v1alpha1.ClusterDNSAccepted, "Refused", "The last accepted spec stays in force, since %v.", err)
	default:
		p.report.bad(v1alpha1.ClusterDNSAccepted, "Refused", "The spec stays in force, but no longer passes the checks, so a new pod may not start: %v.", err)
	}
	p.plan, err = p.planAccepted(ctx, *accepted)
	return err
}

// sameSpec compares them as JSON, since a patch is text whose layout may differ.
func sameSpec(a, b *v1alpha1.ClusterDNSSpec) bool {
	first, firstErr := json.Marshal(a)
	second, secondErr := json.Marshal(b)
	return firstErr == nil && secondErr == nil && bytes.Equal(first, second)
}

// planAccepted does without the ConfigMaps if they have gone bad, so that repairs and scaling go on.
func (p *pass) planAccepted(ctx context.Context, spec v1alpha1.ClusterDNSSpec) (*plan, error) {
	accepted, err := newPlan(spec, planInputs{p.image, p.state.Previous, configMaps(ctx, p.client)})
	if isRefusal(err) {
		accepted, err = newPlan(spec, planInputs{p.image, p.state.Previous, nil})
	}
	if err != nil {
		return nil, err
	}
	return accepted, nil
}

func (p *pass) dryRunWorkloads(ctx context.Context, wanted *plan) error {
	for _, object := range wanted.objects {
		if object.GroupVersionKind().Group != appsv1.GroupName {
			continue
		}
		if object.GetName() == agentName {
			object = object.DeepCopy()
			if err := p.shareSettings(ctx, object, wanted.spec.NodeLocal.PodTemplatePatch); err != nil {
				return err
			}
		}
		_, err := send(ctx, p.client, object, client.DryRunAll)
		// A list with a key twice is an internal error, and a webhook may deny with any code. None may stop the repair of what runs.
		_, answered := errors.AsType[*apierrors.StatusError](err)
		if apierrors.IsInvalid(err) || answered && p.state.Accepted != nil {
			return refusef("the API server would not take the %s: %w", describe(object), err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// checkNothingDropped refuses to adopt a Deployment whose own flags, --tenancy perhaps, would be lost.
func (p *pass) checkNothingDropped(wanted *plan) error {
	if p.deployment == nil || p.spec.Takeover.IgnoreConfig {
		return nil
	}
	base, err := render()
	if err != nil {
		return err
	}
	var known []string
	for _, objects := range []manifest{base, wanted.objects} {
		if err := editPods(objects.find("Deployment", serverName).DeepCopy(), func(pod *corev1.PodTemplateSpec) {
			known = append(known, pod.Spec.Containers[0].Args...)
		}); err != nil {
			return err
		}
	}
	args := slices.Clone(p.deployment.Spec.Template.Spec.Containers[0].Args)
	if lost := slices.DeleteFunc(args, func(arg string) bool { return slices.Contains(known, arg) }); len(lost) > 0 {
		return refusef("deployment/%s has arguments that the spec lacks: %s. Say the same in the spec, or set spec.takeover.ignoreConfig",
			serverName, strings.Join(lost, " "))
	}
	return nil
}

// applyPlan goes on after an error, so that one object cannot keep the others from being repaired.
func (p *pass) applyPlan(ctx context.Context) error {
	var errs []error
	var deploymentErr error
	if spec := p.plan.spec; hasAgents(spec) && !spec.NodeLocal.ExternalCertificates {
		errs = append(errs, p.keepCertificates(ctx))
	}
	for _, object := range p.plan.objects {
		switch describe(object) {
		case "Deployment " + serverName:
			deploymentErr = p.applyDeployment(ctx, object)
			errs = append(errs, deploymentErr)
		case "PodDisruptionBudget " + serverName:
			errs = append(errs, p.applyBudget(ctx, object))
		case "Service " + mirrorName:
			errs = append(errs, p.applyMirror(ctx, object))
		case "Service " + serviceName, "DaemonSet " + agentName: // These wait for the Deployment.
		default:
			errs = append(errs, apply(ctx, p.client, object))
		}
	}
	if err := p.read(ctx); err != nil {
		return errors.Join(append(errs, err)...)
	}
	// After an error, the one replica of a hold could pass for all.
	if p.service == nil || leadsToMuster(p.service) || p.hold == nil && deploymentErr == nil {
		errs = append(errs, p.applyService(ctx))
	}
	if p.stoppingAgents {
		return errors.Join(errs...)
	}
	if hasAgents(p.plan.spec) {
		return errors.Join(append(errs, p.applyAgents(ctx))...)
	}
	return errors.Join(append(errs, p.removeAgents(ctx, p.plan.image))...)
}

// applyDeployment follows the spec's scaling even while the rest of it is refused.
func (p *pass) applyDeployment(ctx context.Context, object *unstructured.Unstructured) error {
	if p.hold != nil && p.hold.joined {
		if err := editPods(object, func(pod *corev1.PodTemplateSpec) { p.hold.join(pod, p.service) }); err != nil {
			return err
		}
	}
	spec, live, external := object.Object["spec"].(map[string]any), p.deployment, p.spec.Scaling.External
	if external && live != nil {
		if ownedFields(live)["f:spec"]["f:replicas"] == nil {
			delete(spec, "replicas")
			return apply(ctx, p.client, object)
		}
		// To let go of the field now would reset it to 1. The other scaler takes it with its first write.
		object.SetResourceVersion(live.ResourceVersion)
	}
	switch {
	case p.hold != nil && p.hold.single:
		spec["replicas"] = int64(1)
	case external && live != nil && leadsToMuster(p.service):
		spec["replicas"] = int64(*live.Spec.Replicas)
	default:
		spec["replicas"] = int64(replicas(p.spec.Scaling, measure(p.nodes.GetStore())))
	}
	return apply(ctx, p.client, object)
}

func (p *pass) applyService(ctx context.Context) error {
	if may, err := p.mayMove(ctx); !may {
		return err
	}
	object := p.plan.objects.find("Service", serviceName).DeepCopy()
	if err := fitService(object, p.state.ClusterIPs, p.service); err != nil {
		return err
	}
	if err := p.chooseEndpoints(ctx, object); err != nil {
		return err
	}
	if err := apply(ctx, p.client, object); apierrors.IsInvalid(err) && p.service == nil {
		return fmt.Errorf("%w: free that address, or set spec.clusterIP to the kubelet's clusterDNS", err)
	} else if err != nil {
		return err
	}
	return p.read(ctx)
}
