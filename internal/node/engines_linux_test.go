package node_test

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"musterdns.io/muster/internal/test/testnode"
)

// pod has a link of its own to the node.
type pod struct {
	*testnode.Namespace
	link   string
	v4, v6 netip.Prefix
}

// newPod takes a number that no other pod of the node has.
func newPod(n *testnode.Node, number int) pod {
	p := pod{
		link: fmt.Sprint("cali", number),
		v4:   netip.MustParsePrefix(fmt.Sprintf("10.2.%d.2/24", number)),
		v6:   netip.MustParsePrefix(fmt.Sprintf("fd00:2:%d::2/64", number)),
	}
	p.Namespace = n.Host.Attach(p.link, p.v4, p.v6)
	return p
}

// policy is a pod's NetworkPolicy.
type policy string

const (
	noPolicy    policy = "no policy"
	denyIngress policy = "deny all ingress"
	denyEgress  policy = "deny all egress"
	dnsEgress   policy = "egress only to the replicas"
)

// ruleFamily is what differs between the rules of IPv4 and of IPv6.
type ruleFamily struct {
	program, name, icmp, service, replica string
	addr                                  func(pod) netip.Addr
}

var ruleFamilies = []ruleFamily{
	{"iptables", "ipv4", "icmp", "10.96.0.0/12", testnode.Replica4, func(p pod) netip.Addr { return p.v4.Addr() }},
	{"ip6tables", "ipv6", "ipv6-icmp", "fd00:96::/108", testnode.Replica6, func(p pod) netip.Addr { return p.v6.Addr() }},
}

// engine gives a filter table, as iptables-restore reads it.
type engine func(f ruleFamily, pods map[policy]pod) string

// kubeRouterRules sends a pod's packets through one chain of its own, from all three hooks. Input
// lets the range of Services by, and a reply passes only if it is established or from a local address.
func kubeRouterRules(f ruleFamily, pods map[policy]pod) string {
	var rules strings.Builder
	for _, hook := range []string{"INPUT", "FORWARD", "OUTPUT"} {
		fmt.Fprintf(&rules, ":KUBE-ROUTER-%[1]s -\n-A %[1]s -j KUBE-ROUTER-%[1]s\n", hook)
	}
	fmt.Fprintf(&rules, "-A KUBE-ROUTER-INPUT -d %s -j RETURN\n", f.service)
	for policy, p := range pods {
		chain, addr := "KUBE-POD-FW-"+p.link, f.addr(p)
		add := func(format string, args ...any) { fmt.Fprintf(&rules, "-A "+chain+" "+format+"\n", args...) }
		fmt.Fprintf(&rules, ":%s -\n", chain)
		add("-m conntrack --ctstate INVALID -j DROP")
		add("-m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT")
		add("-p %s -j ACCEPT", f.icmp)
		add("-d %s -m addrtype --src-type LOCAL -j ACCEPT", addr)
		if policy != denyIngress {
			add("-d %s -j RETURN", addr)
		}
		if policy == dnsEgress {
			add("-s %s -d %s -j RETURN", addr, f.replica)
		} else if policy != denyEgress {
			add("-s %s -j RETURN", addr)
		}
		add("-j REJECT")
		for _, match := range []string{"INPUT -s", "FORWARD -s", "FORWARD -d", "OUTPUT -s", "OUTPUT -d"} {
			fmt.Fprintf(&rules, "-A KUBE-ROUTER-%s %s -j %s\n", match, addr, chain)
		}
	}
	return rules.String()
}

// calicoRules dispatches by link. A pod's egress policy holds on input too, and what the node itself sends to a pod is not checked.
func calicoRules(f ruleFamily, pods map[policy]pod) string {
	var rules strings.Builder
	fmt.Fprintf(&rules, `:cali-INPUT -
:cali-FORWARD -
:cali-wl-to-host -
:cali-from-wl-dispatch -
:cali-to-wl-dispatch -
-A INPUT -j cali-INPUT
-A FORWARD -j cali-FORWARD
-A cali-INPUT -i cali+ -j cali-wl-to-host
-A cali-wl-to-host -p %s -j ACCEPT
-A cali-wl-to-host -j cali-from-wl-dispatch
-A cali-FORWARD -i cali+ -j cali-from-wl-dispatch
-A cali-FORWARD -o cali+ -j cali-to-wl-dispatch
`, f.icmp)
	for policy, p := range pods {
		from, to := "cali-fw-"+p.link, "cali-tw-"+p.link
		for _, chain := range []string{from, to} {
			fmt.Fprintf(&rules, ":%[1]s -\n-A %[1]s -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT\n-A %[1]s -m conntrack --ctstate INVALID -j DROP\n", chain)
		}
		switch policy {
		case denyIngress:
			fmt.Fprintf(&rules, "-A %s -j DROP\n", to)
		case denyEgress:
			fmt.Fprintf(&rules, "-A %s -j DROP\n", from)
		case dnsEgress:
			fmt.Fprintf(&rules, "-A %s ! -d %s -j DROP\n", from, f.replica)
		case noPolicy:
		}
		fmt.Fprintf(&rules, "-A cali-from-wl-dispatch -i %[1]s -j %s\n-A cali-to-wl-dispatch -o %[1]s -j %[3]s\n", p.link, from, to)
	}
	return rules.String()
}

