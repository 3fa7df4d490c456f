//go:build !linux

package perf

import (
	"errors"
	"time"
)

var errNeedsLinux = errors.New("pinning a server to a core needs Linux")

func allowedCores() ([]int, error) { return nil, errNeedsLinux }

func pin(int, ...int) error { return errNeedsLinux }

func cpuTime(int) (time.Duration, error) { return 0, errNeedsLinux }
