package watch

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"

	"musterdns.io/muster/internal/policy"
	"musterdns.io/muster/zone"
)

var podsForbidden = prometheus.NewGauge(prometheus.GaugeOpts{
	Name: "muster_policy_pods_forbidden", Help: "Above 0 while namespaces have policies and Pods, which say whom those apply to, may not be read.",
})

// identities watches Pods for a source that can do without them: from the first
// DNSPolicy with a rule on, or from the start for [Source.Identities].
type identities struct {
	*apiFeed
	pods *resource[*corev1.Pod, zone.Pod]
	// needed is closed by that first policy.
	needed chan struct{}
	once   sync.Once
}

func newIdentities(a *apiFeed) *identities {
	pods := a.pods()
	pods.optional, pods.forPolicies = true, true
	return &identities{apiFeed: a, pods: pods, needed: make(chan struct{})}
}

// note is told of each DNSPolicy before the zone is. If the first sync is still
// to come, it will wait for Pods: a new replica must not answer without the policy.
func (i *identities) note(p zone.Policy) {
	if isClosed(i.needed) || p.Namespace == "" || !policy.HasRules(p.Spec) {
		return
	}
	i.once.Do(func() {
		i.unread.needPods()
		i.mu.Lock()
		defer i.mu.Unlock()
		if _, listed := i.current[i.pods.name]; !listed && !i.source.Pods && !i.zone.Synced() {
			i.waiting[i.pods.need] = "not listed yet, and a DNSPolicy needs them"
		}
		close(i.needed)
	})
}

func (i *identities) run(ctx context.Context) {
	// The first watch is begun anew for a policy, so that a refusal is met and reported at once.
	stop := func() {}
	if i.source.Identities {
		warn := sync.OnceFunc(func() {
			i.log.Warn("Pods cannot be read, so no client is known by name", "fix", "allow list and watch on pods")
		})
		stop = background(ctx, func(ctx context.Context) {
			i.pods.follow(ctx, i.pods.listAndWatch, fallback{onDenied: func(error) { warn() }})
		})
	}
	select {
	case <-ctx.Done():
	case <-i.needed:
	}
	stop()
	if ctx.Err() == nil {
		i.followForPolicies(ctx)
	}
}

func (i *identities) followForPolicies(ctx context.Context) {
	i.log.Info("watching Pods, to tell whom the policies of namespaces apply to")
	// On a running server the first policy takes effect with the list of Pods, unless that does not come.
	late := time.AfterFunc(i.policyTimeout, i.unread.podsAreLate)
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
		return i.pods.listAndWatch(ctx)
	}
	i.pods.wasListed.Store(false)
	i.pods.follow(ctx, listAndWatch, fallback{onDenied: func(error) {
		i.unread.podsAreDenied()
		if !forbidden {
			forbidden = true
			podsForbidden.Inc()
			i.log.Error("Pods cannot be read, so unknown clients get SERVFAIL for the names in any DNSPolicy", "fix", "allow list and watch on pods")
		}
	}})
}
