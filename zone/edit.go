package zone

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
)

// ServiceEdit is a change of a Service's slices that names only the addresses which it touches. To repeat it changes nothing.
type ServiceEdit struct {
	Namespace, Name string
	Imported        bool
	Slices          []SliceEdit
	DropSlices      []string
}

// SliceEdit changes a slice, or makes one.
type SliceEdit struct {
	Name string
	// Managed, Cluster and Hosts are as in [SliceSpec], and replace the slice's.
	Managed bool
	Cluster string
	Hosts   []Host
	// Groups have all endpoints of the slice at each address that they name. Removed are the addresses that have none left.
	Groups  []Group
	Removed []netip.Addr
	// SamePorts says that the Groups list no ports, since all endpoints have those of the slice's first.
	SamePorts bool
}

// maxEditBytes bounds the slices of one edit, before and after it. A stream has an edit in one record, which has a limit.
const maxEditBytes = 1 << 18

// editable reports whether an edit can turn an entry into another.
func editable(old, e *entry) bool {
	size := 0
	for before, after := range e.changedSlices(old) {
		size += len(before) + len(after)
	}
	return old.service() == e.service() && size <= maxEditBytes
}

// editBetween returns what turns an entry into another with the same Service.
func editBetween(old, e *entry) ServiceEdit {
	edit := ServiceEdit{Imported: isImport(e.key()), DropSlices: droppedSlices(old, e)}
	edit.Namespace, edit.Name = splitKey(e.key())
	for before, after := range e.changedSlices(old) {
		edit.Slices = append(edit.Slices, sliceEditBetween(e.key(), before, after))
	}
	return edit
}

// sliceEditBetween takes a record before, which may be none, and after.
func sliceEditBetween(service string, before, after sliceRecord) SliceEdit {
	type listed struct {
		EndpointSpec
		ports int // its number in portLists, since a list can be long
		flags partFlags
	}
	surplus, portLists := map[listed]int{}, map[ports]int{}
	count := func(r sliceRecord, sign int) (parts int) {
		for _, p := range r.parts() {
			list, known := portLists[p.ports()]
			if !known {
				list = len(portLists)
				portLists[p.ports()] = list
			}
			parts++
			for place := range p.endpoints() {
				m := listed{endpoint{p, place}.spec(), list, partFlags(p[0]) & (unreadyPart | distrustedPart)}
				surplus[m] += sign
			}
		}
		return parts
	}
	hadPorts := before != "" && count(before, -1) > 0
	count(after, +1)
	touched := map[netip.Addr]bool{} // and whether the slice still has it
	for m, n := range surplus {
		if n != 0 {
			touched[m.Addr] = false
		}
	}

	spec, _ := after.spec(service, nil)
	edit := SliceEdit{Name: spec.Name, Managed: spec.Managed, Cluster: spec.Cluster, Hosts: spec.Hosts, SamePorts: hadPorts && len(portLists) == 1}
	for _, g := range spec.Groups {
		g.Endpoints = slices.DeleteFunc(g.Endpoints, func(m EndpointSpec) bool {
			_, found := touched[m.Addr]
			return !found
		})
		for _, m := range g.Endpoints {
			touched[m.Addr] = true
		}
		if edit.SamePorts {
			g.Ports = nil
		}
		if len(g.Endpoints) > 0 {
			edit.Groups = append(edit.Groups, g)
		}
	}
	for addr, stays := range touched {
		if !stays {
			edit.Removed = append(edit.Removed, addr)
		}
	}
	slices.SortFunc(edit.Removed, netip.Addr.Compare)
	return edit
}

// EditService is part of [Sink].
func (r *Secondary) EditService(edit ServiceEdit) {
	z := r.zone
	z.mu.Lock()
	defer z.mu.Unlock()
	key, _ := serviceKey(edit.Namespace, edit.Name, edit.Imported) // no Service has a key that is invalid
	e := z.service(key)
	if e == nil {
		r.fail(errors.New("an edit of a Service that has not come"))
		return
	}
	all := e.slicesBut(edit.DropSlices)
	for _, change := range edit.Slices {
		spec := SliceSpec{Namespace: edit.Namespace, Service: edit.Name, Imported: edit.Imported}
		if before, _ := e.findSlice(change.Name); before != "" {
			spec, _ = before.spec(key, nil)
		}
		s, err := NewSlice(change.applied(spec))
		if err != nil {
			r.fail(fmt.Errorf("an edited slice: %w", err))
			return
		}
		all = append(all, *s)
	}
	z.commit(e, e.service(), latestSlices(all))
}

// applied writes over the spec's lists.
func (edit SliceEdit) applied(spec SliceSpec) SliceSpec {
	spec.Name, spec.Managed, spec.Cluster, spec.Hosts = edit.Name, edit.Managed, edit.Cluster, edit.Hosts
	touched := map[netip.Addr]bool{}
	for _, addr := range edit.Removed {
		touched[addr] = true
	}
	for _, g := range edit.Groups {
		for _, m := range g.Endpoints {
			touched[m.Addr] = true
		}
	}
	// Groups that are alike are joined, or a slice would gain one with each edit.
	type likeness struct {
		ports               ports
		unready, distrusted bool
	}
	old, places := spec.Groups, map[likeness]int{}
	spec.Groups = nil
	add := func(g Group) {
		like := likeness{packPorts(g.Ports), g.Unready, g.Distrusted}
		if at, found := places[like]; found {
			spec.Groups[at].Endpoints = append(spec.Groups[at].Endpoints, g.Endpoints...)
		} else {
			g.Endpoints = slices.Clip(g.Endpoints)
			places[like], spec.Groups = len(spec.Groups), append(spec.Groups, g)
		}
	}
	for _, g := range old {
		g.Endpoints = slices.DeleteFunc(g.Endpoints, func(m EndpointSpec) bool { return touched[m.Addr] })
		add(g)
	}
	for _, g := range edit.Groups {
		if edit.SamePorts && len(old) > 0 {
			g.Ports = old[0].Ports
		}
		add(g)
	}
	return spec
}
