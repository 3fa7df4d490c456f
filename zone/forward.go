package zone

import (
	"slices"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/ptr"
)

const (
	schemaVersion = "\x051.1.0" // as TXT data
	versionTTL    = 28800
	svcLabel      = "\x03svc"
	podLabel      = "\x03pod"
)

// answerForward answers a name in a cluster domain.
func (q *question) answerForward() (Outcome, wire.Owner) {
	labels := q.name[:len(q.name)-len(q.apex)]
	n, starts := lastLabels(labels)
	tree := labels[starts.tree:]
	if q.partial && (n < 3 || string(tree) != svcLabel) {
		return missing, 0
	}
	// The deepest name is _port._protocol.service.namespace.svc, unless it has a cluster or a topology zone in it.
	if n > 5 && (string(tree) != svcLabel || !q.imported && !q.isZonal(labels[:starts.service])) {
		return missing, 0
	}
	if n == 0 {
		return q.answerApex(), 0
	}
	if string(tree) != svcLabel && string(tree) != podLabel {
		return q.answerFixed(labels), 0
	}
	if n == 1 {
		return exists(q.qtype != dns.TypeTXT), 0
	}
	namespace := borrow(labels[starts.namespace+1 : starts.tree])
	switch {
	case !q.admitted(namespace):
		return missing, 0
	case n == 2 && q.qtype == dns.TypeTXT: // some resolvers end their search list at NODATA
		return missing, 0
	case string(tree) == podLabel:
		return q.answerPod(namespace, labels[:starts.namespace]), 0
	case n == 2:
		return exists(q.hasNamespace(namespace)), 0
	}
	e := q.service(starts.key(labels, q.imported))
	below, depth := labels[:starts.service], n-3
	switch {
	case e == nil:
		return missing, 0
	case depth == 0:
	case q.imported && !namesPorts(below, depth):
		return q.answerImportedEndpoint(e, below), 0
	case e.kind == headless && q.isZonal(below):
		return q.answerZonal(e, below)
	case depth > 2:
		return missing, 0
	}
	return q.answerService(e, below, depth)
}

// labelStarts are where the last three labels before a domain begin, as far as there are so many.
type labelStarts struct{ service, namespace, tree int }

// lastLabels counts labels, and finds the last three.
func lastLabels(labels []byte) (n int, starts labelStarts) {
	for at := 0; at < len(labels); at += 1 + int(labels[at]) {
		n, starts = n+1, labelStarts{starts.namespace, starts.tree, at}
	}
	return n, starts
}

// key returns the key of the Service or import that the labels lead to. It borrows from them.
func (starts labelStarts) key(labels []byte, imported bool) string {
	if imported {
		return borrow(labels[starts.service:])
	}
	return borrow(labels[starts.service:starts.tree])
}

// answerApex answers at the top of a forward or reverse zone.
func (q *question) answerApex() Outcome {
	switch q.qtype {
	case dns.TypeTXT:
		return empty
	case dns.TypeSOA:
		q.reply.AddSOA(wire.Answer, q.apex, q.Zone.serial.Load(), q.TTL)
	case dns.TypeNS:
		var buf [len(wire.NameServerLabels) + wire.MaxName]byte
		server := append(append(buf[:0], wire.NameServerLabels...), q.nameServerDomain()...)
		if owner, ok := q.reply.AddTarget(wire.Answer, q.owner, dns.TypeNS, q.TTL, server); ok {
			q.addNameServer(wire.Additional, owner, 4)
			q.addNameServer(wire.Additional, owner, 16)
		}
	}
	return Answered
}

// nameServerDomain is a cluster domain even for a reverse zone, because only there does ns.dns resolve.
func (q *question) nameServerDomain() wire.Name {
	if at := slices.Index(q.Domains, wire.Name(borrow(q.apex))); at > 0 {
		return q.Domains[at]
	}
	return q.Domains[0]
}

// answerFixed answers the names that every cluster has. A pod that looks for a host
// named dns or dns-version comes by here, and musl would end its search list at NODATA.
func (q *question) answerFixed(labels []byte) Outcome {
	switch {
	case string(labels) == "\x0bdns-version" && q.qtype == dns.TypeTXT:
		version := schemaVersion
		if q.imported {
			version = clustersetVersion
		}
		q.reply.Add(wire.Answer, q.owner, dns.TypeTXT, versionTTL, bytesOf(version))
	case string(labels) != wire.NameServerLabels:
		return missing
	case q.qtype == dns.TypeTXT || q.qtype == dns.TypePTR:
		return empty
	default:
		q.addNameServer(wire.Answer, q.owner, addrSize(q.qtype))
	}
	return Answered
}

