package perf

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const cgroupMount = "/sys/fs/cgroup"

// cgroup is a child of this process's own cgroup, with a limit on memory.
type cgroup struct {
	dir string
	// undo holds what reverses each step of its making.
	undo []func() error
}

// ownCgroup finds the memory controller's folder in the text of /proc/self/cgroup.
func ownCgroup(membership string) (dir string, v2 bool) {
	for line := range strings.Lines(membership) {
		switch fields := strings.SplitN(strings.TrimSpace(line), ":", 3); {
		case len(fields) < 3:
		case slices.Contains(strings.Split(fields[1], ","), "memory"):
			return filepath.Join(cgroupMount, "memory", fields[2]), false
		case fields[1] == "":
			dir = filepath.Join(cgroupMount, fields[2])
		}
	}
	return dir, true
}

// newCgroup makes one. Ours are this process and the children that it has now.
func newCgroup(limit int64, ours []int) (*cgroup, error) {
	membership, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	own, v2 := ownCgroup(string(membership))
	c := &cgroup{dir: filepath.Join(own, fmt.Sprint("muster-perf-", os.Getpid()))}
	limitFile, swapFile := "memory.limit_in_bytes", "memory.swappiness"
	if _, err = os.Stat(filepath.Join(own, "cgroup.procs")); err == nil && v2 {
		limitFile, swapFile = "memory.max", "memory.swap.max"
		err = c.delegateMemory(own, ours)
	}
	if err == nil {
		err = c.mkdir(c.dir)
	}
	if err == nil {
		err = setCgroup(c.dir, limitFile, strconv.FormatInt(limit, 10))
	}
	if err != nil {
		return nil, errors.Join(err, c.remove())
	}
	_ = setCgroup(c.dir, swapFile, "0") // A kernel without swap lacks the file.
	return c, nil
}

// delegateMemory lets the children of a cgroup of version 2 have limits. It must then hold no process itself,
// so ours move to a child for the time. Where it holds others, the kernel refuses.
func (c *cgroup) delegateMemory(own string, ours []int) error {
	const control = "cgroup.subtree_control"
	if enabled, err := os.ReadFile(filepath.Join(own, control)); err != nil || slices.Contains(strings.Fields(string(enabled)), "memory") {
		return err
	}
	rest := c.dir + "-rest"
	if err := c.mkdir(rest); err != nil {
		return err
	}
	for _, pid := range ours {
		if err := setCgroup(rest, "cgroup.procs", strconv.Itoa(pid)); err != nil {
			return err
		}
		c.undo = append(c.undo, func() error { return setCgroup(own, "cgroup.procs", strconv.Itoa(pid)) })
	}
	if err := setCgroup(own, control, "+memory"); err != nil {
		return err
	}
	c.undo = append(c.undo, func() error { return setCgroup(own, control, "-memory") })
	return nil
}

func (c *cgroup) mkdir(dir string) error {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	c.undo = append(c.undo, func() error { return os.Remove(dir) })
	return nil
}

func setCgroup(dir, file, value string) error {
	return os.WriteFile(filepath.Join(dir, file), []byte(value), 0o644)
}

// launcher is the start of a command line that runs the rest in the cgroup, from its first instruction.
func (c *cgroup) launcher() []string {
	return []string{"sh", "-c", `echo $$ > "$0" && exec "$@"`, filepath.Join(c.dir, "cgroup.procs")}
}

// remove needs the cgroup's processes to have ended.
func (c *cgroup) remove() (err error) {
	for _, undo := range slices.Backward(c.undo) {
		err = errors.Join(err, undo())
	}
	return err
}
