package conformance

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/miekg/dns"
)

// planWire adds the rules of DNS itself.
func (s *suite) planWire() {
	s.planHeader()
	s.planNegativeAnswers()
	s.planAliases()
	s.planEDNS()
	s.planSizes()
	s.planOddMessages()
	s.planStreams()
}

// exchanged expects a reply to exactly this message that satisfies ok.
func exchanged(want string, q *dns.Msg, ok func(reply) bool) expectation {
	return expectation{
		want: fmt.Sprintf("%s %s: %s", q.Question[0].Name, dns.Type(q.Question[0].Qtype), want),
		try: func(ctx context.Context, l link) error {
			r, err := l.exchange(ctx, q)
			if err == nil && !ok(r) {
				return wrong("%s", r.describe())
			}
			return err
		},
	}
}

// describe adds to the summary what the wire rules are about.
func (r reply) describe() string {
	parts := []string{fmt.Sprint(len(r.raw), " bytes")}
	for _, flag := range []struct {
		name string
		set  bool
	}{{"AA", r.Authoritative}, {"RD", r.RecursionDesired}, {"Z", r.Zero}} {
		if flag.set {
			parts = append(parts, flag.name)
		}
	}
	var ttls []string
	for _, rr := range r.Answer {
		ttls = append(ttls, fmt.Sprint("TTL ", rr.Header().Ttl))
	}
	parts = append(parts, slices.Compact(ttls)...)
	if opt := r.IsEdns0(); opt != nil {
		parts = append(parts, fmt.Sprintf("OPT (version %d, DO %t, %d options)", opt.Version(), opt.Do(), len(opt.Option)))
	}
	for _, q := range r.Question {
		parts = append(parts, "question "+q.Name)
	}
	if len(r.Ns) > 0 {
		parts = append(parts, "authority "+listRecords(r.Msg, r.Ns))
	}
	return summarize(r.Msg) + "; " + strings.Join(parts, ", ")
}

// webCheck adds a check that starts from a Service that resolves. ask makes a plain query for its
// address, and right tells whether a reply holds that.
func (s *suite) webCheck(id, claim string, run func(t *checkRun, ask func() *dns.Msg, right func(reply) bool)) {
	f := s.cluster.primary()
	web := s.shared.web[f]
	s.check(id, claim, func(t *checkRun) {
		t.given(web.resolves(f))
		run(t,
			func() *dns.Msg { return query(web.name(), f.qtype()) },
			func(r reply) bool { return holdsExactly(r.Msg, web.name(), f.qtype(), texts(web.addresses(f))) })
	}, web)
}

func (s *suite) planHeader() {
	s.webCheck("wire/header/flags", "A reply copies RD, and leaves Z clear (RFC 1035 4.1.1)", func(t *checkRun, ask func() *dns.Msg, right func(reply) bool) {
		for _, desired := range []bool{true, false} {
			q := ask()
			q.RecursionDesired = desired
			t.expect(exchanged(fmt.Sprintf("the address, RD %t, no Z", desired), q, func(r reply) bool {
				return right(r) && r.RecursionDesired == desired && !r.Zero && r.Opcode == dns.OpcodeQuery
			}))
		}
	})
	s.webCheck("wire/header/question", "A reply repeats the question in the client's letter case (RFC 4343)", func(t *checkRun, ask func() *dns.Msg, right func(reply) bool) {
		// The second spelling shows whether a cache hands out the first.
		for _, spell := range []func(string) string{mixCase, strings.ToUpper} {
			q := ask()
			q.Question[0].Name = spell(q.Question[0].Name)
			t.expect(exchanged("the address, and this question", q, func(r reply) bool { return right(r) && slices.Equal(r.Question, q.Question) }))
		}
	})

	primary := s.cluster.primary()
	peers := s.shared.peers[primary]
	s.check("wire/records/one-ttl", "The records of a set have one TTL (RFC 2181 5.2)", func(t *checkRun) {
		t.given(peers.resolves(primary))
		t.expect(exchanged("several records with one TTL", query(peers.name(), primary.qtype()), func(r reply) bool {
			return len(r.Answer) > 1 && !slices.ContainsFunc(r.Answer, func(rr dns.RR) bool { return rr.Header().Ttl != r.Answer[0].Header().Ttl })
		}))
	}, peers)
	large := s.shared.large
	s.check("wire/records/srv-target", "An SRV's target is not compressed (RFC 2782)", func(t *checkRun) {
		t.given(s.caughtUp())
		// Some servers compress only a reply that would not fit otherwise.
		t.expect(spellsTargets(query(large.srvName(httpPort), dns.TypeSRV).SetEdns0(usualSize, false)))
	}, large)
}

func spellsTargets(q *dns.Msg) expectation {
	return expectation{want: q.Question[0].Name + " SRV: targets spelled in full", try: func(ctx context.Context, l link) error {
		r, err := l.exchange(ctx, q)
		if err != nil {
			return err
		}
		if len(r.Answer) == 0 && !r.Truncated {
			return wrong("%s", r.describe())
		}
		for _, rr := range r.Answer {
			const numbers = 6 // priority, weight and port
			if record, ok := rr.(*dns.SRV); ok && int(record.Hdr.Rdlength)-numbers != len(record.Target)+1 {
				return wrong("the target %s in %d bytes", record.Target, int(record.Hdr.Rdlength)-numbers)
			}
		}
		return nil
	}}
}

