package admin

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"musterdns.io/muster/internal/adminapi"
)

// maxHTTPConnections bounds the connections to one HTTP address. At the limit
// the longest idle goes: if a new one had to wait, any pod could fail the liveness probe.
const maxHTTPConnections = 64

// maxHTTPRequest bounds a request's header, which has room for a bearer token, and its body.
const maxHTTPRequest = 8 << 10

// streamBuffer ends the work for a reader that has stopped. The kernel's own buffer would grow to take megabytes first.
const streamBuffer = 64 << 10

// connKey gives a request's connection, in its context.
type connKey struct{}

// site is one HTTP address. A reload swaps its handler, so probes see no gap.
type site struct {
	server   *Server
	listener net.Listener
	http     http.Server
	handler  atomic.Pointer[http.ServeMux]

	mu    sync.Mutex
	conns map[net.Conn]time.Time // when each last changed its state
}

func (site *site) serve(handler *http.ServeMux) {
	if site.handler.Swap(handler) != nil {
		return
	}
	current := func(w http.ResponseWriter, r *http.Request) {
		if conn, ok := r.Context().Value(connKey{}).(*net.TCPConn); ok && r.URL.Path == adminapi.QueriesPath {
			_ = conn.SetWriteBuffer(streamBuffer) // the stream works without it
		}
		site.handler.Load().ServeHTTP(w, r)
	}
	site.http.Handler, site.http.ConnState = http.MaxBytesHandler(http.HandlerFunc(current), maxHTTPRequest), site.track
	site.http.ReadTimeout, site.http.WriteTimeout, site.http.IdleTimeout = 5*time.Second, 30*time.Second, 30*time.Second
	site.http.MaxHeaderBytes = maxHTTPRequest - 4096 // net/http adds that much
	site.http.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, conn)
	}
	site.http.ErrorLog = slog.NewLogLogger(site.server.log.Handler(), slog.LevelDebug)
	site.server.running.Go(func() {
		_ = site.http.Serve(site.listener) // it ends only by close
	})
}

func (site *site) track(conn net.Conn, state http.ConnState) {
	site.mu.Lock()
	defer site.mu.Unlock()
	if _, open := site.conns[conn]; state == http.StateClosed {
		delete(site.conns, conn)
	} else if open || state == http.StateNew {
		site.conns[conn] = time.Now()
	}
	if len(site.conns) > maxHTTPConnections {
		oldest := conn
		for other, since := range site.conns {
			if since.Before(site.conns[oldest]) {
				oldest = other
			}
		}
		delete(site.conns, oldest)
		oldest.Close()
	}
}

func (site *site) close() {
	site.http.Close()
	site.listener.Close()
}
