package main

import (
	"log/slog"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// outsideHeap is what a cgroup counts and Go's limit does not: the program's
// pages, and the kernel's socket buffers.
const outsideHeap = 24 << 20

// gcPercent is a quarter of Go's default. Answering makes no garbage, so collecting
// sooner costs little, and lowers the peak while the cluster is listed.
const gcPercent = 25

// pushGCPercent is for a server with --grpc. Every message is garbage, and a collection holds up a broadcast.
const pushGCPercent = 100

// limitMemory keeps the heap small, and makes the collector work harder before
// the container's limit is reached. GOGC and GOMEMLIMIT stand above both.
func limitMemory(log *slog.Logger, push bool) {
	if os.Getenv("GOGC") == "" {
		percent := gcPercent
		if push {
			percent = pushGCPercent
		}
		debug.SetGCPercent(percent)
		if !push {
			go collectEarly()
		}
	}
	if debug.SetMemoryLimit(-1) != math.MaxInt64 {
		return
	}
	limit, err := memlimit.FromCgroup()
	if err != nil || limit > math.MaxInt64 {
		return // no cgroup, or no limit
	}
	soft := max(int64(limit)-max(outsideHeap, int64(limit)/10), int64(limit)/2)
	debug.SetMemoryLimit(soft)
	log.Info("keeping within the cgroup's memory", "limit_mib", limit>>20, "go_limit_mib", soft>>20)
}

// collectEarly starts a collection once half of the heap's headroom is used.
//
// Where garbage comes slowly, Go waits until a twentieth is left. Whoever then
// allocates must mark in proportion, so one change to a large Service would do
// most of the collection before its answer was out.
func collectEarly() {
	const (
		period     = 100 * time.Millisecond
		minGarbage = 1 << 20
	)
	samples := []metrics.Sample{
		{Name: "/gc/cycles/total:gc-cycles"}, {Name: "/gc/heap/live:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/gc/heap/goal:bytes"},
	}
	value := func(i int) int64 { return int64(samples[i].Value.Uint64()) }
	var before int64
	for range time.Tick(period) {
		metrics.Read(samples)
		cycles, live, used, goal := value(0), value(1), value(2), value(3)
		// Where garbage comes quickly, as in a list, Go's own pace is right.
		if cycles == before && used-live > max((goal-live)/2, minGarbage) {
			runtime.GC()
		}
		before = cycles
	}
}
