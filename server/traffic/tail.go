package traffic

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"musterdns.io/muster/internal/adminapi"
	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/sleep"
)

const (
	maxTails = 8
	// tailRate is the most queries a second that one shard gives a tail, and tailQueue is how many wait for its reader.
	tailRate  = 1000
	tailQueue = 1024
	// tailPause lets queries gather, so that a reader is not woken for each.
	tailPause = 50 * time.Millisecond
)

// ErrTooManyTails is the error of one too many.
var ErrTooManyTails = fmt.Errorf("this server streams its queries to %d readers already", maxTails)

// Tail is a stream of the queries that match a filter. What its reader is too slow for is dropped and counted.
type Tail struct {
	recorder *Recorder
	filter   filter
	queue    chan record
	shards   [sharedShard + 1]struct {
		dropped atomic.Uint64
		limiter limiter // under the shard's lock
	}
}

// Tail starts a stream, which must be closed.
func (r *Recorder) Tail(spec *config.QueryFilter) (*Tail, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var tails []*Tail
	if present := r.tails.Load(); present != nil {
		tails = slices.Clone(*present)
	}
	if len(tails) == maxTails {
		return nil, ErrTooManyTails
	}
	t := &Tail{recorder: r, filter: newFilter(spec), queue: make(chan record, tailQueue)}
	r.tails.Store(new(append(tails, t)))
	return t, nil
}

// Close ends the stream. It is called once.
func (t *Tail) Close() {
	r := t.recorder
	r.mu.Lock()
	defer r.mu.Unlock()
	if others := slices.DeleteFunc(slices.Clone(*r.tails.Load()), func(other *Tail) bool { return other == t }); len(others) > 0 {
		r.tails.Store(&others)
	} else {
		r.tails.Store(nil)
	}
}

func (t *Tail) isFull() bool { return len(t.queue) == tailQueue }

// offer takes a query that matches. The caller holds the shard's lock.
func (t *Tail) offer(shard int, q *Query, client uint32) {
	own := &t.shards[shard]
	if !t.isFull() && own.limiter.allow(tailRate, q, client) {
		var rec record
		rec.set(q)
		select {
		case t.queue <- rec:
			return
		default:
		}
	}
	own.dropped.Add(1)
}

// Next waits for some events. It returns none once ctx has ended.
func (t *Tail) Next(ctx context.Context) (events []adminapi.Event) {
	for len(events) == 0 && sleep.For(ctx, tailPause) {
		cluster := t.recorder.cluster()
		for range len(t.queue) {
			rec := <-t.queue
			rec.namespace, rec.pod = podAt(cluster, rec.Client)
			events = append(events, adminapi.Event{Query: rec.export()})
		}
		var dropped uint64
		for i := range t.shards {
			dropped += t.shards[i].dropped.Swap(0)
		}
		if dropped > 0 {
			events = append(events, adminapi.Event{Dropped: dropped})
		}
	}
	return events
}
