package node_test

import (
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"
	"github.com/vishvananda/netlink/nl"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"musterdns.io/muster/internal/node"
	"musterdns.io/muster/internal/test/testmuster"
	"musterdns.io/muster/internal/test/testnode"
)

// resolves asks each nameserver in turn, once, as a C library does.
func resolves(from *testnode.Namespace, network string, timeout time.Duration, nameservers ...string) bool {
	for _, server := range nameservers {
		var conn net.Conn
		var err error
		from.Do(func() { conn, err = net.DialTimeout(network, net.JoinHostPort(server, "53"), timeout) })
		if err != nil {
			continue
		}
		got := client{&dns.Conn{Conn: conn}}.ask(testnode.Name, dns.TypeA, timeout)
		conn.Close()
		if got == byAgent || got == byReplica {
			return true
		}
	}
	return false
}

func checkBlocked(t *testing.T, p pod, servers []string) {
	t.Helper()
	for _, server := range servers {
		for _, network := range networks {
			if resolves(p.Namespace, network, retry, server) {
				t.Errorf("a pod that may send nothing resolves at %s over %s", server, network)
			}
		}
	}
}

// checkAsWithoutAgent expects the very first query of each pod to get what its policy says.
func checkAsWithoutAgent(t *testing.T, pods map[policy]pod) {
	t.Helper()
	for policy, p := range pods {
		if policy == denyEgress {
			checkBlocked(t, p, services)
		} else {
			atOnce(t, p.Namespace, services, byReplica)
		}
	}
}

func podOfEachPolicy(n *testnode.Node) map[policy]pod {
	return map[policy]pod{noPolicy: newPod(n, 1), denyIngress: newPod(n, 2), denyEgress: newPod(n, 3), dnsEgress: newPod(n, 4)}
}

func launch(n *testnode.Node) *testmuster.Process {
	return n.Launch(append(n.Args(), "--intercept", strings.Join(services, ","))...)
}

// awaitFallback waits until the agent has given this reason for both of the Service's addresses.
func awaitFallback(t *testing.T, n *testnode.Node, agent *testmuster.Process, reason string) {
	t.Helper()
	agent.AwaitLog("falling back to the replicas")
	awaitMetric(t, n, `muster_node_releases_total{reason="`+reason+`"} 2`)
	awaitMetric(t, n, `muster_node_state{state="`+reason+`"} 1`)
	for _, server := range services {
		awaitMetric(t, n, `muster_node_intercepting{address="`+server+`"} 0`)
	}
}

func TestAgentsChangeNothingAboutWhoResolves(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		rules engine
		write backend
	}{
		"kube-router, iptables-nft":    {kubeRouterRules, iptables("nft")},
		"kube-router, iptables-legacy": {kubeRouterRules, iptables("legacy")},
		"kube-router, nftables":        {kubeRouterRules, nftablesTable("kube-router-filter-FAMILY")},
		"Calico, iptables-nft":         {calicoRules, iptables("nft")},
		"Calico, iptables-legacy":      {calicoRules, iptables("legacy")},
		"Calico, nftables":             {calicoRules, nftablesTable("calico")},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			pods := podOfEachPolicy(n)
			enforce(t, n, c.rules, c.write, pods)
			checkAsWithoutAgent(t, pods)

			agent := launch(n)
			awaitFallback(t, n, agent, "network_policy")
			checkAsWithoutAgent(t, pods)
			if strings.Contains(agent.Log(), "intercepting address=") {
				t.Error("it has taken queries for a while")
			}

			// These rules are such that interception would do harm.
			n.Host.Nft("add element inet muster lease-" + testnode.Service4 + " { " + testnode.Service4 + " timeout 1h }")
			await(t, pods[noPolicy].Namespace, "udp", testnode.Service4, byAgent)
			harmed := false
			for policy, p := range pods {
				harmed = harmed || resolves(p.Namespace, "udp", retry, testnode.Service4) != (policy != denyEgress)
			}
			if !harmed {
				t.Error("a lease changes nothing")
			}
		})
	}
}

// A pod whose policy keeps it from the link-local address has the Service's as its second nameserver.
func TestTheLinkLocalAddressServesWhomPoliciesAllow(t *testing.T) {
	t.Parallel()
	for name, rules := range map[string]engine{"kube-router": kubeRouterRules, "Calico": calicoRules} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			pods := podOfEachPolicy(n)
			enforce(t, n, rules, iptables("nft"), pods)
			agent := n.Agent(testnode.Own4, testnode.Own6)
			checkBlocked(t, pods[denyEgress], append(own, services...))
			for i, server := range own {
				for _, network := range networks {
					testmuster.Eventually(t, func() error {
						if !resolves(pods[dnsEgress].Namespace, network, retry, server, services[i]) {
							return fmt.Errorf("no answer after %s over %s", server, network)
						}
						return nil
					})
				}
				awaitMetric(t, n, `muster_node_excluded_clients{address="`+server+`"} 2`)
			}
			awaitAll(t, pods[noPolicy].Namespace, own, byAgent)
			awaitAll(t, pods[denyIngress].Namespace, own, byAgent)
			awaitMetric(t, n, `muster_node_releases_total{reason="blocked"} 0`)
			if strings.Contains(agent.Log(), "NetworkPolicies") {
				t.Error("it has let the address go")
			}
		})
	}
}

