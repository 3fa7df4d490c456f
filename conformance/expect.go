package conformance

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
)

// expectation is something that a server should show.
type expectation struct {
	want string
	// try returns what it got instead, if anything.
	try  func(context.Context, link) error
	only network // by default, both
	// atOnce means that waiting cannot excuse a wrong reply. A lost one is still asked for again.
	atOnce bool
}

func (e expectation) onlyOver(n network) expectation {
	e.only = n
	return e
}

// wrongReply describes a reply that came, as opposed to one that did not.
type wrongReply string

func (w wrongReply) Error() string { return string(w) }

func wrong(format string, args ...any) error { return wrongReply(fmt.Sprintf(format, args...)) }

// answered expects a reply to the question that satisfies ok.
func answered(name string, qtype uint16, want string, ok func(*dns.Msg) bool) expectation {
	return expectation{
		want: fmt.Sprintf("%s %s: %s", name, dns.Type(qtype), want),
		try: func(ctx context.Context, l link) error {
			m, err := l.ask(ctx, name, qtype)
			if err == nil && !ok(m) {
				return wrong("%s", summarize(m))
			}
			return err
		},
	}
}

// hasExactly expects these records at the name, each once and in any order, and no other answer.
func hasExactly(name string, qtype uint16, data ...string) expectation {
	data = slices.Compact(slices.Sorted(slices.Values(data)))
	return answered(name, qtype, abridge(data), func(m *dns.Msg) bool { return holdsExactly(m, name, qtype, data) })
}

func holdsExactly(m *dns.Msg, name string, qtype uint16, sorted []string) bool {
	return m.Rcode == dns.RcodeSuccess && len(sorted) > 0 && len(m.Answer) == len(sorted) &&
		slices.Equal(dataAt(m.Answer, name, qtype), sorted)
}

func hasAddresses(name string, f family, addrs []netip.Addr) expectation {
	return hasExactly(name, f.qtype(), texts(addrs)...)
}

// pointsTo expects the name among an address's PTRs. Other Services may list the address too.
func pointsTo(addr netip.Addr, name string) expectation {
	return answered(reverseName(addr), dns.TypePTR, name, func(m *dns.Msg) bool {
		return m.Rcode == dns.RcodeSuccess && slices.Contains(dataAt(m.Answer, reverseName(addr), dns.TypePTR), name)
	})
}

// neverPointsInto expects no PTR at or below the suffix. Any code will do, since the address may
// be an upstream's business.
func neverPointsInto(addr netip.Addr, suffix string) expectation {
	return answered(reverseName(addr), dns.TypePTR, "any reply that names nothing in "+suffix, func(m *dns.Msg) bool {
		return !slices.ContainsFunc(slices.Concat(m.Answer, m.Ns, m.Extra), func(rr dns.RR) bool {
			ptr, ok := rr.(*dns.PTR)
			return ok && dns.IsSubDomain(suffix, ptr.Ptr)
		})
	})
}

func isNXDOMAIN(name string, qtype uint16) expectation {
	return answered(name, qtype, "NXDOMAIN", func(m *dns.Msg) bool { return m.Rcode == dns.RcodeNameError && len(m.Answer) == 0 })
}

func isNODATA(name string, qtype uint16) expectation {
	return answered(name, qtype, "NOERROR with no answer", func(m *dns.Msg) bool { return m.Rcode == dns.RcodeSuccess && len(m.Answer) == 0 })
}

// hasNone leaves open whether the name exists.
func hasNone(name string, qtype uint16) expectation {
	return answered(name, qtype, "NXDOMAIN, or NOERROR with no answer", func(m *dns.Msg) bool {
		return (m.Rcode == dns.RcodeSuccess || m.Rcode == dns.RcodeNameError) && len(m.Answer) == 0
	})
}

// startsWithCNAME leaves the rest of the reply, and its code, to the target.
func startsWithCNAME(name string, qtype uint16, target string) expectation {
	return answered(name, qtype, "first the CNAME "+target, func(m *dns.Msg) bool {
		return len(m.Answer) > 0 && slices.Equal(dataAt(m.Answer[:1], name, dns.TypeCNAME), []string{target})
	})
}

// leadsTo expects CNAMEs along the names, in order, and then the addresses of the last.
func leadsTo(f family, addrs []netip.Addr, names ...string) expectation {
	hops := len(names) - 1
	want := "CNAME " + strings.Join(names[1:], ", CNAME ") + ", then " + abridge(texts(addrs))
	return answered(names[0], f.qtype(), want, func(m *dns.Msg) bool {
		if m.Rcode != dns.RcodeSuccess || len(m.Answer) != hops+len(addrs) {
			return false
		}
		for i := range hops {
			if !slices.Equal(dataAt(m.Answer[i:i+1], names[i], dns.TypeCNAME), names[i+1:i+2]) {
				return false
			}
		}
		return slices.Equal(dataAt(m.Answer[hops:], names[hops], f.qtype()), texts(addrs))
	})
}

// srvName is the name of a port's SRV records.
func (f *fixture) srvName(p corev1.ServicePort) string {
	return f.below("_" + p.Name + "._" + strings.ToLower(string(p.Protocol)))
}

// srv is an SRV record's data without priority and weight, which nothing prescribes.
func srv(p corev1.ServicePort, target string) string { return fmt.Sprint(p.Port, " ", target) }

// dataAt returns the sorted data of the Internet-class records with this owner and type.
func dataAt(section []dns.RR, owner string, rrtype uint16) (all []string) {
	for _, rr := range section {
		if h := rr.Header(); h.Rrtype == rrtype && h.Class == dns.ClassINET && strings.EqualFold(h.Name, owner) {
			all = append(all, data(rr))
		}
	}
	slices.Sort(all)
	return all
}

func data(rr dns.RR) string {
	switch rr := rr.(type) {
	case *dns.SRV:
		return fmt.Sprint(rr.Port, " ", strings.ToLower(rr.Target))
	case *dns.TXT:
		return strings.Join(rr.Txt, "")
	default:
		return strings.ToLower(strings.TrimPrefix(rr.String(), rr.Header().String()))
	}
}

func texts(addrs []netip.Addr) (all []string) {
	for _, addr := range addrs {
		all = append(all, addr.String())
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// summarize puts a reply on one line.
func summarize(m *dns.Msg) string {
	text, known := dns.RcodeToString[m.Rcode]
	if m.Rcode == dns.RcodeBadVers {
		text = "BADVERS" // The library calls this number BADSIG.
	} else if !known {
		text = fmt.Sprint("RCODE", m.Rcode)
	}
	if m.Truncated {
		text += ", truncated"
	}
	if len(m.Answer) == 0 {
		return text + " with no answer"
	}
	return text + ": " + listRecords(m, m.Answer)
}

func listRecords(m *dns.Msg, section []dns.RR) string {
	var all []string
	for _, rr := range section {
		h := rr.Header()
		if h.Rrtype == dns.TypeOPT {
			continue
		}
		text := dns.Type(h.Rrtype).String() + " " + data(rr)
		if h.Class != dns.ClassINET {
			text = dns.Class(h.Class).String() + " " + text
		}
		if len(m.Question) == 0 || h.Name != m.Question[0].Name {
			text = h.Name + " " + text
		}
		all = append(all, text)
	}
	return abridge(all)
}

func abridge(items []string) string {
	const most = 8
	switch {
	case len(items) == 0:
		return "nothing"
	case len(items) > most:
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
	}
	return strings.Join(items, ", ")
}
