package perf

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
)

// megabytes returns a size from a process's status, such as VmRSS, in millions of bytes.
func megabytes(pid int, key string) (float64, error) {
	value, err := procValue(fmt.Sprintf("/proc/%d/status", pid), key)
	if err != nil {
		return 0, err
	}
	kibibytes, err := strconv.ParseFloat(strings.TrimSuffix(value, " kB"), 64)
	return kibibytes * 1024 / 1e6, err
}

// megabytesRead returns what a process has read from files and TCP connections, which leaves out datagrams.
func megabytesRead(pid int) (float64, error) { return megabytesMoved(pid, "rchar") }

func megabytesWritten(pid int) (float64, error) { return megabytesMoved(pid, "wchar") }

func megabytesMoved(pid int, key string) (float64, error) {
	value, err := procValue(fmt.Sprintf("/proc/%d/io", pid), key)
	if err != nil {
		return 0, err
	}
	size, err := strconv.ParseFloat(value, 64)
	return size / 1e6, err
}

// machineTicks returns the time of all cores so far, and the part of it that a hypervisor gave to others.
func machineTicks() (all, stolen float64) {
	stat, _ := os.ReadFile("/proc/stat") // Only a warning rests on it.
	return parseMachineTicks(string(stat))
}

func parseMachineTicks(stat string) (all, stolen float64) {
	// After the line's name come seven kinds of time, and then the stolen.
	fields := strings.Fields(stat)
	for _, field := range fields[:min(9, len(fields))] {
		stolen, _ = strconv.ParseFloat(field, 64)
		all += stolen
	}
	return all, stolen
}

// procValue reads a file of "key: value" lines.
func procValue(path, key string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(text)) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == key {
			return strings.TrimSpace(value), nil
		}
	}
	return "", fmt.Errorf("%s has no %s", path, key)
}

func describeMachine() string {
	model, err := procValue("/proc/cpuinfo", "model name")
	if err != nil {
		model = runtime.GOARCH
	}
	kernel, _ := os.ReadFile("/proc/sys/kernel/osrelease") // Only a label.
	return strings.TrimSpace(fmt.Sprintf("%d cores of %s, %s %s", runtime.NumCPU(), model, runtime.GOOS, kernel))
}
