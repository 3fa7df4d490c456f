package synth

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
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
		config.ContentType = runtime.ContentTypeProtobuf
		config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
		return rest.RESTClientFor(config)
	}
	core, coreErr := clientFor("/api", corev1.SchemeGroupVersion)
	discovery, discoveryErr := clientFor("/apis", discoveryv1.SchemeGroupVersion)
	return clients{core, discovery}, errors.Join(coreErr, discoveryErr)
}

// Fill creates the cluster's objects in an empty API server, and draws a bar on progress.
func (c *Cluster) Fill(ctx context.Context, config *rest.Config, progress io.Writer) error {
	api, err := newClients(config)
	if err != nil {
		return err
	}
	bar := progressbar.NewOptions(len(c.namespaces)+len(c.services)+c.sliceCount(),
		progressbar.OptionSetWriter(progress), progressbar.OptionSetDescription("Filling the API server"),
		progressbar.OptionShowCount(), progressbar.OptionThrottle(time.Second))
	defer fmt.Fprintln(progress)
	for _, objects := range []iter.Seq[object]{c.namespaceObjects(), c.serviceObjects()} {
		group, groupCtx := errgroup.WithContext(ctx)
		group.SetLimit(writers)
		for o := range objects {
			if groupCtx.Err() != nil {
				break
			}
			group.Go(func() error {
				if err := api.create(groupCtx, o); err != nil {
					return fmt.Errorf("creating %T %s: %w", o, o.GetName(), err)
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

func (api clients) create(ctx context.Context, o object) error {
	var request *rest.Request
	switch o.(type) {
	case *corev1.Namespace:
		request = api.core.Post().Resource("namespaces")
	case *corev1.Service:
		request = api.core.Post().Namespace(o.GetNamespace()).Resource("services").Param("fieldManager", "helm")
	default:
		request = api.discovery.Post().Namespace(o.GetNamespace()).Resource("endpointslices").Param("fieldManager", "kube-controller-manager")
	}
	return request.Body(o).Do(ctx).Error()
}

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
		return fmt.Errorf("the API server has %d %s instead of %d", got, resource, want)
	}
	return nil
}
