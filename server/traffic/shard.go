package traffic

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
	"sync"

	"musterdns.io/muster/zone"
)

// SharedShard takes every query that is not answered in a socket's loop. The shards before it are the sockets'.
const SharedShard = 8

// samplesPerStep is how many names a shard counts in a second before it halves the share that it counts.
const samplesPerStep = 1024

// shard is locked by its own worker, and by the Recorder only for the swap of a pointer.
type shard struct {
	mu     sync.Mutex
	second *second // nil until the first query
	random rand.PCG
	_      [96]byte // keeps shards off each other's cache lines
}

// second is what a shard has seen since it was last collected.
type second struct {
	tables
	kept    [classes]kept
	samples uint32
}

func newSecond() *second {
	return &second{tables: newTables(1024, 256, 64), kept: [...]kept{failed: newKept(32), slow: newKept(16), missing: newKept(32), searched: newKept(8)}}
}

func (r *Recorder) hashClient(key *clientKey) uint32 {
	high, low := bits.Mul64(binary.LittleEndian.Uint64(key[:])^r.clientSeed[0], binary.LittleEndian.Uint64(key[8:])^r.clientSeed[1])
	return uint32((high ^ low) * oddMultiplier >> 32)
}

// oddMultiplier spreads a small number over a word.
const oddMultiplier = 0x9e3779b97f4a7c15

// Add records a query in a shard. The cluster, which may be nil, knows its names.
func (r *Recorder) Add(number int, cluster *zone.Authority, q *Query) {
	key := q.Client.As16()
	client := r.hashClient(&key)
	if dots := r.classify(cluster, q); dots > 0 {
		r.dots[0].Load().add(client, dots)
	}
	s := &r.shards[number]
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.second == nil {
		s.second = newSecond()
	}
	t := s.second
	var one counts
	one.set(&q.Facts, 1)
	t.total.add(&one)
	t.clients.add(&key, client, &one, &s.random)
	if q.Upstream != "" {
		key := upstreamKey{upstream: q.Upstream}
		hash := maphash.Bytes(r.nameSeed, key.domain.set(domainOf(q.Name))) ^ maphash.String(r.nameSeed, q.Upstream)
		t.upstreams.add(&key, uint32(hash), &one, &s.random)
	}

	weight := uint32(1) << min(t.samples/samplesPerStep, 20)
	sampled := uint32(s.random.Uint64())&(weight-1) == 0
	if sampled && len(q.Name) > 0 {
		var key nameKey
		one.set(&q.Facts, weight)
		t.names.add(&key, uint32(maphash.Bytes(r.nameSeed, key.set(q.Name))), &one, &s.random)
		t.samples++
	}
	switch class := q.class(); {
	case class < searched:
		r.keep(&t.kept[class], q, client, 1)
	case class == searched && sampled:
		r.keep(&t.kept[class], q, client, weight)
	}
	if tails := r.tails.Load(); tails != nil {
		for _, tail := range *tails {
			tail.offer(number, cluster, q, client)
		}
	}
}

func (r *Recorder) keep(k *kept, q *Query, client, weight uint32) {
	key := maphash.Bytes(r.nameSeed, q.Name) ^ (uint64(client)<<32|uint64(q.Type)<<16|uint64(uint16(q.Rcode)))*oddMultiplier
	record, _ := k.placeFor(key, client, q.Start.UnixNano())
	record.set(q)
	record.count += uint64(weight)
}
