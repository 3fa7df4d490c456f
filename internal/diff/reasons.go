package diff

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/ptr"
	"musterdns.io/muster/zone"
)

// reason says why two answers differ. The id of a deliberate one is that in docs/reference/differences.md, where it has one.
type reason struct {
	id, text   string
	deliberate bool
}

// same is the reason of no difference.
var same reason

var (
	silent      = reason{id: "no-reply", text: "The other server did not reply."}
	podMode     = reason{id: "pod-mode", text: "The pod modes differ. Give diff the running server's Corefile, or the same --pods."}
	unreachable = reason{id: "upstream-unreachable", text: "No upstream answered Muster. Correct its address, or use --relay if only the cluster can reach it."}
	bothFail    = reason{id: "upstream-fails", text: "A stub domain fails on both servers, so its upstream is dead or does not serve it."}
	loggedCode  = reason{id: "client", text: "Muster would give this client another code than the log shows. See the Corefile's acl, view and autopath."}
	fromOutside = reason{id: "upstream", text: "Muster forwards the name, and gets another answer. Its upstream may be another one, or the other server has records of its own."}
	noAnswerer  = reason{id: "unanswered", text: "Muster would refuse the name, or has nothing that answers it. See its server blocks and upstreams."}
	unexplained = reason{id: "unknown", text: "No known reason. The other server may be answering from an old cache, or have settings that diff was not given."}

	unproven     = reason{"ptr-guard", "The PTR guard refuses a claim that nothing proves. If the address is truly that endpoint's, add it to --ptr-allow.", true}
	hijack       = reason{"ptr-guard-taken", "The PTR guard refuses a claim to an address that belongs to a Service range or to somebody else.", true}
	fewerPTRs    = reason{"orphan-ptr", "A slice with no Service gives no PTR.", true}
	givenRanges  = reason{"given-ranges", "An unknown address in --service-cidr or --pod-cidr is NXDOMAIN, and is not forwarded.", true}
	reverseTypes = reason{"reverse-soa", "At a reverse name, SOA is NXDOMAIN or falls through, unless the name is a known range's zone.", true}
	emptyName    = reason{"nodata", "A name that has names below it, or records of other types, is NODATA, and not NXDOMAIN.", true}
	oneAlias     = reason{"fqdn-endpoints", "A name has one CNAME: of the endpoints in slices of type FQDN the first counts, and none beside addresses.", true}
	nameServer   = reason{"name-server", "The zone's NS is always ns.dns, which has the addresses of the Services that select the server.", true}
	recovered    = reason{"failover", "The lookup fails on the other server, and Muster gets an answer from an upstream.", true}
	version      = reason{"schema-version", "The schema version is 1.1.0, and 1.0.0 in a multicluster zone.", true}
	hidden       = reason{"tenancy", "--tenancy enforce hides the name from this client.", true}
	byPolicy     = reason{"policy", "A DNS policy has a rule for the name.", true}
	filtered     = reason{"filter-aaaa", "--filter-aaaa withholds IPv6 addresses.", true}
	barred       = reason{"allow-from", "The client is not in --allow-from.", true}

	morePTRs     = reason{"kube-dns-ptr", "Every endpoint has a PTR. kube-dns gives one only to a headless Service's endpoint with a hostname.", true}
	aliasTypes   = reason{"kube-dns-alias", "An ExternalName has only a CNAME and its target's addresses, and is NODATA for other types.", true}
	endpointName = reason{"kube-dns-endpoint", "Every endpoint has a name, with dashes if it has no hostname. kube-dns names only those of headless Services, and by a hash.", true}
	bareSRV      = reason{"kube-dns-srv", "SRV at a Service's own name lists its ports. kube-dns gives port 0.", true}
)

func byDirective(name string) reason {
	return reason{id: name, text: "The " + name + " directive gives another answer. Compare it with the running server's."}
}

// ownSetting returns the reason for an answer that a feature of Muster's own has decided.
func ownSetting(ours prediction) reason {
	switch {
	case ours.barred:
		return barred
	case ours.how.Hidden && len(ours.records) == 0:
		return hidden
	case ours.how.Policy:
		return byPolicy
	}
	return same
}

// explainer knows what the guard has refused.
type explainer struct {
	clusters   []*zone.Authority
	filterAAAA bool
	// services holds the name of each Service that has records.
	services map[string]bool
	refused  map[netip.Addr]ptr.Verdict
	// kubeDNS is true when the other server has kube-dns's SOA. Only then are its known differences a reason.
	kubeDNS bool
	// hashedTarget matches the data of an SRV record whose target is named as kube-dns names an endpoint.
	hashedTarget *regexp.Regexp
}

func newExplainer(m *muster) *explainer {
	e := &explainer{
		clusters: m.clusters, filterAAAA: m.filterAAAA, services: map[string]bool{}, refused: map[netip.Addr]ptr.Verdict{},
		hashedTarget: regexp.MustCompile(`^\d+ [0-9a-f]{8,16}\.`),
	}
	for _, a := range m.clusters {
		for name := range a.Services() {
			e.services[name.String()] = true
		}
		for refusal := range a.Refusals() {
			e.refused[refusal.Addr] = refusal.Verdict
		}
	}
	return e
}

