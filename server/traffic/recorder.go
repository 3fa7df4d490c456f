package traffic

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"musterdns.io/muster/internal/adminapi"
	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/sleep"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

const (
	// The counts are of this period and the one before, and likewise the dots.
	countPeriod = time.Minute
	dotsPeriod  = 12 * time.Hour
	keptFor     = time.Hour
)

// Recorder is always on. It outlives reloads.
type Recorder struct {
	searchDomains []wire.Name
	cluster       func() *zone.Authority
	clientSeed    [2]uint64
	nameSeed      maphash.Seed
	dots          [2]atomic.Pointer[dotsByClient] // the present period's first
	tails         atomic.Pointer[[]*Tail]         // nil if there are none
	_             [64]byte                        // all above is only read by queries
	shards        [sharedShard + 1]shard

	batches atomic.Uint64

	mu     sync.Mutex
	random rand.PCG
	spare  *second
	// periods has the present one first, and began when each did.
	periods   [2]tables
	began     [2]time.Time
	dotsBegan time.Time
	kept      [classes]kept
}

// NewRecorder returns one that knows no cluster. Somebody must call [Recorder.Run].
func NewRecorder() *Recorder {
	now := time.Now()
	r := &Recorder{
		cluster: func() *zone.Authority { return nil }, nameSeed: maphash.MakeSeed(), spare: newSecond(), began: [2]time.Time{now, now}, dotsBegan: now,
		kept: [...]kept{failed: newKept(256), slow: newKept(128), missing: newKept(256), searched: newKept(128)},
	}
	for i := range r.periods {
		r.periods[i] = newTables(4096, 1024, 256)
		r.dots[i].Store(new(dotsByClient))
	}
	r.seed(rand.Uint64())
	return r
}

// SetCluster comes before any other use. It takes a function that returns the cluster
// whose Pods ask, or nil, and the search domains that those inherit from their nodes.
func (r *Recorder) SetCluster(cluster func() *zone.Authority, searchDomains []wire.Name) {
	r.cluster = cluster
	r.searchDomains = slices.SortedFunc(slices.Values(searchDomains), func(a, b wire.Name) int { return len(a) - len(b) }) // the shortest leaves the most dots
}

func (r *Recorder) seed(seed uint64) {
	r.random.Seed(seed, 0)
	r.clientSeed = [2]uint64{r.random.Uint64(), r.random.Uint64()}
	for i := range r.shards {
		r.shards[i].random.Seed(r.random.Uint64(), 0)
	}
}

// Run collects the shards each second, until ctx ends.
func (r *Recorder) Run(ctx context.Context) {
	for sleep.For(ctx, time.Second) {
		r.mu.Lock()
		r.collect(time.Now())
		r.mu.Unlock()
	}
}

// collect empties the shards, and forgets what is old. The caller holds the lock.
func (r *Recorder) collect(now time.Time) {
	cluster := r.cluster()
	identify := func(rec *record) { rec.namespace, rec.pod = podAt(cluster, rec.Client) }
	for i := range r.shards {
		s := &r.shards[i]
		s.mu.Lock()
		if s.second != nil && s.second.total.queries > 0 {
			s.second, r.spare = r.spare, s.second
			s.samples.Store(0)
		}
		s.mu.Unlock()
		if full := r.spare; full.total.queries > 0 {
			r.periods[0].take(&full.tables, &r.random)
			for class := range classes {
				r.kept[class].take(&full.kept[class], identify)
			}
		}
	}
	for class := range classes {
		r.kept[class].expire(now.Add(-keptFor).UnixNano())
	}
	if now.Sub(r.began[0]) >= countPeriod {
		r.periods[0], r.periods[1], r.began = r.periods[1], r.periods[0], [2]time.Time{now, r.began[0]}
		r.periods[0].clear()
	}
	if now.Sub(r.dotsBegan) >= dotsPeriod {
		r.dots[1].Store(r.dots[0].Swap(new(dotsByClient)))
		r.dotsBegan = now
	}
}

func podAt(cluster *zone.Authority, client netip.Addr) (namespace, pod string) {
	if cluster == nil {
		return "", ""
	}
	return cluster.Zone.PodAt(client)
}

// Top returns the counts of the last one to two minutes.
func (r *Recorder) Top(by string) (*adminapi.Top, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	r.collect(now)
	latest, before := &r.periods[0], &r.periods[1]
	top := &adminapi.Top{Seconds: now.Sub(r.began[1]).Seconds(), Total: latest.total.export()}
	top.Total.Add(before.total.export())
	switch by {
	case adminapi.ByClient:
		cluster := r.cluster()
		top.Rows = exportRows(&latest.clients, &before.clients, func(key *clientKey) adminapi.Row {
			row := adminapi.Row{Client: netip.AddrFrom16(*key).Unmap()}
			row.SearchDots = r.SearchDots(row.Client)
			row.Namespace, row.Pod = podAt(cluster, row.Client)
			return row
		})
	case adminapi.ByName:
		top.Rows = exportRows(&latest.names, &before.names, func(key *nameKey) adminapi.Row { return adminapi.Row{Name: key.String()} })
	case adminapi.ByUpstream:
		top.Rows = exportRows(&latest.upstreams, &before.upstreams, func(key *upstreamKey) adminapi.Row {
			return adminapi.Row{Upstream: key.upstream, Name: key.domain.String()}
		})
	default:
		return nil, fmt.Errorf("by=%.40q: it takes %s, %s, %s or %s", by, adminapi.ByClient, adminapi.ByName, adminapi.ByUpstream, adminapi.BySearch)
	}
	return top, nil
}

func exportRows[K comparable](latest, before *heaviest[K], describe func(key *K) adminapi.Row) []adminapi.Row {
	rows, places := []adminapi.Row{}, map[K]int{}
	for _, table := range [...]*heaviest[K]{latest, before} {
		for _, r := range table.all() {
			at, ok := places[r.key]
			if !ok {
				at, places[r.key] = len(rows), len(rows)
				rows = append(rows, describe(&r.key))
			}
			rows[at].Add(r.export())
		}
	}
	slices.SortFunc(rows, func(a, b adminapi.Row) int {
		return cmp.Or(cmp.Compare(b.Queries, a.Queries), a.Client.Compare(b.Client), strings.Compare(a.Name, b.Name))
	})
	return rows
}

// Kept returns the failed and slow queries since a time that a filter lets through, the oldest first.
func (r *Recorder) Kept(spec *config.QueryFilter, since time.Time) (queries []*adminapi.Query) {
	f := newFilter(spec)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.collect(time.Now())
	for class := range classes {
		for i := range r.kept[class].places {
			rec := &r.kept[class].records[i]
			if rec.Start.Before(since) || !f.allows(&rec.Facts, rec.name()) || !f.allowsPod(rec.namespace, rec.pod) {
				continue
			}
			q := rec.export()
			q.Count, q.First = rec.count, time.Unix(0, rec.first).UTC()
			queries = append(queries, q)
		}
	}
	slices.SortFunc(queries, func(a, b *adminapi.Query) int { return a.Time.Compare(b.Time) })
	return queries
}

// Describe returns a query as the log would show it, and records nothing.
func (r *Recorder) Describe(cluster *zone.Authority, q *Query) *adminapi.Query {
	r.classify(cluster, q)
	return describe(cluster, q)
}

func describe(cluster *zone.Authority, q *Query) *adminapi.Query {
	var rec record
	rec.set(q)
	rec.namespace, rec.pod = podAt(cluster, q.Client)
	return rec.export()
}
