package conformance

import (
	"context"
	"encoding/json"
	"errors"
	"path"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// resource is a kind of object, as the API server's paths spell it.
type resource struct{ root, plural string }

var (
	namespaces      = resource{"/api/v1", "namespaces"}
	nodes           = resource{"/api/v1", "nodes"}
	services        = resource{"/api/v1", "services"}
	endpoints       = resource{"/api/v1", "endpoints"}
	pods            = resource{"/api/v1", "pods"}
	serviceAccounts = resource{"/api/v1", "serviceaccounts"}
	configMaps      = resource{"/api/v1", "configmaps"}
	endpointSlices  = resource{"/apis/discovery.k8s.io/v1", "endpointslices"}
)

// path is that of an object or, without a name, of the collection.
func (r resource) path(namespace, name string) string {
	if namespace == "" {
		return path.Join(r.root, r.plural, name)
	}
	return path.Join(r.root, "namespaces", namespace, r.plural, name)
}

// requestTimeout bounds each request but the deletion of a collection.
const requestTimeout = 30 * time.Second

// api speaks JSON to the API server. A typed clientset would compile in every API group.
type api struct{ client *rest.RESTClient }

func newAPI(config *rest.Config) (*api, error) {
	if config == nil {
		return nil, errors.New("no cluster is given")
	}
	own := dynamic.ConfigFor(config)
	own.ContentType, own.AcceptContentTypes = "application/json", "application/json"
	own.WarningHandler = rest.NoWarnings{} // v1 Endpoints are written on purpose.
	own.UserAgent = "muster-conformance"
	if own.QPS == 0 {
		own.QPS, own.Burst = 200, 400
	}
	client, err := rest.UnversionedRESTClientFor(own)
	return &api{client}, err
}

// get reads an object, or a list with the given label selector.
func get[T any](ctx context.Context, a *api, path, selector string) (*T, error) {
	request := a.client.Get().AbsPath(path).Timeout(requestTimeout)
	if selector != "" {
		request.Param("labelSelector", selector)
	}
	object := new(T)
	return object, decode(request.Do(ctx), object)
}

// create stores the object and fills in what the API server chose.
func create[T any](ctx context.Context, a *api, collection string, object *T) error {
	return write(ctx, a.client.Post().AbsPath(collection), object, object)
}

// patch applies a JSON merge patch and returns the outcome.
func patch[T any](ctx context.Context, a *api, path, change string) (*T, error) {
	object := new(T)
	return object, write(ctx, a.client.Patch(types.MergePatchType).AbsPath(path), json.RawMessage(change), object)
}

func (a *api) delete(ctx context.Context, path string) error {
	return write(ctx, a.client.Delete().AbsPath(path), struct{}{}, &struct{}{})
}

// write sees a request through once it has begun: an abandoned one could land after the clean-up.
func write[In, Out any](ctx context.Context, request *rest.Request, in In, out *Out) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	body, err := json.Marshal(in)
	if err != nil {
		return err
	}
	return decode(request.Body(body).Timeout(requestTimeout).Do(context.WithoutCancel(ctx)), out)
}

func decode[T any](result rest.Result, into *T) error {
	if err := result.Error(); err != nil {
		return err
	}
	data, _ := result.Raw() // Its error is the one above.
	return json.Unmarshal(data, into)
}
