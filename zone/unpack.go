package zone

import (
	"net/netip"
	"slices"
	"strings"
)

// The specs below pack to just what they were unpacked from, so a copy of the zone needs to know nothing of its layout.

func (e *entry) spec() ServiceSpec {
	x := e.exposure()
	spec := ServiceSpec{Imported: isImport(e.key), Selects: e.controlled, TolerateUnready: e.tolerant, Shared: e.shared, ExternalHost: x.host, Ports: x.ports.list()}
	spec.Namespace, spec.Name = splitKey(e.key)
	for addr := range x.each() {
		spec.ExternalAddrs = append(spec.ExternalAddrs, unpackAddr(addr))
	}
	switch e.kind {
	case clusterIP:
		spec.ClusterIPs, spec.Ports = e.addrs.list(), e.ports.list()
	case headless:
		spec.Headless = true
	case alias:
		spec.ExternalName = e.target.String()
	case addressAlias:
		spec.ExternalName = unpackAddr(string(e.addrs)).String()
	}
	return spec
}

// Name returns the slice's name.
func (s *Slice) Name() string {
	_, name, _ := strings.Cut(s.id, "/")
	return name
}

// spec appends the endpoints to room, which it returns for the next call.
func (s *Slice) spec(room []EndpointSpec) (SliceSpec, []EndpointSpec) {
	spec := SliceSpec{Name: s.Name(), Imported: isImport(s.service), Hosts: slices.Collect(s.hosts.all())}
	spec.Namespace, spec.Service = splitKey(s.service)
	if spec.Imported && len(s.parts) > 0 {
		spec.Cluster = s.parts[0].clusterName()
	}
	room = room[:0]
	for i := range s.parts {
		p, first := &s.parts[i], len(room)
		room = p.appendEndpoints(room)
		spec.Managed, spec.Groups = p.managed, append(spec.Groups, Group{Ports: p.ports.list(), Endpoints: room[first:], Unready: p.unready, Distrusted: p.distrusted})
	}
	return spec, room
}

func (p *part) appendEndpoints(all []EndpointSpec) []EndpointSpec {
	for place := range int(p.endpoints) {
		m := endpoint{p, place}
		all = append(all, EndpointSpec{Addr: unpackAddr(m.addr()), Hostname: m.hostname(), Zone: m.topology()})
	}
	return all
}

func (p Pod) spec() PodSpec {
	return PodSpec{Namespace: p.namespace(), Name: p.name(), Addrs: p.addrs().list(), HostNetwork: p.hostNetwork(), Terminating: p.terminating(), Labels: p.labels()}
}

// list returns the ports in the order that they were packed in.
func (ps ports) list() (all []Port) {
	for own, number := range ps.all() {
		p := Port{Number: number}
		if own != "" {
			p.Name, p.Protocol = own[2:1+own[0]], own[3+own[0]:]
		}
		all = append(all, p)
	}
	return all
}

func (p addrPair) list() (all []netip.Addr) {
	for _, size := range [...]int{4, 16} {
		if addr := p.ofSize(size); addr != "" {
			all = append(all, unpackAddr(addr))
		}
	}
	return all
}
