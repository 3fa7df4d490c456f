package traffic

import (
	"math/rand/v2"

	"musterdns.io/muster/zone"
)

// Batch records the queries of one socket's worker. Most need only to be counted for their
// client. Those are gathered, and counted together under one lock, where their cache misses overlap.
type Batch struct {
	recorder *Recorder
	number   int
	random   rand.PCG

	gathered     int
	clients      [32]client
	searchMisses [32]bool
	// dropped is how many queries a tail that is full has yet to be told of.
	full    *Tail
	dropped uint64
	// loaded keeps the compiler from dropping the loads that fill the cache.
	loaded uint32
}

// NewBatch returns one for a socket's worker, which alone uses it.
func (r *Recorder) NewBatch(socket int) *Batch {
	b := &Batch{recorder: r, number: socket % sharedShard}
	b.random.Seed(r.clientSeed[0], r.batches.Add(1))
	return b
}

// Add is [Recorder.Add], but may put some of the work off until [Batch.Flush].
func (b *Batch) Add(cluster *zone.Authority, q *Query) {
	if b.gathered == len(b.clients) {
		b.Flush()
	}
	r, c := b.recorder, &b.clients[b.gathered]
	r.identify(c, cluster, q)
	s := &r.shards[b.number]
	if weight := s.sample(&b.random); weight == 0 && q.class() >= searched && q.Upstream == "" && q.Waited == 0 {
		b.searchMisses[b.gathered] = q.miss == zone.SearchMiss
		b.gathered++
	} else {
		b.count(s, c, q, weight)
	}
	if tails := r.tails.Load(); tails != nil {
		for _, tail := range *tails {
			if tail.filter.matches(cluster, q) {
				b.offer(s, tail, q, c.hash)
			}
		}
	}
}

func (b *Batch) count(s *shard, c *client, q *Query, weight uint32) {
	t := s.lock()
	defer s.mu.Unlock()
	b.recorder.count(s, t, c, q, weight)
}

func (b *Batch) offer(s *shard, tail *Tail, q *Query, client uint32) {
	if !tail.isFull() {
		s.mu.Lock()
		defer s.mu.Unlock()
		tail.offer(b.number, q, client)
		return
	}
	if tail != b.full {
		b.tellDropped()
	}
	b.full, b.dropped = tail, b.dropped+1
}

func (b *Batch) tellDropped() {
	if b.full != nil {
		b.full.shards[b.number].dropped.Add(b.dropped)
		b.full, b.dropped = nil, 0
	}
}

// Flush comes before the replies are sent.
func (b *Batch) Flush() {
	b.tellDropped()
	if b.gathered == 0 {
		return
	}
	s, clients := &b.recorder.shards[b.number], b.clients[:b.gathered]
	t := s.lock()
	defer s.mu.Unlock()
	for i := range clients {
		bucket := &t.clients.buckets[t.clients.bucketOf(clients[i].hash)]
		b.loaded += bucket.hashes[0] + bucket.ranks[0]
	}
	kinds := [2]counts{{queries: 1}, {queries: 1, searchMisses: 1}}
	for i := range clients {
		one := &kinds[0]
		if b.searchMisses[i] {
			one = &kinds[1]
			t.total.searchMisses++
		}
		t.clients.add(&clients[i].key, clients[i].hash, one, &s.random)
	}
	t.total.queries += uint32(b.gathered)
	b.gathered = 0
}
