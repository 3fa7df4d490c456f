package mirror

import (
	"sync/atomic"
	"testing"
	"time"

	"musterdns.io/muster/internal/certs"
	"musterdns.io/muster/zone"
)

// Each agent is led to the first replica by one address, and may find the second by another.
func TestAgentsSpreadOverANewReplica(t *testing.T) {
	const agents = 8
	r := newRig(t)
	r.rebalancePeriod = 100 * time.Millisecond
	first, second := r.replica(syncedZone(1)), r.replica(syncedZone(1))
	path := r.relay("")
	var all []*testAgent
	for range agents {
		all = append(all, r.agent(first.Addr, func(n *Client) { n.Addrs = append(n.Addrs, path.addr) }))
	}
	failures := func() (sum float64) {
		for _, n := range all {
			await(t, "the agent is in step", func() bool { return n.Down() == 0 })
			sum += count(n.metrics.failures)
		}
		return sum
	}
	before := failures()
	path.point(second.Addr)
	await(t, "each replica feeds half", func() bool {
		for _, n := range all {
			if got := lookUp(n.zone, "s0"); got != firstAnswer {
				t.Fatalf("an agent gives %s", got)
			}
		}
		return fed(first) == agents/2 && fed(second) == agents/2
	})
	if after := failures(); after != before {
		t.Errorf("%v streams are counted as failed", after-before)
	}
}

// fed leaves out the agents that only ask.
func fed(c *Server) int {
	b := c.usualBroadcast()
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.streams)
}

func TestAnAgentMovesOnlyToABetterReplica(t *testing.T) {
	r := newRig(t)
	for _, try := range []struct {
		own, other heartbeat // the first counts the agent, and the second does not
		moves      bool
	}{
		{heartbeat{agents: 1}, heartbeat{}, false},
		{heartbeat{agents: 2}, heartbeat{}, true},
		{heartbeat{agents: 2}, heartbeat{agents: 1}, false},
		{heartbeat{agents: 500}, heartbeat{agents: 450}, false},
		{heartbeat{agents: 500}, heartbeat{agents: 449}, true},
		{heartbeat{agents: 500}, heartbeat{age: time.Hour}, false},
		{heartbeat{agents: 1, age: time.Minute}, heartbeat{}, false},
		{heartbeat{agents: 1, age: time.Hour}, heartbeat{agents: 500}, true},
		{heartbeat{agents: 1, age: time.Hour}, heartbeat{age: time.Hour}, false},
	} {
		c := r.replica(zone.New())
		c.Publish(State{Zone: syncedZone(0), Settings: plain, Current: func() time.Time { return time.Now().Add(-try.other.age) }})
		c.streams.Add(int64(try.other.agents))
		n := NewClient(ClientOptions{Certs: r.side(certs.Client)})
		n.timing, n.lastBeat, n.inStep = r.timing, try.own, true
		var better *connection
		if most := n.betterReplicaLimit(); most > 0 {
			better, _ = n.dial(t.Context(), c.Addr, hello{versions: spoken, most: most})
		}
		if better != nil {
			better.close()
		}
		if better != nil != try.moves {
			t.Errorf("from %+v to %+v it moves: %t", try.own, try.other, !try.moves)
		}
	}
}

func TestAnAgentLeavesAReplicaThatHasLostTheAPIServer(t *testing.T) {
	r := newRig(t)
	r.rebalancePeriod = 20 * time.Millisecond
	var age atomic.Int64
	own, path := r.replica(zone.New()), r.relay("")
	own.Publish(State{Zone: syncedZone(1), Settings: plain, Current: func() time.Time { return time.Now().Add(-time.Duration(age.Load())) }})
	n := r.agent(own.Addr, func(n *Client) { n.Addrs = append(n.Addrs, path.addr) })
	n.awaitSyncs(1, 0)
	path.point(r.replica(syncedZone(2)).Addr)
	age.Store(int64(time.Hour))
	n.awaitAnswer("s1", "NOERROR | A 10.96.0.2")
	await(t, "the old stream has ended", func() bool { return fed(own) == 0 })
}
