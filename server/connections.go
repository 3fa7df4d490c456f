package server

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// bytesPerConnection is the spare memory that allows one TCP connection, which holds about half of it.
	bytesPerConnection = 16 << 10
	// maxWriting bounds the writes that wait for their clients, each of which holds a buffer.
	maxWriting = 64
	// maxPipelines bounds the buffers in use. A write that waits may hold up a second one on its connection.
	maxPipelines = 2*maxWriting + 32
	// maxOwed bounds the bytes of forwarded replies that wait to be written, on all connections.
	maxOwed = 4 << 20
	// maxUnread bounds the bytes that the kernel holds for clients, on all connections. The pod is charged for them.
	maxUnread = 16 << 20
	// fewBytes is what no connection is closed for.
	fewBytes = 4 << 10
	// idleSample is how many connections are compared to find one that is long idle.
	idleSample = 256
)

// maxConnections returns the bound on the TCP connections of all addresses. They get half of the descriptors.
func maxConnections(spareMemory int64, descriptors int) int {
	return min(int(spareMemory/bytesPerConnection), descriptors/2)
}

// connections is the open TCP connections. At a limit the least useful one is
// closed: refusing a new one would let a client that hoards them shut out all others.
type connections struct {
	limit        int
	writing      atomic.Int32
	owed, unread atomic.Int64
	size         atomic.Int32 // of open
	evicted      atomic.Uint64
	// pipelines has a token for each in use.
	pipelines chan struct{}

	mu   sync.Mutex
	open map[*stream]bool
}

func (c *connections) add(s *stream) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.open) >= c.limit {
		// The longest idle goes; one that waits for an upstream only if none is idle.
		c.evict(idleSample, func(s *stream) int64 {
			if s.parked.Load() == 0 {
				return s.active.Load() + math.MinInt64
			}
			return s.active.Load()
		})
	}
	if c.open == nil {
		c.open = map[*stream]bool{}
	}
	c.open[s] = true
	c.size.Store(int32(len(c.open)))
}

// evict closes the stream of the lowest rank in a sample, unless that is the highest possible. Go walks a map from a random place.
func (c *connections) evict(sample int, rank func(*stream) int64) {
	var victim *stream
	lowest := int64(math.MaxInt64)
	for s := range c.open {
		if r := rank(s); r < lowest {
			victim, lowest = s, r
		}
		if sample--; sample == 0 {
			break
		}
	}
	if victim != nil {
		c.close(victim)
	}
}

func (c *connections) close(victim *stream) {
	c.forget(victim)
	c.evicted.Add(1)
	if victim.writing.Load() != 0 || queuedBytes(victim.conn) > fewBytes {
		victim.abort()
	} else {
		victim.conn.Close()
	}
}

func (c *connections) remove(s *stream) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.forget(s)
}

func (c *connections) forget(s *stream) {
	delete(c.open, s)
	c.size.Store(int32(len(c.open)))
	c.unread.Add(-s.unread.Swap(0))
}

func (c *connections) count() int { return int(c.size.Load()) }

func (c *connections) beginWrite(s *stream, now time.Time) {
	if c.writing.Add(1) > maxWriting {
		c.mu.Lock()
		c.evict(len(c.open), func(s *stream) int64 {
			if since := s.writing.Load(); since != 0 {
				return since
			}
			return math.MaxInt64
		})
		c.mu.Unlock()
	}
	s.writing.Store(now.UnixNano())
}

func (c *connections) endWrite(s *stream) {
	s.writing.Store(0)
	c.writing.Add(-1)
}

// owe accounts for a reply that waits, or has gone. Past the bound, the
// connection that is furthest behind goes, if it has more than its share.
func (c *connections) owe(s *stream, bytes int) {
	s.owed.Add(int64(bytes))
	if c.owed.Add(int64(bytes)) <= maxOwed || bytes < 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.evict(len(c.open), func(s *stream) int64 {
		if owed := s.owed.Load(); owed > fewBytes && s.writing.Load() != 0 {
			return -owed
		}
		return math.MaxInt64
	})
}

// wrote accounts for bytes that the kernel has taken. Only when they could be too many is it asked how
// many it still holds, and then the connections that are furthest behind go, until half is free.
func (c *connections) wrote(s *stream, bytes int) {
	if s.unread.Load() >= 2*sendBuffer { // it holds no more than that
		return
	}
	s.unread.Add(int64(bytes))
	if c.unread.Add(int64(bytes)) <= maxUnread {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unread.Load() <= maxUnread {
		return
	}
	type backlog struct {
		*stream
		bytes int64
	}
	var behind []backlog
	for s := range c.open {
		if s.unread.Load() == 0 {
			continue
		}
		held := int64(queuedBytes(s.conn))
		c.unread.Add(held - s.unread.Swap(held))
		behind = append(behind, backlog{s, held})
	}
	slices.SortFunc(behind, func(a, b backlog) int { return cmp.Compare(b.bytes, a.bytes) })
	for ; len(behind) > 0 && c.unread.Load() > maxUnread/2; behind = behind[1:] {
		c.close(behind[0].stream)
	}
}

// interrupt ends the reads of a listener's connections.
func (c *connections) interrupt(l *listener) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for s := range c.open {
		if s.listener == l {
			_ = s.conn.SetReadDeadline(time.Now()) // it fails only when closed already
		}
	}
}
