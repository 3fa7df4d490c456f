package testnode

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"

	"musterdns.io/muster/internal/test/testmuster"
)

// Own returns the process's own namespace, for a test that lays out a network of its own with [Namespace.Attach].
func Own(t *testing.T) *Namespace {
	ns := newNamespace(t, false)
	ns.Run("", "ip", "link", "set", "lo", "up")
	return ns
}

// Attach makes a namespace that has the given addresses, and whose default routes lead over a
// link to this one. This end of the link has the address before each of them.
func (ns *Namespace) Attach(link string, addrs ...netip.Prefix) *Namespace {
	peer := newNamespace(ns.t, true)
	ns.join(link, peer, addrs...)
	return peer
}

// join is [Namespace.Attach] for a peer that exists.
func (ns *Namespace) join(link string, peer *Namespace, addrs ...netip.Prefix) {
	ns.Do(func() {
		veth := netlink.NewVeth(netlink.NewLinkAttrs())
		veth.Name, veth.PeerName, veth.PeerNamespace = link, "eth0", netlink.NsFd(peer.handle)
		must(ns.t, netlink.LinkAdd(veth))
	})
	if !ns.fresh {
		// The kernel removes the link with the peer only in its own time, and the next test may want the name.
		ns.t.Cleanup(func() { ns.Run("", "ip", "link", "delete", link) })
	}
	near, far := "link set lo up\nlink set "+link+" up\n", "link set lo up\nlink set eth0 up\n"
	for _, addr := range addrs {
		gateway, flags := addr.Addr().Prev(), ""
		if gateway.Is6() {
			flags = "nodad"
		}
		near += fmt.Sprintf("address add %s/%d dev %s %s\n", gateway, addr.Bits(), link, flags)
		far += fmt.Sprintf("address add %s dev eth0 %s\nroute add default via %s\n", addr, flags, gateway)
	}
	ns.Run(near, "ip", "-batch", "-")
	peer.Run(far, "ip", "-batch", "-")
	// The kernel readies a link for IPv6 in its own time. Until then it forwards nothing over it, and its routes, which tests compare, change.
	for end, name := range map[*Namespace]string{ns: link, peer: "eth0"} {
		testmuster.Eventually(ns.t, func() error {
			if routes := end.Run("", "ip", "-6", "route", "show", "table", "local", "dev", name); !strings.Contains(routes, "local fe80:") {
				return fmt.Errorf("the link %s is not ready:\n%s", link, routes)
			}
			return nil
		})
	}
}
