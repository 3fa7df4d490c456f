package resolver

import (
	"net/netip"
	"slices"
	"sync"
	"time"

	"musterdns.io/muster/server/telemetry"
	"musterdns.io/muster/server/transport"
	"musterdns.io/muster/zone"
)

// prefetchFrom is the smallest batch whose cache misses are worth overlapping.
const prefetchFrom = 4

// worker answers the batches of one UDP socket, with no channel or allocation, and no locks but its own.
type worker struct {
	*Handler
	workspace
	shard int
	// reqs are the datagrams that get a reply, and places are where the batch has them.
	reqs    [transport.BatchSize]Request
	places  [transport.BatchSize]int
	counted [transport.BatchSize]telemetry.Query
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
		if msg := w.respond(req, &w.workspace, batch.Buffer(), w.shard, &w.counted[i]); msg != nil {
			batch.Reply(w.places[i], msg)
		} else if req.pending != nil {
			w.park(req, batch.ReplyLater(w.places[i]))
		}
	}
	counted := w.counted[:len(reqs)]
	telemetry.Count(counted)
	w.traffic.Flush()
	batch.Flush()
	telemetry.Took(counted, time.Since(now))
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

// prefetch brings what the requests will read into the CPU's cache. It goes by the handler's own cluster, since no block is chosen yet.
func (w *worker) prefetch(reqs []Request) {
	if w.cluster == nil {
		return
	}
	identifies := w.cluster.Tenancy != zone.TenancyOff || w.policies.inForce.Load().Namespaced()
	if identifies || len(w.viewZones) > 0 {
		var room [transport.BatchSize]netip.Addr
		clients := room[:len(reqs)]
		for i := range reqs {
			clients[i] = reqs[i].Client
		}
		if identifies && !slices.Contains(w.viewZones, w.cluster.Zone) {
			w.cluster.Zone.PrefetchClients(clients)
		}
		for _, z := range w.viewZones {
			z.PrefetchClients(clients)
			if len(w.podLabels) > 0 {
				z.PrefetchPods(clients)
			}
		}
	}
	for i := range reqs {
		w.ahead.Add(w.cluster, reqs[i].Name())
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
	msg := h.respondAlone(&s.Request, &s.workspace, buf)
	if s.pending != nil {
		h.park(&s.Request, conn.ReplyLater())
	}
	return msg
}
