package watch

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// monitoredWatch passes a watch's events on in converted form, and fails it when it goes silent.
//
// An idle cluster sends no events, and need not send bookmarks. What tells a
// live watch from a dead one is that the server ends it when its timeout is up.
type monitoredWatch struct {
	*requester
	gather       convertFunc
	convertEvent convertFunc
	listing      bool          // the initial events are still coming
	changing     bool          // and yet another kind has come
	timeout      time.Duration // zero for a watch that began with a list, which may take any time
	events       chan watch.Event
	stop         context.CancelFunc
}

func (w *monitoredWatch) ResultChan() <-chan watch.Event { return w.events }
func (w *monitoredWatch) Stop()                          { w.stop() }

func (w *monitoredWatch) relay(ctx context.Context, raw watch.Interface) {
	defer close(w.events)
	defer raw.Stop()
	if !w.listing {
		w.countWatch(1)
	}
	defer func() {
		if !w.listing {
			w.countWatch(-1)
		}
	}()
	started := time.Now()
	timer := time.NewTimer(max(w.timeout, w.renew) + w.grace)
	defer timer.Stop()
	for {
		var event watch.Event
		var open bool
		select {
		case <-ctx.Done():
			return
		case event, open = <-raw.ResultChan():
			switch {
			case open:
				event = w.inspect(event, timer)
			case w.listing: // the reflector would stream it again at once, and for ever
				event = failure(errors.New("the list ended early"))
			default:
				w.ended(time.Since(started))
				return
			}
			if event.Object == nil {
				continue
			}
		case <-timer.C:
			if w.timeout == 0 && !w.listing {
				return // the reflector goes on with a watch that has a timeout
			}
			w.log.Warn("a watch went silent; listing again", "resource", w.name)
			w.metrics.silent.WithLabelValues(w.name).Inc()
			w.closeConnections()
			event = failure(errors.New("the watch went silent"))
		}
		select {
		case w.events <- event:
			if event.Type == watch.Error {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

// ended notes a watch that the other side has closed, which shows the data to be current only at the end of its timeout.
func (w *monitoredWatch) ended(lasted time.Duration) {
	early := w.timeout == 0 || lasted <= w.timeout*9/10
	if w.interrupted.Store(early); !early {
		w.markCurrent()
	}
}

func (w *monitoredWatch) inspect(event watch.Event, timer *time.Timer) watch.Event {
	switch {
	case event.Type == watch.Error:
		// For some errors, such as a watch cache that lags, the reflector would stream the
		// list again without end or word. A plain list may work, and says why if it does not.
		if err := apierrors.FromObject(event.Object); w.listing && !apierrors.IsTooManyRequests(err) {
			return failure(err)
		}
		return event
	case !w.listing:
		w.markCurrent()
	case event.Type == watch.Added && !w.changing:
		timer.Reset(w.renew + w.grace)
	default:
		// The objects have all come. Changes must not hide that the bookmark does not.
		w.changing = true
	}
	if event.Type == watch.Bookmark {
		if object, ok := event.Object.(metav1.Object); ok && object.GetAnnotations()[metav1.InitialEventsAnnotationKey] == "true" && w.listing {
			w.listing = false
			w.countWatch(1)
			// The reflector takes a watch that lasts under a second for a failure.
			timer.Reset(max(w.renew/6, 2*time.Second))
		}
		return event
	}
	convertEvent, passedAs := w.convertEvent, event.Type
	if w.listing {
		convertEvent, passedAs = w.gather, watch.Added
	}
	converted, err := convertEvent(event.Object, event.Type)
	if err != nil {
		return failure(err)
	}
	return watch.Event{Type: passedAs, Object: converted}
}

func failure(err error) watch.Event {
	return watch.Event{Type: watch.Error, Object: &apierrors.NewInternalError(err).ErrStatus}
}
