package mirror

import (
	"context"
	"crypto/tls"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"musterdns.io/muster/internal/sleep"
)

// connection is an agent's connection to a replica that has welcomed it.
type connection struct {
	*link
	addr string
}

func (n *Client) dial(ctx context.Context, addr string, h hello) (*connection, error) {
	config := n.Certs.Config()
	config.NextProtos = []string{protocolName}
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: n.silence / 2}, Config: config}
	conn, err := dialer.DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	c := &connection{newLink(conn.(*tls.Conn), n.silence, 4<<10, maxRecord), addr}
	defer context.AfterFunc(ctx, c.close)()
	// If this fails, the read says why: in TLS 1.3 a client hears of a refusal only after its handshake.
	_ = c.send(h.record())
	if err := n.readWelcome(&c.records); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// follow reads a connection until it fails, or until there is a better one, which it returns.
func (n *Client) follow(ctx context.Context, c *connection) (better *connection, err error) {
	n.setWelcomed(time.Now())
	defer n.setWelcomed(time.Time{})
	ctx, end := context.WithCancel(ctx)
	var beside sync.WaitGroup
	beside.Go(func() {
		for more := true; more; more = sleep.For(ctx, n.beat) {
			var state string
			if n.State != nil {
				state = n.State()
			}
			_ = c.send(stateRecord(state)) // the read fails too
		}
	})
	beside.Go(func() {
		better = n.rebalance(ctx)
		c.close()
	})
	err = n.read(&c.records, c.addr, n.Certs.Peer(c.conn).Trusted)
	n.Store.Reset()
	end()
	beside.Wait()
	if better != nil {
		n.mu.Lock()
		n.inStep = false
		n.mu.Unlock()
		n.Log.Info("moving to a replica that feeds fewer agents, or has newer data", "addr", better.addr)
	}
	return better, err
}

// rebalance tries a replica at random now and then, and returns once one is better than the agent's own, or nil when ctx ends.
//
// Without that, the last replicas of a rollout would feed almost nobody. To hang up
// at intervals would spread the agents too, but would cost each a resync every time.
func (n *Client) rebalance(ctx context.Context) *connection {
	for sleep.For(ctx, n.rebalancePeriod/2+rand.N(n.rebalancePeriod)) {
		if most := n.betterReplicaLimit(); most > 0 {
			// The agent has a stream, so neither a refusal nor a failure is news.
			if c, err := n.dial(ctx, n.Addrs[rand.N(len(n.Addrs))], hello{versions: n.versions, node: n.Name, everyPod: n.EveryPod, most: most}); err == nil {
				return c
			}
		}
	}
	return nil
}

// betterReplicaLimit returns the most agents that a better replica may feed, this one included. The margin keeps agents from going to and fro.
func (n *Client) betterReplicaLimit() uint64 {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case !n.inStep:
		return 0
	case n.lastBeat.age > staleAge:
		return maxStreams
	}
	return min(n.lastBeat.agents, maxStreams) * 9 / 10
}
