package zone

import (
	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
)

// The labels between a topology zone and a headless Service.
const (
	zonalLabel   = "\x05_zone"
	pinLabels    = "\x03pin" + zonalLabel
	preferLabels = "\x06prefer" + zonalLabel
)

// isZonal reports whether the labels below a Service end in _zone, and such names are served.
func (q *question) isZonal(below []byte) bool {
	return q.Zonal && !q.imported && endsWithLabels(below, zonalLabel)
}

// answerZonal answers ZONE.pin._zone and ZONE.prefer._zone below a headless Service. They
// exist for any ZONE, so that one that has lost its endpoints is not denied for other types.
func (q *question) answerZonal(e *entry, below []byte) (Outcome, wire.Owner) {
	service, prefer := q.name[len(below):], endsWithLabels(below, preferLabels)
	switch {
	case string(below) == zonalLabel, string(below) == pinLabels, string(below) == preferLabels:
		return empty, 0
	case prefer:
		q.topologyLen = uint8(len(below) - len(preferLabels))
	case endsWithLabels(below, pinLabels):
		q.topologyLen = uint8(len(below) - len(pinLabels))
	default:
		return missing, 0
	}
	found, pairs := false, 0
	for _, r := range e.byAddr() {
		if m := e.endpoint(r); q.inTopology(m) {
			found, pairs = true, pairs+m.ports().count(nil)
		}
		if found && (q.qtype != dns.TypeSRV || pairs >= manyPairs) {
			break
		}
	}
	switch {
	case found && q.qtype == dns.TypeSRV:
		q.addEndpointSRVs(e, e.byLabel(), nil, &srvSet{weight: srvWeight(pairs), service: service})
	case found:
		q.answerHeadless(e, nil, service)
	case prefer && !q.hides(e):
		q.topologyLen = 0
		if e.endpointCount == 0 {
			return q.answerAlias(e.host(nil))
		}
		q.answerHeadless(e, nil, service)
	}
	return Answered, 0
}

// inTopology reports whether an endpoint lies in the topology zone that the question names, if it names one.
func (q *question) inTopology(m endpoint) bool {
	return q.topologyLen == 0 || spells(q.name[:q.topologyLen], m.topology())
}

// spells reports whether labels in lower case, joined by dots, are a text in either case.
func spells(labels []byte, text string) bool {
	if len(labels) != 1+len(text) {
		return false
	}
	next := 1 + int(labels[0])
	for at := 1; at < len(labels); at++ {
		c := text[at-1]
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		if (at == next) != (c == '.') || at != next && c != labels[at] {
			return false
		}
		if at == next {
			next += 1 + int(labels[at])
		}
	}
	return true
}
