// Package limit tells how much memory and how many descriptors the process was given.
// The bounds on lookups, connections and users' files are shares of these.
package limit

import (
	"math"
	"os"
	"runtime/debug"
	"sync"
	"syscall"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// base is what the program, the cache and the zone of 5,000 nodes need.
const base = 64 << 20

// Memory returns the bytes that the process may use: its cgroup's limit, or GOMEMLIMIT
// where there is none. With neither it is a quarter of the machine's, which others need too.
var Memory = sync.OnceValue(func() int64 {
	if bytes, ok := Cgroup(); ok {
		return bytes
	}
	if bytes := debug.SetMemoryLimit(-1); os.Getenv("GOMEMLIMIT") != "" && bytes != math.MaxInt64 {
		return bytes
	}
	machine, _ := memlimit.FromSystem() // it fails only with 0
	return max(int64(machine/4), 256<<20)
})

// Cgroup returns the cgroup's memory limit, if there is one.
func Cgroup() (bytes int64, ok bool) {
	given, err := memlimit.FromCgroup()
	return int64(given), err == nil && given <= math.MaxInt64
}

// Spare returns the part of [Memory] that the bounds share. It is 106 MiB of the usual 170.
func Spare() int64 { return max(Memory()-base, 32<<20) }

// Descriptors returns how many files and sockets the process may have open.
func Descriptors() int {
	var nofile syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &nofile) != nil {
		return 1024
	}
	return int(min(nofile.Cur, math.MaxInt32))
}
