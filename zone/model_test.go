package zone

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"musterdns.io/muster/ptr"
)

// model is a naive resolver, written from the specification and the manual: it
// spells out every record of the cluster, and then looks the name up.
type model struct {
	services   map[string]ServiceSpec // by namespace/name, as are the others
	slices     map[string]SliceSpec
	pods       map[string]PodSpec
	namespaces map[string]bool
	ranges     map[string]ServiceRange
}

func newModel() *model {
	return &model{map[string]ServiceSpec{}, map[string]SliceSpec{}, map[string]PodSpec{}, map[string]bool{}, map[string]ServiceRange{}}
}

// records maps each name that exists to its records, as type and data.
type records map[string]map[string]bool

// add makes a name exist, with the names above it.
func (rs records) add(name string, data ...string) {
	for above := name; strings.HasSuffix(above, "cluster.local.") || above == name; _, above, _ = strings.Cut(above, ".") {
		if rs[above] == nil {
			rs[above] = map[string]bool{}
		}
	}
	for _, d := range data {
		rs[name][d] = true
	}
}

func addressRecord(addr netip.Addr) string {
	if addr.Is4() {
		return "A " + addr.String()
	}
	return "AAAA " + addr.String()
}

func dashed(addr netip.Addr) string {
	label := strings.NewReplacer(".", "-", ":", "-").Replace(addr.String())
	if strings.HasSuffix(label, "-") {
		label += "0"
	}
	return label
}

// addPorts adds the SRV records of one address, under its target.
func (rs records) addPorts(service, target string, addr netip.Addr, ports []Port) {
	for _, p := range ports {
		srv := fmt.Sprintf("SRV %d %s", p.Number, target)
		rs.add(service, srv)
		protocol := strings.ToLower(p.Protocol) + "." + service
		rs.add("_._"+protocol, srv, addressRecord(addr))
		rs.add("_"+p.Name+"._"+protocol, srv, addressRecord(addr))
		if p.Name != "" {
			rs[p.Name+"."+protocol] = rs["_"+p.Name+"._"+protocol]
		}
	}
}

type modelClaim struct {
	namespace, service, target string
	controlled                 bool
}

func (m *model) records(a *Authority) records {
	rs := records{}
	rs.add("cluster.local.", "SOA ns.dns.cluster.local.", "NS ns.dns.cluster.local.")
	for _, name := range []string{"ns.dns", "svc", "pod"} {
		rs.add(name + ".cluster.local.")
	}
	delete(rs, "dns.cluster.local.")
	namespaces := maps.Clone(m.namespaces)
	vips, claims := map[netip.Addr][]modelClaim{}, map[netip.Addr][]modelClaim{}
	for _, s := range m.services {
		if slices.Contains(a.Never, s.Namespace) {
			continue
		}
		namespaces[s.Namespace] = true
		name := s.Name + "." + s.Namespace + ".svc.cluster.local."
		ready := m.addEndpoints(rs, claims, s, name)
		switch {
		case s.ExternalName != "":
			rs.add(name, "CNAME "+s.ExternalName+".")
		case !s.Headless:
			for _, addr := range s.ClusterIPs {
				vips[addr] = append(vips[addr], modelClaim{namespace: s.Namespace, service: s.Name, target: name})
				if ready || !a.HideEmpty {
					rs.add(name, addressRecord(addr))
					rs.addPorts(name, name, addr, s.Ports)
				}
			}
		}
	}
	for namespace := range namespaces {
		if !slices.Contains(a.Never, namespace) {
			rs.add(namespace + ".svc.cluster.local.")
			rs.add(namespace + ".pod.cluster.local.")
		}
	}
	for _, addr := range addrPool {
		m.addReverse(rs, a, addr, vips[addr], claims[addr])
		for _, namespace := range namespacePool {
			exists := namespaces[namespace]
			if a.Pods == PodsVerified {
				exists = slices.ContainsFunc(m.podsAt(addr), func(p PodSpec) bool { return p.Namespace == namespace })
			}
			if exists && !slices.Contains(a.Never, namespace) {
				name := dashed(addr) + "." + namespace + ".pod.cluster.local."
				rs[name] = map[string]bool{addressRecord(addr): true, "SRV 0 " + name: true}
			}
		}
	}
	return rs
}

