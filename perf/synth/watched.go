package synth

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"musterdns.io/muster/perf/load"
)

// WatchedNamespace holds the Services that a scenario changes. It is no part of a Cluster.
const WatchedNamespace = "watched"

// watchedEndpoints is how many endpoints a watched Service has.
const watchedEndpoints = 10

// Watched is headless Services in an API server, whose endpoints can be replaced.
type Watched struct {
	api      clients
	services []service
	pods     int
}

// CreateWatched creates [WatchedNamespace] with so many Services.
func CreateWatched(ctx context.Context, config *rest.Config, count int) (*Watched, error) {
	api, err := newClients(config)
	if err != nil {
		return nil, err
	}
	if err := api.create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: WatchedNamespace}}); err != nil {
		return nil, err
	}
	w := &Watched{api: api, services: make([]service, count)}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(writers)
	for i := range w.services {
		s := &w.services[i]
		*s = service{name: fmt.Sprint("store-", i), namespace: WatchedNamespace, ports: storePorts}
		for range watchedEndpoints {
			w.addEndpoint(s)
		}
		group.Go(func() error { return api.create(ctx, s.object()) })
		group.Go(func() error { return api.create(ctx, s.slice(s.endpoints)) })
	}
	return w, group.Wait()
}

// Name returns a Service's short name.
func (w *Watched) Name(i int) string { return w.services[i].name + "." + WatchedNamespace }

// Endpoints returns how many endpoints a Service has.
func (w *Watched) Endpoints(i int) int { return len(w.services[i].endpoints) }

// ReplaceEndpoint swaps an endpoint for a new one, as a rollout does, and returns the new address. The
// API server learns of it by Write.
func (w *Watched) ReplaceEndpoint(i int) netip.Addr {
	s := &w.services[i]
	s.endpoints = slices.Delete(s.endpoints, 1, 2) // The first gives the slice its name.
	return w.addEndpoint(s)
}

func (w *Watched) addEndpoint(s *service) netip.Addr {
	w.pods++
	m := endpoint{pod: fmt.Sprintf("%s-%d", s.name, w.pods), address: address(172<<24 | 16<<16 + w.pods), node: w.pods, ready: true}
	s.endpoints = append(s.endpoints, m)
	return m.address
}

// Write replaces a Service's slice.
func (w *Watched) Write(ctx context.Context, i int) error {
	s := &w.services[i]
	return w.api.update(ctx, s.slice(s.endpoints))
}

// WriteV1Endpoints does as Write for the Service's v1 Endpoints, which need not exist yet.
func (w *Watched) WriteV1Endpoints(ctx context.Context, i int) error {
	return w.api.update(ctx, w.services[i].v1Endpoints())
}

// Touch makes a write that no DNS server watches.
func (w *Watched) Touch(ctx context.Context) error {
	return w.api.core.Post().Namespace(WatchedNamespace).Resource("configmaps").
		Body(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "touch-"}}).Do(ctx).Error()
}

// NewestEndpoint asks for the endpoint that ReplaceEndpoint added last.
func (w *Watched) NewestEndpoint(i int) load.Query {
	s := &w.services[i]
	return s.endpointRecord(s.endpoints[len(s.endpoints)-1]).query()
}

// Add creates one more headless Service, and returns a query for each of its endpoints.
func (w *Watched) Add(ctx context.Context, endpoints int) ([]load.Query, error) {
	s := service{name: fmt.Sprint("store-", len(w.services)), namespace: WatchedNamespace, ports: storePorts}
	for range endpoints {
		w.addEndpoint(&s)
	}
	w.services = append(w.services, s)
	return s.endpointQueries(), w.api.createService(ctx, &s)
}

// Churn replaces a Service of ten endpoints by a new one, at each interval, until the context ends. It returns how many
// it made. The other methods may be called meanwhile. The Services are headless: among many thousands, allocating
// and releasing addresses would take the API server much of the core that it shares with the load generator.
func (w *Watched) Churn(ctx context.Context, interval time.Duration) (int, error) {
	writing := context.WithoutCancel(ctx)
	var last *service
	for n, tick := 0, time.Tick(interval); ; n++ {
		// These addresses are no Cluster's, and no other watched Service's.
		s := &service{name: fmt.Sprint("churn-", n), namespace: WatchedNamespace, ports: servicePorts[0]}
		for i := range watchedEndpoints {
			s.endpoints = append(s.endpoints, endpoint{pod: fmt.Sprint(s.name, "-", i), address: address(172<<24 | 31<<16 + n%100<<8 + 1 + i), node: i, ready: true})
		}
		if err := w.api.createService(writing, s); err != nil {
			return n, err
		}
		if last != nil {
			// The API server itself removes a Service's Endpoints.
			if err := errors.Join(w.api.remove(writing, last.object()), w.api.remove(writing, last.slice(last.endpoints))); err != nil {
				return n, err
			}
		}
		last = s
		select {
		case <-ctx.Done():
			return n + 1, nil
		case <-tick:
		}
	}
}

func (api clients) createService(ctx context.Context, s *service) error {
	return errors.Join(api.create(ctx, s.object()), api.create(ctx, s.slice(s.endpoints)), api.create(ctx, s.v1Endpoints()))
}
