package server

import (
	"bytes"
	"net"
	"time"

	"golang.org/x/sys/unix"

	"musterdns.io/muster/internal/wire"
)

const (
	// maxSockets bounds the workers of one address.
	maxSockets = 64
	// yieldAfter is how many full batches a worker takes in a row. A loop that
	// never paused would starve the probes and watches on its core.
	yieldAfter = 8
)

// worker answers one socket: it receives a batch, answers inline and sends the
// batch, with no channel, lock or allocation.
type worker struct {
	*listener
	conn  *net.UDPConn
	shard int
	batch batch
	req   request
	reply wire.Reply
	// out holds a batch's replies back to back, and so stays in the CPU's cache.
	out     [2 * wire.MaxMessage]byte
	counted [batchSize]*counters
}

func (l *listener) serveUDP(conn *net.UDPConn, shard int) {
	w := &worker{listener: l, conn: conn, shard: shard}
	w.batch.init()
	raw, err := conn.SyscallConn()
	turns := newTurns()
	defer turns.close()
	for run := w.run; err == nil; err = raw.Read(run) {
		turns.yield()
	}
}

// run answers until the socket is empty, and returns false to wait in the
// netpoller; or until it is time to yield.
func (w *worker) run(fd uintptr) bool {
	for range yieldAfter {
		n, errno := w.batch.receive(fd)
		if errno != 0 {
			return errno != unix.EAGAIN
		}
		w.answer(fd, n)
		// A short batch has emptied the queue, and the next datagram wakes the netpoller.
		if n < batchSize {
			return false
		}
	}
	return true
}

func (w *worker) answer(fd uintptr, n int) {
	t, now := w.table.Load(), time.Now()
	w.server.heard(now)
	req, used, counted := &w.req, 0, w.counted[:0]
	for i := range n {
		if !req.read(w.batch.message(i), w.batch.client(i), false, now) {
			continue
		}
		if used > wire.MaxMessage {
			w.flush(fd)
			used = 0
		}
		if msg := t.respond(req, &w.reply, w.out[used:]); msg != nil {
			w.batch.queue(i, msg)
			used += len(msg)
			counted = append(counted, t.count(req, &w.reply, msg, w.shard))
		} else if req.pending != nil {
			t.park(req, &datagramCourier{w.server, w.conn, w.batch.zonedClient(i), bytes.Clone(w.batch.replyFrom(i))})
		}
	}
	w.flush(fd)
	took := time.Since(now)
	for _, c := range counted {
		c.took(took)
	}
}

func (w *worker) flush(fd uintptr) {
	if lost := w.batch.send(fd); lost > 0 {
		w.server.metrics.dropped[droppedSend].Add(float64(lost))
	}
}
