package node_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"musterdns.io/muster/internal/agent"
	"musterdns.io/muster/internal/test/testmuster"
	"musterdns.io/muster/internal/test/testnode"
)

// fromSnapshot restarts a server while its API server is away, and returns once it answers from its snapshot.
func fromSnapshot(t *testing.T, n *testnode.Node, args ...string) *testmuster.Process {
	t.Helper()
	file := filepath.Join(t.TempDir(), "snapshot")
	first := n.Launch(append(n.Args(), "--snapshot", file)...)
	first.AwaitLog("wrote the snapshot")
	first.Signal(syscall.SIGINT)
	first.Wait()
	second := n.Launch(append(args, "--snapshot", file, "--kubeconfig", noAPIServer(t))...)
	second.AwaitLog("answering from the snapshot")
	return second
}

// A snapshot may be a day old, and knows no client.
func TestAnAgentsSnapshotAnswersOnlyIfTheReplicaDoesNot(t *testing.T) {
	n := newNode(t)
	agent := fromSnapshot(t, n, "--intercept", strings.Join(services, ","))
	for _, server := range services {
		agent.AwaitLog("falling back to the replicas address=" + server + ` reason="the zone is old`)
	}
	awaitAll(t, n.Pod, services, byReplica)
	n.ReplicaFails.Store(true)
	awaitAll(t, n.Pod, services, byAgent)
}

// Such a replica feeds no node, so in an outage of the API server every agent is soon without its stream.
func TestAReplicaOnItsSnapshotIsNoReasonToFallBack(t *testing.T) {
	n := testnode.Here(t)
	monitor := func(addr string) *agent.Monitor {
		m := &agent.Monitor{Replicas: []string{addr + ":53"}, Domain: func() string { return "cluster.local." }, Restored: func() bool { return true }}
		go m.Run(t.Context())
		return m
	}
	fromSnapshot(t, n, "--listen", "127.0.0.1:53", "--http=")
	restored := monitor("127.0.0.1")
	for addr, ttl := range map[string]string{"127.0.0.2": "30", "127.0.0.3": "1"} {
		n.Launch("--manifests", n.Args()[3], "--listen", addr+":53", "--http=", "--ttl", ttl)
		live := monitor(addr)
		testmuster.Eventually(t, func() error {
			if !live.Stale() || !restored.ReplicaAnswers() {
				return fmt.Errorf("a live replica with a TTL of %s does not count, or a snapshot not even behind a firewall", ttl)
			}
			return nil
		})
	}
	if restored.Stale() {
		t.Error("a replica that answers from its snapshot counts")
	}
}
