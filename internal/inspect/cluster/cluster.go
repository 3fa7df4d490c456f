// Package cluster is what kubectl muster needs of Kubernetes: it finds Muster's pods, opens
// connections into them, and names clients. All goes through the API server, with the user's own rights.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
)

// Cluster is one API server. It has clients for three groups only, since the usual set would triple the program.
type Cluster struct {
	// Config is the user's. Namespace is where DNS runs.
	Config    *rest.Config
	Namespace string
	// Selector picks Muster's pods there. If it is empty, they are found by their usual labels.
	Selector string

	core, discovery, networking *rest.RESTClient
	parameters                  runtime.ParameterCodec
}

// New sends no request.
func New(config *rest.Config, namespace, selector string) (*Cluster, error) {
	scheme := runtime.NewScheme()
	httpClient, err := rest.HTTPClientFor(config)
	if err := errors.Join(err, corev1.AddToScheme(scheme), discoveryv1.AddToScheme(scheme), networkingv1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	c := &Cluster{Config: config, Namespace: namespace, Selector: selector, parameters: runtime.NewParameterCodec(scheme)}
	var errs [3]error
	c.core, errs[0] = newClient(config, httpClient, scheme, "/api", corev1.SchemeGroupVersion)
	c.discovery, errs[1] = newClient(config, httpClient, scheme, "/apis", discoveryv1.SchemeGroupVersion)
	c.networking, errs[2] = newClient(config, httpClient, scheme, "/apis", networkingv1.SchemeGroupVersion)
	return c, errors.Join(errs[:]...)
}

func newClient(base *rest.Config, httpClient *http.Client, scheme *runtime.Scheme, path string, version schema.GroupVersion) (*rest.RESTClient, error) {
	config := rest.CopyConfig(base)
	config.APIPath, config.GroupVersion, config.NegotiatedSerializer = path, &version, serializer.NewCodecFactory(scheme).WithoutConversion()
	config.AcceptContentTypes, config.QPS = runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON, -1 // callers bound their requests
	return rest.RESTClientForConfigAndClient(config, httpClient)
}

// PermissionError names a permission that the user lacks.
type PermissionError struct{ Verb, Resource, Namespace string }

func (e *PermissionError) Error() string {
	where := "all namespaces"
	if e.Namespace != "" {
		where = "the namespace " + e.Namespace
	}
	return fmt.Sprintf("you need the permission to %s %s in %s", e.Verb, e.Resource, where)
}

func explain(err error, verb, resource, namespace string) error {
	if apierrors.IsForbidden(err) {
		return &PermissionError{verb, resource, namespace}
	}
	return err
}

// page bounds the objects in memory at a time.
const page = 500

// each lists a resource, in one namespace or with none in all.
func each[T any](ctx context.Context, c *Cluster, client *rest.RESTClient, resource, namespace string, options metav1.ListOptions, visit func(*T)) error {
	for options.Limit = page; ; {
		list, err := client.Get().Namespace(namespace).Resource(resource).VersionedParams(&options, c.parameters).Do(ctx).Get()
		if err != nil {
			return explain(err, "list", resource, namespace)
		}
		err = meta.EachListItem(list, func(item runtime.Object) error {
			visit(any(item).(*T))
			return nil
		})
		next, nextErr := meta.NewAccessor().Continue(list)
		if options.Continue = next; cmp.Or(err, nextErr) != nil || next == "" {
			return cmp.Or(err, nextErr)
		}
	}
}

func (c *Cluster) get(ctx context.Context, resource, namespace, name string, into runtime.Object) error {
	return explain(c.core.Get().NamespaceIfScoped(namespace, namespace != "").Resource(resource).Name(name).Do(ctx).Into(into), "get", resource, namespace)
}

// Pod returns one.
func (c *Cluster) Pod(ctx context.Context, namespace, name string) (*corev1.Pod, error) {
	pod := new(corev1.Pod)
	return pod, c.get(ctx, "pods", namespace, name, pod)
}

// NamespaceLabels returns those of a namespace. Without the permission for that, it returns the one that every namespace has, and the error.
func (c *Cluster) NamespaceLabels(ctx context.Context, name string) (map[string]string, error) {
	var namespace corev1.Namespace
	if err := c.get(ctx, "namespaces", "", name, &namespace); err != nil {
		return map[string]string{corev1.LabelMetadataName: name}, err
	}
	return namespace.Labels, nil
}

// Slices returns the EndpointSlices of a Service.
func (c *Cluster) Slices(ctx context.Context, namespace, service string) (all []*discoveryv1.EndpointSlice, err error) {
	options := metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + service}
	err = each(ctx, c, c.discovery, "endpointslices", namespace, options, func(s *discoveryv1.EndpointSlice) { all = append(all, s) })
	return all, err
}

// NetworkPolicies returns those of a namespace.
func (c *Cluster) NetworkPolicies(ctx context.Context, namespace string) (all []*networkingv1.NetworkPolicy, err error) {
	err = each(ctx, c, c.networking, "networkpolicies", namespace, metav1.ListOptions{}, func(p *networkingv1.NetworkPolicy) { all = append(all, p) })
	return all, err
}
