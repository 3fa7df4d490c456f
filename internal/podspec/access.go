package podspec

import authorizationv1 "k8s.io/api/authorization/v1"

// MayWatch reports whether the pods of a service account may list and watch a resource in all namespaces.
// ask creates the review, and fills in its status.
func MayWatch(namespace, account, group, resource string, ask func(*authorizationv1.SubjectAccessReview) error) (bool, error) {
	for _, verb := range [...]string{"list", "watch"} {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               "system:serviceaccount:" + namespace + ":" + account,
			Groups:             []string{"system:serviceaccounts", "system:serviceaccounts:" + namespace, "system:authenticated"},
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: verb, Group: group, Resource: resource},
		}}
		if err := ask(review); err != nil || !review.Status.Allowed {
			return false, err
		}
	}
	return true, nil
}
