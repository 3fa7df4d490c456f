package watch

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// guardedWatch passes a watch's events on in converted form, and fails it when it goes silent.
//
// An idle cluster sends no events, and need not send bookmarks. What tells a
// live watch from a dead one is that the server ends it when its term is up.
type guardedWatch struct {
	*link
	gather   shrinkFunc
	shrink   shrinkFunc
	listing  bool          // the initial events are still coming
	changing bool          // and yet another kind has come
	term     time.Duration // zero for a watch that began with a list, which may take any time
	events   chan watch.Event
	stop     context.CancelFunc
}

func (w *guardedWatch) ResultChan() <-chan watch.Event { return w.events }
func (w *guardedWatch) Stop()                          { w.stop() }

func (w *guardedWatch) relay(ctx context.Context, raw watch.Interface) {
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
	alarm := time.NewTimer(max(w.term, w.renew) + w.grace)
	defer alarm.Stop()
	for {
		var event watch.Event
		var open bool
		select {
		case <-ctx.Done():
			return
		case event, open = <-raw.ResultChan():
			switch {
			case open:
				event = w.inspect(event, alarm)
			case w.listing: // the reflector would stream it again at once, and for ever
				event = failure(errors.New("the list ended early"))
			default:
				w.ended(time.Since(started))
				return
			}
			if event.Object == nil {
				continue
			}
		case <-alarm.C:
			if w.term == 0 && !w.listing {
				return // the reflector goes on with a watch that has a term
			}
			w.log.Warn("a watch went silent; listing again", "resource", w.name)
			w.metrics.silent.WithLabelValues(w.name).Inc()
			w.hangUp()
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

// ended notes a watch that the other side has closed, which shows the data to be current only at the end of its term.
func (w *guardedWatch) ended(lasted time.Duration) {
	early := w.term == 0 || lasted <= w.term*9/10
	if w.interrupted.Store(early); !early {
		w.heard()
	}
}

func (w *guardedWatch) inspect(event watch.Event, alarm *time.Timer) watch.Event {
	switch {
	case event.Type == watch.Error:
		// For some errors, such as a watch cache that lags, the reflector would stream the
		// list again without end or word. A plain list may work, and says why if it does not.
		if err := apierrors.FromObject(event.Object); w.listing && !apierrors.IsTooManyRequests(err) {
			return failure(err)
		}
		return event
	case !w.listing:
		w.heard()
	case event.Type == watch.Added && !w.changing:
		alarm.Reset(w.renew + w.grace)
	default:
		// The objects have all come. Changes must not hide that the bookmark does not.
		w.changing = true
	}
	if event.Type == watch.Bookmark {
		if object, ok := event.Object.(metav1.Object); ok && object.GetAnnotations()[metav1.InitialEventsAnnotationKey] == "true" && w.listing {
			w.listing = false
			w.countWatch(1)
			// The reflector takes a watch that lasts under a second for a failure.
			alarm.Reset(max(w.renew/6, 2*time.Second))
		}
		return event
	}
	shrink, passedAs := w.shrink, event.Type
	if w.listing {
		shrink, passedAs = w.gather, watch.Added
	}
	shrunk, err := shrink(event.Object, event.Type)
	if err != nil {
		return failure(err)
	}
	return watch.Event{Type: passedAs, Object: shrunk}
}

func failure(err error) watch.Event {
	return watch.Event{Type: watch.Error, Object: &apierrors.NewInternalError(err).ErrStatus}
}
