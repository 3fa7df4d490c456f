package wire

import "github.com/miekg/dns"

// The labels that a zone's SOA puts before the zone's own name.
const (
	NameServerLabels = "\x02ns\x03dns"
	MailboxLabels    = "\x0ahostmaster"
)

// The SOA timers are CoreDNS's.
const (
	soaRefresh = 7200
	soaRetry   = 1800
	soaExpire  = 86400
	maxSOATTL  = 300
)

const soaNumbersLen = 5 * 4

// AppendSOANumbers appends what follows the two names in an SOA's data.
func AppendSOANumbers(rdata []byte, serial, minimum uint32) []byte {
	rdata = be.AppendUint64(rdata, uint64(serial)<<32|soaRefresh)
	return be.AppendUint32(be.AppendUint64(rdata, soaRetry<<32|soaExpire), minimum)
}

// AddSOA appends the SOA record of a zone that Muster is the authority for. The
// minimum field, which bounds negative caching (RFC 2308), is ttl.
func (r *Reply) AddSOA(s Section, zone []byte, serial, ttl uint32) bool {
	start := len(r.buf)
	buf := r.compress(r.buf, zone) // past the reply's end, until the record is known to fit
	// Each name in the data ends as the owner does, or with a pointer to the owner.
	suffix := buf[start:]
	switch {
	case len(MailboxLabels)+len(zone) > MaxName:
		suffix = []byte{0}
	case len(suffix) > 2 && start <= maxPointer:
		suffix = []byte{byte((pointerMark | start) >> 8), byte(start)}
	}
	dataLen := len(NameServerLabels) + len(MailboxLabels) + 2*len(suffix) + soaNumbersLen
	if !r.fits(len(buf) - start + fixedLen + dataLen) {
		return false
	}
	buf = appendFixed(buf, dns.TypeSOA, min(ttl, maxSOATTL), dataLen)
	if len(suffix) == 2 { // half of all replies are denials, and this form takes no call
		pointer := be.Uint16(suffix)
		buf = be.AppendUint16(append(be.AppendUint16(append(buf, NameServerLabels...), pointer), MailboxLabels...), pointer)
	} else {
		buf = append(append(append(append(buf, NameServerLabels...), suffix...), MailboxLabels...), suffix...)
	}
	r.buf = AppendSOANumbers(buf, serial, ttl)
	r.counts[s]++
	return true
}
