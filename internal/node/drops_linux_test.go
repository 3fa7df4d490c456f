package node_test

import (
	"fmt"
	"testing"

	"musterdns.io/muster/internal/test/testnode"
)

// No engine is known here, so the rules have to find out for themselves.
func TestOnlyAPodWhoseQueriesAreDroppedIsExcluded(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*testnode.Node, pod){
		"queries": func(n *testnode.Node, p pod) {
			n.Host.Nft("table inet firewall { chain c { type filter hook input priority 0; iif " + p.link + " th dport 53 drop; }; }")
		},
		"replies": func(n *testnode.Node, p pod) {
			n.Host.Nft("table inet firewall { chain c { type filter hook output priority 0; oif " + p.link + " th sport 53 drop; }; }")
		},
		"an earlier routing rule": func(n *testnode.Node, p pod) {
			for _, family := range []string{"-4", "-6"} {
				n.Host.Run("", "ip", family, "rule", "add", "priority", "10", "iif", p.link, "lookup", "main")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			p := newPod(n, 1)
			agent := n.Agent(testnode.Service4, testnode.Service6)
			awaitAll(t, p.Namespace, services, byAgent)
			lose(n, p)
			awaitAll(t, p.Namespace, services, byReplica)
			for _, server := range services {
				awaitMetric(t, n, `muster_node_excluded_clients{address="`+server+`"} 1`)
			}
			agent.AwaitLog("leaving some pods to the replicas")
			atOnce(t, p.Namespace, services, byReplica)
			awaitAll(t, n.Pod, services, byAgent)
			awaitMetric(t, n, `muster_node_releases_total{reason="blocked"} 0`)
		})
	}
}

const closedFirewall = `table inet firewall { chain input {
	type filter hook input priority 0; policy drop; iif lo accept; ct state established,related accept; meta l4proto icmpv6 accept; %s }; }`

func TestAnAgentFallsBackBehindAFirewall(t *testing.T) {
	n := newNode(t)
	n.Host.Nft(fmt.Sprintf(closedFirewall, ""))
	agent := n.Agent(testnode.Service4, testnode.Service6)
	for number := range 3 {
		awaitAll(t, newPod(n, number).Namespace, services, byReplica)
	}
	awaitFallback(t, n, agent, "blocked")
	for _, server := range services {
		agent.AwaitLog("falling back to the replicas address=" + server + ` reason="the node drops every pod's queries`)
	}
	awaitNoLease(t, n)
	atOnce(t, n.Pod, services, byReplica)

	// This is what the manual gives for a firewall that has been opened.
	n.Host.Nft("delete table inet firewall; flush set inet muster unconfirmed-" + testnode.Service4)
	awaitAll(t, n.Pod, services[:1], byAgent)
}

func TestExcludedPodsDoNotStopAnAgentThatAnswersOthers(t *testing.T) {
	n := newNode(t)
	n.Host.Nft(fmt.Sprintf(closedFirewall, "iif pod accept;"))
	n.Agent(testnode.Service4, testnode.Service6)
	for number := range 4 {
		awaitAll(t, n.Pod, services, byAgent)
		await(t, newPod(n, number).Namespace, "udp", testnode.Service4, byReplica)
		awaitMetric(t, n, fmt.Sprintf(`muster_node_excluded_clients{address="%s"} %d`, testnode.Service4, number+1))
	}
	awaitAll(t, n.Pod, services, byAgent)
	awaitMetric(t, n, `muster_node_releases_total{reason="blocked"} 0`)
}

// Its resolver then goes to the second nameserver without a timeout.
func TestAnExcludedPodIsRefusedAtTheLinkLocalAddress(t *testing.T) {
	n := newNode(t)
	n.Host.Nft(fmt.Sprintf(closedFirewall, "iif pod accept;"))
	agent := n.Agent(testnode.Own4, testnode.Own6)
	if refusal(t, n, agent) != "REFUSED" {
		n.Host.Nft("add rule inet firewall input meta mark 0 accept") // an ICMP error is made on input
	}
	for _, p := range []pod{newPod(n, 1), newPod(n, 2), newPod(n, 3)} {
		for _, server := range own {
			await(t, p.Namespace, "udp", server, refusal(t, n, agent))
		}
	}
	// It says so, and yet takes the queries of a pod that can reach it.
	agent.AwaitLog("answering only the pods that can reach the agent")
	awaitMetric(t, n, `muster_node_state{state="blocked"} 1`)
	awaitMetric(t, n, `muster_node_intercepting{address="`+testnode.Own4+`"} 1`)
	awaitAll(t, n.Pod, own, byAgent)
	awaitMetric(t, n, `muster_node_releases_total{reason="blocked"} 0`)
}
