package node_test

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"musterdns.io/muster/internal/node"
	"musterdns.io/muster/internal/test/testmuster"
	"musterdns.io/muster/internal/test/testnode"
)

func TestDamageIsRepaired(t *testing.T) {
	n := newNode(t)
	agent := n.Agent(testnode.Service4, testnode.Own6)
	want := traces(n)
	for _, damage := range []string{
		"nft delete table inet muster",
		"nft flush table inet muster",
		"nft add table inet muster { flags dormant; }",
		"nft insert rule inet muster prerouting-10.96.0.10 drop",
		"nft add chain inet muster forward-10.96.0.10 { policy drop; }",
		"nft flush chain inet muster take-10.96.0.10",
		"ip rule delete priority 53",
		"ip route flush table 9253",
		"ip -6 route delete local " + testnode.Own6 + " table local",
	} {
		words := strings.Fields(damage)
		n.Host.Run("", words[0], words[1:]...)
		testmuster.Eventually(t, func() error {
			if got := traces(n); !sameLines(got, want) {
				return fmt.Errorf("after %s the node has\n%s\nand had\n%s", damage, got, want)
			}
			return nil
		})
		awaitAll(t, n.Pod, []string{testnode.Service4, testnode.Own6}, byAgent)
	}
	agent.AwaitLog("repaired the node's rules")
}

// An agent rewrites each of its chains whose comments are not its own, so two releases that overlap must agree on them.
func TestTheRulesKeepTheCommentsOfEarlierReleases(t *testing.T) {
	n := newNode(t)
	n.Agent(testnode.Service4, testnode.Own6)
	const (
		prerouting = "renew the lease; take datagrams; take new connections; keep open connections; queries taken"
		output     = "replies by UDP; replies by TCP; the agent's probes"
		input      = "queries past the firewall"
	)
	for chain, want := range map[string]string{
		"prerouting-10.96.0.10": prerouting,
		"forward-10.96.0.10":    "",
		"output-10.96.0.10":     output,
		"input-10.96.0.10":      input,
		"output-fd00_53__10":    output + "; the node's datagrams; the node's connections",
		"input-fd00_53__10":     input + "; taken; refuse connections; refuse other datagrams; show pods no other port of the node",
	} {
		var got []string
		for _, match := range regexp.MustCompile(`comment "(.*)"`).FindAllStringSubmatch(n.Host.Nft("list chain inet muster "+chain), -1) {
			got = append(got, match[1])
		}
		if got := strings.Join(got, "; "); got != want {
			t.Errorf("%s has the rules %q, want %q", chain, got, want)
		}
	}

	// An earlier release that repairs the chain leaves the same comments, but rules that exclude no pod.
	want, chain := traces(n), n.Host.Nft("list chain inet muster prerouting-10.96.0.10")
	n.Host.Nft("flush chain inet muster prerouting-10.96.0.10\n" + strings.ReplaceAll(chain, "jump take-10.96.0.10", "notrack"))
	testmuster.Eventually(t, func() error {
		if got := traces(n); !sameLines(got, want) {
			return fmt.Errorf("the node has\n%s\nand had\n%s", got, want)
		}
		return nil
	})
}

func sameLines(a, b string) bool {
	return slices.Equal(slices.Sorted(strings.Lines(a)), slices.Sorted(strings.Lines(b)))
}

// A reply that leaves while the rules are missing makes an entry without NAT, which a client's queries then keep alive.
func TestARepairLeavesNoFlowStuckToTheAgent(t *testing.T) {
	n := newNode(t)
	agent := n.Agent(testnode.Service4, testnode.Service6)
	c := await(t, n.Pod, "udp", testnode.Service4, byAgent)
	agent.Signal(syscall.SIGSTOP)
	n.Host.Nft("delete table inet muster")
	n.Host.Do(func() {
		late := net.ListenConfig{Control: func(_, _ string, conn syscall.RawConn) error {
			return conn.Control(func(fd uintptr) {
				must(t, unix.SetsockoptInt(int(fd), unix.SOL_IP, unix.IP_TRANSPARENT, 1))
				must(t, unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, 1))
			})
		}}
		conn, err := late.ListenPacket(t.Context(), "udp", testnode.Service4+":53")
		must(t, err)
		defer conn.Close()
		_, err = conn.WriteTo(make([]byte, 12), c.LocalAddr())
		must(t, err)
	})
	if !n.Tracked("udp", testnode.Service4)[c.port()] {
		t.Fatal("the reply made no entry")
	}
	agent.Signal(syscall.SIGCONT)
	testmuster.Eventually(t, func() error {
		if n.Tracked("udp", testnode.Service4)[c.port()] {
			return errors.New("the entry stays")
		}
		return nil
	})
	kill(agent)
	must(t, c.gets(byReplica, testmuster.Timeout))
}

func TestCleanupLeavesNoTrace(t *testing.T) {
	n := newNode(t)
	awaitAll(t, n.Pod, services, byReplica) // by now the links have all their addresses
	before, muster := traces(n), testmuster.Binary(t)
	kill(n.Agent(testnode.Service4, testnode.Own6))
	kill(n.Agent(testnode.Own4, testnode.Service6))
	if out := n.Host.Run("", muster, "cleanup"); !strings.Contains(out, "Removed the nftables table inet muster") {
		t.Errorf("cleanup said: %s", out)
	}
	if after := traces(n); after != before {
		t.Errorf("the node has\n%s\nand had\n%s", after, before)
	}
	if out := n.Host.Run("", muster, "cleanup"); strings.Contains(out, "Removed") {
		t.Errorf("a second cleanup said: %s", out)
	}
	atOnce(t, n.Pod, services, byReplica)
}

