// Package local is the directive that answers localhost, the names under it, and the reverse zones 0, 127 and 255.
package local

import (
	"github.com/miekg/dns"
	"github.com/prometheus/client_golang/prometheus"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/config/corefile/syntax"
	"musterdns.io/muster/internal/config/parse"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server/resolver"
)

// Settings are those of the directive.
type Settings struct {
	// Prefix also answers every name whose first label is localhost.
	Prefix bool
}

// Directive returns the directive's name.
func (*Settings) Directive() string { return "local" }

// Syntax reads the directive.
var Syntax = syntax.Directive{
	Form: "local", Repeat: syntax.LastCounts, Parse: parseLine,
}

func parseLine(b *syntax.ServerBlock, _ []string) error {
	local := &Settings{Prefix: true}
	b.Block.Set(local)
	return b.Options(syntax.Options{"localhost_prefix on|off": syntax.One(&local.Prefix, parse.Choice(map[string]bool{"on": true, "off": false}))})
}

type stage struct {
	*Settings
	aliases *prometheus.CounterVec
}

// Install adds the stage to a block that has the directive.
func Install(b *resolver.Builder) error {
	if s, ok := config.Find[*Settings](b.Block); ok {
		b.AddStage(&stage{s, b.Counters("coredns_local_localhost_requests_total", "Queries for other names of localhost.")})
	}
	return nil
}

var source = resolver.NewSource("local", resolver.Unedited)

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

// isAlias reports whether a name is taken for another name of localhost.
func (s *stage) isAlias(name []byte) bool {
	return len(name) > len(localhost) && (localhost.Covers(name) || s.Prefix && string(name[:len(localhostLabel)]) == localhostLabel)
}

func (s *stage) Answer(q *resolver.Question) resolver.Result {
	if q.DataClass() != dns.ClassINET {
		return resolver.Passed
	}
	isAlias := s.isAlias(q.Name)
	apex := q.Name[len(q.Name)-len(wire.Closest(localZones, q.Name)):]
	if isAlias {
		apex = q.Name
	}
	if len(apex) == 0 {
		return resolver.Passed
	}
	q.Attribute(source)
	if isAlias {
		q.Request.Count(s.aliases.WithLabelValues())
	}
	isHost, isApex := isAlias || string(q.Name) == string(localhost), !isAlias && len(apex) == len(q.Name)
	var rdata []byte
	switch {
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
		q.Reply.AddNamed(wire.Authority, apex, dns.TypeSOA, localTTL, []byte(localSOA))
		return resolver.Answered
	}
	q.Reply.Add(wire.Answer, q.Owner, q.Type, localTTL, rdata)
	return resolver.Answered
}
