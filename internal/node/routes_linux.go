package node

import (
	"errors"
	"net"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	// routeTable is where marked packets are looked up, and routeProtocol is on every route of ours.
	routeTable    = 9253
	routeProtocol = 153
	// rulePriority comes before the rules of network plugins that route by a pod's address.
	rulePriority = 53
)

func (f family) markRule() *netlink.Rule {
	r := netlink.NewRule()
	r.Family, r.Priority, r.Table, r.Mark, r.Mask = int(f.number), rulePriority, routeTable, markTaken, new(uint32(markMask))
	r.Protocol = unix.RTPROT_KERNEL // systemd-networkd deletes all other rules that it did not make
	return r
}

// route delivers the address to the node: for marked packets, or for all if it is the node's own.
func (t target) route(table int) *netlink.Route {
	return &netlink.Route{
		Dst:  &net.IPNet{IP: t.addr.AsSlice(), Mask: net.CIDRMask(t.addr.BitLen(), t.addr.BitLen())},
		Type: unix.RTN_LOCAL, Scope: netlink.SCOPE_HOST, LinkIndex: loopbackIndex, Table: table, Protocol: routeProtocol,
	}
}

// writeRoutes adds what is missing, and reports whether anything was.
func (t target) writeRoutes() (added bool, _ error) {
	var results []error
	if t.own {
		results = []error{netlink.RouteAdd(t.route(unix.RT_TABLE_LOCAL))}
	} else {
		results = []error{netlink.RouteAdd(t.route(routeTable)), netlink.RuleAdd(familyOf(t.addr).markRule())}
		if err := netlink.RouteDel(t.route(unix.RT_TABLE_LOCAL)); !errors.Is(err, unix.ESRCH) {
			results = append(results, err) // an earlier agent took the address for the node's own
		}
	}
	for _, err := range results {
		if err != nil && !errors.Is(err, unix.EEXIST) {
			return added, explain("routing "+t.addr.String(), err)
		}
		added = added || err == nil
	}
	return added, nil
}
