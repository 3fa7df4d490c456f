package watch

import (
	"context"
	"sync"
	"time"

	"musterdns.io/muster/zone"
)

// presumeAfter is how long CoreDNS waits for the API server before it forwards.
const presumeAfter = 5 * time.Second

// unreadParts tells a zone what is missing to apply its policies.
type unreadParts struct {
	zone *zone.Zone

	mu    sync.Mutex
	parts zone.Unread
	// presumed is set while the kinds that are unread are taken to have no objects.
	presumed              bool
	podsNeeded, podsKnown bool
	// kindsRead are those of policies that this feed has read.
	kindsRead zone.Unread

	// podsSettled is closed by settlePods, once Pods have been listed, or that has failed.
	podsSettled chan struct{}
	settlePods  func()
}

// start reports whether the zone has no snapshot behind it. One that has was told what is missing, if only its Pods.
func (u *unreadParts) start(z *zone.Zone) (bare bool) {
	u.zone, u.parts, u.podsSettled = z, z.Unread(), make(chan struct{})
	u.settlePods = sync.OnceFunc(func() { close(u.podsSettled) })
	if bare = u.parts == 0; bare {
		u.edit(func() { u.parts = zone.UnreadAll })
	}
	return bare
}

func (u *unreadParts) edit(change func()) {
	u.mu.Lock()
	defer u.mu.Unlock()
	change()
	if u.presumed {
		u.zone.SetUnread(u.parts &^ zone.UnreadPolicies)
	} else {
		u.zone.SetUnread(u.parts)
	}
}

// read records that the zone has all policies of a kind, or that it is to have none.
func (u *unreadParts) read(kind zone.Unread) {
	u.edit(func() {
		if u.kindsRead |= kind; u.kindsRead == zone.UnreadPolicies && !u.podsNeeded {
			u.parts &^= zone.UnreadPods
		}
		u.parts &^= kind
	})
}

func (u *unreadParts) needPods() { u.edit(func() { u.podsNeeded = true }) }

func (u *unreadParts) podsListed() {
	u.edit(func() { u.parts, u.podsKnown = u.parts&^zone.UnreadPods, true })
	u.settlePods()
}

func (u *unreadParts) podsAreDenied() {
	u.edit(func() { u.parts |= zone.UnreadPods })
	u.settlePods()
}

func (u *unreadParts) podsAreLate() {
	u.edit(func() {
		if !u.podsKnown {
			u.parts |= zone.UnreadPods
		}
	})
	u.settlePods()
}

// presumeNoPolicies lets outside names through while the API server cannot be reached at the start. A server
// without a snapshot cannot tell whether there are policies, and may stand where CoreDNS would forward.
func (a *apiFeed) presumeNoPolicies(ctx context.Context) {
	waited, cancel := context.WithTimeout(ctx, presumeAfter)
	defer cancel()
	a.awaitAuthorized(waited)
	if isClosed(a.authorized) || ctx.Err() != nil || a.zone.Unread()&zone.UnreadPolicies == 0 {
		return
	}
	a.log.Warn("forwarding as if there were no policies, until the API server answers", "fix", "if there are policies, give the server a --snapshot")
	a.unread.edit(func() { a.unread.presumed = true })
	a.awaitAuthorized(ctx)
	a.unread.edit(func() { a.unread.presumed = false })
}

// expectWatch keeps the feed from counting as current until the resource is watched, so that a replica that can read it takes the queries.
func (r *requester) expectWatch() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.watching[r.name] = max(r.watching[r.name], 0)
}