// backend puts a filter table of one family on the node.
type backend func(t *testing.T, n *testnode.Node, f ruleFamily, rules string)

// iptables is the backend of the mode "nft" or "legacy".
func iptables(mode string) backend {
	return func(t *testing.T, n *testnode.Node, f ruleFamily, rules string) {
		t.Helper()
		n.Host.Run("*filter\n"+rules+"COMMIT\n", "env", "XTABLES_LOCKFILE="+filepath.Join(t.TempDir(), "lock"), f.program+"-"+mode+"-restore")
	}
}

// nftablesTable is the backend of an engine with a table of its own, in whose name FAMILY stands for ipv4 or ipv6.
func nftablesTable(name string) backend {
	return func(t *testing.T, n *testnode.Node, f ruleFamily, rules string) {
		t.Helper()
		script := n.Host.Run("*filter\n:INPUT ACCEPT\n:FORWARD ACCEPT\n:OUTPUT ACCEPT\n"+rules+"COMMIT\n", f.program+"-restore-translate", "--file", "/dev/stdin")
		n.Host.Nft(regexp.MustCompile(`(?m)^(add \w+ ip6?) filter`).ReplaceAllString(script, "$1 "+strings.ReplaceAll(name, "FAMILY", f.name)))
	}
}

func enforce(t *testing.T, n *testnode.Node, rules engine, write backend, pods map[policy]pod) {
	t.Helper()
	for _, f := range ruleFamilies {
		write(t, n, f, rules(f, pods))
	}
}

// routeToVLAN does what Amazon's plugin does for a pod with a security group, in standard mode. Its VLAN leads nowhere, like a group that allows nothing.
func routeToVLAN(n *testnode.Node, p pod) {
	n.Host.Run("link add vlan.eth.1 up type veth peer name trunk\nlink set trunk up", "ip", "-batch", "-")
	for family, prefix := range map[string]netip.Prefix{"-4": p.v4, "-6": p.v6} {
		n.Host.Run(fmt.Sprintf("route add default dev vlan.eth.1 table 101\nrule add priority 512 to %[1]s lookup main\nrule add priority 1536 from %[1]s lookup 101\n",
			prefix.Addr()), "ip", family, "-batch", "-")
	}
}

// routeApart does what Amazon's plugin does for pods with security groups, in strict mode. The replica's link stands for their VLANs.
func routeApart(n *testnode.Node, pods ...pod) {
	const moveLocal = "rule add priority 20 lookup local\nrule delete priority 0\n"
	const apart = `route delete %[2]s dev %[1]s
route add %[2]s dev %[1]s table %[4]d
route add default via %[3]s dev replica table %[4]d
rule add priority 10 iif %[1]s lookup %[4]d
rule add priority 10 iif replica to %[2]s lookup %[4]d
`
	// The rules at priority 1, and the loose rp_filter, let a pod find its gateway.
	v4, v6 := moveLocal, moveLocal+"rule add priority 1 ipproto 58 lookup local\n"
	for i, p := range pods {
		n.Host.Run("", "sh", "-c", "echo 2 >/proc/sys/net/ipv4/conf/"+p.link+"/rp_filter")
		v4 += fmt.Sprintf("rule add priority 1 to %s lookup local\n", p.v4.Addr().Prev())
		v4 += fmt.Sprintf(apart, p.link, p.v4.Masked(), testnode.Replica4, 101+i)
		v6 += fmt.Sprintf(apart, p.link, p.v6.Masked(), testnode.Replica6, 101+i)
	}
	n.Host.Run(v4, "ip", "-4", "-batch", "-")
	n.Host.Run(v6, "ip", "-6", "-batch", "-")
}
