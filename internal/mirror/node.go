package mirror

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"musterdns.io/muster/internal/certs"
	"musterdns.io/muster/internal/sleep"
)

// A replica's agents spread their return over a time that grows with their number: usualSpread for 2,500, and never more than longestSpread.
const (
	usualSpread   = 5 * time.Second
	longestSpread = 10 * time.Second
)

// ClientOptions are the settings of a Client.
type ClientOptions struct {
	// Addrs are the centre's. Each may lead to several replicas, as a Service's does.
	Addrs []string
	// Name is the node's, whose Pods it is told of. It may be empty.
	Name string
	// EveryPod asks for the address and namespace of every Pod in the cluster.
	EveryPod bool
	// State, unless it is nil, returns one of [AgentStates], for the heartbeat.
	State func() string
	Certs certs.Side
	Store Store
	// ApplySettings puts the centre's settings in force. The stream waits for it.
	ApplySettings func(Settings) error
	// Synced is called when the store first has the whole zone.
	Synced   func()
	Log      *slog.Logger
	Registry prometheus.Registerer
}

// Client keeps a store in step with a centre.
type Client struct {
	ClientOptions
	timing
	versions versions
	metrics  *nodeMetrics

	// These belong to Run.
	at         position
	synced     bool
	complained time.Time

	mu      sync.Mutex
	told    heartbeat // the latest, which only Run writes
	inStep  bool
	heard   time.Time // when it was last known to be in step, or started
	current time.Time
	failure error
}

// NewClient returns a node that connects once it is run.
func NewClient(o ClientOptions) *Client {
	n := &Client{ClientOptions: o, timing: usualTiming, versions: spoken, heard: time.Now(), failure: errors.New("not connected yet")}
	n.metrics = newNodeMetrics(n)
	return n
}

// Down returns zero while the node is in step, and otherwise how long it has not been.
func (n *Client) Down() time.Duration {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.inStep {
		return 0
	}
	return max(time.Since(n.heard), 1)
}

// Overdue is [Client.Down] without the time beyond 5 s for which a crowded replica has asked its agents to stay away.
func (n *Client) Overdue() time.Duration {
	down := n.Down()
	n.mu.Lock()
	defer n.mu.Unlock()
	return down - max(min(n.told.spread, longestSpread)-usualSpread, 0)
}

// Current returns when the zone was last known to be up to date with the cluster, or zero.
func (n *Client) Current() time.Time {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.current
}

// Failure returns why the last connection ended, or nil while the node is in step.
func (n *Client) Failure() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.failure
}

// Run follows a centre until ctx ends.
func (n *Client) Run(ctx context.Context) {
	for turn, failures := rand.N(len(n.Addrs)), 0; ; {
		addr, start := n.Addrs[turn%len(n.Addrs)], time.Now()
		c, err := n.dial(ctx, addr, hello{versions: n.versions, node: n.Name, everyPod: n.EveryPod, from: n.at})
		for c != nil {
			addr = c.addr
			c, err = n.follow(ctx, c)
		}
		if ctx.Err() != nil {
			return
		}
		if failures++; !n.lose(addr, err) {
			turn++
		} else if time.Since(start) > n.longestRetry {
			failures = 0
		}
		if !sleep.For(ctx, n.pause(failures)) {
			return
		}
	}
}

// pause returns how long to wait after so many connections in a row have not lasted.
func (n *Client) pause(failures int) time.Duration {
	if failures == 0 { // all of a replica's nodes lose it at the same moment
		return rand.N(min(max(n.told.spread, n.retry), longestSpread))
	}
	half := min(n.retry<<min(failures, 16), n.longestRetry) / 2
	return half + rand.N(half)
}

// lose records the end of a connection, and logs it once a minute while they keep ending.
func (n *Client) lose(addr string, err error) (wasInStep bool) {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the centre closed the connection")
	}
	n.mu.Lock()
	wasInStep, n.inStep, n.failure = n.inStep, false, fmt.Errorf("%s: %w", addr, err)
	n.mu.Unlock()
	n.metrics.failures.Inc()
	switch {
	case wasInStep:
		n.complained = time.Time{}
		n.Log.Info("lost the mirror's stream; answering from the last state", "addr", addr, "reason", err)
	case time.Since(n.complained) > time.Minute:
		n.complained = time.Now()
		n.Log.Error("cannot get the zone from the centre", "addr", addr, "error", err)
	}
	return wasInStep
}
