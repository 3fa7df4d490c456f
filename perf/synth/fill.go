package synth

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
)

// writers is enough requests at once for etcd to share each fsync among many.
const writers = 32

type clients struct{ core, discovery *rest.RESTClient }

func newClients(config *rest.Config) (clients, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), discoveryv1.AddToScheme(scheme)); err != nil {
		return clients{}, err
	}
	clientFor := func(path string, version schema.GroupVersion) (*rest.RESTClient, error) {
		config := rest.CopyConfig(config)
		config.APIPath, config.GroupVersion = path, &version
		config.WarningHandler = rest.NoWarnings{} // Of v1 Endpoints, at each write.
		config.ContentType = runtime.ContentTypeProtobuf
		config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
		return rest.RESTClientFor(config)
	}
	core, coreErr := clientFor("/api", corev1.SchemeGroupVersion)
	discovery, discoveryErr := clientFor("/apis", discoveryv1.SchemeGroupVersion)
	return clients{core, discovery}, errors.Join(coreErr, discoveryErr)
}

// Fill creates the cluster's objects that the API server lacks, so an interrupted fill goes on where it
// stopped. It draws a bar on progress.
func (c *Cluster) Fill(ctx context.Context, config *rest.Config, progress io.Writer) error {
	api, err := newClients(config)
	if err != nil {
		return err
	}
	present, err := api.present(ctx)
	if err != nil {
		return err
	}
	bar := progressbar.NewOptions(len(c.namespaces)+2*len(c.services)+c.sliceCount(),
		progressbar.OptionSetWriter(progress), progressbar.OptionSetDescription("Filling the API server"),
		progressbar.OptionShowCount(), progressbar.OptionThrottle(time.Second))
	defer fmt.Fprintln(progress)
	for _, objects := range []iter.Seq[object]{c.namespaceObjects(), c.serviceObjects(), c.endpointsObjects()} {
		group, groupCtx := errgroup.WithContext(ctx)
		group.SetLimit(writers)
		for o := range objects {
			if groupCtx.Err() != nil {
				break
			}
			group.Go(func() error {
				if !present[keyOf(o)] {
					// A request that is cut short may leave a Service's address taken.
					if err := api.create(context.WithoutCancel(ctx), o); err != nil {
						return fmt.Errorf("creating %s: %w", keyOf(o), err)
					}
				}
				_ = bar.Add(1) // A bar that cannot be drawn is no reason to stop.
				return nil
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func keyOf(o object) string { return fmt.Sprintf("%T %s/%s", o, o.GetNamespace(), o.GetName()) }

// present returns the keys of the objects that the API server has.
func (api clients) present(ctx context.Context) (map[string]bool, error) {
	keys := map[string]bool{}
	for _, kind := range []object{&corev1.Namespace{}, &corev1.Service{}, &discoveryv1.EndpointSlice{}, &v1Endpoints{}} {
		list, err := api.request(http.MethodGet, kind).Do(ctx).Get()
		if err == nil {
			err = meta.EachListItem(list, func(o runtime.Object) error { keys[keyOf(o.(object))] = true; return nil })
		}
		if err != nil {
			return nil, fmt.Errorf("listing every %T: %w", kind, err)
		}
	}
	return keys, nil
}

// request is for the object's resource, in its namespace.
func (api clients) request(method string, o object) *rest.Request {
	client, resource, manager := api.core, "namespaces", "kube-controller-manager"
	switch o.(type) {
	case *corev1.Service:
		resource, manager = "services", "helm"
	case *v1Endpoints:
		resource = "endpoints"
	case *discoveryv1.EndpointSlice:
		client, resource = api.discovery, "endpointslices"
	}
	return client.Verb(method).NamespaceIfScoped(o.GetNamespace(), o.GetNamespace() != "").Resource(resource).Param("fieldManager", manager)
}

func (api clients) create(ctx context.Context, o object) error {
	return api.request(http.MethodPost, o).Body(o).Do(ctx).Error()
}

func (api clients) update(ctx context.Context, o object) error {
	return api.request(http.MethodPut, o).Name(o.GetName()).Body(o).Do(ctx).Error()
}

func (api clients) remove(ctx context.Context, o object) error {
	return api.request(http.MethodDelete, o).Name(o.GetName()).Do(ctx).Error()
}

// ListBytes returns the size of the lists of Namespaces, Services and EndpointSlices in a media type, uncompressed.
func ListBytes(ctx context.Context, config *rest.Config, mediaType string) (total int64, err error) {
	config = rest.CopyConfig(config)
	config.DisableCompression = true
	api, err := newClients(config)
	if err != nil {
		return 0, err
	}
	for _, kind := range []object{&corev1.Namespace{}, &corev1.Service{}, &discoveryv1.EndpointSlice{}} {
		body, err := api.request(http.MethodGet, kind).SetHeader("Accept", mediaType).Stream(ctx)
		if err != nil {
			return 0, err
		}
		size, err := io.Copy(io.Discard, body)
		if body.Close(); err != nil {
			return 0, err
		}
		total += size
	}
	return total, nil
}

// ErrCount means that the API server has too few objects, or too many.
var ErrCount = errors.New("the API server does not hold the cluster")

// Confirm checks that the API server holds as many objects as Fill creates. It also waits until the
// API server has cached them, so that a server's time to ready does not include that.
func (c *Cluster) Confirm(ctx context.Context, config *rest.Config) error {
	api, err := newClients(config)
	if err != nil {
		return err
	}
	return errors.Join(
		confirm(ctx, api.core, "services", len(c.services)+1), // One more: default/kubernetes.
		confirm(ctx, api.discovery, "endpointslices", c.sliceCount()),
		confirm(ctx, api.core, "endpoints", len(c.services)),
	)
}

func confirm(ctx context.Context, client *rest.RESTClient, resource string, want int) error {
	// Until its cache is full, the API server turns away a list that asks for the cache.
	err := wait.PollUntilContextTimeout(ctx, time.Second, 5*time.Minute, true, func(ctx context.Context) (bool, error) {
		err := client.Get().Resource(resource).Param("resourceVersion", "0").Param("labelSelector", "no-such-label").Do(ctx).Error()
		if apierrors.IsTooManyRequests(err) {
			return false, nil
		}
		return true, err
	})
	if err != nil {
		return fmt.Errorf("waiting for the cache of %s: %w", resource, err)
	}
	page, err := client.Get().Resource(resource).Param("limit", "1").Do(ctx).Get()
	if err != nil {
		return fmt.Errorf("counting %s: %w", resource, err)
	}
	list, err := meta.ListAccessor(page)
	if err != nil {
		return err
	}
	got := meta.LenList(page)
	if remaining := list.GetRemainingItemCount(); remaining != nil {
		got += int(*remaining)
	}
	if got != want {
		return fmt.Errorf("%w: it has %d %s instead of %d", ErrCount, got, resource, want)
	}
	return nil
}
