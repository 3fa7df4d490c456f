package server

import (
	"slices"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
)

// addGlue adds the addresses of an outside name that the reply spells at target, and the CNAMEs
// that lead to them. If their lookup fails or is blocked, the reply is an answer without them.
func (t *table) addGlue(h *hop, target wire.Owner) step {
	name := wire.Name(h.reply.NameAt(target))
	defer func(qtype uint16, by writer) { h.Type, h.by = qtype, by }(h.Type, h.by)
	var glue []dns.RR
	for _, h.Type = range [...]uint16{dns.TypeA, dns.TypeAAAA} {
		d, result := t.aside(h.request, t.match([]byte(name), h.Type), fromTheTop, name, h.depth+1)
		if result == waiting {
			return waiting
		}
		h.orderForCut(d)
		earlier := glue
		for _, rr := range d.Answer {
			if !slices.ContainsFunc(earlier, func(other dns.RR) bool { return dns.IsDuplicate(rr, other) }) {
				glue = append(glue, rr)
			}
		}
	}
	if records, err := wire.Pack(name, nil, nil, glue); err == nil {
		h.reply.AddRecords(&records, target, wire.Render{})
	}
	return answered
}
