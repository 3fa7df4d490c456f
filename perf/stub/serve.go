package stub

import (
	"bufio"
	"net/http"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/watch"
)

// watcher is a watch that has caught up. Whoever holds the Server's lock may send to it.
type watcher struct{ http.ResponseWriter }

// send ignores a client that has gone, whose handler is about to return.
func (w *watcher) send(frame []byte) {
	_, _ = w.Write(frame)
	_ = http.NewResponseController(w.ResponseWriter).Flush()
}

func (s *Server) serve(w http.ResponseWriter, req *http.Request, r *resource) {
	query := req.URL.Query()
	number := func(name string) int {
		n, _ := strconv.Atoi(query.Get(name)) // Absent means zero.
		return n
	}
	selector := query.Get("labelSelector")
	if selector == ImportLabel && r.imported != nil {
		r, selector = r.imported, ""
	}
	// A field selector is let through: the one for live Pods selects all that the stub has.
	switch {
	case selector != "":
		http.Error(w, "the stub has no selectors", http.StatusBadRequest)
	case query.Get("watch") != "true":
		s.list(w, r, number("continue"), number("limit"))
	default:
		s.watch(w, req, r, number("resourceVersion"), query.Get("sendInitialEvents") == "true", time.Duration(number("timeoutSeconds"))*time.Second)
	}
}

func (s *Server) list(w http.ResponseWriter, r *resource, from, limit int) {
	s.mu.Lock()
	page, next := r.objects[min(max(from, 0), len(r.objects)):], ""
	if 0 < limit && limit < len(page) {
		page, next = page[:limit], strconv.Itoa(from+limit)
	}
	body := r.encodeList(page, r.current(), next)
	s.mu.Unlock()
	w.Header().Set("Content-Type", r.contentType())
	_, _ = w.Write(body) // Nothing can be done for a client that has gone.
}

func (s *Server) watch(w http.ResponseWriter, req *http.Request, r *resource, from int, streamList bool, timeout time.Duration) {
	w.Header().Set("Content-Type", r.contentType()+";stream=watch")
	client := &watcher{w}
	if streamList {
		from = s.streamList(w, r)
	}
	s.mu.Lock()
	if from < r.oldest {
		s.mu.Unlock()
		client.send(r.expired())
		return
	}
	var missed []byte
	for _, e := range r.history {
		if e.version > from {
			missed = append(missed, e.frame...)
		}
	}
	client.send(missed)
	r.watchers[client] = true
	s.mu.Unlock()

	var ended <-chan time.Time
	if timeout > 0 {
		ended = time.After(timeout)
	}
	select {
	case <-req.Context().Done():
	case <-ended:
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(r.watchers, client)
}

// streamList sends every object, and returns the version that they stand for.
func (s *Server) streamList(w http.ResponseWriter, r *resource) int {
	s.mu.Lock()
	objects, version := slices.Clone(r.objects), r.current()
	s.mu.Unlock()
	// The buffer keeps its first error, and the client's going ends the watch.
	out := bufio.NewWriterSize(w, 64<<10)
	var frame []byte
	for _, data := range objects {
		frame = r.appendEvent(frame[:0], watch.Added, data)
		_, _ = out.Write(frame)
	}
	_, _ = out.Write(r.endOfList(version))
	_ = out.Flush()
	return version
}
