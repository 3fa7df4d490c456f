package diff

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"musterdns.io/muster/ptr"
	"musterdns.io/muster/zone"
)

// Reason says why two answers differ.
type Reason struct {
	Text string
	// Deliberate is true for a difference that the manual lists.
	Deliberate bool
}

var (
	silent      = Reason{Text: "The other server did not reply."}
	podMode     = Reason{Text: "The pod modes differ. Give diff the running server's Corefile, or the same --pods."}
	unexplained = Reason{Text: "No known reason. The other server may be answering from an old cache, or have settings that diff was not given."}

	unproven     = deliberate("The PTR guard refuses a claim that nothing proves. If the address is truly that endpoint's, add it to --ptr-allow.")
	hijack       = deliberate("The PTR guard refuses a claim to an address that belongs to a Service range or to somebody else.")
	fewerPTRs    = deliberate("A slice with no Service gives no PTR.")
	morePTRs     = deliberate("Every endpoint has a PTR. kube-dns gives one only to a headless Service's endpoint with a hostname.")
	emptyName    = deliberate("A name that has names below it is NODATA, and not NXDOMAIN.")
	aliasTypes   = deliberate("An ExternalName has only a CNAME and its target's addresses, and is NODATA for other types.")
	oneAlias     = deliberate("A name has one CNAME: of the endpoints in slices of type FQDN the first counts, and none beside addresses.")
	nameServer   = deliberate("The zone's NS is always ns.dns, which has the addresses of the Services that select the server.")
	version      = deliberate("The schema version is 1.1.0.")
	endpointName = deliberate("Every endpoint has a name, with dashes if it has no hostname. kube-dns names only those of headless Services, and by a hash.")
	bareSRV      = deliberate("SRV at a Service's own name lists its ports. kube-dns gives port 0.")
)

func deliberate(text string) Reason { return Reason{text, true} }

// explainer knows what the guard has refused.
type explainer struct {
	domain string
	// services holds the name of each Service that has records.
	services map[string]bool
	refused  map[netip.Addr]ptr.Verdict
	// kubeDNS is true when the other server has kube-dns's SOA. Only then are its known differences a reason.
	kubeDNS bool
}

func newExplainer(a *zone.Authority) *explainer {
	e := &explainer{domain: a.Domains[0].String(), refused: map[netip.Addr]ptr.Verdict{}}
	e.services = map[string]bool{}
	for name := range a.Services() {
		e.services[name.String()] = true
	}
	for refusal := range a.Refusals() {
		e.refused[refusal.Addr] = refusal.Verdict
	}
	return e
}

func (e *explainer) inCluster(name string) bool { return dns.IsSubDomain(e.domain, name) }

// same reports whether the answers agree. Our side has no upstreams, so what theirs say is left out.
func (e *explainer) same(d *Difference) bool {
	ours, theirs := d.Ours, d.Theirs
	switch {
	case ours.Err != nil || theirs.Err != nil:
		return false
	case d.Question.Kind == zone.ReverseName && ours.Rcode == dns.RcodeRefused:
		return !slices.ContainsFunc(theirs.Records, func(r Record) bool { return e.inCluster(r.Data) })
	case slices.ContainsFunc(ours.Records, func(r Record) bool { return r.Type == "CNAME" && !e.inCluster(r.Data) }):
		return slices.Equal(ours.Records, slices.DeleteFunc(slices.Clone(theirs.Records), func(r Record) bool { return !e.inCluster(r.Owner) }))
	case ours.Partial && theirs.Partial:
		return ours.Rcode == theirs.Rcode // each has its own choice of records
	}
	return ours.Rcode == theirs.Rcode && slices.Equal(ours.Records, theirs.Records)
}

// hashedTarget matches the data of an SRV record whose target is named as kube-dns names an endpoint.
var hashedTarget = regexp.MustCompile(`^\d+ [0-9a-f]{8,16}\.`)

func (e *explainer) explain(d *Difference) Reason {
	ours, theirs, kind, qtype := d.Ours, d.Theirs, d.Question.Kind, d.Question.Type
	has := func(a Answer, is func(Record) bool) bool { return slices.ContainsFunc(a.Records, is) }
	switch {
	case theirs.Err != nil:
		return silent
	case kind == zone.ReverseName:
		return e.explainReverse(d)
	case kind == zone.ProtocolName && ours.Rcode == dns.RcodeSuccess && ours.denies() && theirs.denies():
		return emptyName
	case kind == zone.ServiceName && len(ours.Records) > 0 && theirs.holds(ours) && has(theirs, func(r Record) bool { return r.Type == "CNAME" }):
		return oneAlias
	case kind == zone.FixedName && qtype == dns.TypeNS:
		return nameServer
	case kind == zone.FixedName && qtype == dns.TypeTXT:
		return version
	case kind == zone.PodName && ours.denies() != theirs.denies():
		return podMode
	case !e.kubeDNS:
	case kind == zone.NamespaceName && ours.Rcode == dns.RcodeSuccess && ours.denies() && theirs.denies():
		return emptyName
	case kind == zone.AliasName && qtype != dns.TypeCNAME && (ours.denies() || theirs.denies()):
		return aliasTypes
	case kind == zone.EndpointName && theirs.denies(),
		qtype == dns.TypeSRV && kind == zone.PortName && has(theirs, func(r Record) bool { return hashedTarget.MatchString(r.Data) }):
		return endpointName
	case kind == zone.ServiceName && qtype == dns.TypeSRV && has(theirs, func(r Record) bool { return strings.HasPrefix(r.Data, "0 ") }):
		return bareSRV
	}
	return unexplained
}

func (e *explainer) explainReverse(d *Difference) Reason {
	ours, theirs := d.Ours, d.Theirs
	verdict, refused := e.refused[d.Question.Addr]
	switch {
	case refused && theirs.holds(ours) && verdict == ptr.Unproven:
		return unproven
	case refused && theirs.holds(ours):
		return hijack
	case len(ours.Records) > 0 && theirs.holds(ours) && !e.namesAService(ours, theirs):
		return fewerPTRs
	case len(ours.Records) > 0 && e.kubeDNS && ours.holds(theirs):
		return morePTRs
	}
	return unexplained
}

// namesAService reports whether a PTR that only they have points at an endpoint of a Service that exists.
func (e *explainer) namesAService(ours, theirs Answer) bool {
	return slices.ContainsFunc(theirs.Records, func(r Record) bool {
		_, service, _ := strings.Cut(r.Data, ".")
		return e.services[service] && !slices.Contains(ours.Records, r)
	})
}
