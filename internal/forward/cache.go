package forward

import (
	"hash/maphash"
	"math/bits"
	"sync"
	"sync/atomic"
)

const (
	// bytesPerBucket is about the size of an entry for one address.
	bytesPerBucket = 256
	maxBuckets     = 1 << 24
	bucketBytes    = 8 + 4 // its pointer and its ghost
	maxUses        = 3
)

// cache is a hash table of a fixed size, which readers walk without a lock. The
// seed is secret, so clients cannot lengthen a chain.
//
// Eviction is S3-FIFO. A new entry joins the small queue, and moves to the main one only
// if it is hit there or was evicted a short while ago. While the small queue holds a
// tenth of the cache it alone gives way, so one-off names evict only each other.
type cache struct {
	seed    maphash.Seed
	buckets []atomic.Pointer[entry]
	limit   int64 // for the entries, with the table set aside

	mu          sync.Mutex
	small, main queue
	// ghosts holds, for each bucket, a part of the hash that was last evicted from the small queue.
	ghosts []uint32
}

func newCache(bytes int64) *cache {
	n := 1 << (bits.Len64(uint64(min(max(bytes/bytesPerBucket, 1), maxBuckets))) - 1)
	return &cache{
		seed:    maphash.MakeSeed(),
		buckets: make([]atomic.Pointer[entry], n),
		ghosts:  make([]uint32, n),
		limit:   bytes - int64(n)*bucketBytes,
	}
}

func (c *cache) bucket(hash uint64) uint64 { return hash & uint64(len(c.buckets)-1) }

func ghostOf(hash uint64) uint32 { return uint32(hash>>32) | 1 }

// get returns the entry for key, however old, or nil.
func (c *cache) get(key []byte) *entry {
	hash := maphash.Bytes(c.seed, key)
	for e := c.buckets[c.bucket(hash)].Load(); e != nil; e = e.chain.Load() {
		if e.hash == hash && e.key == string(key) {
			return e
		}
	}
	return nil
}

// touch records a hit. A popular entry is only read, so cores do not fight over it.
func (e *entry) touch() {
	if uses := e.uses.Load(); uses < maxUses {
		e.uses.Store(uses + 1)
	}
}

// link returns the pointer to the entry for key, or else the nil that ends its chain.
func (c *cache) link(key string, hash uint64) *atomic.Pointer[entry] {
	link := &c.buckets[c.bucket(hash)]
	for e := link.Load(); e != nil && (e.hash != hash || e.key != key); e = link.Load() {
		link = &e.chain
	}
	return link
}

// put stores e in place of any entry with its key, whose popularity it inherits.
func (c *cache) put(e *entry) {
	if e.bytes() > c.limit/2 {
		c.forget(e.key)
		return
	}
	e.hash = maphash.String(c.seed, e.key)
	c.mu.Lock()
	defer c.mu.Unlock()
	link, into := c.link(e.key, e.hash), &c.small
	if old := link.Load(); old != nil {
		e.chain.Store(old.chain.Load())
		e.uses.Store(max(old.uses.Load(), 1))
		e.streak.Store(old.streak.Load())
		e.lastHit.Store(old.lastHit.Load())
		into = old.queue
		into.remove(old)
		old.stats.entries[old.metricType()].Add(-1)
	} else if c.ghosts[c.bucket(e.hash)] == ghostOf(e.hash) {
		into = &c.main
	}
	link.Store(e)
	into.push(e)
	e.stats.entries[e.metricType()].Add(1)
	for c.small.bytes+c.main.bytes > c.limit {
		c.evictStep()
	}
}

// evictStep evicts the oldest entry of a queue, or gives it another round.
func (c *cache) evictStep() {
	from := &c.main
	if c.small.bytes > c.limit/10 || c.main.oldest == nil {
		from = &c.small
	}
	e := from.oldest
	if uses := e.uses.Load(); uses > 0 {
		e.uses.Store(uses - 1)
		from.remove(e)
		c.main.push(e)
		return
	}
	if from == &c.small {
		c.ghosts[c.bucket(e.hash)] = ghostOf(e.hash)
	}
	e.stats.evictions[e.metricType()].Add(1)
	c.unlink(c.link(e.key, e.hash))
}

// forget removes the entry for key, if there is one.
func (c *cache) forget(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if link := c.link(key, maphash.String(c.seed, key)); link.Load() != nil {
		c.unlink(link)
	}
}

// unlink leaves the entry's own chain pointer, which a reader may be about to follow.
func (c *cache) unlink(link *atomic.Pointer[entry]) {
	e := link.Load()
	link.Store(e.chain.Load())
	e.queue.remove(e)
	e.stats.entries[e.metricType()].Add(-1)
}

// bytes returns the heap that the cache holds.
func (c *cache) bytes() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return int64(len(c.buckets))*bucketBytes + c.small.bytes + c.main.bytes
}

// queue is a list through the entries themselves, which spares each an allocation.
type queue struct {
	oldest, newest *entry
	bytes          int64
}

func (q *queue) push(e *entry) {
	e.queue, e.older = q, q.newest
	if q.newest == nil {
		q.oldest = e
	} else {
		q.newest.newer = e
	}
	q.newest = e
	q.bytes += e.bytes()
}

func (q *queue) remove(e *entry) {
	if e.older == nil {
		q.oldest = e.newer
	} else {
		e.older.newer = e.newer
	}
	if e.newer == nil {
		q.newest = e.older
	} else {
		e.newer.older = e.older
	}
	e.queue, e.older, e.newer = nil, nil, nil
	q.bytes -= e.bytes()
}
