package watch

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/clock"

	"musterdns.io/muster/internal/sleep"
)

var errSilent = errors.New("the watch went silent")

// isTransient reports whether the server is away or busy. It should then get the same request later, and no heavier one.
func isTransient(err error) bool {
	return utilnet.IsConnectionRefused(err) || apierrors.IsTooManyRequests(err)
}

// watch applies the changes after a version, in one watch after another, until a new list is needed. An object lasts only for the call.
func (r *requester) watch(ctx context.Context, version string, apply func(watch.EventType, metav1.Object)) error {
	delay := reconnect.DelayWithReset(clock.RealClock{}, time.Minute)
	// After a watch that ended early, the server may have come back with another history.
	interrupted := false
	for !r.outdated.Swap(false) {
		var err error
		if interrupted {
			err = r.checkHistory(ctx, version)
		}
		if err == nil {
			interrupted, err = r.watchOnce(ctx, &version, apply)
		}
		if err != nil && (!isTransient(err) || !sleep.For(ctx, delay())) {
			return err
		}
	}
	return errors.New("a new list is wanted")
}

// checkHistory fails if the server is behind version, as after a restore of
// etcd. It would accept a watch from its own future, and stay silent.
func (r *requester) checkHistory(ctx context.Context, version string) error {
	present, err := r.version(ctx, r.request(metav1.ListOptions{Limit: 1}), r.grace)
	if r.report(ctx, err); err == nil && isOlder(present, version) {
		r.log.Warn("the API server went back in time; listing again", "resource", r.name, "from", version, "to", present)
		return errors.New("the API server has another history")
	}
	return err
}

// watchOnce moves version on with each event.
//
// An idle cluster sends no events, and need not send bookmarks. What tells a
// live watch from a dead one is that the server ends it when its timeout is up.
func (r *requester) watchOnce(ctx context.Context, version *string, apply func(watch.EventType, metav1.Object)) (interrupted bool, err error) {
	timeout := max((r.renew + rand.N(r.renew/2)).Truncate(time.Second), time.Second)
	w, err := r.openWatch(ctx, metav1.ListOptions{ResourceVersion: *version, TimeoutSeconds: new(int64(timeout.Seconds()))}, timeout+r.grace)
	if err != nil {
		r.report(ctx, err)
		return true, err
	}
	defer w.close()
	r.countWatch(1)
	defer r.countWatch(-1)
	for started, from := time.Now(), *version; ; {
		event, object, err := w.next()
		if err == nil {
			if *version = object.GetResourceVersion(); event != watch.Bookmark {
				apply(event, object)
			}
			r.markCurrent()
			continue
		}
		switch lasted := time.Since(started); {
		case !utilnet.IsProbableEOF(err) && !utilnet.IsTimeout(err):
			return true, err
		case lasted > timeout*9/10:
			r.markCurrent()
			return false, nil
		case lasted < time.Second && *version == from: // to resume it would be a busy loop
			return true, err
		}
		return true, nil
	}
}

// openedWatch reads the events of one request, on the goroutine that applies them.
type openedWatch struct {
	ctx     context.Context
	body    io.Closer
	events  *response
	objects *decoder
	// silence fails the watch when it fires.
	silence *time.Timer
	stop    context.CancelFunc
}

func (r *requester) openWatch(ctx context.Context, options metav1.ListOptions, silence time.Duration) (*openedWatch, error) {
	options.Watch, options.AllowWatchBookmarks, options.LabelSelector, options.FieldSelector = true, true, r.labels, r.fields
	ctx, cancel := context.WithCancelCause(ctx)
	w := &openedWatch{ctx: ctx, stop: func() { cancel(nil) }, objects: newDecoder(&r.source, r.objectType)}
	w.silence = time.AfterFunc(silence, func() {
		r.log.Warn("a watch went silent; listing again", "resource", r.name)
		r.metrics.silent.WithLabelValues(r.name).Inc()
		cancel(errSilent)
		r.closeConnections()
	})
	body, err := r.request(options).Throttle(nil).Stream(ctx) // client-go too exempts watches from the rate limit
	if err != nil {
		w.silence.Stop()
		w.stop()
		return nil, err
	}
	w.body, w.events = body, newResponse(body, r.kind.Kind)
	return w, nil
}

// next returns an object that lasts until the next call.
func (w *openedWatch) next() (watch.EventType, metav1.Object, error) {
	event, data, err := w.events.event()
	if err != nil {
		return "", nil, cmp.Or(context.Cause(w.ctx), err)
	}
	object, err := w.objects.decode(data)
	return event, object, err
}

func (w *openedWatch) close() {
	w.silence.Stop()
	w.stop()
	w.body.Close()
}
