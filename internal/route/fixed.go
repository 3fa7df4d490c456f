package route

import (
	"cmp"
	"encoding/binary"
	"net/netip"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
)

// The names and records of the local directive (RFC 6761 section 6.3, RFC 6303).
const (
	localhostLabel           = "\x09localhost"
	localhost      wire.Name = localhostLabel + "\x00"
	localTTL                 = 604800
	// The serial is 1, the timers are 0, and the minimum is localTTL.
	localSOA = localhost + "\x04root" + localhost + "\x00\x00\x00\x01" + "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00" + "\x00\x09\x3a\x80"
)

var (
	localZones   = []wire.Name{localhost, wire.MustName("0.in-addr.arpa"), wire.MustName("127.in-addr.arpa"), wire.MustName("255.in-addr.arpa")}
	loopbackName = []byte(wire.MustName("1.0.0.127.in-addr.arpa"))
	loopback4    = []byte{127, 0, 0, 1}
	loopback6    = []byte{15: 1}
)

// IsLocalAlias reports whether the local directive takes a name for another name of localhost.
func (r *Rules) IsLocalAlias(name []byte) bool {
	return len(name) > len(localhost) && (localhost.Covers(name) || r.Local.Prefix && string(name[:len(localhostLabel)]) == localhostLabel)
}

// AnswerLocal answers the names of the loopback interface.
func (r *Rules) AnswerLocal(q *Question) Outcome {
	if r.Local == nil || q.Class != dns.ClassINET {
		return Passed
	}
	isAlias := r.IsLocalAlias(q.Name)
	zone := q.Name[len(q.Name)-len(closest(localZones, q.Name)):]
	if isAlias {
		zone = q.Name
	}
	isHost, isApex := isAlias || string(q.Name) == string(localhost), !isAlias && len(zone) == len(q.Name)
	var rdata []byte
	switch {
	case len(zone) == 0:
		return Passed
	case isHost && q.Type == dns.TypeA:
		rdata = loopback4
	case isHost && q.Type == dns.TypeAAAA:
		rdata = loopback6
	case isApex && q.Type == dns.TypeSOA:
		rdata = []byte(localSOA)
	case isApex && q.Type == dns.TypeNS, q.Type == dns.TypePTR && string(q.Name) == string(loopbackName):
		rdata = []byte(localhost)
	default:
		if !isHost && !isApex && !wire.Name(q.Name).Covers(loopbackName) {
			q.Reply.Rcode = dns.RcodeNameError
		}
		q.Reply.AddNamed(wire.Authority, zone, dns.TypeSOA, localTTL, []byte(localSOA))
		return Answered
	}
	q.Reply.Add(wire.Answer, q.Owner, q.Type, localTTL, rdata)
	return Answered
}

// AnswerAny answers type ANY (RFC 8482 section 4.2).
func (r *Rules) AnswerAny(q *Question) Outcome {
	if !r.Any || q.Type != dns.TypeANY || q.Class != dns.ClassINET {
		return Passed
	}
	q.Reply.Add(wire.Answer, q.Owner, dns.TypeHINFO, 8482, []byte("\x0dANY obsoleted\x0cSee RFC 8482"))
	return Answered
}

func packChaos(spec *config.Chaos, version string) (map[wire.Name]*wire.Records, error) {
	versions, hosts, authors := []string{cmp.Or(spec.Version, version)}, []string{config.Hostname()}, spec.Authors
	if len(authors) == 0 {
		authors = []string{"The Muster authors"}
	}
	packed := map[wire.Name]*wire.Records{}
	for name, texts := range map[string][]string{
		"version.bind.": versions, "version.server.": versions, "hostname.bind.": hosts, "id.server.": hosts, "authors.bind.": authors,
	} {
		var answer []dns.RR
		for _, text := range texts {
			header := dns.RR_Header{Name: name, Rrtype: dns.TypeTXT, Class: dns.ClassCHAOS}
			answer = append(answer, &dns.TXT{Hdr: header, Txt: []string{text[:min(len(text), 255)]}})
		}
		records, err := wire.Pack(wire.MustName(name), answer, nil, nil)
		if err != nil {
			return nil, err
		}
		packed[wire.MustName(name)] = &records
	}
	return packed, nil
}

// AnswerChaos answers the names that describe the server.
func (r *Rules) AnswerChaos(q *Question) Outcome {
	if q.Class != dns.ClassCHAOS || q.Type != dns.TypeTXT {
		return Passed
	}
	records := r.chaos[wire.Name(q.Name)]
	if records == nil {
		return Passed
	}
	q.Reply.AddRecords(records, q.Owner, wire.Render{})
	return Answered
}

// AnswerWhoami puts the client's address, port and protocol into the additional section.
func (r *Rules) AnswerWhoami(q *Question, client netip.AddrPort, protocol string) Outcome {
	if !r.Whoami || q.Class != dns.ClassINET {
		return Passed
	}
	q.Reply.AA = true
	rrtype := dns.TypeA
	if client.Addr().Is6() {
		rrtype = dns.TypeAAAA
	}
	q.Reply.Add(wire.Additional, q.Owner, rrtype, 0, client.Addr().AsSlice())
	if owner := append(wire.AppendLabel(nil, "_"+protocol), q.Name...); len(owner) <= wire.MaxName {
		q.Reply.AddNamed(wire.Additional, owner, dns.TypeSRV, 0, append(binary.BigEndian.AppendUint16(make([]byte, 4), client.Port()), 0))
	}
	return Answered
}
