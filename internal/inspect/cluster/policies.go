package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"path"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"musterdns.io/muster/api/v1alpha1"
	"musterdns.io/muster/internal/podspec"
)

// Policy is a DNSPolicy or a ClusterDNSPolicy. Its spec is text, as a server reads it.
type Policy struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              json.RawMessage       `json:"spec"`
	Status            v1alpha1.PolicyStatus `json:"status"`
}

// ErrNoPolicies means that the CRD of a kind of policy is missing.
var ErrNoPolicies = errors.New("the CRDs of DNS policies are not installed, so no policy applies")

func getJSON[T any](ctx context.Context, request *rest.Request) (value T, err error) {
	text, err := request.SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(text, &value)
	}
	return value, err
}

// Policies returns the DNSPolicies of a namespace, or with none the ClusterDNSPolicies.
func (c *Cluster) Policies(ctx context.Context, namespace string) (all []Policy, err error) {
	resource, parent := "clusterdnspolicies", path.Join("/apis", v1alpha1.GroupVersion.String())
	if namespace != "" {
		resource, parent = "dnspolicies", path.Join(parent, "namespaces", namespace)
	}
	for next := ""; ; {
		list, err := getJSON[struct {
			metav1.ListMeta `json:"metadata"`
			Items           []Policy `json:"items"`
		}](ctx, c.core.Get().AbsPath(parent, resource).Param("limit", "16").Param("continue", next))
		if apierrors.IsForbidden(err) { // the authorizer comes first, so its refusal hides that there is no CRD
			if served, err := c.Serves(ctx, v1alpha1.GroupVersion.Group, resource); err == nil && !served {
				return nil, ErrNoPolicies
			}
		}
		if apierrors.IsNotFound(err) {
			return nil, ErrNoPolicies
		} else if err != nil {
			return nil, explain(err, "list", resource, namespace)
		}
		if all, next = append(all, list.Items...), list.Continue; next == "" {
			return all, nil
		}
	}
}

// Serves reports whether the API server has a resource, in any version. Any user may ask that.
func (c *Cluster) Serves(ctx context.Context, group, resource string) (bool, error) {
	found, err := getJSON[metav1.APIGroup](ctx, c.core.Get().AbsPath("/apis", group))
	if apierrors.IsNotFound(err) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	for _, version := range found.Versions {
		served, err := getJSON[metav1.APIResourceList](ctx, c.core.Get().AbsPath("/apis", version.GroupVersion))
		if err != nil {
			return false, err
		}
		if slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == resource }) {
			return true, nil
		}
	}
	return false, nil
}

// MayWatch reports whether a service account of the DNS namespace may list and watch a resource.
func (c *Cluster) MayWatch(ctx context.Context, account, group, resource string) (bool, error) {
	return podspec.MayWatch(c.Namespace, account, group, resource, func(review *authorizationv1.SubjectAccessReview) error {
		body, err := json.Marshal(review)
		if err != nil {
			return err
		}
		request := c.core.Post().AbsPath("/apis", authorizationv1.SchemeGroupVersion.String(), "subjectaccessreviews").SetHeader("Content-Type", runtime.ContentTypeJSON)
		*review, err = getJSON[authorizationv1.SubjectAccessReview](ctx, request.Body(body))
		return explain(err, "create", "subjectaccessreviews", "")
	})
}

// Service returns one, or nil if it does not exist.
func (c *Cluster) Service(ctx context.Context, namespace, name string) (*corev1.Service, error) {
	service := new(corev1.Service)
	if err := c.get(ctx, "services", namespace, name, service); apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return service, nil
}
