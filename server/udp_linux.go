package server

import (
	"bytes"
	"time"

	"golang.org/x/sys/unix"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

const (
	// maxSockets bounds the workers of one address.
	maxSockets = 64
	// yieldAfter is how many datagrams a worker takes in a row. A loop that
	// never paused would starve the probes and watches on its core.
	yieldAfter = 8 * batchSize
	// prefetchFrom is the smallest batch whose cache misses are worth overlapping.
	prefetchFrom = 4
)

// worker answers one socket: it receives a batch, answers inline and sends the
// batch, with no channel, lock or allocation.
type worker struct {
	*listener
	socket *udpSocket
	shard  int
	batch  batch
	// reqs are the datagrams that get a reply, and places are where the batch has them.
	reqs   [batchSize]request
	places [batchSize]int
	ahead  zone.Prefetcher
	reply  wire.Reply
	// out holds a batch's replies back to back, and so stays in the CPU's cache.
	out     [2 * wire.MaxMessage]byte
	counted [batchSize]*counters
}

func (l *listener) serveUDP(socket *udpSocket, shard int) {
	w := &worker{listener: l, socket: socket, shard: shard}
	w.batch.init()
	turns := newTurns()
	defer turns.close()
	for run := w.run; socket.conn.Read(run) == nil; {
		turns.yield()
	}
}

// run answers until the socket is empty, and returns false to wait in the
// netpoller; or until it is time to yield.
func (w *worker) run(set uintptr) bool {
	socket, fd := w.socket, uintptr(w.socket.fd)
	socket.takeEvent(set)
	for taken := 0; taken < yieldAfter; {
		n, errno := w.batch.receive(fd)
		if errno != 0 {
			return errno != unix.EAGAIN || !socket.startPolling(set)
		}
		w.answer(fd, n)
		// A short batch has emptied the queue, and the next datagram wakes the netpoller.
		if n < batchSize && socket.polled {
			return false
		}
		taken += n
	}
	socket.stopPolling(set)
	return true
}

func (w *worker) answer(fd uintptr, n int) {
	t, now := w.table.Load(), time.Now()
	w.server.heard(now)
	reqs, used, counted := w.read(n, now), 0, w.counted[:0]
	if len(reqs) >= prefetchFrom {
		w.prefetch(t, reqs)
	}
	for at := range reqs {
		req, i := &reqs[at], w.places[at]
		if used > wire.MaxMessage {
			w.flush(fd)
			used = 0
		}
		if msg := t.respond(req, &w.reply, w.out[used:]); msg != nil {
			w.batch.queue(i, msg)
			used += len(msg)
			counted = append(counted, t.count(req, &w.reply, msg, w.shard))
		} else if req.pending != nil {
			t.park(req, w.courier(i))
		}
	}
	w.flush(fd)
	allTook(counted, time.Since(now))
}

// courier returns what sends the reply to datagram i later. Like a batch, it does not wait for room in the socket.
func (w *worker) courier(i int) *datagramCourier {
	socket, peer, from := w.socket, w.batch.peer(i), bytes.Clone(w.batch.replyFrom(i))
	return &datagramCourier{w.server, func(msg []byte) error {
		return socket.use(func(fd int) error { return unix.Sendmsg(fd, msg, from, peer, unix.MSG_DONTWAIT) })
	}}
}

// read parses the batch's n datagrams.
func (w *worker) read(n int, now time.Time) []request {
	kept := 0
	for i := range n {
		if w.reqs[kept].read(w.batch.message(i), w.batch.client(i), false, now) {
			w.places[kept] = i
			kept++
		}
	}
	return w.reqs[:kept]
}

func (w *worker) prefetch(t *table, reqs []request) {
	t.prefetchClients(reqs)
	for i := range reqs {
		if b := t.match(reqs[i].Name(), reqs[i].Type); b != nil && b.cluster != nil {
			w.ahead.Add(b.cluster, reqs[i].Name())
		}
	}
	w.ahead.Fetch()
}

func (w *worker) flush(fd uintptr) {
	if lost := w.batch.send(fd); lost > 0 {
		w.server.metrics.dropped.Add(float64(lost))
	}
}
