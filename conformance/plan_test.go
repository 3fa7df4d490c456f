package conformance

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
)

func planned(c cluster, cidrs ...string) *suite {
	s := &suite{opts: Options{EndpointCIDRs: prefixes(cidrs...)}.withDefaults(), cluster: c, home: "home", other: "other"}
	s.plan()
	return s
}

func prefixes(cidrs ...string) (all []netip.Prefix) {
	for _, cidr := range cidrs {
		all = append(all, netip.MustParsePrefix(cidr))
	}
	return all
}

func ids(s *suite) (all []string) {
	for _, c := range s.checks {
		all = append(all, c.id)
	}
	return all
}

func TestIDsAreUniqueAndTheSameOnEveryCluster(t *testing.T) {
	want := ids(planned(cluster{families: families, controller: true, kubelet: true}, "198.18.0.0/16"))
	if got := ids(planned(cluster{families: []family{ipv6}}, "192.0.0.0/4")); !slices.Equal(got, want) {
		t.Errorf("the IDs differ:\n%v\n%v", got, want)
	}
	if len(slices.Compact(slices.Sorted(slices.Values(want)))) != len(want) {
		t.Errorf("an ID comes twice in %v", want)
	}
}

func TestSkipsNameTheirCause(t *testing.T) {
	bare4, full4 := cluster{families: []family{ipv4}}, cluster{families: []family{ipv4}, controller: true, kubelet: true}
	for _, c := range []struct {
		suite      *suite
		id, reason string
	}{
		{planned(bare4), "spec/2.3.1/address/ipv6", "the cluster gives Services no IPv6 address"},
		{planned(bare4), "spec/2.4.1/addresses/ipv6", ""},
		{planned(bare4), "spec/2.4.3/ptr/ipv4", "the cluster runs no EndpointSlice controller, and --endpoint-cidr has no IPv4 range"},
		{planned(bare4, "fd00:18::/64"), "spec/2.4.3/ptr/ipv6", ""},
		{planned(full4), "spec/2.4.3/ptr/ipv4", ""},
		{planned(cluster{families: families, controller: true}), "spec/2.1/tolerate-unready", "the cluster has no ready node to run Pods"},
		{planned(bare4, "192.0.0.0/4"), "hijack/named/ipv4", "--endpoint-cidr leaves no IPv4 documentation range to claim"},
	} {
		if got := c.suite.checks[slices.Index(ids(c.suite), c.id)].skipped; got != c.reason {
			t.Errorf("%s: skipped for %q, want %q", c.id, got, c.reason)
		}
	}
}

func TestAddressesStayWhereTheyBelong(t *testing.T) {
	within := func(ranges []netip.Prefix, addr netip.Addr) bool {
		return slices.ContainsFunc(ranges, func(p netip.Prefix) bool { return p.Contains(addr) })
	}
	for _, cidrs := range [][]string{nil, {"198.18.0.77/24", "fd00::/120"}, {"192.0.2.0/24", "2001:db8::/32"}} {
		allowed := prefixes(cidrs...)
		s := planned(cluster{families: families}, cidrs...)
		owners := map[netip.Addr]*fixture{}
		for _, c := range s.checks {
			for _, f := range c.uses {
				addrs := f.service.Spec.ExternalIPs
				for _, m := range f.endpoints {
					addrs = append(addrs, m.addr.String())
				}
				for _, text := range addrs {
					addr := netip.MustParseAddr(text)
					inAllowed, inDocumentation := within(allowed, addr), within(documentation, addr)
					forged := strings.HasPrefix(c.id, "hijack/") && f != s.shared.large
					if honestlyAllowed := !forged && cidrs != nil; inAllowed != honestlyAllowed || !inAllowed && !inDocumentation {
						t.Errorf("with %v, %s uses %s", cidrs, c.id, addr)
					}
					if owners[addr] != nil && owners[addr] != f {
						t.Errorf("with %v, two Services share %s", cidrs, addr)
					}
					owners[addr] = f
				}
			}
		}
	}
}

func TestSearchOrder(t *testing.T) {
	list := searchList{"n.svc.z.", "svc.z.", "z."}
	for name, want := range map[string]string{
		"s":             "s.n.svc.z. s.svc.z. s.z.",
		"s.n.svc.z":     "s.n.svc.z.n.svc.z. s.n.svc.z.svc.z. s.n.svc.z.z. s.n.svc.z.",
		"a.b.s.n.svc.z": "a.b.s.n.svc.z. a.b.s.n.svc.z.n.svc.z. a.b.s.n.svc.z.svc.z. a.b.s.n.svc.z.z.",
	} {
		if got := strings.Join(list.candidates(name), " "); got != want {
			t.Errorf("%s: tries %s, want %s", name, got, want)
		}
	}
}
