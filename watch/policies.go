package watch

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"musterdns.io/muster/api/v1alpha1"
	"musterdns.io/muster/internal/sleep"
	"musterdns.io/muster/watch/convert"
	"musterdns.io/muster/zone"
)

// addPolicyTasks adds the reading of policies, and of the Pods that they apply to, to a feed's tasks.
func (a *apiFeed) addPolicyTasks(tasks map[string]func(context.Context)) error {
	client, err := policyClient(a.core)
	if err != nil {
		return fmt.Errorf("API server address: %w", err)
	}
	presumable := a.unread.start(a.zone)
	identities := newIdentities(a)
	for _, p := range a.zone.Policies() { // a snapshot's
		identities.note(p)
	}
	tasks["clusterdnspolicies"] = func(ctx context.Context) {
		var presuming sync.WaitGroup
		defer presuming.Wait()
		if presumable {
			presuming.Go(func() { a.presumeNoPolicies(ctx) })
		}
		a.followPolicies(ctx, client, "clusterdnspolicies", zone.UnreadCluster, a.zone.ReplaceClusterPolicies)
	}
	tasks["dnspolicies"] = func(ctx context.Context) {
		defer identities.follow(ctx)()
		a.followPolicies(ctx, client, "dnspolicies", zone.UnreadNamespaces, func(all []zone.Policy) {
			for _, p := range all {
				identities.note(p)
			}
			a.zone.ReplaceNamespacePolicies(all)
		})
	}
	return nil
}

func (a *apiFeed) followPolicies(ctx context.Context, client *rest.RESTClient, name string, kind zone.Unread, publish func([]zone.Policy)) {
	l := a.link(client, name, "")
	l.pageSize = 10 // each may have more than a megabyte
	held := &policyStore{Feed: a.Feed, resource: name, publish: publish, relist: func() { l.outdated.Store(true) }}
	policies := newResource(l, convert.Policy, held.store())
	// known is set while the zone has a list of the kind, which may be a snapshot's.
	known := slices.ContainsFunc(a.zone.Policies(), func(p zone.Policy) bool { return (p.Namespace == "") == (kind == zone.UnreadCluster) })
	var reported metav1.StatusReason
	policies.onList = func() {
		if reported != "" {
			a.log.Info("policies can be read now", "resource", name, "objects", len(held.held))
		}
		known, reported = true, ""
		a.unread.read(kind)
	}
	look := func(ctx context.Context) error {
		err := l.look(ctx)
		// The authorizer comes first, so its refusal or failure hides that there is no CRD.
		if hides := apierrors.IsForbidden(err) && known || apierrors.IsInternalError(err); hides && isClosed(a.authorized) && a.lacksCRD(ctx, client, name) {
			return apierrors.NewNotFound(v1alpha1.GroupVersion.WithResource(name).GroupResource(), "")
		}
		return err
	}
	a.followOptional(ctx, policies, l, look, func(err error) {
		reason := apierrors.ReasonForError(err)
		switch mend := "allow list and watch on " + name + ".musterdns.io"; {
		case reason == reported:
		case !known && apierrors.IsForbidden(err):
			a.log.Info("the role may not read this kind of policy, so none applies", "resource", name)
		case !known:
			a.log.Debug("this kind of policy is not installed", "resource", name)
		case apierrors.IsForbidden(err):
			// The objects are still there, and a slip in a role must not lift their blocks.
			a.log.Error("policies can no longer be read; the last ones stay in force", "resource", name, "mend", mend)
		default:
			a.log.Info("this kind of policy is no longer installed", "resource", name)
			held.replace(nil)
			known = false
		}
		if reported = reason; !known {
			a.forget(name)
		}
		a.unread.read(kind)
	})
}

// lacksCRD reports whether discovery, which any role may read, says that a kind of policy is not served.
func (a *apiFeed) lacksCRD(ctx context.Context, client *rest.RESTClient, name string) bool {
	ctx, cancel := context.WithTimeout(ctx, a.grace)
	defer cancel()
	text, err := client.Get().MaxRetries(0).DoRaw(ctx)
	var served metav1.APIResourceList
	if err != nil || json.Unmarshal(text, &served) != nil {
		return apierrors.IsNotFound(err)
	}
	return !slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == name })
}

// followOptional keeps a resource in step that may be forbidden or not be served.
// While it is, absent is told so after each look, and the first sync does not wait.
// After any other failure it waits only so long: cluster names matter more.
func (a *apiFeed) followOptional(ctx context.Context, r followed, l *link, look func(context.Context) error, absent func(error)) {
	delay := reconnect.DelayWithReset(clock.RealClock{}, time.Minute)
	var deniedSince, failingSince time.Time
	var wasRead bool
	for pause := a.recheck / 32; ctx.Err() == nil; {
		authorized := isClosed(a.authorized)
		err := look(ctx)
		if denied(err) {
			l.stopCounting() // no replica can read it, so this one is not behind the others
		}
		switch {
		case err == nil:
			deniedSince, wasRead, pause = time.Time{}, true, a.recheck/32
			_ = r.listAndWatch(ctx) // it has reported, and the next look tells what is wrong
		case !denied(err):
			l.report(ctx, err)
		case deniedSince.IsZero():
			deniedSince = time.Now()
		}
		switch {
		case !authorized || denied(err) || ctx.Err() != nil:
			failingSince = time.Time{}
		case failingSince.IsZero():
			failingSince = time.Now()
		case time.Since(failingSince) > a.patience && a.awaits(l.need):
			a.log.Error("objects that policies need cannot be read; names that they may cover get the last known rule, or SERVFAIL", "resource", l.name)
			l.expectWatch()
			a.met(l.need)
		}
		switch {
		case !denied(err) && !authorized: // the end of an outage must not find it in a long pause
			paused, cancel := context.WithTimeout(ctx, delay())
			a.awaitAuthorized(paused)
			cancel()
		case !denied(err), wasRead && time.Since(deniedSince) < a.revoked:
			sleep.For(ctx, delay())
		case !authorized:
			a.awaitAuthorized(ctx)
		default:
			absent(err)
			a.met(l.need)
			// Each refusal is a line in an audit log, while a missing CRD is nobody's concern.
			longest := a.recheck
			if apierrors.IsNotFound(err) {
				longest /= 12
			}
			sleep.For(ctx, min(pause, longest))
			pause = min(2*pause, a.recheck)
		}
	}
}
