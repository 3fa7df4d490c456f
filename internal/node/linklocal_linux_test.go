package node_test

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/testmuster"
	"musterdns.io/muster/internal/test/testnode"
)

// refusal returns what a pod's datagram gets without the agent. Some kernels let no rule rewrite
// packets in a user namespace. There it takes the agent's advice, and expects ICMP errors.
func refusal(t *testing.T, n *testnode.Node, agent *testmuster.Process) string {
	if !strings.Contains(agent.Log(), "pods get only ICMP errors") {
		return "REFUSED"
	}
	if users, _ := os.ReadFile("/proc/self/uid_map"); strings.Contains(string(users), "4294967295") {
		t.Fatal("the agent has fallen back to ICMP outside a user namespace")
	}
	t.Log("in this user namespace refusals are ICMP errors; only root can test the REFUSED replies")
	n.Host.Do(func() {
		must(t, os.WriteFile("/proc/sys/net/ipv4/icmp_ratemask", []byte("0"), 0))
		must(t, os.WriteFile("/proc/sys/net/ipv6/icmp/ratemask", []byte("\n"), 0))
	})
	return "connection refused"
}

// checkRefused expects every query to fail with a word from the node, many more than ICMP's rate limit would allow.
func checkRefused(t *testing.T, n *testnode.Node, refused string) {
	t.Helper()
	for _, server := range own {
		for from, want := range map[*testnode.Namespace]string{n.Pod: refused, n.Host: "connection refused"} {
			for range 50 {
				c, err := dial(from, "udp", server)
				must(t, err)
				if got := c.ask(testnode.Name, dns.TypeA, testmuster.Timeout); !strings.HasSuffix(got, want) {
					t.Fatalf("%s: got %s, want %s", c, got, want)
				}
				c.Close()
				if _, err := dial(from, "tcp", server); !errors.Is(err, syscall.ECONNREFUSED) {
					t.Fatalf("connecting to %s: %v", server, err)
				}
			}
		}
	}
	atOnce(t, n.Pod, services, byReplica)
}

func TestALinkLocalAddressAnswersOrRefuses(t *testing.T) {
	n := newNode(t)
	agent := n.Agent(testnode.Own4, testnode.Own6)
	refused := refusal(t, n, agent)
	awaitAll(t, n.Pod, own, byAgent)
	for _, c := range awaitAll(t, n.Host, own, byAgent) {
		// The manual has people put this address in --trusted-cidr.
		if from := netip.MustParseAddrPort(c.LocalAddr().String()).Addr(); from.Is4() && from.String() != testnode.Own4 {
			t.Errorf("the node's own clients ask by %s", c)
		}
	}
	atOnce(t, n.Pod, services, byReplica)

	agent.Signal(syscall.SIGSTOP)
	for _, server := range own {
		await(t, n.Pod, "udp", server, refused)
	}
	checkRefused(t, n, refused)
	agent.Signal(syscall.SIGCONT)
	awaitAll(t, n.Pod, own, byAgent)
	kill(agent)
	checkRefused(t, n, refused)
	for _, server := range own {
		for _, network := range networks {
			if ports := n.Tracked(network, server); len(ports) > 0 {
				t.Errorf("%d flows to %s over %s are tracked", len(ports), server, network)
			}
		}
	}
}

func TestALinkLocalAddressOpensNoOtherPort(t *testing.T) {
	n := newNode(t)
	n.Agent(testnode.Own4, testnode.Own6)
	conn, err := n.Pod.Dial("tcp", "10.1.0.1:9253")
	must(t, err)
	conn.Close()
	for _, server := range own {
		if _, err := n.Pod.Dial("tcp", net.JoinHostPort(server, "9253")); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("connecting to %s: %v", server, err)
		}
	}
}

// Someone deletes the DaemonSet without cleaning up, and goes back to NodeLocal DNSCache.
func TestWhatIsLeftLetsAnotherServerHaveTheAddress(t *testing.T) {
	n := newNode(t)
	kill(n.Agent(testnode.Own4, testnode.Own6))
	n.Host.Run("address add "+testnode.Own4+" dev lo\naddress add "+testnode.Own6+" dev lo nodad", "ip", "-batch", "-")
	n.Launch("--manifests", n.Args()[3], "--http=", "--listen", strings.Join(own, ","))
	awaitAll(t, n.Pod, own, byAgent)
}
