package watch

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"musterdns.io/muster/internal/kube"
	"musterdns.io/muster/internal/policy"
	"musterdns.io/muster/zone"
)

var podsForbidden = prometheus.NewGauge(prometheus.GaugeOpts{
	Name: "muster_policy_pods_forbidden", Help: "Above 0 while namespaces have policies and Pods, which say whom those apply to, may not be read.",
})

// podWatch watches Pods for a source that can do without them: from the first
// policy that needs them on, or from the start for [Source.Identities].
type podWatch struct {
	*apiFeed
	pods *resource[*kube.Pod, zone.Pod]
	// needed is closed by that first policy.
	needed chan struct{}
	once   sync.Once
}

func newPodWatch(a *apiFeed) *podWatch {
	pods := a.pods()
	pods.optional, pods.forPolicies = true, true
	return &podWatch{apiFeed: a, pods: pods, needed: make(chan struct{})}
}

// prepareFor comes before the zone is given policies. On a running server the first allow-list waits
// for the list of Pods, since until then every client might be under it, and would get SERVFAIL.
func (w *podWatch) prepareFor(ctx context.Context, all []zone.Policy) {
	for _, p := range all {
		w.note(p)
	}
	if isClosed(w.needed) && !isClosed(w.unread.podsSettled) && w.zone.Synced() && slices.ContainsFunc(all, zone.Policy.HasAllowList) {
		select {
		case <-w.unread.podsSettled:
		case <-ctx.Done():
		}
	}
}

// note is told of each policy before the zone is. If the first sync is still
// to come, it will wait for Pods: a new replica must not answer without the policy.
func (w *podWatch) note(p zone.Policy) {
	if isClosed(w.needed) || !policy.NeedsPods(p) {
		return
	}
	w.once.Do(func() {
		w.unread.needPods()
		w.mu.Lock()
		defer w.mu.Unlock()
		if _, listed := w.current[w.pods.name]; !listed && !w.source.Pods && !w.zone.Synced() {
			w.waiting[w.pods.need] = "not listed yet, and a policy needs them"
		}
		close(w.needed)
	})
}

func (w *podWatch) run(ctx context.Context) {
	// The first watch is begun anew for a policy, so that a refusal is met and reported at once.
	stop := func() {}
	if w.source.Identities {
		warn := sync.OnceFunc(func() {
			w.log.Warn("Pods cannot be read, so no client is known by name", "fix", "allow list and watch on pods")
		})
		stop = background(ctx, func(ctx context.Context) {
			w.pods.follow(ctx, w.pods.listAndWatch, fallback{onDenied: func(error) { warn() }})
		})
	}
	select {
	case <-ctx.Done():
	case <-w.needed:
	}
	stop()
	if ctx.Err() == nil {
		w.followForPolicies(ctx)
	}
}

func (w *podWatch) followForPolicies(ctx context.Context) {
	w.log.Info("watching Pods, to tell whom the policies of namespaces apply to")
	// On a running server the first policy takes effect with the list of Pods, unless that does not come.
	late := time.AfterFunc(w.policyTimeout, w.unread.podsAreLate)
	defer late.Stop()

	forbidden := false // this feed's part in podsForbidden
	reset := func() {
		if forbidden {
			forbidden = false
			podsForbidden.Dec()
		}
	}
	defer reset()
	listAndWatch := func(ctx context.Context) error {
		reset()
		return w.pods.listAndWatch(ctx)
	}
	w.pods.wasListed = false
	w.pods.follow(ctx, listAndWatch, fallback{onDenied: func(error) {
		w.unread.podsAreDenied()
		if !forbidden {
			forbidden = true
			podsForbidden.Inc()
			w.log.Error("Pods cannot be read, so unknown clients get SERVFAIL for the names in any DNSPolicy", "fix", "allow list and watch on pods")
		}
	}})
}
