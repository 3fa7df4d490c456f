package testnode

import (
	"context"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"
	"github.com/vishvananda/netlink"

	"musterdns.io/muster/internal/test/testload"
	"musterdns.io/muster/internal/test/testmuster"
)

// The DNS Service's addresses, and those for the link-local variant.
const (
	Service4 = "10.96.0.10"
	Service6 = "fd00:96::10"
	Own4     = "169.254.20.10"
	Own6     = "fd00:53::10"
)

// The replica's own addresses, which the node's rules translate the Service's to.
const (
	Replica4 = "10.1.1.2"
	Replica6 = "fd00:1:1::2"
)

// Name has one address at an agent and another at the replica, which shows who answered.
const (
	Name               = "web.shop.svc.cluster.local."
	ByAgent            = "10.96.1.1"
	ByReplica          = "10.96.1.2"
	manifest, corefile = "{apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}, spec: {clusterIP: " + ByAgent + "}}",
		".:53 {\n kubernetes cluster.local\n forward outside.test " + Service4 + "\n timeouts {\n read 5m\n idle 5m\n }\n ready :9253\n prometheus :9253\n}\n"
)

// proxyRules does what kube-proxy would for the Service. The chain firewall is
// KUBE-FIREWALL, which both the kubelet and kube-proxy's iptables mode make.
const proxyRules = `table inet proxy {
	chain services {
		ip daddr ` + Service4 + ` meta l4proto {tcp, udp} th dport 53 dnat ip to ` + Replica4 + `
		ip6 daddr ` + Service6 + ` meta l4proto {tcp, udp} th dport 53 dnat ip6 to ` + Replica6 + `
	}
	chain prerouting { type nat hook prerouting priority -100; jump services; }
	chain output { type nat hook output priority -100; jump services; }
	chain firewall { ct status dnat return; ct state related,established return; ip daddr 127.0.0.0/8 ip saddr != 127.0.0.0/8 drop; }
	chain filter-input { type filter hook input priority 0; jump firewall; }
	chain filter-output { type filter hook output priority 0; jump firewall; }
	chain filter-forward { type filter hook forward priority 0; ct state invalid drop; }
}`

// Node is the three namespaces.
type Node struct {
	Host, Pod *Namespace
	// ReplicaFails makes the replica reply SERVFAIL.
	ReplicaFails atomic.Bool

	t       *testing.T
	replica *Namespace
	dir     string
}

// New returns a node without an agent.
func New(t *testing.T) *Node {
	n := build(t, newNamespace(t, true), newNamespace(t, true))
	n.serveReplica()
	return n
}

// ForLoad is [New] for a process's only test. The process is the pod, since entering a namespace
// for each query would take a thread, and the replica is a real server.
func ForLoad(t *testing.T) *Node {
	n := build(t, newNamespace(t, true), newNamespace(t, false))
	file := filepath.Join(n.dir, "replica.yaml")
	must(t, os.WriteFile(file, []byte(strings.Replace(manifest, ByAgent, ByReplica, 1)), 0o644))
	n.replica.Do(func() { testmuster.Run(t, "--manifests", file) })
	return n
}

// Here is [New] with the process's own namespace as the host, for one test at a time.
func Here(t *testing.T) *Node {
	n := build(t, newNamespace(t, false), newNamespace(t, true))
	n.serveReplica()
	t.Cleanup(func() { n.Host.Nft("flush ruleset") })
	return n
}

func build(t *testing.T, host, pod *Namespace) *Node {
	n := &Node{t: t, Host: host, Pod: pod, replica: newNamespace(t, true), dir: t.TempDir()}
	host.join("pod", pod, netip.MustParsePrefix("10.1.0.2/24"), netip.MustParsePrefix("fd00:1:0::2/64"))
	host.join("replica", n.replica, netip.MustParsePrefix(Replica4+"/24"), netip.MustParsePrefix(Replica6+"/64"))
	host.Run("route add default via "+Replica4+"\nroute add default via "+Replica6, "ip", "-batch", "-")
	host.Nft(proxyRules)
	must(t, os.WriteFile(filepath.Join(n.dir, "cluster.yaml"), []byte(manifest), 0o644))
	must(t, os.WriteFile(filepath.Join(n.dir, "Corefile"), []byte(corefile), 0o644))
	return n
}

