package perf

import (
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestCPUTimeIsUserPlusSystem(t *testing.T) {
	used := func() time.Duration {
		var usage unix.Rusage
		must(t, unix.Getrusage(unix.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	before := used()
	for before < 100*time.Millisecond {
		before = used()
	}
	got, err := cpuTime(os.Getpid())
	// getrusage rounds each of its two times down to a microsecond.
	if after := used() + 2*time.Microsecond; err != nil || got < before || got > after {
		t.Errorf("got %v, %v; want from %v to %v", got, err, before, after)
	}
}
