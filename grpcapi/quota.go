package grpcapi

import (
	"net/netip"
	"strings"
	"sync"

	"google.golang.org/grpc/codes"
)

// quota counts one kind of thing that clients hold.
type quota struct {
	what    string
	limit   int
	metrics *metrics

	mu       sync.Mutex
	total    int
	byClient map[netip.Addr]int
}

func newQuota(what string, limit int, m *metrics) *quota {
	return &quota{what: what, limit: limit, metrics: m, byClient: map[netip.Addr]int{}}
}

// take counts n more for a client, or returns the status that refuses them.
func (q *quota) take(client netip.Addr, n int) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	// A proxy in the pod brings all clients from localhost.
	local := client == netip.AddrFrom4([4]byte{127, 0, 0, 1}) || client == netip.IPv6Loopback()
	if share := max(q.limit/10, 1); !local && q.byClient[client]+n > share {
		return q.metrics.refuse(q.what, codes.ResourceExhausted, "one address may have %d %s", share, q)
	}
	if q.total+n > q.limit {
		return q.metrics.refuse(q.what, codes.ResourceExhausted, "this replica has its limit of %d %s", q.limit, q)
	}
	q.total += n
	q.byClient[client] += n
	return nil
}

func (q *quota) String() string { return strings.ReplaceAll(q.what, "_", " ") }

func (q *quota) release(client netip.Addr, n int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.total -= n
	if q.byClient[client] -= n; q.byClient[client] == 0 {
		delete(q.byClient, client)
	}
}

func (q *quota) inUse() float64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return float64(q.total)
}