// serveReplica gives ByReplica for every A query, and the client's address for any other.
func (n *Node) serveReplica() {
	handler := dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		reply, question := new(dns.Msg).SetReply(query), query.Question[0]
		header := dns.RR_Header{Name: question.Name, Rrtype: question.Qtype, Class: dns.ClassINET}
		switch client, _, _ := net.SplitHostPort(w.RemoteAddr().String()); {
		case n.ReplicaFails.Load():
			reply.Rcode = dns.RcodeServerFailure
		case question.Qtype == dns.TypeA:
			reply.Answer = []dns.RR{&dns.A{Hdr: header, A: net.ParseIP(ByReplica)}}
		case question.Qtype == dns.TypeTXT:
			reply.Answer = []dns.RR{&dns.TXT{Hdr: header, Txt: []string{client}}}
		}
		_ = w.WriteMsg(reply) // the client sees the loss
	})
	n.replica.Do(func() {
		for _, ip := range []string{Replica4, Replica6} {
			udp, err := net.ListenPacket("udp", net.JoinHostPort(ip, "53"))
			must(n.t, err)
			must(n.t, udp.(*net.UDPConn).SetReadBuffer(4<<20))
			tcp, err := net.Listen("tcp", net.JoinHostPort(ip, "53"))
			must(n.t, err)
			for _, server := range []*dns.Server{{PacketConn: udp}, {Listener: tcp}} {
				server.Handler, server.MaxTCPQueries, server.ReadTimeout = handler, -1, time.Hour
				server.IdleTimeout = func() time.Duration { return time.Hour }
				go server.ActivateAndServe() //nolint:errcheck // it ends with its socket
			}
			n.t.Cleanup(func() { udp.Close(); tcp.Close() })
		}
	})
}

// Args are the flags of a server that gives ByAgent, and has its HTTP port on 9253.
func (n *Node) Args() []string {
	return []string{"--conf", filepath.Join(n.dir, "Corefile"), "--manifests", filepath.Join(n.dir, "cluster.yaml")}
}

// Launch runs muster on the host with just these arguments.
func (n *Node) Launch(args ...string) (p *testmuster.Process) {
	n.t.Helper()
	testmuster.Binary(n.t)
	n.Host.Do(func() { p = testmuster.Run(n.t, args...) })
	return p
}

// Agent starts an agent for two addresses, and waits until it has taken both.
func (n *Node) Agent(v4, v6 string) *testmuster.Process {
	n.t.Helper()
	p := n.Launch(append(n.Args(), "--intercept", v4+","+v6, "--dns-service", Service4+","+Service6)...)
	p.AwaitLog("intercepting address=" + v4)
	p.AwaitLog("intercepting address=" + v6)
	return p
}

// StartLoad has the pod ask a server over UDP and TCP, and returns after the first second.
func (n *Node) StartLoad(server string, rate int, timeout time.Duration) (finish func() testload.Report) {
	load := testload.Load{
		Dial: func(network string) (net.Conn, error) { return n.Pod.Dial(network, net.JoinHostPort(server, "53")) },
		Name: Name, Right: []string{ByAgent, ByReplica}, Rate: rate, TCP: true, Timeout: timeout,
	}
	ctx, stop := context.WithCancel(n.t.Context())
	started, done := make(chan struct{}), make(chan struct{})
	var report testload.Report
	var err error
	go func() {
		defer close(done)
		report, err = load.Run(ctx, func() { close(started) })
	}()
	n.t.Cleanup(func() { <-done })
	select {
	case <-started:
	case <-done:
	}
	return func() testload.Report {
		n.t.Helper()
		stop()
		<-done
		must(n.t, err)
		return report
	}
}

// Tracked returns the clients' ports in the host's conntrack entries for port 53 of an address, over "udp" or "tcp".
func (n *Node) Tracked(network, server string) map[int]bool {
	n.t.Helper()
	ip, ports := net.ParseIP(server), map[int]bool{}
	protocol := map[string]uint8{"udp": syscall.IPPROTO_UDP, "tcp": syscall.IPPROTO_TCP}[network]
	n.Host.Do(func() {
		flows, err := netlink.ConntrackTableList(netlink.ConntrackTable, netlink.FAMILY_ALL)
		must(n.t, err)
		for _, flow := range flows {
			switch f := flow.Forward; {
			case f.Protocol != protocol:
			case f.DstIP.Equal(ip) && f.DstPort == 53:
				ports[int(f.SrcPort)] = true
			case f.SrcIP.Equal(ip) && f.SrcPort == 53:
				ports[int(f.DstPort)] = true
			}
		}
	})
	return ports
}
