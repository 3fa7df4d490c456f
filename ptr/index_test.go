package ptr

import (
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
)

func TestAnIndexHoldsItsClaimsAsItGrowsAndShrinks(t *testing.T) {
	var x Index
	random, model, claims := rand.New(rand.NewPCG(1, 2)), map[Key][]uint32{}, 0
	for step := range 200_000 {
		key, candidate := Key(random.IntN(20_000)), uint32(1+random.IntN(3))
		if at := slices.Index(model[key], candidate); step < 100_000 && random.IntN(4) > 0 {
			x.Add(key, candidate)
			model[key], claims = append(model[key], candidate), claims+1
		} else if x.Remove(key, candidate); at >= 0 {
			model[key], claims = slices.Delete(model[key], at, at+1), claims-1
		}
		slices.Sort(model[key])
		if got := slices.Sorted(x.Candidates(key)); !slices.Equal(got, model[key]) || x.Len() != claims {
			t.Fatalf("step %d: key %d has %v, want %v; there are %d claims, want %d", step, key, got, model[key], x.Len(), claims)
		}
	}
	for key, candidates := range model {
		for _, candidate := range candidates {
			x.Remove(key, candidate)
		}
	}
	for i := range x.shards {
		if table := x.shards[i].Load(); table != nil && len(table.slots) > 16 {
			t.Fatalf("an empty shard has %d slots", len(table.slots))
		}
	}
}

func TestAClaimIsSeenWhileOthersComeAndGo(t *testing.T) {
	var x Index
	x.Add(7, 1)
	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() {
		for key := range Key(50_000) {
			x.Add(key, 2)
			x.Remove(key-5000, 2)
		}
	})
	for range 200_000 {
		if !slices.Contains(slices.Collect(x.Candidates(7)), 1) {
			t.Fatal("the claim went missing")
		}
	}
}

// Each claim in a run is passed to add the next, so long runs would make a list of such Services take minutes.
func TestManyClaimsToOneKeyMakeNoLongRun(t *testing.T) {
	const key, count = 7, 20_000
	var x Index
	var want []uint32
	for n := range uint32(count) {
		want = append(want, (n+1)<<8)
		x.Add(key, want[n])
	}
	if live := x.shard(key).Load().live; live > maxAlike {
		t.Errorf("%d claims lie in one run", live)
	}
	for _, left := range []int{count, count - 5, count / 2, 3, 0} {
		for ; len(want) > left; want = want[1:] {
			x.Remove(key, want[0])
		}
		x.Remove(key, 1)
		if got := slices.Sorted(x.Candidates(key)); !slices.Equal(got, want) || x.Len() != left {
			t.Fatalf("%d candidates and %d claims are left, want %d", len(got), x.Len(), left)
		}
	}
	if x.shard(key).crowd(key) != nil {
		t.Error("a key without claims still has a table")
	}
}
