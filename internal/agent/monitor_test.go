package agent

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestALossyPathSeldomFlipsReadiness(t *testing.T) {
	var d damper
	random, now, flips, last := rand.New(rand.NewPCG(1, 2)), time.Now(), 0, noReplica
	for range time.Hour / probePeriod {
		now = now.Add(probePeriod)
		found := []replicaState{noReplica, replicaCurrent}[random.IntN(2)]
		got := d.filter(found, now)
		if got > found || got == noReplica && found != noReplica {
			t.Fatalf("%d is taken for %d", found, got)
		}
		if (got == replicaCurrent) != (last == replicaCurrent) {
			flips++
		}
		last = got
	}
	if most := 2 * int(time.Hour/longestHold+5); flips > most {
		t.Errorf("%d flips in an hour, want at most %d", flips, most)
	}
	if got := d.filter(replicaCurrent, now.Add(longestHold)); got != replicaCurrent {
		t.Errorf("after the longest hold, a current replica is taken for %d", got)
	}
}
