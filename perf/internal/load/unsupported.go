//go:build !linux

package load

import (
	"context"
	"errors"
	"net/netip"
	"time"
)

var errNeedsLinux = errors.New("batched UDP needs Linux")

// Saturate needs Linux.
func Saturate(context.Context, netip.AddrPort, Workload, time.Duration) (Tally, error) {
	return Tally{}, errNeedsLinux
}

// Echo needs Linux.
func Echo(context.Context, netip.AddrPort) error { return errNeedsLinux }
