package traffic

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/adminapi"
	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// The recorders here are collected by hand, and never run.
func newRecorder(seed uint64) *Recorder {
	r := NewRecorder()
	r.SetCluster(func() *zone.Authority { return nil }, []wire.Name{wire.MustName("ec2.internal")})
	r.seed(seed)
	return r
}

func clientAt(i int) netip.Addr {
	return netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)})
}

func query(client int, name string, rcode int) *Query {
	return &Query{Facts: Facts{Client: clientAt(client), Start: time.Now(), Rcode: rcode, Type: dns.TypeA}, Name: []byte(wire.MustName(name))}
}

func top(t *testing.T, r *Recorder, by string) *adminapi.Top {
	t.Helper()
	top, err := r.Top(by)
	if err != nil {
		t.Fatal(err)
	}
	return top
}

func TestTheTenHeaviestOf150000ClientsAreCountedWithin5Percent(t *testing.T) {
	const clients, queries = 150_000, 600_000
	for i, c := range []struct {
		name              string
		shards, perSecond int
		// pick returns a client, of which the first ten are the heaviest. Elapsed goes from 0 to 1.
		pick func(random *rand.Rand, elapsed float64) int
	}{
		{"Zipf, on one socket at full load", 1, 200_000, func(random *rand.Rand, _ float64) int { return int(math.Pow(clients, random.Float64())) - 1 }},
		{"Zipf, on eight sockets", 8, 20_000, func(random *rand.Rand, _ float64) int { return int(math.Pow(clients, random.Float64())) - 1 }},
		{"0.3% each among equals", 4, 100_000, func(random *rand.Rand, _ float64) int {
			if random.IntN(1000) < 30 {
				return random.IntN(10)
			}
			return random.IntN(clients)
		}},
		{"they start when the tables are full", 2, 50_000, func(random *rand.Rand, elapsed float64) int {
			if elapsed > 0.7 && random.IntN(100) < 10 {
				return random.IntN(10)
			}
			return 10 + random.IntN(clients-10)
		}},
	} {
		r, random, q := newRecorder(uint64(i)), rand.New(rand.NewPCG(uint64(i), 1)), query(0, "example.test", 0)
		var batches []*Batch
		for socket := range c.shards {
			batches = append(batches, r.NewBatch(socket))
		}
		truth := map[netip.Addr]uint64{}
		for n := range queries {
			client := c.pick(random, float64(n)/queries)
			if q.Client = clientAt(client); client < 100 {
				truth[q.Client]++
			}
			batches[random.IntN(c.shards)].Add(nil, q)
			if n%c.perSecond == 0 {
				r.collect(q.Start)
			}
		}
		for _, b := range batches {
			b.Flush()
		}
		got := top(t, r, adminapi.ByClient)
		for client := range 10 {
			at := slices.IndexFunc(got.Rows[:10], func(row adminapi.Row) bool { return row.Client == clientAt(client) })
			if want := truth[clientAt(client)]; at < 0 {
				t.Errorf("%s: the client %d is not among the first ten", c.name, client)
			} else if counted := got.Rows[at].Queries; counted > want || float64(counted) < 0.95*float64(want) {
				t.Errorf("%s: the client %d has %d queries, want %d", c.name, client, counted, want)
			}
		}
		// The one name is sampled, from at least 12,000 queries.
		if name := top(t, r, adminapi.ByName).Rows[0]; got.Total.Queries != queries || math.Abs(float64(name.Queries)/queries-1) > 0.05 {
			t.Errorf("%s: %d queries in all, and %d for the name", c.name, got.Total.Queries, name.Queries)
		}
	}
}