func (m *model) addEndpoints(rs records, claims map[netip.Addr][]modelClaim, s ServiceSpec, name string) (ready bool) {
	for _, slice := range m.slices {
		for _, group := range slice.Groups {
			if slice.Namespace != s.Namespace || slice.Service != s.Name || group.Unready && !s.TolerateUnready {
				continue
			}
			for _, endpoint := range group.Endpoints {
				ready = true
				target := endpoint.Hostname + "." + name
				if endpoint.Hostname == "" {
					target = dashed(endpoint.Addr) + target
				}
				controlled := slice.Managed && s.Selects && s.ExternalName == ""
				claims[endpoint.Addr] = append(claims[endpoint.Addr], modelClaim{s.Namespace, s.Name, target, controlled})
				if s.ExternalName != "" {
					continue
				}
				rs.add(target, addressRecord(endpoint.Addr))
				for _, p := range group.Ports {
					rs.add(target, fmt.Sprintf("SRV %d %s", p.Number, target))
				}
				if s.Headless {
					rs.add(name, addressRecord(endpoint.Addr))
					rs.addPorts(name, target, endpoint.Addr, group.Ports)
				}
			}
		}
	}
	return ready
}

func (m *model) podsAt(addr netip.Addr) (pods []PodSpec) {
	for _, p := range m.pods {
		takesOver := func(other PodSpec) bool {
			return slices.Contains(other.Addrs, addr) && p.Terminating && !other.Terminating && (!p.HostNetwork || !other.HostNetwork)
		}
		if slices.Contains(p.Addrs, addr) && !slices.ContainsFunc(slices.Collect(maps.Values(m.pods)), takesOver) {
			pods = append(pods, p)
		}
	}
	return pods
}

func (m *model) inServiceRange(addr netip.Addr) bool {
	for _, r := range m.ranges {
		if slices.ContainsFunc(r.Prefixes, func(p netip.Prefix) bool { return p.Contains(addr) }) {
			return true
		}
	}
	return false
}

func (m *model) addReverse(rs records, a *Authority, addr netip.Addr, vips, claims []modelClaim) {
	addrOwners := slices.DeleteFunc(m.podsAt(addr), func(p PodSpec) bool { return p.HostNetwork })
	allowed := a.Guard.Allow.Contains(addr)
	var counted []modelClaim
	for _, c := range claims {
		counts := true
		switch a.Guard.Mode {
		case ptr.Standard:
			counts = c.controlled || allowed && !slices.ContainsFunc(claims, func(c modelClaim) bool { return c.controlled })
		case ptr.Verified:
			counts = slices.ContainsFunc(addrOwners, func(p PodSpec) bool { return p.Namespace == c.namespace }) || allowed && len(addrOwners) == 0
		}
		if counts && (a.Guard.Mode == ptr.Off || !m.inServiceRange(addr)) {
			counted = append(counted, c)
		}
	}
	if len(vips) > 0 {
		counted = vips
	}
	name, _ := dns.ReverseAddr(addr.String())
	for _, c := range counted {
		rs.add(name, "PTR "+c.target)
	}
}

// answer returns RCODE | ANSWER | ..., and the glue.
func (rs records) answer(name string, qtype uint16) (summary string, glue []string) {
	data, exists := rs[name]
	if !exists {
		return "NXDOMAIN", nil
	}
	lines, targets := []string{"NOERROR"}, map[string]bool{}
	for _, d := range slices.Sorted(maps.Keys(data)) {
		fields := strings.Fields(d)
		if fields[0] == dns.TypeToString[qtype] || fields[0] == "CNAME" && addrSize(qtype) != 0 {
			if lines = append(lines, d); fields[0] == "SRV" {
				targets[fields[2]] = true
			}
		}
	}
	for target := range targets {
		for d := range rs[target] {
			if d[0] == 'A' {
				glue = append(glue, target+" "+d)
			}
		}
	}
	slices.Sort(glue)
	return strings.Join(lines, " | "), glue
}
