package server

import (
	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
)

// orderForCut undoes the random order of a draft that may not fit, so that the client is left the same records each time.
func (h *hop) orderForCut(d *draft) {
	if !d.shuffled {
		return
	}
	h.reply.MarkRotated()
	d.Compress = true
	if d.Len() > h.reply.Room() {
		h.sortForClient(d.Answer)
		h.sortForClient(d.Extra)
	}
}

func (h *hop) sortForClient(rrs []dns.RR) {
	sections, err := wire.SectionsOf(rrs, nil, nil)
	if err != nil || len(sections[wire.Answer]) != len(rrs) {
		return // packing the draft will say so
	}
	records, original := sections[wire.Answer], map[wire.Record]dns.RR{}
	for i, record := range records {
		original[record] = rrs[i]
	}
	h.reply.SortForClient(records)
	for i, record := range records {
		rrs[i] = original[record]
	}
}
