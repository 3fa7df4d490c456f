package forward

import (
	"crypto/sha256"
	"encoding/binary"
	"sync/atomic"

	"musterdns.io/muster/internal/wire"
)

var be = binary.BigEndian

// A key is the upstreams' identity and the view's key in one, a byte of flags, and then the question and its EDNS options in wire form.
const (
	keyFlags    = 8
	keyQuestion = keyFlags + 1
	maxKey      = keyQuestion + wire.MaxName + 4

	keyDO          = 1 << 0
	keyCD          = 1 << 1
	keyNoRecursion = 1 << 2
)

// ViewKey keeps the cache entries and lookups of one view from all others. It is zero outside any view.
type ViewKey uint64

// NewViewKey returns the key of the view with a name.
func NewViewKey(name string) ViewKey {
	digest := sha256.Sum256([]byte("view " + name))
	return ViewKey(be.Uint64(digest[:]))
}

func appendKey(dst []byte, identity uint64, q *Question) []byte {
	var flags byte
	if q.DO {
		flags |= keyDO
	}
	if q.CD {
		flags |= keyCD
	}
	if q.NoRecursion {
		flags |= keyNoRecursion
	}
	dst = append(append(be.AppendUint64(dst, identity^uint64(q.View)), flags), q.Name...)
	return append(append(be.AppendUint16(be.AppendUint16(dst, q.Type), q.Class), q.Options...), q.OwnOptions...)
}

func keyName(key string) string {
	end := keyQuestion
	for key[end] != 0 {
		end += 1 + int(key[end])
	}
	return key[keyQuestion : end+1]
}

// kind says how an answer may be kept.
type kind uint8

const (
	success    kind = iota
	denial          // NXDOMAIN or NODATA with an SOA, or an empty NOERROR
	withoutSOA      // NXDOMAIN, or an unfinished chain of aliases, with no SOA
	referral        // other servers' names, from one that does not recurse
	failure         // SERVFAIL
	rejection       // any other code
)

// answer is what an upstream said, ready to be appended to replies.
type answer struct {
	records wire.Records
	// ttl is the upstream's. Each group applies its own caps when it reads, so
	// that entries outlive a change of those.
	ttl uint32
	// flags are those of the header, with the code.
	flags uint16
	kind  kind
	// backup marks an answer from an ordered group's later upstreams.
	backup bool
}

func (a *answer) has(flag uint16) bool { return a.flags&flag != 0 }

func (a *answer) rcode() int { return int(a.flags & 0xf) }

// failed reports whether the upstream gave no answer to the question.
func (a *answer) failed() bool { return a.kind >= referral }

// entry is an answer in the cache.
type entry struct {
	// These do not change once the entry is in the cache.
	answer
	key     string
	hash    uint64
	fetched instant
	stats   *cacheStats

	chain atomic.Pointer[entry]
	// uses counts recent hits for eviction, up to maxUses.
	uses atomic.Int32
	// streak counts the hits since the last long gap, for prefetch.
	streak  atomic.Int32
	lastHit atomic.Int64
	// retryAfter is when the upstreams may be asked again after a failed refresh.
	retryAfter atomic.Int64
	// prefetched is set once; queued is set while a refresh for stale hits waits to start.
	prefetched, queued atomic.Bool

	// The cache's lock guards the entry's place in its queue.
	queue        *queue
	older, newer *entry
}

// entryBytes is the heap that an entry's own struct takes. A test holds it to the truth.
const entryBytes = 144

func (e *entry) bytes() int64 {
	return entryBytes + heapBytes(len(e.key)) + heapBytes(e.records.Size())
}

// heapBytes is at least what Go's allocator sets aside for n bytes.
func heapBytes(n int) int64 {
	const largestClass, page = 32 << 10, 8 << 10
	switch {
	case n <= 256:
		return int64(n+15) &^ 15
	case n <= largestClass:
		return int64(n + n/5)
	}
	return int64(n+page-1) &^ (page - 1)
}

// metricType returns the entry's index in cacheTypes.
func (e *entry) metricType() int {
	if e.kind == success {
		return 0
	}
	return 1
}
