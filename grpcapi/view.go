package grpcapi

import (
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"musterdns.io/muster/zone"
)

// A topic is a name under one view, so a tenant's streams never share a state with another's.
// A new label on the name's side changes that state. One on the client's side, or a change of
// who the client is, changes its view, and its subscriptions move to other topics.

// reviewInterval is the least time between two reviews, each of which visits every stream. Nothing is sent under an old view meanwhile.
const reviewInterval = 100 * time.Millisecond

var errUndecided = status.Error(codes.Unavailable, "the client is in a pod range and is no known Pod, and the name is not one that all may see")

// view gives a name the client's view, which it notes. A client gets one wait for the Pod watch.
func (f *follower) view(key *topicKey) {
	if key.cluster.Tenancy != zone.TenancyEnforce {
		return
	}
	key.name.View = f.viewIn(key.cluster)
	if !f.waited && key.cluster.Undecided(key.name) {
		f.waited = true
		f.server.backend.AwaitPod(f.ctx, key.cluster, f.client)
		key.name.View = f.viewIn(key.cluster)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.views == nil {
		f.views = map[*zone.Authority]zone.View{}
	}
	// The other subscriptions may be behind, or a review may have passed before this view was noted.
	if noted, ok := f.views[key.cluster]; ok && noted != key.name.View || f.viewIn(key.cluster) != key.name.View {
		f.restart()
	}
	f.views[key.cluster] = key.name.View
}

func (f *follower) viewIn(cluster *zone.Authority) zone.View {
	return cluster.ViewOf(&zone.Client{Addr: f.client})
}

// restart has the stream judge its subscriptions again. It may be called from any goroutine.
func (f *follower) restart() {
	f.stale.Store(true)
	f.notify()
}

// outdated reports whether the client's view is no longer that of the subscription's topic.
func (sub *subscription) outdated() bool {
	t := sub.topic
	return t.cluster.Tenancy == zone.TenancyEnforce && sub.follower.viewIn(t.cluster) != t.name.View
}

// followClients reviews the streams after each change of a zone's Pods or Namespaces, until stop is closed.
func (h *hub) followClients(z *zone.Zone, stop <-chan struct{}) {
	changes := zone.Subscribe(zone.PodChange|zone.NamespaceChange|zone.SettingChange|zone.NoKeys, z)
	defer changes.Close()
	for {
		h.review()
		select {
		case <-time.After(reviewInterval):
		case <-stop:
			return
		}
		select {
		case <-changes.Wake():
		case <-stop:
			return
		}
	}
}

// review restarts the streams whose view or Pod has changed.
func (h *hub) review() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for f := range h.followers {
		f.mu.Lock()
		if f.podChanged() {
			f.restart()
		}
		for cluster, view := range f.views {
			if f.viewIn(cluster) != view {
				f.restart()
			}
		}
		f.mu.Unlock()
	}
}
