package operator

import (
	"context"
	"slices"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"musterdns.io/muster/internal/podspec"
	"musterdns.io/muster/internal/policy"
	"musterdns.io/muster/zone"
)

// hostsCheck is the latest answer of [policyReporter.unreadHosts]. It lasts for one poll, since tenants can cause any number of passes.
type hostsCheck struct {
	needed []policy.HostResource
	unread map[string]zone.ReadFailure
	made   time.Time
}

// unreadHosts finds out which of the resources that policies need for hosts the servers cannot read. It returns nil if none is needed.
// With an error it returns the last answer, so that a failed check does not clear a problem.
func (r *policyReporter) unreadHosts(ctx context.Context) (map[string]zone.ReadFailure, error) {
	needed := slices.DeleteFunc(slices.Clone(policy.HostResources[:]), func(resource policy.HostResource) bool { return !r.compiled.Needs(resource) })
	if len(needed) == 0 {
		return nil, nil
	} else if slices.Equal(needed, r.hosts.needed) && time.Since(r.hosts.made) < r.poll {
		return r.hosts.unread, nil
	}
	accounts, err := r.serverAccounts(ctx)
	if err != nil {
		return r.hosts.unread, err
	}
	unread := map[string]zone.ReadFailure{}
	for _, resource := range needed {
		served, err := r.isServed(ctx, resource)
		if err != nil {
			return r.hosts.unread, err
		} else if !served {
			unread[resource.Name] = zone.NotInstalled
			continue
		}
		if allowed, err := r.anyMayRead(ctx, accounts, resource); err != nil {
			return r.hosts.unread, err
		} else if !allowed {
			unread[resource.Name] = zone.Forbidden
		}
	}
	r.hosts = hostsCheck{needed, unread, time.Now()}
	return unread, nil
}

// serverAccounts returns the service accounts of the pods behind the cluster's DNS. After a swap of the image that is CoreDNS's.
func (r *policyReporter) serverAccounts(ctx context.Context) ([]string, error) {
	var pods corev1.PodList
	replicas, _ := labels.Parse("k8s-app=kube-dns,app.kubernetes.io/name!=muster-node") // it is well formed
	if err := r.client.List(ctx, &pods, client.InNamespace(namespace), client.MatchingLabelsSelector{Selector: replicas}, client.Limit(20)); err != nil {
		return nil, err
	}
	var accounts []string
	for _, pod := range pods.Items {
		accounts = append(accounts, pod.Spec.ServiceAccountName)
	}
	if len(accounts) == 0 {
		return []string{serverName}, nil
	}
	slices.Sort(accounts)
	return slices.Compact(accounts), nil
}

// isServed asks for the resource itself, since the mapper never forgets one.
func (r *policyReporter) isServed(ctx context.Context, resource policy.HostResource) (bool, error) {
	kinds, err := r.client.RESTMapper().KindsFor(schema.GroupVersionResource{Group: resource.Group, Resource: resource.Name})
	if err == nil {
		var list metav1.PartialObjectMetadataList
		list.SetGroupVersionKind(kinds[0])
		err = r.client.List(ctx, &list, client.Limit(1))
	}
	if notServed(err) {
		return false, nil
	} else if apierrors.IsForbidden(err) {
		return true, nil
	}
	return true, err
}

func (r *policyReporter) anyMayRead(ctx context.Context, accounts []string, resource policy.HostResource) (bool, error) {
	ask := func(review *authorizationv1.SubjectAccessReview) error { return r.client.Create(ctx, review) }
	for _, account := range accounts {
		if allowed, err := podspec.MayWatch(namespace, account, resource.Group, resource.Name, ask); allowed || err != nil {
			return allowed, err
		}
	}
	return false, nil
}