func TestAPolicyEngineMayComeAndGo(t *testing.T) {
	n := newNode(t)
	pods := podOfEachPolicy(n)
	agent := n.Agent(testnode.Service4, testnode.Service6)
	for _, p := range pods {
		awaitAll(t, p.Namespace, services, byAgent)
	}
	// The engine comes first, and its policies at any time after it.
	enforce(t, n, kubeRouterRules, iptables("nft"), nil)
	awaitFallback(t, n, agent, "network_policy")
	enforce(t, n, kubeRouterRules, iptables("nft"), pods)
	checkAsWithoutAgent(t, pods)

	n.Host.Nft("delete table ip filter; delete table ip6 filter")
	awaitAll(t, pods[denyEgress].Namespace, services, byAgent)
}

func TestAPodWithASecurityGroupKeepsItsRoute(t *testing.T) {
	n := newNode(t)
	pods := map[policy]pod{noPolicy: newPod(n, 1), denyEgress: newPod(n, 2)}
	routeApart(n, pods[noPolicy], pods[denyEgress])
	// The security group itself is enforced beyond the node.
	n.Host.Nft("table inet vpc { chain c { type filter hook forward priority 0; iif " + pods[denyEgress].link + " drop; }; }")
	checkAsWithoutAgent(t, pods)
	n.Agent(testnode.Service4, testnode.Service6)
	awaitAll(t, n.Pod, services, byAgent)
	checkAsWithoutAgent(t, pods)
	// They have lost no query on the way.
	if flows := n.Host.Nft("list table inet muster"); strings.Contains(flows, "10.2.") || strings.Contains(flows, "fd00:2:") {
		t.Errorf("their queries were taken:\n%s", flows)
	}
}

// Its rule comes after the agent's, so only the security group would be lost.
func TestAPodWithASecurityGroupInStandardModeDoesNotEscapeIt(t *testing.T) {
	n := newNode(t)
	p := newPod(n, 1)
	routeToVLAN(n, p)
	checkBlocked(t, p, services)
	n.Agent(testnode.Service4, testnode.Service6)
	awaitAll(t, n.Pod, services, byAgent)
	checkBlocked(t, p, services)

	// An ordinary pod on a secondary interface has the same rules.
	n.Host.Run("link set vlan.eth.1 down\nlink set vlan.eth.1 name eth1 up\nroute add default dev eth1 table 101", "ip", "-batch", "-")
	n.Host.Run("", "ip", "-6", "route", "add", "default", "dev", "eth1", "table", "101")
	awaitAll(t, p.Namespace, services, byAgent)
}

func TestOrdinaryRulesAreNoPolicyEngine(t *testing.T) {
	n := newNode(t)
	ordinary := func(ruleFamily, map[policy]pod) string {
		var rules strings.Builder
		for _, chain := range []string{"KUBE-FIREWALL", "KUBE-FORWARD", "KUBE-SERVICES", "KUBE-PROXY-CANARY", "FLANNEL-FWD", "DOCKER-USER", "CNI-FORWARD"} {
			fmt.Fprintf(&rules, ":%[1]s -\n-A FORWARD -j %[1]s\n", chain)
		}
		return rules.String() + "-A KUBE-FORWARD -m conntrack --ctstate INVALID -m comment --comment KUBE-ROUTER-FORWARD -j DROP\n"
	}
	enforce(t, n, ordinary, iptables("nft"), nil)
	enforce(t, n, ordinary, iptables("legacy"), nil)
	n.Host.Nft("add table ip kube-proxy; add table ip flannel-ipv4; add table ip aws-cni")
	// The bandwidth plugin has such a filter, and programs on a link that is no pod's see nothing of the pods' queries.
	n.Host.Run("", "ip", "link", "add", "uplink", "type", "bridge")
	n.Host.Run("qdisc add dev pod ingress\nfilter add dev pod ingress protocol all u32 match u32 0 0\n"+tcProgram("uplink"), "tc", "-batch", "-")
	n.Agent(testnode.Service4, testnode.Service6)
	awaitAll(t, n.Pod, services, byAgent)
}

// tcProgram gives tc the commands for a program that lets all packets pass.
func tcProgram(link string) string {
	return fmt.Sprintf("qdisc add dev %[1]s clsact\nfilter add dev %[1]s ingress bpf bytecode \"1,6 0 0 0\"\n", link)
}