// answerPod answers the labels that stand before namespace.pod.
func (q *question) answerPod(namespace string, labels []byte) Outcome {
	for len(labels) > 0 && len(labels) > 1+int(labels[0]) { // any labels may stand before the address
		_, labels = wire.NextLabel(labels)
	}
	var buf [16]byte
	packed, known := q.podName(&buf, namespace, labels)
	// An unchecked name is there in a missing namespace too, so to hide it would give the namespace away.
	if q.Pods != PodsUnchecked && q.withholds(namespace, known) || !known {
		return missing
	}
	if len(packed) > 0 && len(packed) == addrSize(q.qtype) {
		q.reply.Add(wire.Answer, q.owner, q.qtype, q.TTL, packed)
	}
	if len(packed) > 0 && q.qtype == dns.TypeSRV {
		q.addPodSRV(q.name[len(q.name)-len(q.apex)-len(podLabel)-1-len(namespace)-len(labels):], packed)
	}
	return Answered
}

// addPodSRV adds what CoreDNS has for SRV at a pod's name: that name, without a port.
func (q *question) addPodSRV(name, addr []byte) {
	buf := [6 + wire.MaxName]byte{3: 100} // the weight
	q.reply.Add(wire.Answer, q.owner, dns.TypeSRV, q.TTL, append(buf[:6], name...))
	for target := range q.reply.SRVTargets() {
		q.addAddr(wire.Additional, target, borrow(addr))
	}
}

// podName reports whether the label before namespace.pod, or none, makes a name, and returns its address if it has one.
func (a *Authority) podName(buf *[16]byte, namespace string, labels []byte) (packed []byte, known bool) {
	known = a.Pods == PodsUnchecked || a.Zone.hasNamespace(namespace)
	if a.Pods == PodsDisabled || len(labels) == 0 {
		return nil, a.Pods != PodsDisabled && known
	}
	addr, ok := ptr.ParseDashed(labels[1:])
	if !ok {
		return nil, false
	}
	if packed = packAddr(buf, addr); a.Pods == PodsVerified {
		var pods [8]Pod
		known = slices.ContainsFunc(a.Zone.podsAt(pods[:0], packed), func(p Pod) bool { return p.namespace() == namespace })
	}
	return packed, known
}

// hides reports whether a Service has no name at all.
func (a *Authority) hides(e *entry) bool {
	switch e.kind {
	case clusterIP:
		return a.HideEmpty && e.endpointCount == 0 && e.host(nil) == ""
	case headless:
		return e.endpointCount == 0 && e.host(nil) == ""
	case addressAlias:
		return !a.AddressAliases
	}
	return false
}

// answerService answers the name of a Service, or the depth labels below it.
func (q *question) answerService(e *entry, below []byte, depth int) (Outcome, wire.Owner) {
	switch {
	case depth == 0 && e.kind == clusterIP && !q.HideEmpty: // most queries
		q.answerClusterIP(e, nil, q.name)
		return Answered, 0
	case q.hides(e), depth > 0 && (e.kind == alias || e.kind == addressAlias):
		return missing, 0
	case e.kind == alias:
		return q.answerAlias(e.service().target())
	case e.kind == addressAlias:
		q.addAddr(wire.Answer, q.owner, e.addrs().ofSize(addrSize(q.qtype)))
		return Answered, 0
	case depth == 0 && e.kind == headless && e.endpointCount == 0:
		return q.answerAlias(e.host(nil))
	}

	service := q.name[len(below):]
	switch depth {
	case 0:
		q.answerPorts(e, nil, service)
		return Answered, 0
	case 1:
		return q.answerEndpoint(e, below, service)
	}
	var buf portBuf
	port := portLabels(&buf, below)
	if len(port) > 0 && e.pairs(port) == 0 {
		return missing, 0
	}
	q.answerPorts(e, port, service)
	return Answered, 0
}

func (q *question) answerPorts(e *entry, port, service []byte) {
	if e.kind == headless {
		q.answerHeadless(e, port, service)
	} else {
		q.answerClusterIP(e, port, service)
	}
}

// answerEndpoint answers one label below a Service.
func (q *question) answerEndpoint(e *entry, below, service []byte) (Outcome, wire.Owner) {
	if below[1] == '_' && e.pairs(below) > 0 {
		return empty, 0 // _protocol has nothing but names below it
	}
	if endpoints := e.labelled(below[1:]); len(endpoints) > 0 {
		q.answerEndpoints(e, endpoints, service)
		return Answered, 0
	}
	if target := e.host(below[1:]); target != "" {
		return q.answerAlias(target)
	}
	return missing, 0
}

// answerAlias answers a name that stands for another. As in CoreDNS, it does so only for addresses: a
// mail server, say, that was sent to the name must not find the target's MX records, and go elsewhere.
func (q *question) answerAlias(name wire.Name) (Outcome, wire.Owner) {
	forAddress := addrSize(q.qtype) != 0 || q.qtype == withheldAAAA
	if !forAddress && q.qtype != dns.TypeCNAME {
		return Answered, 0
	}
	target, fitted := q.reply.AddTarget(wire.Answer, q.owner, dns.TypeCNAME, q.TTL, bytesOf(string(name)))
	if !fitted || !forAddress {
		return Answered, 0
	}
	return Aliased, target
}
