package mirror

import (
	"cmp"
	"errors"
	"fmt"

	"musterdns.io/muster/zone"
)

// Store is what a stream is decoded into. [zone.Secondary] is one, and documents the methods.
type Store interface {
	zone.Sink
	Begin()
	End()
	SetPods([]zone.PodSpec)
	Reset()
	Err() error
}

// decoder turns the records that files and streams have in common into calls on a store.
type decoder struct {
	store Store
	// applySettings puts settings in force.
	applySettings func(Settings) error

	hasSettings bool // settings have come
	resyncing   bool // a whole zone has begun, and not ended
	endpoints   []zone.EndpointSpec
}

// apply passes a record to the store, unless there is anything wrong with it.
func (d *decoder) apply(k kind, f *fields) error {
	if act := d.read(k, f); f.err == nil {
		act()
	}
	if err := cmp.Or(f.err, d.store.Err()); err != nil {
		return fmt.Errorf("a record of kind %d: %w", k, err)
	}
	return nil
}

func (d *decoder) read(k kind, f *fields) (act func()) {
	store := d.store
	switch k {
	case kindSettings, kindViewSettings:
		s := decodeSettings(f)
		return func() { f.err, d.hasSettings = d.applySettings(s), true }
	case kindBegin:
		if !d.hasSettings {
			f.fail(errors.New("the zone comes before its settings"))
		}
		return func() { store.Begin(); d.resyncing = true }
	case kindEnd:
		if !d.resyncing {
			f.fail(errors.New("an end without a beginning"))
		}
		return func() { store.End(); d.resyncing, d.endpoints = false, nil }
	case kindNamespace:
		ns := f.namespace()
		return func() { store.SetNamespace(ns) }
	case kindServiceRanges:
		all := readList(f, nil, (*fields).prefix)
		return func() { store.SetServiceRanges(all) }
	case kindPolicy, kindLimitedPolicy:
		p := f.policy()
		return func() { store.SetPolicy(p) }
	case kindIngressHosts:
		parent, add, remove := f.ingressHosts()
		return func() { store.ChangeIngressHosts(parent, add, remove) }
	case kindUnread:
		u := f.unread()
		return func() { store.SetUnread(u) }
	case kindSlice, kindImportedSlice:
		s := zone.SliceSpec{Namespace: f.text(), Name: f.text(), Service: f.text()}
		var hasHosts bool
		f.flags(&s.Managed, &hasHosts)
		d.endpoints = d.endpoints[:0]
		s.Groups = readList(f, nil, d.group)
		if hasHosts {
			s.Hosts = readList(f, nil, (*fields).host)
		}
		if s.Imported = k == kindImportedSlice; s.Imported {
			s.Cluster = f.text()
		}
		return func() { store.StageSlice(s) }
	case kindService, kindImport:
		s, whole := f.service()
		s.Imported = k == kindImport
		dropped := readList(f, nil, (*fields).text)
		return func() { store.SetService(s, whole, dropped) }
	case kindEdit:
		edit := d.edit(f)
		return func() { store.EditService(edit) }
	case kindDropped:
		all := f.dropped()
		return func() { store.SetDropped(all) }
	case kindOwners:
		addr, addrOwners := f.addr(), readList(f, nil, (*fields).addrOwner)
		f.ownerLabels(addrOwners)
		return func() { store.SetAddrOwners(addr, addrOwners) }
	case kindDeleteNamespace:
		name := f.text()
		return func() { store.DeleteNamespace(name) }
	case kindDeletePolicy:
		namespace, name := f.text(), f.text()
		return func() { store.DeletePolicy(namespace, name) }
	case kindDeleteService:
		namespace, name := f.text(), f.text()
		return func() { store.DeleteService(namespace, name) }
	case kindDeleteImport:
		namespace, name := f.text(), f.text()
		return func() { store.DeleteImport(namespace, name) }
	case kindImportsRead:
		var read bool
		f.flags(&read)
		return func() { store.SetImportsRead(read) }
	}
	if k < firstOptional {
		f.fail(errors.New("this release does not know that kind here"))
	}
	return func() {}
}

func (f *fields) host() zone.Host { return zone.Host{Hostname: f.text(), Target: f.name()} }

func (d *decoder) group(f *fields) (g zone.Group) {
	var named, zoned bool
	f.flags(&g.Unready, &named, &zoned, &g.Distrusted)
	g.Ports = readList(f, nil, (*fields).port)
	first := len(d.endpoints)
	d.endpoints = readList(f, d.endpoints, func(f *fields) (m zone.EndpointSpec) {
		if m.Addr = f.addr(); named {
			m.Hostname = f.text()
		}
		if zoned {
			m.Zone = f.text()
		}
		return m
	})
	g.Endpoints = d.endpoints[first:]
	return g
}

func (f *fields) service() (s zone.ServiceSpec, whole bool) {
	s.Namespace, s.Name = f.text(), f.text()
	f.flags(&whole, &s.Headless, &s.Selects, &s.TolerateUnready, &s.Shared)
	s.ExternalName, s.ClusterIPs, s.Ports = f.text(), readList(f, nil, (*fields).addr), readList(f, nil, (*fields).port)
	s.ExternalAddrs, s.ExternalHost = readList(f, nil, (*fields).addr), f.optionalName()
	return s, whole
}

func (f *fields) policy() zone.Policy {
	return zone.Policy{Namespace: f.text(), Name: f.text(), Spec: f.spec()}
}

func (f *fields) unread() (u zone.Unread) {
	var set [3]bool
	f.flags(&set[0], &set[1], &set[2])
	for i, part := range [...]zone.Unread{zone.UnreadCluster, zone.UnreadNamespaces, zone.UnreadPods} {
		if set[i] {
			u |= part
		}
	}
	return u
}

func (f *fields) addrOwner() zone.AddrOwner {
	h := zone.AddrOwner{Namespace: f.text()}
	f.flags(&h.HostNetwork, &h.Terminating)
	return h
}

func (f *fields) pod() zone.PodSpec {
	p := zone.PodSpec{Namespace: f.text(), Name: f.text()}
	f.flags(&p.HostNetwork, &p.Terminating)
	p.Addrs = readList(f, nil, (*fields).addr)
	return p
}
