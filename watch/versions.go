package watch

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// anyVersion prepares to read the first version of a custom resource that is served. It chooses anew before each list.
// The requester's follow is to be given the function.
func anyVersion[O metav1.Object, V any](versions ...*resource[O, V]) (*requester, func(context.Context) error) {
	first, chosen := versions[0], versions[0]
	first.clarify = func(ctx context.Context, err error) error {
		chosen = first
		for _, older := range versions[1:] {
			if apierrors.IsNotFound(err) {
				chosen, err = older, older.ask(ctx)
			}
		}
		// The authorizer comes first, so its refusal hides that there is no CRD.
		served := func(r *resource[O, V]) bool { return !r.lacksCRD(ctx) }
		if apierrors.IsForbidden(err) && !slices.ContainsFunc(versions, served) {
			return apierrors.NewNotFound(first.kind.GroupVersion().WithResource(first.plural).GroupResource(), "")
		}
		return err
	}
	return first.requester, func(ctx context.Context) error {
		err := chosen.listAndWatch(ctx)
		first.wasListed = first.wasListed || chosen.wasListed
		return err
	}
}
