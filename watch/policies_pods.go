package watch

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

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
	pods followed
	link *link
	// needed is closed by that first policy.
	needed chan struct{}
	once   sync.Once
}

func newIdentities(a *apiFeed) *identities {
	pods := a.pods()
	return &identities{apiFeed: a, pods: pods, link: pods.link, needed: make(chan struct{})}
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
		if _, listed := i.current[i.link.name]; !listed && !i.source.Pods && !i.zone.Synced() {
			i.waiting[i.link.need] = "not listed yet, and a DNSPolicy needs them"
		}
		close(i.needed)
	})
}

// follow runs until ctx ends, which wait waits for.
func (i *identities) follow(ctx context.Context) (wait func()) {
	var running sync.WaitGroup
	if !i.source.Pods {
		running.Go(func() { i.run(ctx) })
	}
	return running.Wait
}

func (i *identities) run(ctx context.Context) {
	// The early watch is begun anew for a policy, so that a refusal is met and reported at once.
	if i.source.Identities {
		early, stop := context.WithCancel(ctx)
		defer stop()
		warn := sync.OnceFunc(func() {
			i.log.Warn("Pods cannot be read, so no client is known by name", "mend", "allow list and watch on pods")
		})
		go func() {
			select {
			case <-i.needed:
			case <-early.Done():
			}
			stop()
		}()
		i.followOptional(early, i.pods, i.link, i.link.look, func(error) { warn() })
	}
	select {
	case <-ctx.Done():
		return
	case <-i.needed:
	}
	i.log.Info("watching Pods, to tell whom the policies of namespaces apply to")
	alarm := &podAlarm{followed: i.pods}
	defer alarm.clear()
	// On a running server the first policy takes effect with the list of Pods, unless that does not come.
	defer time.AfterFunc(i.patience, i.unread.podsAreLate).Stop()
	i.followOptional(ctx, alarm, i.link, i.link.look, func(error) {
		i.unread.podsAreDenied()
		if !alarm.raised {
			alarm.raised = true
			podsForbidden.Inc()
			i.log.Error("Pods cannot be read, so unknown clients get SERVFAIL for the names in any DNSPolicy", "mend", "allow list and watch on pods")
		}
	})
}

// podAlarm is the resource of Pods, and one feed's part in podsForbidden.
type podAlarm struct {
	followed
	raised bool
}

func (p *podAlarm) listAndWatch(ctx context.Context) error {
	p.clear()
	return p.followed.listAndWatch(ctx)
}

func (p *podAlarm) clear() {
	if p.raised {
		p.raised = false
		podsForbidden.Dec()
	}
}
