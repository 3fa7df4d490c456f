package transport

import (
	"context"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/limit"
	"musterdns.io/muster/internal/sleep"
)

// Service is what to serve on one address.
type Service struct {
	Address config.Listen
	Handler Handler
	// Sockets is the number of UDP sockets, if the address is new. Zero means one for each core, up to eight.
	Sockets int
	TCP     config.TCP
}

// Handler answers the queries to one address.
type Handler interface {
	// NewWorker returns what answers the datagrams of one of the address's sockets, which count from zero.
	NewWorker(socket int) Worker
	// ServeTCP writes the reply to a query over buf, which has room for the largest message. It returns nil for none, or for one that comes later.
	ServeTCP(conn *Conn, query, buf []byte, now time.Time) []byte
}

// Worker answers batches of datagrams, one at a time. It flushes each.
type Worker interface {
	ServeBatch(batch *Batch, now time.Time)
}

// ResponseWriter sends a reply that had to wait.
type ResponseWriter interface {
	// Write does not keep the message, and never waits for the client.
	Write(msg []byte)
	// Close is called once, with or without a reply. The writer may then serve another query.
	Close()
}

// Label returns an address as the server label of metrics.
func Label(address config.Listen) string { return "dns://" + address.String() }

// Transport is the sockets of all addresses.
type Transport struct {
	log     *slog.Logger
	conns   connections
	dropped prometheus.Counter
	running sync.WaitGroup
	// lastQuery is when a query last came, in Unix nanoseconds. It is zero, and not kept, until the drain begins.
	lastQuery atomic.Int64

	mu        sync.Mutex
	listeners []*listener // in the order of the services
}

// New returns a Transport that listens nowhere yet.
func New(log *slog.Logger, registry prometheus.Registerer) *Transport {
	dropped := prometheus.NewCounterVec(prometheus.CounterOpts{Name: "muster_dropped_replies_total", Help: "Replies that could not be sent."}, []string{"reason"})
	t := &Transport{log: log, dropped: dropped.WithLabelValues("send")}
	t.conns.limit = maxConnections(limit.ForClients(), limit.Descriptors())
	t.conns.buffers = make(chan struct{}, maxBuffers)
	registry.MustRegister(dropped, collector{t})
	return t
}

// Addrs returns the addresses that DNS is served on, in the order of the services.
func (t *Transport) Addrs() (addrs []netip.AddrPort) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, l := range t.listeners {
		addrs = append(addrs, l.addr)
	}
	return addrs
}

// Drain goes on answering for at least the first duration. It returns when no query has
// come for the quiet time after that, or once the longest time has passed, or ctx ends.
func (t *Transport) Drain(ctx context.Context, least, quiet, longest time.Duration) {
	start := time.Now()
	t.lastQuery.Store(start.UnixNano())
	for {
		end := max(time.Unix(0, t.lastQuery.Load()).Sub(start)+quiet, least)
		left := min(end, max(longest, least)) - time.Since(start)
		if left <= 0 || !sleep.For(ctx, left) {
			return
		}
	}
}

// Draining reports whether [Transport.Drain] has been called.
func (t *Transport) Draining() bool { return t.lastQuery.Load() != 0 }

// noteQuery notes that a query came.
func (t *Transport) noteQuery(now time.Time) {
	if t.Draining() {
		t.lastQuery.Store(now.UnixNano())
	}
}

// Close closes all sockets. A connection first answers what it has read.
func (t *Transport) Close() {
	t.mu.Lock()
	closeOthers(t.listeners, nil)
	t.listeners = nil
	t.mu.Unlock()
	t.running.Wait()
}
