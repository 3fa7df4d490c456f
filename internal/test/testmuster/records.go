package testmuster

import (
	"fmt"
	"math"
	"net/netip"
	"runtime"
	"strings"
	"testing"
)

// NumberedAddr returns an IPv4 address for each number.
func NumberedAddr(i int) string {
	return netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)}).String()
}

// Numbered gives lines of a format, which has a number and an address.
func Numbered(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i, NumberedAddr(i))
	}
	return text.String()
}

// LiveHeap returns the bytes that a collection leaves.
func LiveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // which empties the pools
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// Allocations is [testing.AllocsPerRun] beside a running server. That counts the whole process, and so also work such as the
// PTR audit. It returns the least of three counts, since what f allocates is in each of them.
func Allocations(f func()) float64 {
	least := math.Inf(1)
	for try := 0; try < 3 && least > 0; try++ {
		least = min(least, testing.AllocsPerRun(200, f))
	}
	return least
}
