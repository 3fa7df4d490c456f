package grpcapi

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"musterdns.io/muster/zone"
)

// hub holds the topics that have subscriptions, and follows the zones that have topics.
type hub struct {
	// revision numbers the changes of all topics.
	revision atomic.Uint64
	running  sync.WaitGroup

	mu        sync.Mutex
	feeds     map[*zone.Zone]*feed
	followers map[*follower]struct{}
}

// feed is the topics of one zone.
type feed struct {
	topics map[zone.Key]map[topicKey]*topic
	stop   chan struct{}
	// tenants is set once a topic has had tenancy enforced.
	tenants bool
}

func newHub() *hub {
	return &hub{feeds: map[*zone.Zone]*feed{}, followers: map[*follower]struct{}{}}
}

// join adds a subscription to a topic, and returns that with its state current.
func (h *hub) join(key topicKey, sub *subscription) *topic {
	h.mu.Lock()
	z := key.cluster.Zone
	f := h.feeds[z]
	if f == nil {
		f = &feed{topics: map[zone.Key]map[topicKey]*topic{}, stop: make(chan struct{})}
		h.feeds[z] = f
		changes := zone.Subscribe(zone.ServiceChange|zone.NamespaceChange|zone.SettingChange, z) // before any state is read, so that no change falls between
		h.running.Go(func() { h.follow(f, changes) })
	}
	if key.cluster.Tenancy == zone.TenancyEnforce && !f.tenants {
		f.tenants = true
		h.running.Go(func() { h.followClients(z, f.stop) })
	}
	if f.topics[key.name.Service] == nil {
		f.topics[key.name.Service] = map[topicKey]*topic{}
	}
	t := f.topics[key.name.Service][key]
	if t == nil {
		t = &topic{topicKey: key, subs: map[*subscription]struct{}{}}
		f.topics[key.name.Service][key] = t
	}
	t.mu.Lock()
	t.subs[sub] = struct{}{}
	t.mu.Unlock()
	h.mu.Unlock()
	t.refresh(&h.revision)
	return t
}

// leave undoes join. The last to leave a topic, or a zone, lets go of it.
func (h *hub) leave(t *topic, sub *subscription) {
	h.mu.Lock()
	defer h.mu.Unlock()
	t.mu.Lock()
	defer t.mu.Unlock()
	if delete(t.subs, sub); len(t.subs) > 0 {
		return
	}
	f, service := h.feeds[t.cluster.Zone], t.name.Service
	if delete(f.topics[service], t.topicKey); len(f.topics[service]) == 0 {
		delete(f.topics, service)
	}
	if len(f.topics) == 0 {
		close(f.stop)
		delete(h.feeds, t.cluster.Zone)
	}
}

func (h *hub) follow(f *feed, changes *zone.Subscriber) {
	defer changes.Close()
	for {
		select {
		case <-changes.Wake():
			for _, t := range h.dirtyTopics(f, changes) {
				t.refresh(&h.revision)
			}
		case <-f.stop:
			return
		}
	}
}

func (h *hub) dirtyTopics(f *feed, changes *zone.Subscriber) (topics []*topic) {
	taken := changes.Take()
	h.mu.Lock()
	defer h.mu.Unlock()
	services := maps.Keys(taken.Services)
	if taken.Overflow || taken.Kinds&^zone.ServiceChange != 0 {
		services = maps.Keys(f.topics)
	}
	for service := range services {
		topics = slices.AppendSeq(topics, maps.Values(f.topics[service]))
	}
	return topics
}

// reroute has every stream judge its subscriptions again.
func (h *hub) reroute() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for f := range h.followers {
		f.restart()
	}
}
