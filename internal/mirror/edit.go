package mirror

import (
	"strings"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

func (e *encoder) EditService(edit zone.ServiceEdit) {
	b := appendList(e.body.text(edit.Namespace).text(edit.Name).flags(edit.Imported), edit.Slices, func(b body, s zone.SliceEdit) body {
		name, prefixed := strings.CutPrefix(s.Name, edit.Name)
		b = appendList(b.flags(prefixed, s.Managed, s.SamePorts).text(name).text(s.Cluster), s.Hosts, body.host)
		return appendList(appendList(b, s.Groups, body.group), s.Removed, body.addr)
	})
	e.put(kindEdit, appendList(b, edit.DropSlices, body.text))
}

func (d *decoder) edit(f *fields) zone.ServiceEdit {
	edit := zone.ServiceEdit{Namespace: f.text(), Name: f.text()}
	f.flags(&edit.Imported)
	d.endpoints = d.endpoints[:0]
	edit.Slices = readList(f, nil, func(f *fields) (s zone.SliceEdit) {
		var prefixed bool
		f.flags(&prefixed, &s.Managed, &s.SamePorts)
		if s.Name = f.text(); prefixed && len(edit.Name) <= wire.MaxLabel { // a longer one is no Service's, and must not take memory for each item
			s.Name = edit.Name + s.Name
		}
		s.Cluster, s.Hosts = f.text(), readList(f, nil, (*fields).host)
		s.Groups, s.Removed = readList(f, nil, d.group), readList(f, nil, (*fields).addr)
		return s
	})
	edit.DropSlices = readList(f, nil, (*fields).text)
	return edit
}