func TestCountsAreExactAtLowRatesAndLastTwoPeriods(t *testing.T) {
	r := newRecorder(1)
	for client := range 300 {
		for n := range 1 + client%3 {
			r.NewBatch(n).Add(nil, query(client, fmt.Sprint("n", client%20, ".test"), []int{0, dns.RcodeNameError, dns.RcodeServerFailure}[n]))
		}
	}
	for minutes := range 2 {
		clients, names := top(t, r, adminapi.ByClient).Rows, top(t, r, adminapi.ByName).Rows
		if len(clients) != 300 || clients[0].Counts != (adminapi.Counts{Queries: 3, NXDomain: 1, Errors: 1}) || len(names) != 20 || names[0].Queries != 30 || names[19].Queries != 30 {
			t.Errorf("after %d minutes: %d clients, the first with %+v, and the names %+v", minutes, len(clients), clients[0], names)
		}
		r.collect(time.Now().Add(time.Duration(1+minutes) * countPeriod))
	}
	if got := top(t, r, adminapi.ByClient); len(got.Rows) > 0 || got.Total.Queries > 0 || len(r.Kept(new(config.QueryFilter), time.Time{})) == 0 {
		t.Errorf("after two minutes the counts are %+v, or no failure is kept", got)
	}
	if r.collect(time.Now().Add(keptFor)); len(r.Kept(new(config.QueryFilter), time.Time{})) > 0 {
		t.Error("failures are kept after an hour")
	}
}

func TestAFloodPushesOutOnlyItsOwnFailures(t *testing.T) {
	const flood, victim = 1, 2
	r := newRecorder(1)
	for n := range 30_000 {
		r.Add(nil, query(flood, fmt.Sprint("x", n, ".test"), []int{dns.RcodeNameError, dns.RcodeServerFailure}[n%2]))
		r.Add(nil, query(victim, fmt.Sprint("x", n, ".example.ec2.internal"), dns.RcodeNameError)) // its own search-list misses
		if n%200 == 0 && n < 20_000 {
			r.Add(nil, query(victim, fmt.Sprint("typo", n/400, ".test"), []int{dns.RcodeNameError, dns.RcodeServerFailure}[n/200%2]))
			r.Add(nil, query(victim, "again.test", dns.RcodeRefused))
		}
		if n%2000 == 0 {
			r.collect(time.Now())
		}
	}
	kept := r.Kept(&config.QueryFilter{Clients: []netip.Prefix{netip.PrefixFrom(clientAt(victim), 32)}, Search: []bool{false}}, time.Time{})
	if last := kept[len(kept)-1]; len(kept) != 101 || last.Name != "again.test." || last.Count != 100 || !last.First.Before(last.Time) {
		t.Errorf("%d of the victim's 101 failures are kept, the last as %+v", len(kept), last)
	}
	if all := r.Kept(&config.QueryFilter{Failed: []bool{true}}, time.Time{}); len(all) != 512 || all[511].Name != "x29999.test." {
		t.Errorf("%d failures are kept, so the flood has not got the rest of the room", len(all))
	}
}

// The oracle is a count of each client's places.
func TestKeptCountsItsPlaces(t *testing.T) {
	k, random := newKept(16), rand.New(rand.NewPCG(1, 1))
	for now := range int64(20_000) {
		client := uint32(random.IntN(1 + random.IntN(24)))
		k.placeFor(uint64(client)<<8|random.Uint64N(10), client, now)
		if random.IntN(50) == 0 {
			k.expire(now - random.Int64N(40))
		}
		held := map[uint32]int32{}
		for _, p := range k.places {
			held[p.client]++
		}
		if i := slices.IndexFunc(k.places, func(p place) bool { return p.held != held[p.client] }); i >= 0 {
			t.Fatalf("step %d: %+v, but the client holds %d", now, k.places[i], held[k.places[i].client])
		}
	}
}

