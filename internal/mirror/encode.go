package mirror

import (
	"io"
	"net/netip"

	"musterdns.io/muster/zone"
)

// encoder is the zone.Sink that makes records.
type encoder struct {
	out []byte
	// spill, if there is one, takes the records as they pile up, and keeps its own errors.
	spill io.Writer
	body  body
}

func (e *encoder) put(k kind, b body) {
	e.out, e.body = b.record(e.out, k), b[:0]
	if e.spill != nil && len(e.out) > 32<<10 {
		e.flush()
	}
}

func (e *encoder) flush() {
	_, _ = e.spill.Write(e.out)
	e.out = e.out[:0]
}

// whole encodes all that a reader needs.
func (e *encoder) whole(s Settings, p *zone.Snapshot) {
	e.put(s.kind(), s.encode())
	e.put(kindBegin, e.body)
	p.Emit(e)
	e.put(kindEnd, e.body)
}

func (e *encoder) SetNamespace(ns zone.Namespace) {
	e.put(kindNamespace, e.body.namespace(ns))
}

func (e *encoder) DeleteNamespace(name string) { e.put(kindDeleteNamespace, e.body.text(name)) }

func (e *encoder) StageSlice(s zone.SliceSpec) {
	b := appendList(e.body.text(s.Namespace).text(s.Name).text(s.Service).flags(s.Managed, len(s.Hosts) > 0), s.Groups, body.group)
	if len(s.Hosts) > 0 {
		b = appendList(b, s.Hosts, body.host)
	}
	if s.Imported {
		e.put(kindImportedSlice, b.text(s.Cluster))
	} else {
		e.put(kindSlice, b)
	}
}

func (b body) host(h zone.Host) body { return b.text(h.Hostname).name(h.Target) }

func (b body) group(g zone.Group) body {
	var named, zoned bool
	for _, m := range g.Endpoints {
		named, zoned = named || m.Hostname != "", zoned || m.Zone != ""
	}
	return appendList(appendList(b.flags(g.Unready, named, zoned, g.Distrusted), g.Ports, body.port), g.Endpoints, func(b body, m zone.EndpointSpec) body {
		if b = b.addr(m.Addr); named {
			b = b.text(m.Hostname)
		}
		if zoned {
			b = b.text(m.Zone)
		}
		return b
	})
}

func (e *encoder) SetService(s zone.ServiceSpec, whole bool, dropSlices []string) {
	b := e.body.text(s.Namespace).text(s.Name).flags(whole, s.Headless, s.Selects, s.TolerateUnready, s.Shared).text(s.ExternalName)
	b = appendList(appendList(b, s.ClusterIPs, body.addr), s.Ports, body.port)
	b = appendList(b, s.ExternalAddrs, body.addr).name(s.ExternalHost)
	k := kindService
	if s.Imported {
		k = kindImport
	}
	e.put(k, appendList(b, dropSlices, body.text))
}

func (e *encoder) DeleteService(namespace, name string) {
	e.put(kindDeleteService, e.body.text(namespace).text(name))
}

func (e *encoder) SetServiceRanges(all []netip.Prefix) {
	e.put(kindServiceRanges, appendList(e.body, all, body.prefix))
}

func (e *encoder) SetPolicy(p zone.Policy) {
	e.put(policyKind(p), e.body.text(p.Namespace).text(p.Name).spec(p.Spec))
}

func (e *encoder) DeletePolicy(namespace, name string) {
	e.put(kindDeletePolicy, e.body.text(namespace).text(name))
}

func (e *encoder) SetUnread(u zone.Unread) {
	e.put(kindUnread, e.body.flags(u&zone.UnreadCluster != 0, u&zone.UnreadNamespaces != 0, u&zone.UnreadPods != 0))
}

func (e *encoder) SetAddrOwners(addr netip.Addr, addrOwners []zone.AddrOwner) {
	e.put(kindOwners, e.body.addrOwners(addr, addrOwners).ownerLabels(addrOwners))
}

func (b body) addrOwners(addr netip.Addr, all []zone.AddrOwner) body {
	return appendList(b.addr(addr), all, func(b body, h zone.AddrOwner) body { return b.text(h.Namespace).flags(h.HostNetwork, h.Terminating) })
}

func encodePods(pods []zone.PodSpec) []byte {
	return appendList(nil, pods, func(b body, p zone.PodSpec) body {
		return appendList(b.text(p.Namespace).text(p.Name).flags(p.HostNetwork, p.Terminating), p.Addrs, body.addr)
	}).podLabels(pods).record(nil, kindPods)
}
