package forward

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/wire"
)

// entryOf returns an entry whose records take about size bytes.
func entryOf(key string, size int, stats *cacheStats) *entry {
	rr := &dns.NULL{Hdr: dns.RR_Header{Name: ".", Rrtype: dns.TypeNULL}, Data: strings.Repeat("x", size)}
	records, err := wire.Pack(wire.Root, []dns.RR{rr}, nil, nil)
	if err != nil {
		panic(err)
	}
	return &entry{key: key, answer: answer{records: records}, stats: stats}
}

// Under random use the cache keeps its bound and its accounts, and returns nothing but the latest entry.
func TestCacheProperties(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		limit := 1000 + random.Int64N(100_000)
		c, stats, latest := newCache(limit), newCacheStats(), map[string]*entry{}
		for step := range 1000 {
			key := fmt.Sprint("key", random.IntN(300))
			switch random.IntN(10) {
			case 0:
				c.forget(key)
				delete(latest, key)
			case 1, 2, 3:
				if e := c.get([]byte(key)); e != nil {
					e.touch()
				}
			default:
				latest[key] = entryOf(key, random.IntN(1<<random.IntN(16)), stats)
				c.put(latest[key])
			}
			count, bytes := int64(0), int64(len(c.buckets))*bucketBytes
			for i := range c.buckets {
				for e := c.buckets[i].Load(); e != nil; e = e.chain.Load() {
					count, bytes = count+1, bytes+e.bytes()
					if e != latest[e.key] || e.queue == nil {
						t.Fatalf("seed %d, step %d: %s is outdated", seed, step, e.key)
					}
				}
			}
			if bytes > limit || bytes != c.bytes() || count != stats.entries[0].Load() {
				t.Fatalf("seed %d, step %d: %d entries and %d of %d bytes, counted as %d and %d", seed, step, count, bytes, limit, stats.entries[0].Load(), c.bytes())
			}
		}
	}
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestCacheBooksItsRealHeap(t *testing.T) {
	equal(t, "entryBytes", heapBytes(int(reflect.TypeFor[entry]().Size())), entryBytes)
	for n := 1; n < 70_000; n += 1 + n/100 {
		if actual := cap(append([]byte(nil), make([]byte, n)...)); heapBytes(n) < int64(actual) {
			t.Fatalf("%d bytes take %d, counted as %d", n, actual, heapBytes(n))
		}
	}
	const limit = 4 << 20
	before, stats := liveHeap(), newCacheStats()
	c := newCache(limit)
	for i := range 30_000 {
		c.put(entryOf(numbered(i), i%100, stats))
	}
	if held := liveHeap() - before; held > limit*102/100 || held < limit*80/100 {
		t.Errorf("a full cache of %d bytes holds %d", limit, held)
	}
	runtime.KeepAlive(c)
}

// coredns#6203: search-path misses must not evict useful entries.
func TestFloodDoesNotEvictPopularNames(t *testing.T) {
	c, stats := newCache(256<<10), newCacheStats()
	for i := range 500 {
		e := entryOf(numbered(i), 10, stats)
		c.put(e)
		e.touch()
	}
	flood := func(from, to int) {
		for i := from; i < to; i++ {
			c.put(entryOf(fmt.Sprint("once", i), 10, stats))
		}
	}
	flood(0, 20_000)
	for i := range 500 {
		if c.get([]byte(numbered(i))) == nil {
			t.Fatalf("%s was evicted", numbered(i))
		}
	}
	// A name that returns just after its eviction is kept from then on.
	c.put(entryOf(www, 10, stats))
	for i := 20_000; c.get([]byte(www)) != nil; i++ {
		flood(i, i+1)
	}
	c.put(entryOf(www, 10, stats))
	flood(30_000, 35_000)
	equal(t, "kept", c.get([]byte(www)) != nil, true)
}

func TestReadersNeverMissAReplacedEntry(t *testing.T) {
	c, stats := newCache(4<<10), newCacheStats()
	for i := range 8 {
		c.put(entryOf(numbered(i), 1, stats))
	}
	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() {
		for i := range 5000 {
			c.put(entryOf(numbered(i%8), 1, stats))
		}
	})
	for i := range 50_000 {
		equal(t, "found", c.get([]byte(numbered(i%8))) != nil, true)
	}
}

func TestHitsAndRefusalsDoNotAllocate(t *testing.T) {
	r, u := newRig(t, Options{Memory: bytesPerWaiter}), testdns.Start(t, testdns.Zone(www+" 300 A 192.0.2.1"))
	g := r.group(ordered(u), new(config.NewCache()))
	g.ask(www)
	g.ask("gone.test.")
	u.Handle(testdns.Silent)
	now := time.Now()
	g.start("slow.test.", pod)
	for name, rcode := range map[string]int{www: dns.RcodeSuccess, "gone.test.": dns.RcodeNameError, "shed.test.": dns.RcodeRefused} {
		packed := wire.MustName(name)
		equal(t, "allocations for "+name, testing.AllocsPerRun(1000, func() {
			var buf [wire.MaxName]byte // on the heap, if the name escapes
			q := Question{Name: append(buf[:0], packed...), Type: dns.TypeA, Class: dns.ClassINET}
			if result, _ := g.Lookup(q, pod, now, nil); result.Rcode != rcode {
				t.Fatal(result)
			}
		}), 0)
	}
}

func TestHitTakesNoLock(t *testing.T) {
	r, g, _ := simple(t, one, caching(prefetching))
	g.ask(www)
	for _, mu := range []*sync.Mutex{&r.mu, &r.configMu, &r.cache.mu, &r.probes.mu} {
		mu.Lock()
		defer mu.Unlock()
	}
	r.ahead = 275 * time.Second // so that one hit asks for a prefetch
	for range 5 {
		g.expect(www, "NOERROR 192.0.2.1 cached")
	}
}

func BenchmarkHit(b *testing.B) {
	for _, names := range []int{1, 10_000} {
		b.Run(fmt.Sprint(names, "names"), func(b *testing.B) {
			_, g, _ := simple(b, one, new(config.NewCache()))
			var questions []Question
			for i := range names {
				questions = append(questions, question(numbered(i), dns.TypeA))
				g.resolve(questions[i])
			}
			now, i := time.Now(), 0
			b.ReportAllocs()
			for b.Loop() {
				if result, _ := g.Lookup(questions[i], pod, now, nil); !result.Cached {
					b.Fatal("missed")
				}
				if i++; i == names {
					i = 0
				}
			}
		})
	}
}