func TestCleanupRefusesWhileALeaseRuns(t *testing.T) {
	n := newNode(t)
	kill(n.Agent(testnode.Service4, testnode.Service6))
	// A real agent's lease could run out on a busy machine.
	n.Host.Nft("flush set inet muster lease-10.96.0.10; add element inet muster lease-10.96.0.10 { 10.96.0.10 timeout 1h }")
	if out, err := n.Host.Try("", testmuster.Binary(t), "cleanup"); err == nil || !strings.Contains(out, "an agent still answers") {
		t.Errorf("cleanup gave %v: %s", err, out)
	}
	// Even so long a lease takes nothing without a socket.
	atOnce(t, n.Pod, services, byReplica)
	n.Host.Nft("list table inet muster")
}

// People save and restore the whole ruleset with nft, and one rule that it cannot read back would fail their firewall.
func TestTheRulesSurviveSavingAndRestoring(t *testing.T) {
	n := newNode(t)
	kill(n.Agent(testnode.Own4, testnode.Own6))
	kill(n.Agent(testnode.Service4, testnode.Service6))
	n.Host.Nft("flush ruleset\n" + n.Host.Nft("list ruleset"))
	agent := n.Agent(testnode.Own4, testnode.Service6)
	awaitAll(t, n.Pod, []string{testnode.Own4, testnode.Service6}, byAgent)
	await(t, n.Pod, "udp", testnode.Own6, refusal(t, n, agent))
}

func TestAnAgentThatCannotWorkSaysWhy(t *testing.T) {
	n := newNode(t)
	before, muster := traces(n), testmuster.Binary(t)
	confined := []string{"setpriv", "--bounding-set=-net_admin", muster}
	for want, command := range map[string][]string{
		"muster: writing the nftables":   slices.Concat(confined, []string{"--intercept", testnode.Own4}, n.Args()),
		"it needs CAP_NET_ADMIN, which ": append(confined, "cleanup"),
	} {
		if out, err := n.Host.Try("", command[0], command[1:]...); err == nil || !strings.Contains(out, want) {
			t.Errorf("got %v and %q, want %q", err, out, want)
		}
	}
	if !strings.Contains(before, "table inet proxy") || strings.Contains(traces(n), "muster") {
		t.Errorf("the node has\n%s", traces(n))
	}
}

// kube-proxy holds the kernel's lock on nftables for seconds in a large cluster, and reads again after each transaction of another's.
func TestARunningAgentMakesNoTransaction(t *testing.T) {
	n := newNode(t)
	generation := func() (id string) {
		n.Host.Do(func() {
			request := nl.NewNetlinkRequest(unix.NFNL_SUBSYS_NFTABLES<<8|unix.NFT_MSG_GETGEN, 0)
			request.AddData(&nl.Nfgenmsg{})
			replies, err := request.Execute(unix.NETLINK_NETFILTER, 0)
			must(t, err)
			id = fmt.Sprintf("%x", replies[0][:12]) // the header, and the number
		})
		return id
	}
	empty := generation()
	n.Agent(testnode.Service4, testnode.Service6)
	started := generation()
	time.Sleep(2 * time.Second) // longer than a lease
	awaitAll(t, n.Pod, services, byAgent)
	if later := generation(); started == empty || later != started {
		t.Errorf("the ruleset's generation was %s, then %s, then %s", empty, started, later)
	}
}

func TestOnlyFlowsWithoutNATAreForgotten(t *testing.T) {
	n := newNode(t)
	for _, server := range services {
		translated, addr := await(t, n.Pod, "udp", server, byReplica), netip.MustParseAddr(server)
		pod := translated.LocalAddr().(*net.UDPAddr).IP
		n.Host.Do(func() {
			family := netlink.InetFamily(nl.GetIPFamily(pod))
			for port := range uint16(1000) { // many reads of the table
				there := netlink.IPTuple{Protocol: unix.IPPROTO_UDP, SrcIP: pod, SrcPort: 2000 + port, DstIP: addr.AsSlice(), DstPort: 53}
				back := netlink.IPTuple{Protocol: unix.IPPROTO_UDP, SrcIP: there.DstIP, SrcPort: 53, DstIP: pod, DstPort: there.SrcPort}
				if port%2 == 0 { // either may have come first
					there, back = back, there
				}
				must(t, netlink.ConntrackCreate(netlink.ConntrackTable, family, &netlink.ConntrackFlow{FamilyType: uint8(family), Forward: there, Reverse: back, TimeOut: 600}))
			}
			must(t, node.ForgetDirectFlows(addr))
		})
		left := n.Tracked("udp", server)
		for port := range left {
			if port < 3000 {
				t.Fatalf("%s keeps %d entries, such as that of port %d", server, len(left), port)
			}
		}
		if !left[translated.port()] {
			t.Errorf("%s has lost its entry", translated)
		}
	}
}
