package route

import (
	"fmt"
	"net/netip"
	"regexp"
	"strconv"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
)

// TemplateMatch is the template that takes a query.
type TemplateMatch struct {
	// Template is nil if none does.
	*config.Template
	// Zone is the closest of the template's, as text.
	Zone string
	// Regexp is nil if the template has expressions, none matches, and the name does not fall through.
	Regexp *regexp.Regexp
}

var everyName = regexp.MustCompile(".*")

// MatchTemplate finds the first template that takes a query.
func (r *Rules) MatchTemplate(name []byte, qtype, qclass uint16) (match TemplateMatch) {
	var buf *textBuffer
	var text []byte // spelled once, when the first expression needs it
	for i := range r.Templates {
		t := &r.Templates[i]
		if t.Class != qclass && t.Class != dns.ClassANY && qclass != dns.ClassANY ||
			t.Type != qtype && t.Type != dns.TypeANY && qtype != dns.TypeANY {
			continue
		}
		zone := closest(t.Zones, name)
		if zone == "" {
			continue
		}
		if text == nil && len(t.Match) > 0 {
			buf = textBuffers.Get().(*textBuffer)
			text = AppendText(buf[:0], name)
		}
		if re := firstMatch(t.Match, text); re != nil || !wire.Within(t.Fallthrough, name) {
			match = TemplateMatch{t, r.zoneTexts[zone], re}
			break
		}
	}
	if buf != nil {
		textBuffers.Put(buf)
	}
	return match
}

func firstMatch(expressions []*regexp.Regexp, text []byte) *regexp.Regexp {
	if len(expressions) == 0 {
		return everyName
	}
	for _, re := range expressions {
		if re.Match(text) {
			return re
		}
	}
	return nil
}

// Words returns a query's class and type as a template sees them: where the query says ANY, they are the template's.
func (t TemplateMatch) Words(qtype, qclass uint16) (class, rrtype string) {
	if qclass == dns.ClassANY {
		qclass = t.Class
	}
	if qtype == dns.TypeANY {
		qtype = t.Type
	}
	return dns.ClassToString[qclass], dns.TypeToString[qtype]
}

// HasRecords reports whether the reply is more than a code.
func (t TemplateMatch) HasRecords() bool {
	return t.Rcode != dns.RcodeServerFailure && len(t.Answer)+len(t.Authority)+len(t.Additional) > 0
}

// Execute returns the reply to a query.
func (t TemplateMatch) Execute(query *dns.Msg, client netip.Addr) (*dns.Msg, error) {
	q := &query.Question[0]
	data := &config.TemplateData{
		Zone: t.Zone, Name: q.Name, Remote: client.String(), Message: query, Question: q,
		Regex: t.Regexp.String(), Match: t.Regexp.FindStringSubmatch(q.Name), Group: map[string]string{},
	}
	data.Class, data.Type = t.Words(q.Qtype, q.Qclass)
	for i, group := range t.Regexp.SubexpNames() {
		if data.Group[strconv.Itoa(i)] = data.Match[i]; group != "" {
			data.Group[group] = data.Match[i]
		}
	}
	var sections [3][]dns.RR
	for s, templates := range [][]*config.RecordTemplate{t.Answer, t.Authority, t.Additional} {
		for _, template := range templates {
			rr, err := template.Record(data)
			if err != nil {
				return nil, fmt.Errorf("the template %.200q gave no record: %w", template.Text, err)
			}
			sections[s] = append(sections[s], rr)
		}
	}
	return &dns.Msg{MsgHdr: dns.MsgHdr{Rcode: t.Rcode, Authoritative: true}, Answer: sections[0], Ns: sections[1], Extra: sections[2]}, nil
}
