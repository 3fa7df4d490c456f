package hosts

import (
	"net/netip"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server/directive/datafile"
)

// EachHost passes on each name that the directive answers, with one of its addresses. The lines in the Corefile come first.
func (h *Settings) EachHost(add func(wire.Name, netip.Addr)) error {
	h.eachInline(add)
	if h.File == "" {
		return nil
	}
	return h.read(&datafile.Reading{Room: datafile.MaxSize}, add)
}

func (h *Settings) eachInline(add func(wire.Name, netip.Addr)) {
	for _, host := range h.Inline {
		for _, name := range host.Names {
			if wire.Within(h.Zones, []byte(name)) {
				add(name, host.Addr)
			}
		}
	}
}
