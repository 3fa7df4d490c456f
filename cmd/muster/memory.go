package main

import (
	"log/slog"
	"math"
	"os"
	"runtime/debug"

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