// unknownType is from the range for private use (RFC 6895 section 3.1).
const unknownType = 65280

func (s *suite) planNegativeAnswers() {
	primary := s.cluster.primary()
	web := s.shared.web[primary]
	missing := s.inZone("missing." + s.home + ".svc")
	negative := func(id, claim string, all ...expectation) {
		s.check("wire/negative/"+id, claim, func(t *checkRun) {
			t.given(web.resolves(primary))
			t.expect(all...)
		}, web)
	}
	var noData, noName []expectation
	for _, qtype := range []uint16{primary.opposite().qtype(), dns.TypeTXT, dns.TypeMX, dns.TypeHTTPS, unknownType} {
		noData = append(noData, isNODATA(web.name(), qtype))
		noName = append(noName, isNXDOMAIN(missing, qtype))
	}
	negative("no-data", "A name without the type is NOERROR, not NXDOMAIN (RFC 2308 2.2)", noData...)
	negative("no-name", "A missing name is NXDOMAIN (RFC 2308 2.1)",
		append(noName, isNXDOMAIN(missing, primary.qtype()), isNXDOMAIN(missing, dns.TypeSRV))...)
	negative("empty-non-terminal", "A name with names below it is not NXDOMAIN (RFC 8020)", isNODATA(web.below("_tcp"), dns.TypeSRV))
	s.check("wire/negative/no-name-soa", "A missing name is NXDOMAIN for the type SOA too (RFC 1034 4.3.2)", func(t *checkRun) {
		t.given(web.resolves(primary))
		t.skipIfLikeCoreDNS("NODATA", isNODATA(missing, dns.TypeSOA))
		t.expect(isNXDOMAIN(missing, dns.TypeSOA))
	}, web)
	s.check("wire/negative/namespace-txt", "A namespace's name is not NXDOMAIN for the type TXT (RFC 8020)", func(t *checkRun) {
		t.given(web.resolves(primary))
		t.skipIfLikeCoreDNS("NXDOMAIN", isNXDOMAIN(s.inZone(s.home+".svc"), dns.TypeTXT))
		t.expect(isNODATA(s.inZone(s.home+".svc"), dns.TypeTXT))
	}, web)

	withSOA := func(name string, qtype uint16) expectation {
		return exchanged("no answer, and the zone's SOA as authority", query(name, qtype), func(r reply) bool {
			return len(r.Answer) == 0 && slices.ContainsFunc(r.Ns, func(rr dns.RR) bool {
				return rr.Header().Rrtype == dns.TypeSOA && dns.IsSubDomain(rr.Header().Name, name)
			})
		})
	}
	negative("soa", "A negative answer carries the zone's SOA (RFC 2308 3)",
		withSOA(missing, primary.qtype()), withSOA(web.name(), primary.opposite().qtype()))
}

func (s *suite) planAliases() {
	primary := s.cluster.primary()
	web := s.shared.web[primary]
	alias := s.externalName("alias", web.name())
	s.check("wire/cname/every-type", "A CNAME is given for every type (RFC 1034 3.6.2)", func(t *checkRun) {
		t.given(hasExactly(alias.name(), dns.TypeCNAME, web.name()))
		for _, qtype := range []uint16{primary.opposite().qtype(), dns.TypeSRV, dns.TypeTXT, dns.TypeHTTPS} {
			t.skipIfLikeCoreDNS("NODATA", isNODATA(alias.name(), qtype))
			t.expect(startsWithCNAME(alias.name(), qtype, web.name()))
		}
	}, alias, web)

	gone := s.inZone("gone." + s.home + ".svc")
	dangling := s.externalName("dangling", gone)
	s.check("wire/cname/dangling", "A CNAME to a missing name comes with NXDOMAIN (RFC 6604 3)", func(t *checkRun) {
		t.given(hasExactly(dangling.name(), dns.TypeCNAME, gone))
		t.skipIfLikeCoreDNS("NODATA", isNODATA(dangling.name(), primary.qtype()))
		t.expect(answered(dangling.name(), primary.qtype(), "NXDOMAIN, with the CNAME "+gone, func(m *dns.Msg) bool {
			return m.Rcode == dns.RcodeNameError && slices.Equal(dataAt(m.Answer, dangling.name(), dns.TypeCNAME), []string{gone})
		}))
	}, dangling)

	ping := s.externalName("ping", s.inZone("pong."+s.home+".svc"))
	pong := s.externalName("pong", ping.name())
	s.check("wire/cname/loop", "A loop of CNAMEs gets a reply (RFC 1034 3.6.2)", func(t *checkRun) {
		t.given(hasExactly(ping.name(), dns.TypeCNAME, pong.name()), hasExactly(pong.name(), dns.TypeCNAME, ping.name()))
		t.expect(answered(ping.name(), primary.qtype(), "any reply without an address", func(m *dns.Msg) bool {
			return !slices.ContainsFunc(m.Answer, func(rr dns.RR) bool { return rr.Header().Rrtype != dns.TypeCNAME })
		}))
	}, ping, pong)
}
