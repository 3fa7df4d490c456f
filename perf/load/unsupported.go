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

// Offer needs Linux.
func Offer(context.Context, netip.AddrPort, Workload, float64, time.Duration) (Offered, error) {
	return Offered{}, errNeedsLinux
}

// Follow needs Linux.
func Follow(context.Context, netip.AddrPort, Workload, float64, []Change) ([]time.Duration, Offered, error) {
	return nil, Offered{}, errNeedsLinux
}

// Echo needs Linux.
func Echo(context.Context, netip.AddrPort) error { return errNeedsLinux }

// Upstream needs Linux.
type Upstream struct{ Address netip.AddrPort }

// StartUpstream needs Linux.
func StartUpstream() (*Upstream, error) { return nil, errNeedsLinux }

// Stop does nothing.
func (*Upstream) Stop() {}
