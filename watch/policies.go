package watch

import (
	"context"
	"encoding/json"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"musterdns.io/muster/internal/kube"
	"musterdns.io/muster/watch/convert"
	"musterdns.io/muster/zone"
)

// addPolicyTasks adds the reading of policies, and of the Pods that they apply to, to a feed's tasks.
func (a *apiFeed) addPolicyTasks(tasks map[string]func(context.Context)) {
	presumable := a.unread.start(a.zone)
	pods := newPodWatch(a)
	for _, p := range a.zone.Policies() { // a snapshot's
		pods.note(p)
	}
	tasks["clusterdnspolicies"] = func(ctx context.Context) {
		if presumable {
			stop := background(ctx, a.presumeNoPolicies)
			defer stop()
		}
		noteHosts, stopHosts := a.followHosts(ctx)
		defer stopHosts()
		a.followPolicies(ctx, "ClusterDNSPolicy", "clusterdnspolicies", zone.UnreadCluster, func(all []zone.Policy) {
			pods.prepareFor(ctx, all)
			noteHosts(all)
			a.zone.ReplaceClusterPolicies(all)
		})
	}
	tasks["dnspolicies"] = func(ctx context.Context) {
		if !a.source.Pods {
			stop := background(ctx, pods.run)
			defer stop()
		}
		a.followPolicies(ctx, "DNSPolicy", "dnspolicies", zone.UnreadNamespaces, func(all []zone.Policy) {
			pods.prepareFor(ctx, all)
			a.zone.ReplaceNamespacePolicies(all)
		})
	}
}

func (a *apiFeed) followPolicies(ctx context.Context, kindName, name string, kind zone.Unread, publish func([]zone.Policy)) {
	requests := a.newRequester(kube.PolicyVersion.WithKind(kindName), name, "")
	requests.optional, requests.forPolicies, requests.custom = true, true, true
	held := &policyStore{Feed: a.Feed, resource: name, publish: publish, relist: func() { requests.outdated.Store(true) }}
	policies := newResource(requests, convert.Policy, held.store())
	// known is set while the zone has a list of the kind, which may be a snapshot's.
	known := slices.ContainsFunc(a.zone.Policies(), func(p zone.Policy) bool { return (p.Namespace == "") == (kind == zone.UnreadCluster) })
	var reported metav1.StatusReason
	policies.onList = func() {
		if reported != "" {
			a.log.Info("policies can be read now", "resource", name, "objects", len(held.held))
		}
		known, reported = true, ""
		a.unread.read(kind)
	}
	requests.clarify = func(ctx context.Context, err error) error {
		// The authorizer comes first, so its refusal or failure hides that there is no CRD.
		if hides := apierrors.IsForbidden(err) && known || apierrors.IsInternalError(err); hides && isClosed(a.authorized) && requests.lacksCRD(ctx) {
			return apierrors.NewNotFound(kube.PolicyVersion.WithResource(name).GroupResource(), "")
		}
		return err
	}
	requests.follow(ctx, policies.listAndWatch, fallback{onDenied: func(err error) {
		reason := apierrors.ReasonForError(err)
		switch {
		case reason == reported:
		case !known && apierrors.IsForbidden(err):
			a.log.Info("the role may not read this kind of policy, so none applies", "resource", name)
		case !known:
			a.log.Debug("this kind of policy is not installed", "resource", name)
		case apierrors.IsForbidden(err):
			// The objects are still there, and a slip in a role must not lift their blocks.
			a.log.Error("policies can no longer be read; the last ones stay in force", "resource", name, "fix", "allow list and watch on "+name+".musterdns.io")
		default:
			a.log.Info("this kind of policy is no longer installed", "resource", name)
			held.replace(nil)
			known = false
		}
		reported = reason
		if !known {
			a.forget(name)
		}
		a.unread.read(kind)
	}})
}

// lacksCRD reports whether discovery, which any role may read, says that a custom resource is not served.
func (r *requester) lacksCRD(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, r.grace)
	defer cancel()
	text, err := r.get(r.kind.GroupVersion()).SetHeader("Accept", "application/json").DoRaw(ctx)
	var served metav1.APIResourceList
	if err != nil || json.Unmarshal(text, &served) != nil {
		return apierrors.IsNotFound(err)
	}
	return !slices.ContainsFunc(served.APIResources, func(each metav1.APIResource) bool { return each.Name == r.plural })
}
