package watch

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
)

// requester makes the requests for one resource, and notices when they stop telling the truth.
type requester struct {
	*apiFeed
	rest           *rest.RESTClient
	plural         string // as in its URL
	name           string // in logs and metrics, and the same unless two requesters read one resource
	need           string // the part of the first sync that it provides
	labels, fields string
	pageSize       int64
	// optional means that a denial has a fallback, and is no error.
	optional bool
	// dispensable means that no kind of failure may hold up the first sync.
	dispensable bool
	// forPolicies marks what only policies need. It is probed before each list, and holds up the first sync only for a time.
	forPolicies bool
	// custom marks a resource that may not be installed. It is probed before each list.
	custom bool
	// clarify, if set, may replace a probe's error by its true cause.
	clarify func(context.Context, error) error

	// interrupted is set when a watch ended early: the server may have come back with another history.
	interrupted atomic.Bool
	// outdated asks for a new list in place of the next watch, which bounds how often that can be.
	outdated  atomic.Bool
	wasListed atomic.Bool
	failing   atomic.Int64 // when a failure was last logged, or zero
}

func (a *apiFeed) newRequester(client *rest.RESTClient, name, labels string) *requester {
	return &requester{apiFeed: a, rest: client, plural: name, name: name, need: name, labels: labels, pageSize: 500}
}

// closeConnections is for when the server is silent. Silence about a dispensable resource must not cut the watches of
// the others, which notice a dead connection themselves.
func (r *requester) closeConnections() {
	if !r.dispensable {
		r.client.closeConnections()
	}
}

// request makes no tries of its own. By default client-go makes ten after a 429 or a timeout, and a server that
// is only busy would then seem silent: that would cut every watch, and have it list everything again.
func (r *requester) request(options metav1.ListOptions) *rest.Request {
	return r.rest.Get().MaxRetries(0).Resource(r.plural).SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

func (r *requester) get(ctx context.Context, request *rest.Request, timeout time.Duration) (runtime.Object, metav1.ListInterface, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	list, err := request.Do(ctx).Get()
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		r.closeConnections()
	}
	if err != nil {
		return nil, nil, err
	}
	listMeta, err := meta.ListAccessor(list)
	return list, listMeta, err
}

// probe asks whether the resource can be read. Unlike get, it does not take silence for
// a dead connection: an authorizer's webhook may be slow about this resource alone.
func (r *requester) probe(ctx context.Context) error {
	err := r.ask(ctx)
	if r.clarify != nil {
		err = r.clarify(ctx, err)
	}
	if denied(err) {
		r.stopCounting() // no replica can read it, so this one is not behind the others
	} else {
		r.report(ctx, err)
	}
	return err
}

// ask is a probe that reports nothing.
func (r *requester) ask(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, r.grace)
	defer cancel()
	return r.request(metav1.ListOptions{Limit: 1}).Do(ctx).Error()
}

// checkHistory fails if the server is behind version, as after a restore of
// etcd. It would accept a watch from its own future, and stay silent.
func (r *requester) checkHistory(ctx context.Context, version string) error {
	_, now, err := r.get(ctx, r.request(metav1.ListOptions{Limit: 1}), r.grace)
	if err != nil {
		r.report(ctx, err)
		return err
	}
	if order, err := resourceversion.CompareResourceVersion(now.GetResourceVersion(), version); err != nil || order < 0 {
		r.log.Warn("the API server went back in time; listing again", "resource", r.name, "from", version, "to", now.GetResourceVersion())
		return errors.New("the API server has another history")
	}
	return nil
}

// convertFunc returns what to pass on of an event's object, which may be nothing.
type convertFunc func(runtime.Object, watch.EventType) (runtime.Object, error)

// watch starts a watch, which may begin with a streamed list. That goes to gather, and the rest to convertEvent.
func (r *requester) watch(ctx context.Context, options metav1.ListOptions, gather, convertEvent convertFunc) (watch.Interface, error) {
	options.Watch, options.LabelSelector, options.FieldSelector = true, r.labels, r.fields
	w := &monitoredWatch{requester: r, gather: gather, convertEvent: convertEvent, listing: ptr.Deref(options.SendInitialEvents, false), events: make(chan watch.Event)}
	if !w.listing {
		if r.outdated.Swap(false) {
			return nil, errors.New("a new list is wanted")
		}
		if r.interrupted.Load() {
			if err := r.checkHistory(ctx, options.ResourceVersion); err != nil {
				return nil, err
			}
		}
		w.timeout = max((r.renew + rand.N(r.renew/2)).Truncate(time.Second), time.Second)
		options.TimeoutSeconds = ptr.To(int64(w.timeout.Seconds()))
	}
	r.interrupted.Store(true)

	watchCtx, stop := context.WithCancel(ctx)
	unanswered := time.AfterFunc(r.renew+r.grace, func() { stop(); r.closeConnections() })
	raw, err := r.request(options).Watch(watchCtx)
	unanswered.Stop()
	if err != nil {
		stop()
		// The reflector follows other failures of a streamed list with a plain list, which reports its own.
		if !w.listing || utilnet.IsConnectionRefused(err) || apierrors.IsTooManyRequests(err) {
			r.report(ctx, err)
		}
		return nil, err
	}
	w.stop = stop
	go w.relay(watchCtx, raw)
	return w, nil
}

// listed records that the zone has just been given the whole resource.
func (r *requester) listed() {
	r.wasListed.Store(true)
	r.interrupted.Store(false)
	r.markCurrent()
	r.met(r.need)
}

// markCurrent records that the server has shown the resource to be up to date.
func (r *requester) markCurrent() {
	r.confirm(r.name)
	if r.failing.Swap(0) != 0 {
		r.log.Info("reading from the API server again", "resource", r.name)
	}
}

// report logs a failure, once a minute while it lasts.
func (r *requester) report(ctx context.Context, err error) {
	if err == nil || ctx.Err() != nil {
		return
	}
	if apierrors.IsForbidden(err) {
		err = fmt.Errorf("the role needs list and watch on %s: %w", r.plural, err)
	}
	if r.optional && denied(err) {
		r.stopCounting() // no replica can read it, so this one is not behind the others
	}
	r.explain(r.need, err.Error())
	if r.dispensable && !denied(err) && isClosed(r.authorized) {
		r.met(r.need)
	}
	now := time.Now().Unix()
	if r.optional && denied(err) && !r.zone.Synced() || now-r.failing.Load() < 60 {
		return
	}
	r.failing.Store(now)
	consequence := "cluster names get SERVFAIL until it can"
	if r.zone.Synced() {
		consequence = "answering from the last state"
	}
	r.log.Error("cannot read from the API server; "+consequence, "resource", r.name, "error", err)
}
