package stub

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// kind is a resource as client-go reads it.
type kind struct {
	object func(name string) Object
	// list returns a page's names, and how to go on.
	list  func(metav1.ListOptions) (names []string, next string, err error)
	watch func(metav1.ListOptions) (watch.Interface, error)
}

func services(t *testing.T, s *Server) kind {
	scheme := runtime.NewScheme()
	must(t, corev1.AddToScheme(scheme))
	config := rest.CopyConfig(s.Config)
	config.APIPath, config.GroupVersion, config.ContentType = "/api", &corev1.SchemeGroupVersion, runtime.ContentTypeProtobuf
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	must(t, err)
	request := func(o metav1.ListOptions) *rest.Request {
		return client.Get().Resource("services").SpecificallyVersionedParams(&o, metav1.ParameterCodec, metav1.SchemeGroupVersion)
	}
	return kind{
		object: func(name string) Object {
			return &corev1.Service{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Service"}, ObjectMeta: metav1.ObjectMeta{Name: name}}
		},
		list: func(o metav1.ListOptions) (names []string, next string, err error) {
			var page corev1.ServiceList
			err = request(o).Do(t.Context()).Into(&page)
			for _, item := range page.Items {
				names = append(names, item.Name)
			}
			return names, page.Continue, err
		},
		watch: func(o metav1.ListOptions) (watch.Interface, error) {
			o.Watch = true
			return request(o).Watch(t.Context())
		},
	}
}

func policies(t *testing.T, s *Server) kind {
	client, err := dynamic.NewForConfig(s.Config)
	must(t, err)
	resource := client.Resource(schema.GroupVersionResource{Group: "musterdns.io", Version: "v1alpha1", Resource: "dnspolicies"})
	return kind{
		object: func(name string) Object {
			o := new(unstructured.Unstructured)
			o.SetAPIVersion("musterdns.io/v1alpha1")
			o.SetKind("DNSPolicy")
			o.SetName(name)
			return o
		},
		list: func(o metav1.ListOptions) (names []string, next string, err error) {
			page, err := resource.List(t.Context(), o)
			if err != nil {
				return nil, "", err
			}
			for _, item := range page.Items {
				names = append(names, item.GetName())
			}
			return names, page.GetContinue(), nil
		},
		watch: func(o metav1.ListOptions) (watch.Interface, error) { return resource.Watch(t.Context(), o) },
	}
}

// expect returns the version of the next event.
func expect(t *testing.T, w watch.Interface, what watch.EventType, name string) string {
	t.Helper()
	e := <-w.ResultChan()
	o, ok := e.Object.(metav1.Object)
	if !ok || e.Type != what || o.GetName() != name {
		t.Fatalf("got %v instead of %s %q", e, what, name)
	}
	if what == watch.Bookmark && o.GetAnnotations()[metav1.InitialEventsAnnotationKey] != "true" {
		t.Fatalf("the bookmark does not end the list: %v", o)
	}
	return o.GetResourceVersion()
}

func TestClientGoListsAndWatches(t *testing.T) {
	for name, open := range map[string]func(*testing.T, *Server) kind{"protobuf": services, "JSON": policies} {
		t.Run(name, func(t *testing.T) {
			s := Start()
			defer s.Stop()
			k := open(t, s)
			for _, name := range []string{"a", "b", "c", "a"} {
				must(t, s.Load(k.object(name)))
			}
			first, next, err := k.list(metav1.ListOptions{Limit: 2})
			must(t, err)
			second, next, err := k.list(metav1.ListOptions{Limit: 2, Continue: next})
			if got := fmt.Sprint(first, second, next); err != nil || got != "[a b] [c]" {
				t.Errorf("the pages are %q, %v", got, err)
			}

			streamed, err := k.watch(metav1.ListOptions{SendInitialEvents: new(true)})
			must(t, err)
			defer streamed.Stop()
			for _, name := range first {
				expect(t, streamed, watch.Added, name)
			}
			expect(t, streamed, watch.Added, "c")
			listed := expect(t, streamed, watch.Bookmark, "")
			for _, name := range []string{"b", "d"} {
				send, err := s.Prepare(k.object(name))
				must(t, err)
				send()
			}
			modified := expect(t, streamed, watch.Modified, "b")
			expect(t, streamed, watch.Added, "d")

			resumed, err := k.watch(metav1.ListOptions{ResourceVersion: modified})
			must(t, err)
			defer resumed.Stop()
			expect(t, resumed, watch.Added, "d")

			must(t, s.Load(k.object("e")))
			stale, err := k.watch(metav1.ListOptions{ResourceVersion: listed})
			must(t, err)
			defer stale.Stop()
			if e := <-stale.ResultChan(); e.Type != watch.Error || !apierrors.IsResourceExpired(apierrors.FromObject(e.Object)) {
				t.Errorf("a watch that would miss an object got %v", e)
			}
		})
	}
}
