package zone

import (
	"net/netip"
	"slices"
)

// The specs below pack to just what they were unpacked from, so a copy of the zone needs to know nothing of its layout.

func (e *entry) spec() ServiceSpec {
	x := e.exposure()
	spec := ServiceSpec{Imported: isImport(e.key()), Selects: e.controlled, TolerateUnready: e.tolerant, Shared: e.shared, ExternalHost: x.host, Ports: x.ports.list()}
	spec.Namespace, spec.Name = splitKey(e.key())
	for addr := range x.each() {
		spec.ExternalAddrs = append(spec.ExternalAddrs, unpackAddr(addr))
	}
	switch e.kind {
	case clusterIP:
		spec.ClusterIPs, spec.Ports = e.addrs().list(), e.service().ports().list()
	case headless:
		spec.Headless = true
	case alias:
		spec.ExternalName = e.service().target().String()
	case addressAlias:
		spec.ExternalName = unpackAddr(string(e.addrs())).String()
	}
	return spec
}

// spec appends the endpoints of a Service's slice to room, which it returns for the next call.
func (r sliceRecord) spec(service string, room []EndpointSpec) (SliceSpec, []EndpointSpec) {
	spec := SliceSpec{Name: r.name(), Imported: isImport(service), Hosts: slices.Collect(r.hosts().all())}
	spec.Namespace, spec.Service = splitKey(service)
	room = room[:0]
	for _, p := range r.parts() {
		first := len(room)
		room = p.appendEndpoints(room)
		if spec.Managed = p.is(managedPart); spec.Imported {
			spec.Cluster = p.clusterName()
		}
		spec.Groups = append(spec.Groups, Group{Ports: p.ports().list(), Endpoints: room[first:], Unready: p.is(unreadyPart), Distrusted: p.is(distrustedPart)})
	}
	return spec, room
}

func (p part) appendEndpoints(all []EndpointSpec) []EndpointSpec {
	for place := range p.endpoints() {
		all = append(all, endpoint{p, place}.spec())
	}
	return all
}

func (m endpoint) spec() EndpointSpec {
	return EndpointSpec{Addr: unpackAddr(m.addr()), Hostname: m.hostname(), Zone: m.topology()}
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