func TestWhatEachPluginLeavesOnANodeIsFound(t *testing.T) {
	t.Parallel()
	link := func(name string) func(*testing.T, *testnode.Node) {
		return func(_ *testing.T, n *testnode.Node) { n.Host.Run("", "ip", "link", "add", name, "type", "bridge") }
	}
	table := func(name string) func(*testing.T, *testnode.Node) {
		return func(_ *testing.T, n *testnode.Node) { n.Host.Nft("add table inet " + name) }
	}
	chain := func(name, mode string, f ruleFamily) func(*testing.T, *testnode.Node) {
		return func(t *testing.T, n *testnode.Node) { iptables(mode)(t, n, f, ":"+name+" -\n") }
	}
	for name, c := range map[string]struct {
		install func(*testing.T, *testnode.Node)
		want    string
	}{
		"Cilium":                {link("cilium_host"), "bypassed"},
		"Calico's eBPF":         {link("bpfin.cali"), "bypassed"},
		"Open vSwitch":          {link("ovs-system"), "bypassed"},
		"kube-proxy's IPVS":     {link("kube-ipvs0"), "ipvs"},
		"kube-router's IPVS":    {link("kube-dummy-if"), "ipvs"},
		"kube-network-policies": {table("kube-network-policies"), "network_policy"},
		"kindnet":               {table("kindnet-network-policies"), "network_policy"},
		"Azure NPM":             {chain("AZURE-NPM", "nft", ruleFamilies[0]), "network_policy"},
		"Weave Net":             {chain("WEAVE-NPC", "legacy", ruleFamilies[0]), "network_policy"},
		"IPv6 alone, nft":       {chain("cali-to-wl-dispatch", "nft", ruleFamilies[1]), "network_policy"},
		"IPv6 alone, legacy":    {chain("KUBE-ROUTER-FORWARD", "legacy", ruleFamilies[1]), "network_policy"},
		"a netfilter queue":     {bindQueue, "network_policy"},
		"Amazon's policy agent": {func(_ *testing.T, n *testnode.Node) { n.Host.Run(tcProgram("pod"), "tc", "-batch", "-") }, "network_policy"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			check := func(want string) {
				t.Helper()
				n.Host.Do(func() {
					defer keepOnlyNetAdmin(t)()
					if got, err := node.FindConflict(); got != want || err != nil {
						t.Errorf("got %q and %v, want %q", got, err, want)
					}
				})
			}
			check("")
			c.install(t, n)
			check(c.want)
		})
	}
}

// keepOnlyNetAdmin leaves a locked thread no more privilege than an agent's pod has.
func keepOnlyNetAdmin(t *testing.T) (restore func()) {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var before [2]unix.CapUserData
	must(t, unix.Capget(&header, &before[0]))
	confined := before
	confined[0].Effective, confined[1].Effective = 1<<unix.CAP_NET_ADMIN, 0
	must(t, unix.Capset(&header, &confined[0]))
	return func() { must(t, unix.Capset(&header, &before[0])) }
}

// bindQueue becomes the reader of a netfilter queue, until the test ends.
func bindQueue(t *testing.T, n *testnode.Node) {
	const configMessage, commandAttribute, bind = 2, 1, 1
	n.Host.Do(func() {
		socket, err := nl.GetNetlinkSocketAt(netns.None(), netns.None(), unix.NETLINK_NETFILTER)
		must(t, err)
		t.Cleanup(socket.Close)
		request := nl.NewNetlinkRequest(unix.NFNL_SUBSYS_QUEUE<<8|configMessage, unix.NLM_F_ACK)
		request.Sockets = map[int]*nl.SocketHandle{unix.NETLINK_NETFILTER: {Socket: socket}}
		request.AddData(&nl.Nfgenmsg{})
		request.AddData(nl.NewRtAttr(commandAttribute, []byte{bind, 0, 0, 0}))
		_, err = request.Execute(unix.NETLINK_NETFILTER, 0)
		must(t, err)
	})
}

// After a reboot the agent may start before the proxy or the network plugin.
func TestAnAgentSaysWhyItTakesNothing(t *testing.T) {
	n := testnode.Here(t)
	agent := start(t, serveHere(t, n, new(atomic.Int64)))
	awaitState := func(want string) {
		t.Helper()
		testmuster.Eventually(t, func() error {
			if got := agent.State(); got != want {
				return fmt.Errorf("the state is %s, not %s", got, want)
			}
			return nil
		})
	}
	for link, state := range map[string]string{"kube-dummy-if": "ipvs", "cilium_host": "bypassed"} {
		awaitState("serving")
		n.Host.Run("", "ip", "link", "add", link, "type", "bridge")
		awaitState(state)
		for _, server := range services {
			awaitMetric(t, n, `muster_node_intercepting{address="`+server+`"} 0`)
		}
		atOnce(t, n.Pod, services, byReplica)
		n.Host.Run("", "ip", "link", "delete", link)
	}
}
