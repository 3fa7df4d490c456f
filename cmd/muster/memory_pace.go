package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"musterdns.io/muster/internal/config"
)

// The collector's slack, in percent of the live heap.
const (
	// Each collection holds up the changes that come during it, and each step of 10 adds 1.3 MB in a cluster of 5,000 nodes.
	replicaSlack = 25
	// Every node pays for the slack, and a stream makes little garbage.
	agentSlack = 10
	// With --grpc every message is garbage, and a collection holds up a broadcast.
	pushSlack = 100
)

const heapPoll = 100 * time.Millisecond

// paceCollector keeps the heap small, and collections out of the way of changes. GOGC stands above it.
func paceCollector(process *config.Process) {
	slack := replicaSlack
	switch {
	case os.Getenv("GOGC") != "":
		return
	case process.GRPC.Addr != "":
		debug.SetGCPercent(pushSlack)
		return
	case process.Mirror.IsAgent():
		slack = agentSlack
	}
	debug.SetGCPercent(slack)
	go func() {
		read := heapReader()
		for before := read(); ; time.Sleep(heapPoll) {
			now := read()
			if now.dueEarly(before) {
				runtime.GC()
			}
			before = now
		}
	}()
}

// heap is the collector's state. Its sizes are in bytes.
type heap struct{ cycles, live, used, goal int64 }

func heapReader() func() heap {
	samples := []metrics.Sample{
		{Name: "/gc/cycles/total:gc-cycles"}, {Name: "/gc/heap/live:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/gc/heap/goal:bytes"},
	}
	value := func(i int) int64 { return int64(samples[i].Value.Uint64()) }
	return func() heap {
		metrics.Read(samples)
		return heap{cycles: value(0), live: value(1), used: value(2), goal: value(3)}
	}
}

// dueEarly reports whether garbage comes slowly, and has used three quarters of the slack.
//
// Go would wait until a twentieth is left. Whoever then allocates must mark in proportion, so a
// change would do much of the collection before its answer was out. Where garbage comes quickly, as
// in a list, Go's own pace is right.
func (h heap) dueEarly(before heap) bool {
	const minGarbage = 1 << 20
	return h.cycles == before.cycles && h.used-h.live > max((h.goal-h.live)*3/4, minGarbage)
}
