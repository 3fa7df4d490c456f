// Package logqueue writes log lines without ever making their author wait, since
// whoever reads a container's output may stop.
package logqueue

import (
	"io"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxQueued is how much may wait for a slow reader, beside as much being written.
	maxQueued = 1 << 20
	// flushTimeout is how long an exit waits for the reader.
	flushTimeout = time.Second
)

// Queue is a writer of whole lines. When it is full, lines are dropped and counted.
type Queue struct {
	out     io.Writer
	dropped atomic.Uint64

	mu            sync.Mutex
	queued, spare []byte
	writing       bool // a goroutine is emptying the queue
}

// New returns a queue for out.
func New(out io.Writer) *Queue { return &Queue{out: out} }

// Add queues a line, which ends in a newline.
func (q *Queue) Add(line []byte) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.queued)+len(line) > maxQueued {
		q.dropped.Add(1)
		return
	}
	if q.queued = append(q.queued, line...); !q.writing {
		q.writing = true
		go q.write()
	}
}

// Write is Add as an [io.Writer]. It never fails.
func (q *Queue) Write(line []byte) (int, error) {
	q.Add(line)
	return len(line), nil
}

func (q *Queue) write() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.queued) > 0 {
		lines := q.queued
		q.queued = q.spare[:0]
		q.mu.Unlock()
		_, _ = q.out.Write(lines) // there is nowhere to say that the log has failed
		q.mu.Lock()
		q.spare = lines
	}
	q.writing = false
}

// Dropped returns how many lines were dropped.
func (q *Queue) Dropped() uint64 { return q.dropped.Load() }

// Flush waits until all is written, but for a second at most.
func (q *Queue) Flush() {
	for deadline := time.Now().Add(flushTimeout); q.busy() && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
}

func (q *Queue) busy() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.writing
}
