package watch

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"musterdns.io/muster/internal/kube"
)

// watchOf returns a requester of Services whose watches last one second, from a server that has only the handler.
func watchOf(t *testing.T, handler http.HandlerFunc) (*requester, *fixture) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	source := Source{Server: server.URL}
	f := noError(open(t, source))
	a := &apiFeed{Feed: f.Feed, client: noError(newClient(source, nil)), timing: timing{renew: time.Second, grace: time.Minute}}
	r := newResource(a.newRequester(kube.CoreVersion.WithKind("Service"), "services", ""), a.converter.Service, serviceStore(f.zone))
	return r.requester, f
}

func ignoreEvent(watch.EventType, metav1.Object) {}

const versionedEvent = `{"type": "ADDED", "object": {"kind": "Service", "metadata": {"resourceVersion": %q}}}`

func TestAWatchThatFailsSaysWhy(t *testing.T) {
	const failure = `{"type": "ERROR", "object": {"kind": "Status", "status": "Failure", "code": %d, "message": "the cause"}}`
	for body, want := range map[string]string{
		fmt.Sprintf(failure, http.StatusInternalServerError): "the cause",
		fmt.Sprintf(failure, http.StatusGone):                "",
		`{"type": "ADDED", "object": {"kind": "Table"}}`:     "in place of a Service",
		"<html>": errEncoding.Error(),
		"":       errShortWatch.Error(),
	} {
		r, f := watchOf(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) })
		r.renew = time.Minute
		err := r.watch(t.Context(), "1", ignoreEvent)
		if logged := f.Logged(); err == nil || !strings.Contains(logged, want) || want == "" && logged != "" {
			t.Errorf("%q gave %v, and logged %q", body, err, logged)
		}
	}
}

func TestAWatchIsNotResumedFromNoVersion(t *testing.T) {
	r, _ := watchOf(t, func(w http.ResponseWriter, request *http.Request) {
		if !request.URL.Query().Has("watch") {
			t.Error("the history was checked, to resume the watch")
		}
		fmt.Fprintf(w, versionedEvent+versionedEvent, "2", "")
	})
	version := "1"
	if _, err := r.watchOnce(t.Context(), &version, ignoreEvent); err != nil || version != "2" {
		t.Errorf("got %q, %v", version, err)
	}
	for _, listed := range []string{"", fromCache} {
		if err := r.watch(t.Context(), listed, ignoreEvent); err == nil || !strings.Contains(err.Error(), "new list") {
			t.Errorf("after a list of the version %q: %v", listed, err)
		}
	}
}

func TestOnlyTheServersEndOfAWatchShowsItToBeCurrent(t *testing.T) {
	for _, broken := range []bool{false, true} {
		t.Run(fmt.Sprint("broken=", broken), func(t *testing.T) {
			t.Parallel()
			applying := make(chan struct{})
			r, f := watchOf(t, func(w http.ResponseWriter, _ *http.Request) {
				fmt.Fprintf(w, versionedEvent, "2")
				w.(http.Flusher).Flush()
				<-applying
				if time.Sleep(time.Second); broken {
					panic(http.ErrAbortHandler)
				}
			})
			interrupted, err := r.watchOnce(t.Context(), new("1"), func(watch.EventType, metav1.Object) { close(applying) })
			if err != nil || interrupted != broken {
				t.Errorf("interrupted: %t, error: %v, log: %s", interrupted, err, f.Logged())
			}
		})
	}
}

func TestAStoreThatWaitsIsNotTakenForASilentServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &openedWatch{silence: time.NewTimer(time.Hour)}
		start := time.Now()
		w.allow(10 * time.Second)
		time.Sleep(time.Second)
		w.untimed(func() { time.Sleep(time.Minute) })
		if fired := <-w.silence.C; fired.Sub(start) != 70*time.Second {
			t.Errorf("silent after %s", fired.Sub(start))
		}
	})
}
