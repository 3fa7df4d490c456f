package mirror

import (
	"slices"

	"musterdns.io/muster/zone"
)

// kindDropped is in files and in streams, and only once a namespace has been dropped. An older reader skips it, and keeps the other namespaces.
const kindDropped kind = 129

// SetDropped gives imports a second list, so that a reader without imports goes on serving their namespaces.
func (e *encoder) SetDropped(all []zone.Dropped) {
	b := e.body
	for _, imports := range []bool{false, true} {
		some := slices.DeleteFunc(slices.Clone(all), func(d zone.Dropped) bool { return d.Imports != imports })
		b = appendList(b, some, func(b body, d zone.Dropped) body { return b.text(d.Namespace).flags(d.Sharing) })
	}
	e.put(kindDropped, b)
}

func (f *fields) dropped() []zone.Dropped {
	imports := false
	read := func(f *fields) zone.Dropped {
		d := zone.Dropped{Namespace: f.text(), Imports: imports}
		f.flags(&d.Sharing)
		return d
	}
	all := readList(f, nil, read)
	if imports = len(f.rest) > 0; imports {
		all = readList(f, all, read)
	}
	return all
}
