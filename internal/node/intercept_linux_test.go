package node_test

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"
	"github.com/vishvananda/netlink"

	"musterdns.io/muster/internal/test/testload"
	"musterdns.io/muster/internal/test/testmuster"
	"musterdns.io/muster/internal/test/testnode"
)

func TestTakenQueriesAreNotTracked(t *testing.T) {
	n := newNode(t)
	check := func(clients []client, want bool) {
		t.Helper()
		for _, c := range clients {
			server, _, _ := net.SplitHostPort(c.RemoteAddr().String())
			if got := n.Tracked(c.RemoteAddr().Network(), server)[c.port()]; got != want {
				t.Errorf("%s: tracked is %t", c, got)
			}
		}
	}
	check(awaitAll(t, n.Pod, services, byReplica), true)
	n.Host.Do(func() { must(t, netlink.ConntrackTableFlush(netlink.ConntrackTable)) }) // a port may be used again
	n.Agent(testnode.Service4, testnode.Service6)
	check(awaitAll(t, n.Pod, services, byAgent), false)
	awaitMetric(t, n, `muster_node_intercepting{address="fd00:96::10"} 1`)
	if _, body := get(t, n, "/metrics"); strings.Contains(body, "NOTIMP") {
		t.Error("the agent's probes count as queries")
	}
}

func TestTheNodesOwnClientsSeeNoChange(t *testing.T) {
	n := newNode(t)
	sources := func() (seen string) {
		for _, c := range awaitAll(t, n.Host, services, byReplica) {
			seen += " " + c.ask(testnode.Name, dns.TypeTXT, testmuster.Timeout)
		}
		return seen
	}
	const want = " 10.1.1.1 10.1.1.1 fd00:1:1::1 fd00:1:1::1"
	before := sources()
	agent := n.Agent(testnode.Service4, testnode.Service6)
	during := sources()
	// The agent is such a client too: its upstream here is the very address that it intercepts.
	c := await(t, n.Pod, "tcp", testnode.Service4, byAgent)
	if got := c.ask("www.outside.test.", dns.TypeTXT, testmuster.Timeout); got != "10.1.1.1" {
		t.Errorf("the agent's own query gave %s", got)
	}
	kill(agent)
	if after := sources(); before != want || during != want || after != want {
		t.Errorf("the replica saw%s without an agent,%s with one, and%s after it", before, during, after)
	}
}

func kill(agent *testmuster.Process) {
	agent.Signal(syscall.SIGKILL)
	agent.Wait()
}

func TestAKilledAgentLetsGoAtOnce(t *testing.T) {
	n := newNode(t)
	for range 2 { // the second starts on what the first has left
		agent := n.Agent(testnode.Service4, testnode.Service6)
		sockets := []client{await(t, n.Pod, "udp", testnode.Service4, byAgent), await(t, n.Pod, "udp", testnode.Service6, byAgent)}
		kill(agent)
		atOnce(t, n.Pod, services, byReplica)
		for _, c := range sockets {
			must(t, c.gets(byReplica, testmuster.Timeout))
		}
	}
}

func TestConnectionsSurviveTurningOnAndOff(t *testing.T) {
	n := newNode(t)
	early := awaitAll(t, n.Pod, services, byReplica)
	agent := n.Agent(testnode.Service4, testnode.Service6)
	taken := awaitAll(t, n.Pod, services, byAgent)
	checkMoved(t, early, byReplica, byAgent)

	agent.Signal(syscall.SIGSTOP)
	meanwhile := awaitAll(t, n.Pod, services, byReplica)
	checkMoved(t, early, byReplica, byReplica)
	// These go out while nothing is taken, and must wait at the agent's sockets.
	for _, c := range []client{taken[1], taken[3]} {
		must(t, c.SetDeadline(time.Now().Add(testmuster.Timeout)))
		must(t, c.WriteMsg(new(dns.Msg).SetQuestion(testnode.Name, dns.TypeA)))
	}

	agent.Signal(syscall.SIGCONT)
	for _, c := range []client{taken[1], taken[3]} {
		_, err := c.ReadMsg()
		must(t, err)
	}
	awaitAll(t, n.Pod, services, byAgent)
	checkMoved(t, meanwhile, byReplica, byAgent)
	checkMoved(t, taken, byAgent, byAgent)
}

