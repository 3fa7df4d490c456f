package traffic

import (
	"iter"
	"math/rand/v2"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/adminapi"
	"musterdns.io/muster/zone"
)

// counts is [adminapi.Counts] for a minute, in half the room.
type counts struct {
	queries, searchMisses, nxdomain, errors, slow uint32
	longestMicros                                 uint32
	waited                                        time.Duration
}

// set makes the counts those of a query that stands for so many.
func (c *counts) set(f *Facts, weight uint32) {
	*c = counts{}
	c.queries = weight
	switch {
	case f.isError():
		c.errors = weight
	case f.Rcode == dns.RcodeSuccess:
	case f.miss == zone.SearchMiss:
		c.searchMisses = weight
	default:
		c.nxdomain = weight
	}
	if f.Waited > 0 {
		c.waited, c.longestMicros = f.Waited*time.Duration(weight), uint32(f.Waited.Microseconds())
	}
	if f.Waited >= adminapi.Slow {
		c.slow = weight
	}
}

func (c *counts) add(other *counts) {
	c.queries += other.queries
	c.searchMisses += other.searchMisses
	c.nxdomain += other.nxdomain
	c.errors += other.errors
	c.slow += other.slow
	c.waited += other.waited
	c.longestMicros = max(c.longestMicros, other.longestMicros)
}

// rank is the claim of some queries to a row. Who fails or waits is wanted in the table sooner.
func (c *counts) rank() uint32 { return c.queries + 3*(c.errors+c.slow) }

func (c *counts) export() adminapi.Counts {
	return adminapi.Counts{
		Queries: uint64(c.queries), SearchMisses: uint64(c.searchMisses), NXDomain: uint64(c.nxdomain), Errors: uint64(c.errors), Slow: uint64(c.slow),
		WaitSeconds: c.waited.Seconds(), LongestSeconds: float64(c.longestMicros) / 1e6,
	}
}

// ways is how many rows a key can be in.
const ways = 16

// heaviest counts by key, and keeps the keys that come most often. A new key takes the row of the lowest rank in its bucket, with
// the chance that its own rank has against that one. So a long tail of rare keys seldom displaces a frequent one.
// A row counts only from when its key took it.
type heaviest[K comparable] struct {
	buckets []bucket
	rows    []row[K]
}

// bucket lies apart from its rows, so that a miss reads two cache lines. A free row has the rank zero.
type bucket struct{ hashes, ranks [ways]uint32 }

type row[K comparable] struct {
	key K
	counts
}

func newHeaviest[K comparable](rows int) heaviest[K] {
	return heaviest[K]{make([]bucket, rows/ways), make([]row[K], rows)}
}

func (t *heaviest[K]) bucketOf(hash uint32) int {
	return int(uint64(hash) * uint64(len(t.buckets)) >> 32)
}

func (t *heaviest[K]) add(key *K, hash uint32, c *counts, random *rand.PCG) {
	at := t.bucketOf(hash)
	b, rows, rank := &t.buckets[at], t.rows[at*ways:][:ways], c.rank()
	for i := range ways {
		if b.hashes[i] == hash && b.ranks[i] != 0 && rows[i].key == *key {
			b.ranks[i] += rank
			rows[i].add(c)
			return
		}
	}
	lowest := ^uint64(0) // a rank above its place, so that the search has no branch
	for i := range ways {
		lowest = min(lowest, uint64(b.ranks[i])*ways+uint64(i))
	}
	i, next := lowest%ways, uint32(lowest/ways)+rank
	if (random.Uint64()>>32)*uint64(next)>>32 < uint64(rank) {
		b.hashes[i], b.ranks[i] = hash, next
		rows[i].key, rows[i].counts = *key, *c
	}
}

// all yields each row in use, behind its hash.
func (t *heaviest[K]) all() iter.Seq2[uint32, *row[K]] {
	return func(yield func(uint32, *row[K]) bool) {
		for i := range t.rows {
			if b := &t.buckets[i/ways]; b.ranks[i%ways] != 0 && !yield(b.hashes[i%ways], &t.rows[i]) {
				return
			}
		}
	}
}

// take moves all of another table's counts into this one.
func (t *heaviest[K]) take(other *heaviest[K], random *rand.PCG) {
	for hash, r := range other.all() {
		t.add(&r.key, hash, &r.counts, random)
	}
	clear(other.buckets)
}
