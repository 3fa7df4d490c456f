package agent_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/testmuster"
	"musterdns.io/muster/internal/wire"
)

func kill(p *testmuster.Process) {
	p.Signal(syscall.SIGKILL)
	p.Wait()
}

func TestAnAgentWithoutItsStreamIsReadyOnlyIfNoReplicaIs(t *testing.T) {
	c := newCluster(t)
	r, a := c.replica(), c.readyAgent(agent1, "n1")
	c.await(only(r, "muster_mirror_agents", "serving"))

	c.cutStream()
	c.holds(2*time.Second, ready(a, "OK")) // as in a rollout of the replicas
	c.await(ready(a, "without its stream"))
	c.await(inState(a, "stale"))
	kill(r)
	c.await(ready(a, "OK"))
	r = c.replica()
	c.await(ready(a, "without its stream"))
	if n := r.Metric("muster_mirror_agents"); n != 0 {
		t.Errorf("the replica counts %v agents", n)
	}
	c.rule("filter", "")
	c.await(ready(a, "OK"))
	c.await(inState(a, "serving"))
}

func TestASnapshotIsNeverReadyBesideAReplica(t *testing.T) {
	c, file := newCluster(t), filepath.Join(t.TempDir(), "snapshot")
	r, a := c.replica(), c.readyAgent(agent1, "n1", "--snapshot", file)
	a.AwaitLog("wrote the snapshot")
	kill(a)

	// The first probe is lost, which leaves a second in which the agent has a zone and no verdict.
	c.rule("filter", fmt.Sprintf("ip daddr %s tcp dport 9156 drop; ip daddr %[1]s udp dport 53 numgen inc mod 1000000 0 drop", c.addr(replica)))
	a = c.agent(agent1, "n1", "--snapshot", file)
	c.await(func() error {
		if status, _ := a.Get("/ready"); status == http.StatusOK {
			t.Fatal("it is ready on its snapshot")
		}
		return ready(a, "from its snapshot, and a replica is current")()
	})
	kill(r)
	c.await(ready(a, "OK"))
	c.await(c.answers(a, "50 dns.kube-system.svc.cluster.local A => "+c.addr(dnsService)))
}

func TestReadinessFailsWithTheSocketsAndInADrain(t *testing.T) {
	c := newCluster(t)
	r, a := c.replica(), c.readyAgent(agent1, "n1", "--lameduck", "20s")
	c.rule("filter", "ip daddr "+c.addr(agent1)+" udp dport 53 drop")
	c.await(ready(a, "does not answer its own probe"))
	c.await(only(r, "muster_mirror_agents", "unanswered"))
	c.rule("filter", "")
	c.await(ready(a, "OK"))

	a.Signal(syscall.SIGTERM)
	c.await(ready(a, "shutting down"))
	c.write(c.service("late", 20, "{port: 80}"))
	c.await(c.answers(a, "50 late.kube-system.svc.cluster.local A => "+c.addr(20)))
	if status := a.Wait(); status != 0 { // its own probes are no queries to wait for
		t.Errorf("it exits with %d", status)
	}
}

func (c *cluster) pod(namespace string, last int, metadata, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Pod, metadata: {name: p%d, namespace: %s%s}, spec: {nodeName: n2%s}, status: {phase: Running, podIPs: [{ip: %s}]}}\n",
		last, namespace, metadata, spec, c.addr(last))
}

func TestPodsOfOtherNodesGetTheReplicasAnswers(t *testing.T) {
	c := newCluster(t)
	objects := `---
{apiVersion: v1, kind: Namespace, metadata: {name: red, labels: {musterdns.io/tenant: red}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: blue, labels: {musterdns.io/tenant: blue}}}
---
{apiVersion: v1, kind: Service, metadata: {name: api, namespace: red}, spec: {clusterIP: 10.96.8.10}}
---
{apiVersion: musterdns.io/v1alpha1, kind: DNSPolicy, metadata: {name: p, namespace: red}, spec: {records: [{name: own.test, type: A, values: [192.0.2.9]}]}}
` + c.pod("red", 129, "", "") + c.pod("blue", 130, "", "") + c.pod("red", 50, "", ", hostNetwork: true") +
		c.pod("red", 131, "", "") + c.pod("blue", 131, "", "") +
		c.pod("red", 132, "", "") + c.pod("blue", 132, `, deletionTimestamp: "2026-01-01T00:00:00Z"`, "")
	c.write(objects)
	r := c.replica("--tenancy", "enforce", "--pod-cidr", c.addr(128)+"/25")
	a := c.readyAgent(agent1, "n1")
	other := testmuster.Start(t, "--mirror", c.addr(replica), "--mirror-certs", c.certs, "--node-name", "n3", "--upstream", c.addr(unused))
	const lines = `
		129 api.red.svc.cluster.local A => 10.96.8.10
		130 api.red.svc.cluster.local A => NXDOMAIN
		50 api.red.svc.cluster.local A => NXDOMAIN
		131 api.red.svc.cluster.local A => SERVFAIL
		132 api.red.svc.cluster.local A => 10.96.8.10
		200 api.red.svc.cluster.local A => SERVFAIL
		129 own.test A => 192.0.2.9
		130 own.test A => SERVFAIL`
	c.await(c.answers(r, lines))
	c.await(c.answers(a, lines))
	c.await(c.answers(other, "129 api.red.svc.cluster.local A => SERVFAIL")) // it was not sent the Pod

	c.write(objects + c.pod("red", 133, "", ""))
	c.await(c.answers(a, "133 own.test A => 192.0.2.9"))
	c.write(objects + c.pod("blue", 133, "", ""))
	c.await(c.answers(a, "133 api.red.svc.cluster.local A => NXDOMAIN"))
	kill(r)
	c.holds(time.Second, c.answers(a, lines))
}