// explain returns why two answers differ, or same.
func (e *explainer) explain(q *question, ours prediction, theirs answer) reason {
	isAAAA := func(r record) bool { return r.rrtype == "AAAA" }
	noUpstream := ours.how.Forwarded && ours.how.Err != nil
	switch {
	case q.directive == "forward" && noUpstream:
		return unreachable
	case q.directive == "forward" && q.Name != wire.Root && q.Type == dns.TypeA && ours.fails() && theirs.fails():
		return bothFail
	case ours.equals(theirs):
		return same
	case ownSetting(ours) != same:
		return ownSetting(ours)
	case e.filterAAAA && ours.rcode == theirs.rcode && theirs.has(isAAAA) && !ours.has(isAAAA):
		return filtered
	case theirs.fails() && ours.how.Forwarded && ours.rcode != dns.RcodeRefused && q.origin != FromCluster:
		return recovered
	case theirs.err != nil:
		return silent
	}
	known := same
	switch {
	case q.Kind == zone.ReverseName:
		known = e.explainReverse(q, ours, theirs)
	case ours.how.Source == "kubernetes":
		known = e.explainCluster(q, ours.answer, theirs)
	}
	rewritten := slices.ContainsFunc(ours.how.Steps, func(step string) bool {
		return strings.HasPrefix(step, "rewritten to ") && !strings.HasPrefix(step, "rewritten to the EDNS options")
	})
	switch {
	case known != same:
		return known
	case noUpstream:
		return unreachable
	case rewritten || q.directive == "rewrite":
		return byDirective("rewrite")
	case ours.how.Forwarded:
		return fromOutside
	case ours.how.Source == "":
		return noAnswerer
	case ours.how.Source != "kubernetes":
		return byDirective(ours.how.Source)
	}
	return unexplained
}

func (e *explainer) explainCluster(q *question, ours, theirs answer) reason {
	kind, qtype := q.Kind, q.Type
	isNoData := ours.rcode == dns.RcodeSuccess && ours.denies() && theirs.denies()
	atNameServer := strings.HasPrefix(string(q.Name), "\x02ns\x03dns")
	switch {
	case isNoData && (q.isProtocolName() || kind == zone.FixedName || atNameServer):
		return emptyName
	case kind == zone.ServiceName && len(ours.records) > 0 && theirs.holds(ours) && theirs.has(func(r record) bool { return r.rrtype == "CNAME" }):
		return oneAlias
	case kind == zone.FixedName && qtype == dns.TypeNS, atNameServer:
		return nameServer
	case kind == zone.FixedName && qtype == dns.TypeTXT:
		return version
	case kind == zone.PodName && ours.denies() != theirs.denies():
		return podMode
	case !e.kubeDNS:
	case kind == zone.NamespaceName && isNoData:
		return emptyName
	case kind == zone.AliasName && qtype != dns.TypeCNAME && (ours.denies() || theirs.denies()):
		return aliasTypes
	case kind == zone.EndpointName && theirs.denies(),
		qtype == dns.TypeSRV && kind == zone.PortName && theirs.has(func(r record) bool { return e.hashedTarget.MatchString(r.data) }):
		return endpointName
	case kind == zone.ServiceName && qtype == dns.TypeSRV && theirs.has(func(r record) bool { return strings.HasPrefix(r.data, "0 ") }):
		return bareSRV
	}
	return same
}

func (e *explainer) explainReverse(q *question, predicted prediction, theirs answer) reason {
	ofCluster := func(r record) bool { return inCluster(e.clusters, r.data) }
	ours, fromCluster := predicted.only(ofCluster), predicted.how.Source == "kubernetes"
	losesNames := theirs.holds(ours) && !ours.holds(theirs.only(ofCluster))
	fellThrough := predicted.how.Forwarded && !predicted.fails() && q.directive == "" &&
		slices.ContainsFunc(e.clusters, func(a *zone.Authority) bool { return wire.Within(a.Reverse, []byte(q.Name)) })
	verdict, refused := e.refused[q.Addr]
	switch {
	case losesNames && refused && verdict == ptr.Unproven:
		return unproven
	case losesNames && refused:
		return hijack
	case losesNames && q.directive == "" && !e.namesAService(ours, theirs):
		return fewerPTRs
	case len(ours.records) > 0 && e.kubeDNS && ours.holds(theirs):
		return morePTRs
	case q.Type == dns.TypeSOA && theirs.denies() && (fromCluster || fellThrough && theirs.rcode == dns.RcodeSuccess):
		return reverseTypes
	case !fromCluster:
	case predicted.rcode == dns.RcodeSuccess && predicted.denies() && theirs.denies():
		return emptyName
	case predicted.denies() && !theirs.has(ofCluster) && slices.ContainsFunc(e.clusters, func(a *zone.Authority) bool {
		return a.ServiceRanges.Contains(q.Addr) || a.PodRanges.Contains(q.Addr)
	}):
		return givenRanges
	}
	return same
}

// namesAService reports whether a PTR that only they have is no endpoint's, or points at one of a Service that exists.
func (e *explainer) namesAService(ours, theirs answer) bool {
	return theirs.has(func(r record) bool {
		_, service, _ := strings.Cut(r.data, ".")
		labels := strings.SplitN(r.data, ".", 4)
		return !ours.contains(r) && (e.services[service] || len(labels) < 4 || !strings.HasPrefix(labels[3], "svc."))
	})
}
