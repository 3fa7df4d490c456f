package testcluster

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"

	"musterdns.io/muster/internal/userfile"
)

// newKindTimeout is how long a kind may take to be served after its definition was applied.
const newKindTimeout = 30 * time.Second

// Apply creates or updates the objects, in order, by server-side apply. The input is YAML or JSON,
// of several documents and Lists. An object with no namespace goes to default, and a status that
// is given, such as a Pod's addresses, is written too.
func (c *Cluster) Apply(ctx context.Context, yaml []byte) error {
	objects, err := decode(yaml)
	if err != nil {
		return err
	}
	for _, object := range objects {
		if err := c.apply(ctx, object); err != nil {
			return fmt.Errorf("applying %s: %w", describe(object), err)
		}
	}
	return nil
}

func (c *Cluster) apply(ctx context.Context, object *unstructured.Unstructured) error {
	client, hasStatus, err := c.clientFor(ctx, object)
	if err != nil {
		return err
	}
	// The output of kubectl get carries these from another cluster.
	object.SetResourceVersion("")
	object.SetUID("")
	object.SetManagedFields(nil)
	options := metav1.ApplyOptions{FieldManager: "testcluster", Force: true}
	if _, err := client.Apply(ctx, object.GetName(), object, options); err != nil {
		return err
	}
	if hasStatus && object.Object["status"] != nil {
		_, err = client.ApplyStatus(ctx, object.GetName(), object, options)
	}
	return err
}

// Delete deletes the objects, last first and with no grace period; one that is missing is no error. It waits until a CRD is gone.
// Without ControllerManager nothing would ever finish deleting a Namespace, so Delete removes its
// Services, Endpoints, EndpointSlices, Pods and ConfigMaps, and then the Namespace itself.
func (c *Cluster) Delete(ctx context.Context, yaml []byte) error {
	objects, err := decode(yaml)
	if err != nil {
		return err
	}
	for _, object := range slices.Backward(objects) {
		if err := c.delete(ctx, object); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("deleting %s: %w", describe(object), err)
		}
	}
	return nil
}

func (c *Cluster) delete(ctx context.Context, object *unstructured.Unstructured) error {
	client, _, err := c.clientFor(ctx, object)
	if err != nil {
		return err
	}
	now := metav1.DeleteOptions{GracePeriodSeconds: new(int64)}
	if err := client.Delete(ctx, object.GetName(), now); err != nil {
		return err
	}
	if object.GetKind() == "CustomResourceDefinition" {
		return awaitCRDGone(ctx, client, object.GetName())
	}
	if c.opts.ControllerManager || object.GroupVersionKind().GroupKind() != (schema.GroupKind{Kind: "Namespace"}) {
		return nil
	}
	for _, resource := range []schema.GroupVersionResource{
		{Version: "v1", Resource: "services"},
		{Version: "v1", Resource: "endpoints"},
		{Version: "v1", Resource: "pods"},
		{Version: "v1", Resource: "configmaps"},
		{Group: "discovery.k8s.io", Version: "v1", Resource: "endpointslices"},
	} {
		err := c.objects.Resource(resource).Namespace(object.GetName()).DeleteCollection(ctx, now, metav1.ListOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	namespace, err := client.Get(ctx, object.GetName(), metav1.GetOptions{})
	if err != nil {
		return err
	}
	unstructured.RemoveNestedField(namespace.Object, "spec", "finalizers")
	_, err = client.Update(ctx, namespace, metav1.UpdateOptions{}, "finalize")
	return err
}

// awaitCRDGone changes the CRD each second. The API server's clean-up of one can stall for minutes, and a change starts it again.
func awaitCRDGone(ctx context.Context, client dynamic.ResourceInterface, name string) error {
	changed := time.Now()
	return wait.PollUntilContextTimeout(ctx, pollInterval, time.Minute, true, func(ctx context.Context) (bool, error) {
		_, err := client.Get(ctx, name, metav1.GetOptions{})
		if err == nil && time.Since(changed) > time.Second {
			changed = time.Now()
			patch := fmt.Appendf(nil, `{"metadata": {"annotations": {"testcluster": "%d"}}}`, changed.UnixNano())
			_, err = client.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
		}
		if apierrors.IsNotFound(err) {
			return true, nil
		}
		return false, err
	})
}

// clientFor finds the object's resource. It reads discovery itself, because client-go's discovery
// client would compile every API group into each test.
func (c *Cluster) clientFor(ctx context.Context, object *unstructured.Unstructured) (client dynamic.ResourceInterface, hasStatus bool, err error) {
	kind := object.GroupVersionKind()
	path := "/apis/" + kind.GroupVersion().String()
	if kind.Group == "" {
		path = "/api/" + kind.Version
	}
	var served metav1.APIResourceList
	var found int
	err = wait.PollUntilContextTimeout(ctx, pollInterval, newKindTimeout, true, func(ctx context.Context) (bool, error) {
		data, err := c.raw.Get().AbsPath(path).DoRaw(ctx)
		if apierrors.IsNotFound(err) {
			return false, nil
		}
		if err == nil {
			err = json.Unmarshal(data, &served)
		}
		found = slices.IndexFunc(served.APIResources, func(r metav1.APIResource) bool {
			return r.Kind == kind.Kind && !strings.Contains(r.Name, "/")
		})
		return found >= 0, err
	})
	if err != nil {
		return nil, false, fmt.Errorf("looking for the kind in %s: %w", path, err)
	}
	resource := served.APIResources[found]
	hasStatus = slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == resource.Name+"/status" })
	all := c.objects.Resource(kind.GroupVersion().WithResource(resource.Name))
	if !resource.Namespaced {
		return all, hasStatus, nil
	}
	return all.Namespace(cmp.Or(object.GetNamespace(), metav1.NamespaceDefault)), hasStatus, nil
}

func decode(yaml []byte) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	documents := utilyaml.NewYAMLOrJSONDecoder(bytes.NewReader(userfile.Decode(yaml)), 4096)
	for number := 1; ; number++ {
		var document json.RawMessage
		err := documents.Decode(&document)
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		if err == nil {
			objects, err = appendObjects(objects, document)
		}
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", number, err)
		}
	}
}

func appendObjects(objects []*unstructured.Unstructured, document []byte) ([]*unstructured.Unstructured, error) {
	if len(document) == 0 || string(document) == "null" {
		return objects, nil
	}
	decoded, _, err := unstructured.UnstructuredJSONScheme.Decode(document, nil, nil)
	switch decoded := decoded.(type) {
	case *unstructured.Unstructured:
		objects = append(objects, decoded)
	case *unstructured.UnstructuredList:
		for i := range decoded.Items {
			objects = append(objects, &decoded.Items[i])
		}
	}
	return objects, err
}

func describe(object *unstructured.Unstructured) string {
	name := types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
	return object.GetKind() + " " + strings.TrimPrefix(name.String(), "/")
}
