package transport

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
	// maxBuffers bounds the buffers in use. A write that waits may hold up a second one on its connection.
	maxBuffers = 2*maxWriting + 32
	// maxBacklog bounds the bytes of forwarded replies that wait to be written, on all connections.
	maxBacklog = 4 << 20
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
	limit                int
	writing              atomic.Int32
	backlogBytes, unread atomic.Int64
	size                 atomic.Int32 // of open
	evicted              atomic.Uint64
	// buffers has a token for each replyBuffer in use.
	buffers chan struct{}

	mu   sync.Mutex
	open map[*Conn]bool
}

func (c *connections) add(conn *Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.open) >= c.limit {
		// The longest idle goes; one that waits for an upstream only if none is idle.
		c.evict(idleSample, func(conn *Conn) int64 {
			if conn.parked.Load() == 0 {
				return conn.active.Load() + math.MinInt64
			}
			return conn.active.Load()
		})
	}
	if c.open == nil {
		c.open = map[*Conn]bool{}
	}
	c.open[conn] = true
	c.size.Store(int32(len(c.open)))
}

// evict closes the connection of the lowest rank in a sample, unless that is the highest possible. Go walks a map from a random place.
func (c *connections) evict(sample int, rank func(*Conn) int64) {
	var victim *Conn
	lowest := int64(math.MaxInt64)
	for conn := range c.open {
		if r := rank(conn); r < lowest {
			victim, lowest = conn, r
		}
		sample--
		if sample == 0 {
			break
		}
	}
	if victim != nil {
		c.close(victim)
	}
}

func (c *connections) close(victim *Conn) {
	c.forget(victim)
	c.evicted.Add(1)
	if victim.writing.Load() != 0 || queuedBytes(victim.tcp) > fewBytes {
		victim.abort()
	} else {
		victim.tcp.Close()
	}
}

func (c *connections) remove(conn *Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.forget(conn)
}

func (c *connections) forget(conn *Conn) {
	delete(c.open, conn)
	c.size.Store(int32(len(c.open)))
	c.unread.Add(-conn.unread.Swap(0))
}

func (c *connections) count() int { return int(c.size.Load()) }

func (c *connections) beginWrite(conn *Conn, now time.Time) {
	if c.writing.Add(1) > maxWriting {
		c.mu.Lock()
		c.evict(len(c.open), func(conn *Conn) int64 {
			if since := conn.writing.Load(); since != 0 {
				return since
			}
			return math.MaxInt64
		})
		c.mu.Unlock()
	}
	conn.writing.Store(now.UnixNano())
}

func (c *connections) endWrite(conn *Conn) {
	conn.writing.Store(0)
	c.writing.Add(-1)
}

// addBacklog accounts for a reply that waits, or has gone. Past the bound, the
// connection that is furthest behind goes, if it has more than its share.
func (c *connections) addBacklog(conn *Conn, bytes int) {
	conn.backlogBytes.Add(int64(bytes))
	if c.backlogBytes.Add(int64(bytes)) <= maxBacklog || bytes < 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.evict(len(c.open), func(conn *Conn) int64 {
		if backlogBytes := conn.backlogBytes.Load(); backlogBytes > fewBytes && conn.writing.Load() != 0 {
			return -backlogBytes
		}
		return math.MaxInt64
	})
}

// wrote accounts for bytes that the kernel has taken. Only when they could be too many is it asked how
// many it still holds, and then the connections that are furthest behind go, until half is free.
func (c *connections) wrote(conn *Conn, bytes int) {
	if conn.unread.Load() >= 2*sendBuffer { // it holds no more than that
		return
	}
	conn.unread.Add(int64(bytes))
	if c.unread.Add(int64(bytes)) <= maxUnread {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unread.Load() <= maxUnread {
		return
	}
	type backlog struct {
		*Conn
		bytes int64
	}
	var behind []backlog
	for conn := range c.open {
		if conn.unread.Load() == 0 {
			continue
		}
		held := int64(queuedBytes(conn.tcp))
		c.unread.Add(held - conn.unread.Swap(held))
		behind = append(behind, backlog{conn, held})
	}
	slices.SortFunc(behind, func(a, b backlog) int { return cmp.Compare(b.bytes, a.bytes) })
	for ; len(behind) > 0 && c.unread.Load() > maxUnread/2; behind = behind[1:] {
		c.close(behind[0].Conn)
	}
}

// interrupt ends the reads of a listener's connections.
func (c *connections) interrupt(l *listener) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for conn := range c.open {
		if conn.listener == l {
			_ = conn.tcp.SetReadDeadline(time.Now()) // it fails only when closed already
		}
	}
}
