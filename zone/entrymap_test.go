package zone

import (
	"fmt"
	"maps"
	"sync"
	"testing"

	"pgregory.net/rapid"
)

func keyed(n int) *entry { return &entry{Service: &Service{key: fmt.Sprint(n)}} }

// The hashes are few, so that different keys share them.
func TestAnEntryMapIsAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var got entriesByKey
		want := map[string]*entry{}
		hash := func(n int) uint32 { return uint32(1 + n%40) }
		for _, step := range rapid.SliceOfN(rapid.IntRange(0, 199), 100, 500).Draw(t, "steps") {
			n := step / 2
			if e := keyed(n); step%2 == 0 {
				got.store(hash(n), e.key, e)
				want[e.key] = e
			} else {
				got.delete(hash(n), e.key)
				delete(want, e.key)
			}
		}
		for n := range 100 {
			if _, e := got.find(hash(n), fmt.Sprint(n)); e != want[fmt.Sprint(n)] {
				t.Fatalf("key %d: got %v", n, e)
			}
		}
		if all := maps.Collect(got.All()); !maps.Equal(all, want) || got.Size() != len(want) {
			t.Fatalf("got %v of size %d, want %v", all, got.Size(), want)
		}
	})
}

func TestChurnNeitherHidesAnEntryNorGrowsItsMap(t *testing.T) {
	var services entriesByKey
	services.Store("0", keyed(0))
	var writer sync.WaitGroup
	writer.Go(func() {
		for n := 1; n < 20_000; n++ {
			services.Store(fmt.Sprint(n), keyed(n))
			services.Store("0", keyed(0))
			services.Delete(fmt.Sprint(n))
		}
	})
	for range 100_000 {
		if _, ok := services.Load("0"); !ok {
			t.Error("the entry went missing")
			break
		}
	}
	if writer.Wait(); len(services.all()) > 16 {
		t.Errorf("one entry has %d slots", len(services.all()))
	}
}
