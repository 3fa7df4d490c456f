package synth

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// WatchedNamespace holds the Services that a scenario changes. It is no part of a Cluster.
const WatchedNamespace = "watched"

// watchedMembers is how many members a watched Service has.
const watchedMembers = 10

// Watched is headless Services in an API server, whose members can be replaced.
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
			w.addMember(s)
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

// ReplaceMember swaps a member for a new one, as a rollout does, and returns the new address. The
// API server learns of it by Write.
func (w *Watched) ReplaceMember(i int) netip.Addr {
	s := &w.services[i]
	s.members = slices.Delete(s.members, 1, 2) // The first gives the slice its name.
	return w.addMember(s)
}

func (w *Watched) addMember(s *service) netip.Addr {
	w.pods++
	m := member{pod: fmt.Sprintf("%s-%d", s.name, w.pods), address: address(172<<24 | 16<<16 + w.pods), node: w.pods, ready: true}
	s.members = append(s.members, m)
	return m.address
}

// Settle has the API server collect its garbage now, and not for a second among the writes.
func (w *Watched) Settle(ctx context.Context) error {
	return w.api.core.Get().AbsPath("/debug/pprof/heap").Param("gc", "1").Do(ctx).Error()
}

// Write replaces a Service's slice.
func (w *Watched) Write(ctx context.Context, i int) error {
	s := &w.services[i]
	slice := s.slice(s.members)
	return w.api.discovery.Put().Namespace(WatchedNamespace).Resource("endpointslices").Name(slice.Name).
		Param("fieldManager", "kube-controller-manager").Body(slice).Do(ctx).Error()
}
