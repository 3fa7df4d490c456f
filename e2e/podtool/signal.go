package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// signal signals the process of one container, from a pod that sees the host's. It prints when
// it did, and when a killed process was gone.
func signal(container, name string) error {
	number := map[string]syscall.Signal{"KILL": syscall.SIGKILL, "STOP": syscall.SIGSTOP, "CONT": syscall.SIGCONT}[name]
	files, err := filepath.Glob("/proc/[0-9]*/cgroup")
	if err != nil || number == 0 || len(container) != 64 {
		return errors.Join(err, errors.New(usage))
	}
	for _, file := range files {
		if groups, _ := os.ReadFile(file); !strings.Contains(string(groups), container) { // another process may have ended
			continue
		}
		pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file))) // the pattern has matched
		sent := time.Now()
		if err := syscall.Kill(pid, number); err != nil {
			return err
		}
		for number == syscall.SIGKILL && syscall.Kill(pid, 0) == nil {
			time.Sleep(time.Millisecond)
		}
		fmt.Println(sent.UnixNano(), time.Now().UnixNano())
		return nil
	}
	return fmt.Errorf("the container %s has no process", container)
}
