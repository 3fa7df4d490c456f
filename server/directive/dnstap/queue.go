package dnstap

import (
	"sync"
)

const (
	// eventsPerQueue is CoreDNS's bound. Both are multiplied by a directive's QUEUE.
	eventsPerQueue = 10_000
	bytesPerQueue  = 4 << 20
	// memoryShare is the part of the spare memory that one queue may have, whatever its QUEUE.
	memoryShare = 2 * maxSockets

	chunkBytes = 32 << 10
)

// chunk is some whole frames, which are written together.
type chunk struct {
	frames []byte
	events int
}

var chunks = sync.Pool{New: func() any { return &chunk{frames: make([]byte, 0, chunkBytes)} }}

// queue holds the frames that wait for a collector. Any goroutine adds, and holds the lock only to copy one frame. One goroutine takes.
type queue struct {
	maxEvents, maxBytes int
	// wake is ready when the queue may have ceased to be empty.
	wake chan struct{}

	mu     sync.Mutex
	chunks []*chunk
	// bytes counts the capacity of the chunks.
	events, bytes int
}

// add reports whether there was room.
func (q *queue) add(frame []byte) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.events == q.maxEvents {
		return false
	}
	var last *chunk
	if n := len(q.chunks); n > 0 {
		last = q.chunks[n-1]
	}
	if last == nil || len(frame) > cap(last.frames)-len(last.frames) {
		if q.bytes+max(len(frame), chunkBytes) > q.maxBytes {
			return false
		}
		last = newChunk(len(frame))
		q.chunks, q.bytes = append(q.chunks, last), q.bytes+cap(last.frames)
	}
	last.frames, last.events = append(last.frames, frame...), last.events+1
	if q.events++; q.events == 1 {
		select {
		case q.wake <- struct{}{}:
		default:
		}
	}
	return true
}

func newChunk(size int) *chunk {
	if size > chunkBytes {
		return &chunk{frames: make([]byte, 0, size)}
	}
	return chunks.Get().(*chunk)
}

// take returns the oldest chunk, or nil, and whether more wait behind it. The chunk must be freed.
func (q *queue) take() (c *chunk, more bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.chunks) == 0 {
		return nil, false
	}
	c = q.chunks[0]
	if q.chunks[0] = nil; len(q.chunks) == 1 {
		q.chunks = q.chunks[:0] // which keeps its room, so that the next event allocates nothing
	} else {
		q.chunks = q.chunks[1:]
	}
	q.events, q.bytes = q.events-c.events, q.bytes-cap(c.frames)
	return c, len(q.chunks) > 0
}

func (c *chunk) free() {
	if cap(c.frames) == chunkBytes {
		c.frames, c.events = c.frames[:0], 0
		chunks.Put(c)
	}
}
