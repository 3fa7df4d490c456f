package node_test

import (
	"log/slog"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"musterdns.io/muster/internal/agent"
	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/config/flags"
	"musterdns.io/muster/internal/node"
	"musterdns.io/muster/internal/test/testnode"
	"musterdns.io/muster/server"
	"musterdns.io/muster/watch"
	"musterdns.io/muster/zone"
)

// serveHere returns a server in this process, and options for its agent.
func serveHere(t *testing.T, n *testnode.Node, streamDown *atomic.Int64) node.Options {
	f, err := flags.Parse(append(n.Args(), "--admin=", "--intercept", strings.Join(services, ",")), func(string) (string, bool) { return "", false })
	must(t, err)
	c, err := f.Load()
	must(t, err)
	log, z, source, registry := slog.New(slog.NewTextHandler(t.Output(), nil)), zone.New(), c.Clusters()[0].Source, prometheus.NewRegistry()
	feed, err := watch.New(source, z, slog.New(slog.DiscardHandler), watch.NewMetrics())
	must(t, err)
	go feed.Run(t.Context())
	s := server.New(server.Options{Log: log, Registry: registry, CacheBytes: c.CacheBytes})
	t.Cleanup(s.Close)
	must(t, s.Apply(c, map[config.Source]*zone.Zone{source: z}))
	t.Cleanup(func() { n.Host.Run("rule delete priority 53\nroute flush table 9253", "ip", "-batch", "-") })
	monitor := &agent.Monitor{
		Replicas: f.ReplicaAddrs(), Domain: s.ClusterDomain, Restored: z.Restored,
		StreamDown: func() time.Duration { return time.Duration(streamDown.Load()) },
	}
	go monitor.Run(t.Context())
	return node.Options{
		Intercept: f.Agent.Intercept, Service: f.Agent.Services(), Server: s, Log: log, Registry: registry,
		Ready: z.Synced, Stale: monitor.Stale, ReplicaAnswers: monitor.ReplicaAnswers,
	}
}

func start(t *testing.T, options node.Options) *node.Agent {
	agent, err := node.Start(options)
	must(t, err)
	t.Cleanup(agent.Leave)
	return agent
}

func TestAnAgentFollowsItsZoneAndStream(t *testing.T) {
	n := testnode.Here(t)
	var hasZone atomic.Bool
	var down atomic.Int64
	options := serveHere(t, n, &down)
	synced := options.Ready
	options.Ready = func() bool { return hasZone.Load() && synced() }
	start(t, options)
	atOnce(t, n.Pod, services, byReplica)
	if status, _ := get(t, n, "/ready"); status == http.StatusOK {
		t.Error("it is ready before it has bound")
	}

	down.Store(int64(11 * time.Second))
	hasZone.Store(true)
	taken := awaitAll(t, n.Pod, services, byAgent)
	awaitMetric(t, n, `muster_node_releases_total{reason="stale"} 0`)

	down.Store(int64(12 * time.Second))
	awaitMetric(t, n, `muster_node_releases_total{reason="stale"} 2`)
	awaitAll(t, n.Pod, services, byReplica)
	checkMoved(t, taken, byAgent, byReplica)

	// An old answer is better than none.
	n.ReplicaFails.Store(true)
	awaitAll(t, n.Pod, services, byAgent)
	n.ReplicaFails.Store(false)
	awaitAll(t, n.Pod, services, byReplica)
	down.Store(0)
	awaitAll(t, n.Pod, services, byAgent)
}

func TestAThousandRoundsLeaveTheSameRules(t *testing.T) {
	n := testnode.Here(t)
	start(t, serveHere(t, n, new(atomic.Int64)))
	taken := awaitAll(t, n.Pod, services, byAgent)
	before := traces(n)
	for i := range 1000 {
		// A transaction takes tens of milliseconds, so only some rounds write without need.
		must(t, node.Reconcile(netip.MustParseAddr(services[i%2]), i%50 < 2))
	}
	if after := traces(n); !sameLines(after, before) {
		t.Errorf("the node has\n%s\nand had\n%s", after, before)
	}
	checkMoved(t, taken, byAgent, byAgent)
	awaitMetric(t, n, "muster_node_repairs_total 0")
}

// A renewer that waited would renew no lease, and hold up the exit.
func TestAMissingAcknowledgementIsNotWaitedForForEver(t *testing.T) {
	testnode.Here(t)
	if err := node.WriteRulesUnheard(netip.MustParseAddr(testnode.Service4)); err == nil || !strings.Contains(err.Error(), "has not replied") {
		t.Errorf("it gives %v", err)
	}
}