func TestTheNameServerIsTheDNSService(t *testing.T) {
	c := newCluster(t)
	for _, p := range []*testmuster.Process{c.replica(), c.readyAgent(agent1, "n1")} {
		c.await(c.answers(p, "50 ns.dns.cluster.local A => "+c.addr(dnsService)))
	}
}

func TestOnlyAnotherNodesAgentShowsThatTrafficIsNotLocal(t *testing.T) {
	const verdict = 30 * time.Second // longer than one takes
	t.Parallel()
	t.Run("another node", func(t *testing.T) {
		c := newCluster(t)
		c.proxy(agent2)
		r, a := c.replica(), c.readyAgent(agent1, "n1")
		c.readyAgent(agent2, "n2")
		c.holds(5*time.Second, inState(a, "serving"))
		c.await(inState(a, "not_local"))
		a.AwaitLog("reach other nodes' agents")
		c.await(ready(a, "OK"))
		c.await(func() error {
			if n := r.Metric("muster_mirror_agents", `state="not_local"`); n != 1 {
				return fmt.Errorf("the replica counts %v such agents", n)
			}
			return nil
		})
		c.proxy(unused) // as without hairpin mode
		c.await(inState(a, "serving"))
	})
	for name, test := range map[string]struct {
		to   int
		node string
	}{
		"a replica":                 {to: replica, node: "n2"},
		"the node's previous agent": {to: agent2, node: "n1"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.proxy(test.to)
			c.replica()
			c.readyAgent(agent2, test.node)
			c.holds(verdict, inState(c.readyAgent(agent1, "n1"), "serving"))
		})
	}
	t.Run("before it is an endpoint", func(t *testing.T) {
		c := newCluster(t)
		testmuster.WriteFile(t, c.file, c.service("dns", dnsService, "{port: 53}", replica, agent2))
		c.proxy(agent2)
		c.replica()
		c.readyAgent(agent2, "n2")
		a := c.readyAgent(agent1, "n1")
		c.holds(verdict, inState(a, "serving"))
		c.await(inState(a, "not_endpoint"))
		c.await(ready(a, "OK")) // or it could never become one
		testmuster.WriteFile(t, c.file, c.service("dns", dnsService, "{port: 53}", replica, agent1, agent2))
		c.await(inState(a, "serving"))
	})
	t.Run("a zone without endpoints", func(t *testing.T) {
		c := newCluster(t)
		testmuster.WriteFile(t, c.file, c.service("dns", dnsService, "{port: 53}"))
		c.replica()
		c.holds(verdict+20*time.Second, inState(c.readyAgent(agent1, "n1"), "serving"))
	})
}

func TestProbesAreNotLogged(t *testing.T) {
	c, snapshot := newCluster(t), filepath.Join(t.TempDir(), "snapshot")
	// With a TTL of 1, a replica is asked all three questions.
	corefile := testmuster.WriteFile(t, filepath.Join(t.TempDir(), "Corefile"), ".:53 {\n bind "+c.addr(replica)+"\n log\n kubernetes cluster.local {\n ttl 1\n }\n}\n")
	logging := []string{"--conf", corefile, "--query-log"}
	r, a := c.replica(logging...), c.readyAgent(agent1, "n1", append(logging, "--snapshot", snapshot)...)
	a.AwaitLog("wrote the snapshot")
	kill(a)
	c.cutStream()
	a = c.agent(agent1, "n1", append(logging, "--snapshot", snapshot)...)
	c.await(ready(a, "a replica is current"))

	for _, p := range []*testmuster.Process{r, a} {
		// A probe's option hides no other name.
		marked := new(dns.Msg).SetQuestion("last.cluster.local.", dns.TypeA).SetEdns0(wire.MinUDP, false)
		marked.IsEdns0().Option = []dns.EDNS0{&dns.EDNS0_LOCAL{Code: wire.ProbeOption}}
		for _, query := range []*dns.Msg{{MsgHdr: dns.MsgHdr{Opcode: dns.OpcodeStatus}}, marked} {
			if _, _, err := (&dns.Client{Timeout: testmuster.Timeout}).Exchange(query, p.Addr); err != nil {
				t.Fatal(err)
			}
		}
		p.AwaitLog(`"name":"last.cluster.local."`)
		p.AwaitLog(`A IN last.cluster.local. udp`)
		if log := p.Log(); strings.Count(log, `"protocol":`) != 1 || strings.Count(log, " udp ") != 1 {
			t.Error("a probe is logged")
		}
	}
}
