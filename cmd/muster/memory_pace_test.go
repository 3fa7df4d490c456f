package main

import (
	"runtime"
	"testing"
)

func TestACollectionStartsEarlyOnlyWhereGarbageComesSlowly(t *testing.T) {
	const mb = 1 << 20
	before := heap{cycles: 7}
	for name, c := range map[string]struct {
		now heap
		due bool
	}{
		"under three quarters of the slack": {heap{cycles: 7, live: 16 * mb, used: 20 * mb, goal: 22 * mb}, false},
		"over three quarters of the slack":  {heap{cycles: 7, live: 16 * mb, used: 21 * mb, goal: 22 * mb}, true},
		"Go has just collected":             {heap{cycles: 8, live: 16 * mb, used: 21 * mb, goal: 22 * mb}, false},
		"too little to be worth one":        {heap{cycles: 7, live: 2 * mb, used: 3 * mb, goal: 3 * mb}, false},
	} {
		if got := c.now.dueEarly(before); got != c.due {
			t.Errorf("%s: due is %v", name, got)
		}
	}
}

func TestTheRuntimeHasTheHeapsMetrics(t *testing.T) {
	read := heapReader()
	before := read()
	runtime.GC()
	if now := read(); now.cycles <= before.cycles || now.live <= 0 || now.used <= 0 || now.goal <= 0 {
		t.Errorf("a collection took the heap from %+v to %+v", before, now)
	}
}
