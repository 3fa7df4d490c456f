package conformance

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// holdFinalizer keeps a forgery in the state of being deleted.
	holdFinalizer = "conformance.musterdns.io/hold"
	heldLabel     = "conformance.musterdns.io/held"
	// namespaceControllerDelay is how long that controller may take to begin. It idles for 5 s.
	namespaceControllerDelay = 20 * time.Second
)

// cleanUp removes the run's namespaces, and returns once they are gone.
func (s *suite) cleanUp(ctx context.Context) error {
	if len(s.made) == 0 {
		return nil
	}
	s.say("Removing the namespaces")
	timeout := 2*time.Minute + time.Duration(s.opts.Services)*50*time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	errs := make([]error, len(s.made))
	var removing sync.WaitGroup
	for i, name := range s.made {
		removing.Go(func() {
			if err := s.removeNamespace(ctx, name, timeout); err != nil && !apierrors.IsNotFound(err) {
				errs[i] = fmt.Errorf("the namespace %s is left behind: %w", name, err)
			}
		})
	}
	removing.Wait()
	return errors.Join(errs...)
}

func (s *suite) removeNamespace(ctx context.Context, name string, timeout time.Duration) error {
	if err := s.api.delete(ctx, namespaces.path("", name)); err != nil {
		return err
	}
	if err := s.releaseHeld(ctx, name); err != nil {
		return err
	}
	var namespace *corev1.Namespace
	var err error
	gone := func() bool {
		namespace, err = get[corev1.Namespace](ctx, s.api, namespaces.path("", name), "")
		return apierrors.IsNotFound(err)
	}
	// The namespace controller writes conditions as it works. Where it does, the job stays its
	// own: it knows of kinds that others may have put here, and we do not.
	var wait time.Duration
	if s.cluster.managed {
		wait = namespaceControllerDelay
	}
	if !poll(ctx, wait, func() bool { return gone() || len(namespace.Status.Conditions) > 0 }) {
		if err != nil {
			return err
		}
		if err := s.finishDeletion(ctx, namespace); err != nil {
			return err
		}
	}
	if !poll(ctx, timeout, gone) {
		return errors.Join(errors.New("it is still terminating"), err)
	}
	return nil
}

// releaseHeld takes the suite's finalizer off the objects that carry it.
func (s *suite) releaseHeld(ctx context.Context, namespace string) error {
	for _, r := range []resource{services, endpointSlices} {
		held, err := get[metav1.PartialObjectMetadataList](ctx, s.api, r.path(namespace, ""), heldLabel)
		if err != nil {
			return err
		}
		for _, object := range held.Items {
			_, err := patch[struct{}](ctx, s.api, r.path(namespace, object.Name), `{"metadata": {"finalizers": null}}`)
			if err != nil && !apierrors.IsNotFound(err) {
				return err
			}
		}
	}
	return nil
}

// finishDeletion does the work of a namespace controller that does not run. Objects would outlive
// their namespace in storage, and keep their addresses, so they go first.
func (s *suite) finishDeletion(ctx context.Context, namespace *corev1.Namespace) error {
	kinds := []resource{services, endpointSlices, endpoints}
	if s.opts.ClustersetDomain != "" {
		kinds = append(kinds, serviceImports...)
	}
	if s.cluster.managed {
		kinds = append(kinds, pods, serviceAccounts, configMaps)
	}
	for _, r := range kinds {
		err := s.api.client.Delete().AbsPath(r.path(namespace.Name, "")).Param("gracePeriodSeconds", "0").Do(ctx).Error()
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	namespace.Spec.Finalizers, namespace.ResourceVersion = nil, ""
	return write(ctx, s.api.client.Put().AbsPath(namespaces.path("", namespace.Name), "finalize"), namespace, &struct{}{})
}
