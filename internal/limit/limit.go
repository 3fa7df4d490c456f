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

const (
	// base is what the program, the cache and the zone of 5,000 nodes need.
	base = 64 << 20
	// modest is what any machine can give.
	modest = 256 << 20
)

// Memory returns the bytes that the process may use: its cgroup's limit, or GOMEMLIMIT
// where there is none. With neither it is a quarter of the machine's, which others need too.
func Memory() int64 {
	if bytes, ok := given(); ok {
		return bytes
	}
	machine, _ := memlimit.FromSystem() // it fails only with 0
	return max(int64(machine/4), modest)
}

var given = sync.OnceValues(func() (int64, bool) {
	if bytes, ok := Cgroup(); ok {
		return bytes, true
	}
	bytes := debug.SetMemoryLimit(-1)
	return bytes, os.Getenv("GOMEMLIMIT") != "" && bytes != math.MaxInt64
})

// Cgroup returns the cgroup's memory limit, if there is one.
func Cgroup() (bytes int64, ok bool) {
	given, err := memlimit.FromCgroup()
	return int64(given), err == nil && given <= math.MaxInt64
}

// Spare returns the part of [Memory] that the bounds share. It is 106 MiB of the usual 170.
func Spare() int64 { return max(Memory()-base, LeastSpare) }

// LeastSpare is what [Spare] gives however low the limit is.
const LeastSpare = 32 << 20

// MemoryFor returns the limit that leaves so many bytes spare.
func MemoryFor(spare int64) int64 { return base + spare }

// ForClients returns the memory that the bounds on clients' lookups and connections are shares of.
// It is [Spare], but only a modest amount where no limit was given: a flood must not take the machine's.
func ForClients() int64 {
	if _, ok := given(); !ok {
		return modest - base
	}
	return Spare()
}

// Descriptors returns how many files and sockets the process may have open.
func Descriptors() int {
	var nofile syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &nofile) != nil {
		return 1024
	}
	return int(min(nofile.Cur, math.MaxInt32))
}
