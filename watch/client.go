package watch

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // a kubeconfig that CoreDNS takes may name it
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/connrotation"
	"k8s.io/client-go/util/flowcontrol"

	"musterdns.io/muster/internal/kube"
)

// client reaches the API server over one connection.
type client struct {
	rest *rest.RESTClient
	http *http.Client
	// closeConnections closes the connection, for when it seems dead.
	closeConnections func()
}

func newClient(source Source, api *rest.Config) (*client, error) {
	config, err := restConfig(source, api)
	if err != nil {
		return nil, err
	}
	// client-go decodes only errors.
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, kube.CoreVersion)
	dialer := connrotation.NewDialer((&net.Dialer{Timeout: 5 * time.Second, KeepAlive: 15 * time.Second}).DialContext)
	config.Dial = dialer.DialContext
	config.Wrap(narrowWindows)
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.DisableCompression = config.DisableCompression || isNear(config)
	config.UserAgent = "muster"
	config.WarningHandler = rest.NoWarnings{}
	config.Timeout = 0 // it would cut watches; each request has its own
	// Pages are fetched one after another, which paces them enough.
	if config.QPS = -1; source.QPS > 0 {
		config.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(source.QPS, max(source.Burst, 1))
	}
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("API server credentials: %w", err)
	}
	restClient, err := rest.UnversionedRESTClientForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, fmt.Errorf("API server address: %w", err)
	}
	return &client{rest: restClient, http: httpClient, closeConnections: dialer.CloseAll}, nil
}

// isNear reports whether the API server is on this machine, or is that of the pod's own cluster. To compress a list then takes it longer than to send it.
func isNear(config *rest.Config) bool {
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return false
	}
	host := server.Hostname()
	return host == "localhost" || net.ParseIP(host).IsLoopback() || host == os.Getenv("KUBERNETES_SERVICE_HOST")
}

// get begins a request below an API group's version. It makes no tries of its own. By default client-go makes ten after a 429 or a
// timeout, and a server that is only busy would then seem silent: that would cut every watch, and have it list everything again.
func (c *client) get(version schema.GroupVersion) *rest.Request {
	root := "/apis"
	if version.Group == "" {
		root = "/api"
	}
	return c.rest.Get().MaxRetries(0).AbsPath(root, version.Group, version.Version)
}

// streamWindow is how much of one response may wait in memory to be decoded. HTTP/2's default is 4 MiB.
const streamWindow = 512 << 10

// narrowWindows sets streamWindow on the transport that client-go has made, which it has no setting for.
func narrowWindows(outer http.RoundTripper) http.RoundTripper {
	for inner := outer; ; {
		switch t := inner.(type) {
		case utilnet.RoundTripperWrapper:
			inner = t.WrappedRoundTripper()
			continue
		case *http.Transport:
			t.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: streamWindow}
		}
		return outer
	}
}

// restConfig returns a copy of api, or if that is nil the source's own way to its API server.
func restConfig(source Source, api *rest.Config) (*rest.Config, error) {
	if api != nil {
		return rest.CopyConfig(api), nil
	}
	overrides := &clientcmd.ConfigOverrides{
		CurrentContext: source.Context,
		ClusterInfo:    clientcmdapi.Cluster{Server: source.Server, CertificateAuthority: source.CAFile},
		AuthInfo:       clientcmdapi.AuthInfo{ClientCertificate: source.CertFile, ClientKey: source.KeyFile},
	}
	if source.Kubeconfig == "" && source.Server == "" {
		config, err := rest.InClusterConfig()
		if errors.Is(err, rest.ErrNotInCluster) {
			return nil, errors.New("not running in a pod: give --kubeconfig FILE for a cluster, or --manifests PATH for none")
		} else if err != nil {
			return nil, fmt.Errorf("the pod's service account: %w", err)
		}
		return config, nil
	}
	raw := clientcmdapi.NewConfig()
	if source.Kubeconfig != "" {
		var err error
		if raw, err = (&clientcmd.ClientConfigLoadingRules{ExplicitPath: source.Kubeconfig}).Load(); err != nil {
			return nil, fmt.Errorf("kubeconfig %s: %w", source.Kubeconfig, err)
		}
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*raw, source.Context, overrides, nil).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("kubeconfig %s: it names no current context with a server", source.Kubeconfig)
	} else if err != nil {
		return nil, fmt.Errorf("kubeconfig %s: %w", source.Kubeconfig, err)
	}
	return config, nil
}
