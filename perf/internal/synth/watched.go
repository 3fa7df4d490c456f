package synth

import (
	"context"
	"fmt"
	"net/netip"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// WatchedNamespace holds the Services that a scenario changes. It is no part of a Cluster.
const WatchedNamespace = "watched"

// watchedMembers is how many members a watched Service starts with.
const watchedMembers = 10

// Watched is headless Services in an API server, which can be made to grow.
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
		for range watchedMembers {
			w.AddMember(i)
		}
		group.Go(func() error { return api.create(ctx, s.object()) })
		group.Go(func() error { return api.create(ctx, s.slice(s.members)) })
	}
	return w, group.Wait()
}

// Name returns a Service's short name.
func (w *Watched) Name(i int) string { return w.services[i].name + "." + WatchedNamespace }

// Members returns how many members a Service has.
func (w *Watched) Members(i int) int { return len(w.services[i].members) }

// AddMember gives a Service one more member, which the API server learns of by Write.
func (w *Watched) AddMember(i int) netip.Addr {
	s := &w.services[i]
	w.pods++
	m := member{pod: fmt.Sprintf("%s-%d", s.name, len(s.members)), address: address(172<<24 | 16<<16 + w.pods), node: w.pods, ready: true}
	s.members = append(s.members, m)
	return m.address
}

// Write replaces a Service's slice.
func (w *Watched) Write(ctx context.Context, i int) error {
	s := &w.services[i]
	slice := s.slice(s.members)
	return w.api.discovery.Put().Namespace(WatchedNamespace).Resource("endpointslices").Name(slice.Name).
		Param("fieldManager", "kube-controller-manager").Body(slice).Do(ctx).Error()
}
