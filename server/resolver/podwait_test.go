package resolver

import (
	"net/netip"
	"testing"
	"time"
)

func TestQueriesDoNotProlongTheMemoryOfATimeout(t *testing.T) {
	var w podWaiters
	addr, before := netip.MustParseAddr("10.244.0.7"), time.Now()
	w.enter(addr)
	w.leave(addr, true)
	after := time.Now()
	if !w.timedOutLately(addr, before.Add(timeoutMemory-time.Second)) {
		t.Error("the timeout is forgotten early")
	}
	if w.timedOutLately(addr, after.Add(timeoutMemory)) {
		t.Error("a new Pod at the address would not wait")
	}
}
