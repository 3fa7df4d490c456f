package soak

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// apiProxy passes requests to the API server as one user. It can fail those for policies, which that will not do on demand.
type apiProxy struct {
	*httptest.Server
	failsPolicies atomic.Bool
}

func startAPIProxy(t *testing.T, kubeconfig string) *apiProxy {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	must(t, err)
	target, err := url.Parse(config.Host)
	must(t, err)
	quiet := log.New(io.Discard, "", 0)
	backend := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, FlushInterval: -1, ErrorLog: quiet}
	backend.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) } // no reply may come from a dead server
	backend.Transport, err = rest.TransportFor(config)
	must(t, err)

	g := new(apiProxy)
	g.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if g.failsPolicies.Load() && strings.HasSuffix(r.URL.Path, "dnspolicies") {
			w.WriteHeader(http.StatusInternalServerError)
		} else {
			backend.ServeHTTP(w, r)
		}
	}))
	g.EnableHTTP2, g.Config.ErrorLog = true, quiet
	g.StartTLS()
	t.Cleanup(func() {
		g.CloseClientConnections()
		g.Close()
	})
	return g
}
