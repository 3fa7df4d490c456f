package resolver

import (
	"net/netip"
	"sync"
	"time"

	"musterdns.io/muster/server/telemetry"
	"musterdns.io/muster/server/transport"
	"musterdns.io/muster/zone"
)

// prefetchFrom is the smallest batch whose cache misses are worth overlapping.
const prefetchFrom = 4

// worker answers the batches of one UDP socket, with no channel or allocation, and no lock but its own.
type worker struct {
	*Handler
	workspace
	shard int
	// reqs are the datagrams that get a reply, and places are where the batch has them.
	reqs    [transport.BatchSize]Request
	places  [transport.BatchSize]int
	counted [transport.BatchSize]*telemetry.Counters
	ahead   zone.Prefetcher
}

// NewWorker returns what answers the datagrams of one of the address's sockets.
func (h *Handler) NewWorker(socket int) transport.Worker {
	return &worker{Handler: h, workspace: workspace{traffic: h.resolver.report.Traffic.NewBatch(socket)}, shard: socket % telemetry.SharedShard}
}

func (w *worker) ServeBatch(batch *transport.Batch, now time.Time) {
	reqs := w.read(batch, now)
	if len(reqs) >= prefetchFrom {
		w.prefetch(reqs)
	}
	for i := range reqs {
		req := &reqs[i]
		var msg []byte
		msg, w.counted[i] = w.respond(req, &w.workspace, batch.Buffer(), w.shard)
		if msg != nil {
			batch.Reply(w.places[i], msg)
		} else if req.pending != nil {
			w.park(req, batch.ReplyLater(w.places[i]))
		}
	}
	w.traffic.Flush()
	batch.Flush()
	telemetry.AllTook(w.counted[:len(reqs)], time.Since(now))
}

func (w *worker) read(batch *transport.Batch, now time.Time) []Request {
	kept := 0
	for i := range batch.Len() {
		if w.reqs[kept].read(batch.Query(i), batch.Client(i), false, now) {
			w.places[kept] = i
			kept++
		}
	}
	return w.reqs[:kept]
}

// prefetch brings what the requests will read into the CPU's cache.
func (w *worker) prefetch(reqs []Request) {
	if w.cluster != nil && (w.cluster.Tenancy != zone.TenancyOff || w.policies.inForce.Load().Namespaced()) {
		var clients [transport.BatchSize]netip.Addr
		for i := range reqs {
			clients[i] = reqs[i].Client
		}
		w.cluster.Zone.PrefetchClients(clients[:len(reqs)])
	}
	if w.hasViews {
		w.prefetchForViews(reqs)
		return
	}
	for i := range reqs {
		if b := w.match(reqs[i].Name(), reqs[i].Type); b.Authority != nil {
			w.ahead.Add(b.Authority, reqs[i].Name())
		}
	}
	w.ahead.Fetch()
}

// streamed is a request that came over TCP. An idle connection holds none.
type streamed struct {
	Request
	workspace
}

var streamedRequests = sync.Pool{New: func() any { return new(streamed) }}

// ServeTCP answers one query of a connection.
func (h *Handler) ServeTCP(conn *transport.Conn, query, buf []byte, now time.Time) []byte {
	s := streamedRequests.Get().(*streamed)
	defer streamedRequests.Put(s)
	if !s.read(query, conn.Client(), true, now) {
		return nil
	}
	s.conn, s.stream = conn, nil
	msg, counted := h.respond(&s.Request, &s.workspace, buf, telemetry.SharedShard)
	counted.Took(time.Since(now))
	if s.pending != nil {
		h.park(&s.Request, conn.ReplyLater())
	}
	return msg
}
