package mirror

import "musterdns.io/muster/zone"

// kindDropped is in files and in streams, and only once a namespace has been dropped. An older reader skips it, and keeps the other namespaces.
const kindDropped kind = 129

func (e *encoder) SetDropped(all []zone.Dropped) {
	e.put(kindDropped, appendList(e.body, all, func(b body, d zone.Dropped) body { return b.text(d.Namespace).flags(d.Sharing) }))
}

func (f *fields) dropped() zone.Dropped {
	d := zone.Dropped{Namespace: f.text()}
	f.flags(&d.Sharing)
	return d
}