func TestALeavingAgentKeepsItsConnections(t *testing.T) {
	n := newNode(t)
	agent := n.Launch(append(n.Args(), "--intercept", strings.Join(services, ","), "--lameduck", "5m")...)
	taken := awaitAll(t, n.Pod, services, byAgent)
	agent.Signal(syscall.SIGTERM)
	agent.AwaitLog("taking no new queries")
	atOnce(t, n.Pod, services, byReplica)
	checkMoved(t, taken, byAgent, byReplica)
}

// noAPIServer returns a kubeconfig that leads nowhere.
func noAPIServer(t *testing.T) string {
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, os.WriteFile(kubeconfig, []byte(`{current-context: c, contexts: [{name: c, context: {cluster: c}}],
		clusters: [{name: c, cluster: {server: "http://127.0.0.1:1"}}]}`), 0o600))
	return kubeconfig
}

func TestAnUpgradeLosesNothing(t *testing.T) {
	n := newNode(t)
	old := n.Agent(testnode.Service4, testnode.Service6)
	finish4, finish6 := n.StartLoad(testnode.Service4, 100, testmuster.Timeout), n.StartLoad(testnode.Service6, 100, testmuster.Timeout)

	// One that has no zone takes no query, and does not pass for ready by the old one's word.
	stuck := n.Launch("--kubeconfig", noAPIServer(t), "--intercept", strings.Join(services, ","))
	for range 20 {
		if status, body := get(t, n, "/ready"); status != http.StatusServiceUnavailable {
			t.Fatalf("/ready gives %d: %s", status, body)
		}
	}
	kill(stuck)

	next := n.Agent(testnode.Service4, testnode.Service6)
	old.Signal(syscall.SIGTERM)
	old.AwaitLog("taking no new queries")
	for range 20 {
		if status, body := get(t, n, "/ready"); status != http.StatusOK {
			t.Fatalf("/ready gives %d: %s", status, body)
		}
	}
	if status := old.Wait(); status != 0 {
		t.Errorf("the old agent exited with %d", status)
	}
	awaitAll(t, n.Pod, services, byAgent)
	awaitMetric(t, n, "muster_node_repairs_total 0")

	// The last one leaves them to the replica.
	next.Signal(syscall.SIGTERM)
	next.AwaitLog("taking no new queries")
	for _, report := range []testload.Report{finish4(), finish6()} {
		if len(report.Lost) > 0 || report.Answers[byAgent] == 0 {
			t.Error(report, report.Answers)
		}
	}
}

// The kernel goes on giving a frozen agent its share of the datagrams.
func TestAnAgentFallsBackBesideAFrozenOne(t *testing.T) {
	n := newNode(t)
	frozen := n.Agent(testnode.Service4, testnode.Service6)
	n.Agent(testnode.Service4, testnode.Service6)
	frozen.Signal(syscall.SIGSTOP)
	awaitAll(t, n.Pod, services, byReplica)
	awaitMetric(t, n, `muster_node_intercepting{address="10.96.0.10"} 0`)
	kill(frozen)
	awaitAll(t, n.Pod, services, byAgent)
}

// These are the rules that the manual gives.
func TestAFirewallCanLetTakenQueriesIn(t *testing.T) {
	n := newNode(t)
	n.Host.Nft(`table inet firewall {
		chain input { type filter hook input priority 0; policy drop; meta l4proto icmpv6 accept; meta mark & 0x7f == 0x35 accept; iif lo accept; }
		chain output { type filter hook output priority 0; policy drop; meta l4proto icmpv6 accept; oif lo accept
			meta l4proto {tcp, udp} th sport 53 ct state untracked accept; }
	}`)
	n.Agent(testnode.Service4, testnode.Service6)
	awaitAll(t, n.Pod, services, byAgent)
}
