package node

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/google/nftables"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Cleanup removes all that agents have put in this network namespace, and says what that was.
// It changes nothing while an agent answers, since that would only put it back.
func Cleanup() (removed []string, _ error) {
	c, err := connect()
	if err != nil {
		return nil, err
	}
	switch _, err := c.ListTableOfFamily(table.Name, table.Family); {
	case errors.Is(err, unix.ENOENT):
	case err != nil:
		return nil, explain("reading the nftables table inet muster", err)
	default:
		if err := awaitNoLease(c); err != nil {
			return nil, err
		}
		c.DelTable(table)
		if err := c.Flush(); err != nil {
			return nil, explain("deleting the nftables table inet muster", err)
		}
		removed = append(removed, "the nftables table inet muster")
	}

	for _, f := range []family{ipv4, ipv6} {
		if err := netlink.RuleDel(f.markRule()); err == nil {
			removed = append(removed, fmt.Sprintf("the IPv%d routing rule for table %d", map[family]int{ipv4: 4, ipv6: 6}[f], routeTable))
		} else if !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.EAFNOSUPPORT) {
			return removed, explain("deleting a routing rule", err)
		}
	}
	routes, err := netlink.RouteListFiltered(netlink.FAMILY_ALL, &netlink.Route{Protocol: routeProtocol, Type: unix.RTN_LOCAL},
		netlink.RT_FILTER_TABLE|netlink.RT_FILTER_PROTOCOL|netlink.RT_FILTER_TYPE)
	if err != nil {
		return removed, explain("listing routes", err)
	}
	for _, route := range routes {
		if route.Table != routeTable && route.Table != unix.RT_TABLE_LOCAL {
			continue
		}
		if err := netlink.RouteDel(&route); err != nil {
			return removed, explain("deleting the route to "+route.Dst.String(), err)
		}
		removed = append(removed, fmt.Sprintf("the route to %s in table %d", route.Dst.IP, route.Table))
	}
	return removed, nil
}

// awaitNoLease outwaits the lease of an agent that has just died.
func awaitNoLease(c *nftables.Conn) error {
	sets, err := c.GetSets(table)
	if err != nil {
		return explain("reading the leases", err)
	}
	deadline := time.Now().Add(2 * leaseTime)
	for _, set := range sets {
		if !strings.HasPrefix(set.Name, leaseKind) {
			continue
		}
		for {
			elements, err := c.GetSetElements(set)
			if err != nil {
				return explain("reading the leases", err)
			}
			if len(elements) == 0 {
				break
			}
			if time.Now().After(deadline) {
				return errors.New("an agent still answers on this node, and would put everything back: stop it first")
			}
			time.Sleep(leaseTime / 10)
		}
	}
	return nil
}
