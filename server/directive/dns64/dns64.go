// Package dns64 is the directive that makes IPv6 addresses from a name's IPv4 addresses, for clients behind NAT64 (RFC 6147).
package dns64

import (
	"net/netip"
	"slices"

	"github.com/miekg/dns"
	"github.com/prometheus/client_golang/prometheus"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server/resolver"
)

type stage struct {
	rules      config.DNS64
	translated prometheus.Counter
}

// Install adds the stage to a block that has the directive.
func Install(b *resolver.Builder) error {
	if rules, ok := config.Find[config.DNS64](b.Block); ok {
		translated := b.Counters("coredns_dns64_requests_translated_total", "Queries for AAAA that were answered from a lookup of A.", "server")
		b.AddStage(&stage{rules, translated.WithLabelValues(b.Label)})
	}
	return nil
}

var source = resolver.NewSource("dns64", 0)

// Answer has the later stages answer a query for AAAA, and asks again for A if that gives no address.
func (s *stage) Answer(q *resolver.Question) resolver.Result {
	// As in CoreDNS, the class ANY is translated only behind a CNAME.
	if q.Type != dns.TypeAAAA || q.DataClass() != dns.ClassINET || q.Class == dns.ClassANY && q.Depth == 0 {
		return resolver.Passed
	}
	req, rule := q.Request, s.rules.For(q.Name)
	if !rule.Prefix.IsValid() || req.Client.Is4() && !rule.AllowIPv4 {
		return resolver.Passed
	}
	native, result := q.Intercept(func(reply *wire.Reply) bool {
		return stands(&rule, reply.Rcode, reply.Count(wire.Answer), reply.HasAnswer(dns.TypeAAAA))
	})
	if native == nil || result != resolver.Answered {
		return result
	}
	answers := native.Sections[wire.Answer]
	hasAAAA := slices.ContainsFunc(answers, func(r wire.Record) bool { return r.Type == dns.TypeAAAA })
	if stands(&rule, native.Rcode, len(answers), hasAAAA) || q.FailedHere(native) {
		return q.Respond(native)
	}

	req.Note(func() string { return "dns64 asks for A, to put the addresses into " + rule.Prefix.String() })
	response, result := q.AskAgain(dns.TypeA)
	switch {
	case result == resolver.Waiting:
		return result
	case result == resolver.Dropped:
		return q.Respond(native)
	case response.Undecided(), req.Err != nil && q.FailedHere(response): // nobody has said that the name lacks an IPv4 address
		return q.Respond(response)
	}
	translate(response.Sections[wire.Answer], rule.Prefix, denialTTL(native))
	// As in CoreDNS the code is NOERROR, also after an upstream's failure. No signature covers the new records.
	response.Rcode, response.AD = dns.RcodeSuccess, false
	req.Count(s.translated)
	q.Attribute(source)
	return q.Respond(response)
}

// stands reports whether the reply for AAAA needs no translation (RFC 6147 sections 5.1.1 and 5.1.2).
func stands(rule *config.DNS64Rule, rcode, answers int, hasAAAA bool) bool {
	return rcode == dns.RcodeNameError && answers == 0 || hasAAAA && !rule.TranslateAll
}

// denialTTL returns how long the name is known to lack an IPv6 address (RFC 6147 section 5.1.7).
func denialTTL(native *resolver.Response) uint32 {
	for _, r := range native.Sections[wire.Authority] {
		if r.Type == dns.TypeSOA {
			return r.TTL
		}
	}
	return 600
}

// translate turns each A record into an AAAA record.
func translate(answers []wire.Record, prefix netip.Prefix, maxTTL uint32) {
	for i := range answers {
		if r := &answers[i]; len(r.Addr()) == 4 {
			r.Type, r.TTL, r.Data = dns.TypeAAAA, min(r.TTL, maxTTL), embed(prefix, r.Data)
		}
	}
}

// embed puts a packed IPv4 address behind a prefix. It skips the ninth byte, which is reserved (RFC 6052 section 2.2).
func embed(prefix netip.Prefix, ipv4 string) string {
	addr, at := prefix.Addr().As16(), prefix.Bits()/8
	for i := range len(ipv4) {
		if at == 8 {
			at++
		}
		addr[at] = ipv4[i]
		at++
	}
	return string(addr[:])
}
