package watch

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	"musterdns.io/muster/internal/test/testcluster"
)

// The tests share two clusters, and keep to namespaces of their own. One streams lists, and the other refuses to.
var (
	started   []*testcluster.Cluster
	streaming = lazyCluster(testcluster.Options{Streaming: true})
	paging    = lazyCluster(testcluster.Options{})
)

func lazyCluster(options testcluster.Options) func(*testing.T) *testcluster.Cluster {
	once := sync.OnceValues(func() (*testcluster.Cluster, error) {
		c, err := testcluster.Start(context.Background(), options)
		if err == nil {
			started = append(started, c)
		}
		return c, err
	})
	return func(t *testing.T) *testcluster.Cluster {
		t.Helper()
		c, err := once()
		if err != nil {
			t.Fatal(err)
		}
		return c
	}
}

func TestMain(m *testing.M) {
	status := m.Run()
	for _, c := range started {
		c.Stop()
	}
	os.Exit(status)
}

func apply(t *testing.T, c *testcluster.Cluster, format string, args ...any) {
	t.Helper()
	if err := c.Apply(t.Context(), fmt.Appendf(nil, format, args...)); err != nil {
		t.Fatal(err)
	}
}

func remove(t *testing.T, c *testcluster.Cluster, format string, args ...any) {
	t.Helper()
	if err := c.Delete(t.Context(), fmt.Appendf(nil, format, args...)); err != nil {
		t.Fatal(err)
	}
}

// proxy stands before a real API server, for the faults that it does not produce on demand.
type proxy struct {
	*httptest.Server
	backend atomic.Pointer[httputil.ReverseProxy]
	// fault, if set, may answer a request in the server's place.
	fault atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]
	// generation changes to silence the responses that are under way.
	generation atomic.Int64

	mu       sync.Mutex
	requests []*http.Request
	types    []string // of the responses
}

func newProxy(t *testing.T, c *testcluster.Cluster) *proxy {
	p := new(proxy)
	p.point(t, c)
	p.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.mu.Lock()
		p.requests = append(p.requests, r)
		p.mu.Unlock()
		if fault := p.fault.Load(); fault != nil && (*fault)(w, r) {
			return
		}
		generation := p.generation.Load()
		p.backend.Load().ServeHTTP(silencer{w, p, generation}, r)
		if p.generation.Load() != generation {
			select {
			case <-r.Context().Done():
			case <-t.Context().Done(): // the server misses a close that follows the client's next request
			}
		}
	}))
	t.Cleanup(p.Close)
	return p
}

func (p *proxy) point(t *testing.T, c *testcluster.Cluster) {
	t.Helper()
	target, err := url.Parse(c.Config.Host)
	if err != nil {
		t.Fatal(err)
	}
	backend := httputil.NewSingleHostReverseProxy(target)
	if backend.Transport, err = rest.TransportFor(c.Config); err != nil {
		t.Fatal(err)
	}
	backend.FlushInterval, backend.ErrorLog = -1, log.New(io.Discard, "", 0)
	backend.ModifyResponse = func(r *http.Response) error {
		p.mu.Lock()
		defer p.mu.Unlock()
		if !strings.Contains(r.Request.URL.Path, "musterdns.io") && r.Request.URL.Path != "/version" { // these are JSON
			p.types = append(p.types, r.Header.Get("Content-Type"))
		}
		return nil
	}
	p.backend.Store(backend)
}

func (p *proxy) fail(fault func(http.ResponseWriter, *http.Request) bool) { p.fault.Store(&fault) }

func (p *proxy) failAll(status int) {
	p.fail(func(w http.ResponseWriter, _ *http.Request) bool { w.WriteHeader(status); return true })
	p.CloseClientConnections()
}

// count returns how many requests for a path had a parameter.
func (p *proxy) count(path, parameter string) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(slices.DeleteFunc(slices.Clone(p.requests), func(r *http.Request) bool { return r.URL.Path != path || !r.URL.Query().Has(parameter) }))
}

type silencer struct {
	http.ResponseWriter
	proxy      *proxy
	generation int64
}

func (s silencer) Write(b []byte) (int, error) {
	if s.proxy.generation.Load() != s.generation {
		return len(b), nil
	}
	return s.ResponseWriter.Write(b)
}

func (s silencer) Unwrap() http.ResponseWriter { return s.ResponseWriter }
