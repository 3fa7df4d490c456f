package mirror

import (
	"sync/atomic"
	"testing"
	"time"

	"musterdns.io/muster/internal/certs"
	"musterdns.io/muster/zone"
)

// Each node is led to the first replica by one address, and may find the second by another.
func TestNodesSpreadOverANewReplica(t *testing.T) {
	const nodes = 8
	r := newRig(t)
	r.scouting = 100 * time.Millisecond
	first, second := r.centre(syncedZone(1)), r.centre(syncedZone(1))
	path := r.relay("")
	var all []*testNode
	for range nodes {
		all = append(all, r.node(first.Addr, func(n *Client) { n.Addrs = append(n.Addrs, path.addr) }))
	}
	failures := func() (sum float64) {
		for _, n := range all {
			await(t, "the node is in step", func() bool { return n.Down() == 0 })
			sum += count(n.metrics.failures)
		}
		return sum
	}
	before := failures()
	path.point(second.Addr)
	await(t, "each replica feeds half", func() bool {
		for _, n := range all {
			if got := lookUp(n.zone, "s0"); got != firstAnswer {
				t.Fatalf("a node gives %s", got)
			}
		}
		return fed(first) == nodes/2 && fed(second) == nodes/2
	})
	if after := failures(); after != before {
		t.Errorf("%v streams are counted as failed", after-before)
	}
}

// fed leaves out the nodes that only ask.
func fed(c *Server) int {
	b := c.broadcast.Load()
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.streams)
}

func TestANodeMovesOnlyToABetterReplica(t *testing.T) {
	r := newRig(t)
	for _, try := range []struct {
		own, other heartbeat // the first counts the node, and the second does not
		moves      bool
	}{
		{heartbeat{nodes: 1}, heartbeat{}, false},
		{heartbeat{nodes: 2}, heartbeat{}, true},
		{heartbeat{nodes: 2}, heartbeat{nodes: 1}, false},
		{heartbeat{nodes: 500}, heartbeat{nodes: 450}, false},
		{heartbeat{nodes: 500}, heartbeat{nodes: 449}, true},
		{heartbeat{nodes: 500}, heartbeat{age: time.Hour}, false},
		{heartbeat{nodes: 1, age: time.Minute}, heartbeat{}, false},
		{heartbeat{nodes: 1, age: time.Hour}, heartbeat{nodes: 500}, true},
		{heartbeat{nodes: 1, age: time.Hour}, heartbeat{age: time.Hour}, false},
	} {
		c := r.centre(zone.New())
		c.Publish(State{Zone: syncedZone(0), Settings: plain, Current: func() time.Time { return time.Now().Add(-try.other.age) }})
		c.streams.Add(int64(try.other.nodes))
		n := NewClient(ClientOptions{Certs: r.side(certs.Client)})
		n.timing, n.told, n.inStep = r.timing, try.own, true
		var better *call
		if most := n.crowdWorthJoining(); most > 0 {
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

func TestANodeLeavesAReplicaThatHasLostTheAPIServer(t *testing.T) {
	r := newRig(t)
	r.scouting = 20 * time.Millisecond
	var age atomic.Int64
	own, path := r.centre(zone.New()), r.relay("")
	own.Publish(State{Zone: syncedZone(1), Settings: plain, Current: func() time.Time { return time.Now().Add(-time.Duration(age.Load())) }})
	n := r.node(own.Addr, func(n *Client) { n.Addrs = append(n.Addrs, path.addr) })
	n.awaitSyncs(1, 0)
	path.point(r.centre(syncedZone(2)).Addr)
	age.Store(int64(time.Hour))
	n.awaitAnswer("s1", "NOERROR | A 10.96.0.2")
	await(t, "the old stream has ended", func() bool { return fed(own) == 0 })
}