func TestTheLimiterLeavesAVictimAllItsLines(t *testing.T) {
	const rate, seconds = 100, 10
	var l limiter
	passed, start := map[uint32]int{}, time.Now()
	for millis := range 1000 * seconds {
		offer := func(client uint32, rcode int) {
			if l.allow(rate, &Query{Facts: Facts{Start: start.Add(time.Duration(millis) * time.Millisecond), Rcode: rcode}}, client) {
				passed[client+uint32(rcode)*100]++
			}
		}
		for range 5 {
			offer(1, dns.RcodeServerFailure)
			offer(2, dns.RcodeSuccess)
		}
		if millis%50 == 25 {
			offer(2, dns.RcodeServerFailure)
		}
	}
	if all := passed[201] + passed[2] + passed[202]; passed[202] != 20*seconds || all > rate*(seconds+1) || all < rate*seconds {
		t.Errorf("these passed: %v", passed)
	}
}

func TestATailThatNobodyReadsSaysWhatItDropped(t *testing.T) {
	r := newRecorder(1)
	tail, err := r.Tail(&config.QueryFilter{Rcodes: []int{dns.RcodeServerFailure}})
	if err != nil {
		t.Fatal(err)
	}
	matching, other := query(1, "a.test", dns.RcodeServerFailure), query(1, "b.test", 0)
	matching.Upstream = "192.0.2.1:53"
	b := r.NewBatch(0)
	if allocs := testing.AllocsPerRun(9999, func() {
		matching.Start = matching.Start.Add(10 * time.Millisecond)
		b.Add(nil, matching)
		b.Add(nil, other)
		b.Flush()
	}); allocs > 0 {
		t.Errorf("%v allocations", allocs)
	}
	if events := tail.Next(t.Context()); len(events) != tailQueue+1 || events[0].Query.Name != "a.test." || events[tailQueue].Dropped != 10_000-tailQueue {
		t.Errorf("%d events, the last %+v", len(events), events[len(events)-1])
	}
	for range maxTails {
		_, err = r.Tail(new(config.QueryFilter))
	}
	tail.Close()
	if _, again := r.Tail(new(config.QueryFilter)); !errors.Is(err, ErrTooManyTails) || again != nil {
		t.Errorf("one too many gives %v, and after one has closed %v", err, again)
	}
}

func TestKeysOfNames(t *testing.T) {
	for name, want := range map[string]string{".": ".", "test": "test.", "a.b.corp.test": "corp.test.", "www.example.co.uk": "example.co.uk.", "co.uk": "co.uk.", "a.b.example.de": "example.de."} {
		if got := wire.Name(domainOf([]byte(wire.MustName(name)))).String(); got != want {
			t.Errorf("the domain of %s is %s", name, got)
		}
	}
	var key nameKey
	long := strings.Repeat("x", 60)
	if key.set([]byte(wire.MustName(long + "." + long + ".test"))); key.String() != "*."+long+".test." {
		t.Errorf("a long name is %s", &key)
	}
}

func TestAClientsDotsOutlastItsRow(t *testing.T) {
	r := newRecorder(1)
	r.Add(nil, query(1, "db.corp.ec2.internal", 0))
	r.collect(time.Now().Add(countPeriod))
	r.collect(time.Now().Add(dotsPeriod))
	if rows, dots := top(t, r, adminapi.ByClient).Rows, r.SearchDots(clientAt(1)); len(rows) > 0 || dots != 1 || r.SearchDots(clientAt(2)) != 0 {
		t.Errorf("the client has %d dots, and the rows are %+v", dots, rows)
	}
}

func TestARewriteIsShownAfterItsMemoryIsReused(t *testing.T) {
	for _, label := range []string{"x", strings.Repeat(strings.Repeat("x", 60)+".", 3) + "x"} {
		var arena wire.Arena
		r, q := newRecorder(1), query(1, label+".test", dns.RcodeNameError)
		q.SetRewrite(arena.Name([]byte(wire.MustName(label+".example"))), dns.TypeTXT)
		r.Add(nil, q)
		arena.Reset()
		arena.Name([]byte(wire.MustName(label + ".changed")))
		if kept := r.Kept(new(config.QueryFilter), time.Time{}); len(kept) != 1 || kept[0].Name != label+".test." || kept[0].Rule != "rewrite to "+label+".example. TXT" {
			t.Errorf("got %+v", kept[0])
		}
	}
}
