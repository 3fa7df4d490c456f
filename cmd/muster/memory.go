package main

import (
	"log/slog"
	"math"
	"runtime/debug"

	"musterdns.io/muster/internal/limit"
)

// outsideHeap is what a cgroup counts and Go's limit does not: the program's
// pages, and the kernel's socket buffers.
const outsideHeap = 24 << 20

// limitMemory makes the collector work harder before the container's limit is reached. GOMEMLIMIT stands above it.
func limitMemory(log *slog.Logger) {
	if debug.SetMemoryLimit(-1) != math.MaxInt64 {
		return
	}
	hard, ok := limit.Cgroup()
	if !ok {
		return
	}
	soft := max(hard-max(outsideHeap, hard/10), hard/2)
	debug.SetMemoryLimit(soft)
	log.Info("keeping within the cgroup's memory", "limit_mib", hard>>20, "go_limit_mib", soft>>20)
}
