package zone

import (
	"iter"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
)

// Services yields the name of each Service that has records, in order.
func (a *Authority) Services() iter.Seq[wire.Name] {
	return func(yield func(wire.Name) bool) {
		for _, e := range a.entries(false) {
			if !a.hides(e) && !yield(wire.Name(e.key()+svcLabel)+a.Domains[0]) {
				return
			}
		}
	}
}

// entries returns the Services, or else the imports, that are served, in order.
func (a *Authority) entries(imported bool) (all []*entry) {
	if imported && a.Clustersets == 0 || !imported && len(a.ClusterDomains()) == 0 {
		return nil
	}
	for key, e := range a.Zone.services.All() {
		if namespace, _ := splitKey(key); e.served() && isImport(key) == imported && a.admits(namespace) {
			all = append(all, e)
		}
	}
	slices.SortFunc(all, compareEntries)
	return all
}

// Addrs returns the addresses of a name, and whether it lies in a cluster domain.
func (a *Authority) Addrs(name wire.Name) (addrs []netip.Addr, inCluster bool) {
	if !wire.Within(a.Domains, []byte(name)) {
		return nil, false
	}
	for _, qtype := range []uint16{dns.TypeA, dns.TypeAAAA} {
		var reply wire.Reply
		var m dns.Msg
		q := wire.Query{Type: qtype, Class: dns.ClassINET}
		q.SetName([]byte(name))
		reply.Reset(nil, &q, wire.MinUDP)
		if a.Answer(&reply, q.Name(), wire.Asked, qtype); m.Unpack(reply.Finish()) != nil {
			continue
		}
		for _, rr := range m.Answer {
			if addr, err := netip.ParseAddr(dns.Field(rr, 1)); err == nil && rr.Header().Rrtype == qtype {
				addrs = append(addrs, addr.Unmap())
			}
		}
	}
	return addrs, true
}

// NameKind says what a name stands for.
type NameKind uint8

// The kinds of name.
const (
	FixedName     NameKind = iota // one that every cluster has, or lacks
	NamespaceName                 // namespace.svc
	ServiceName
	AliasName    // a Service of type ExternalName
	ProtocolName // _protocol.service
	PortName     // _port._protocol.service
	EndpointName
	PodName
	ReverseName
)

// Question is a name and a type that the cluster's objects imply.
type Question struct {
	Name wire.Name
	Type uint16
	Kind NameKind
	// Addr is the address of a ReverseName.
	Addr netip.Addr
}

// Questions returns, without repeats, what to ask a server to see all that it makes of the cluster.
func (a *Authority) Questions() (all []Question) {
	seen := map[Question]bool{}
	add := func(q Question, qtypes ...uint16) {
		for _, q.Type = range qtypes {
			if !seen[q] && len(q.Name) <= wire.MaxName {
				seen[q], all = true, append(all, q)
			}
		}
	}
	domain, imported := a.Domains[0], false
	named := func(kind NameKind, labels string, qtypes ...uint16) {
		add(Question{Name: wire.Name(labels) + domain, Kind: kind}, qtypes...)
	}
	reverse := func(packed string) {
		if packed == "" || imported {
			return
		}
		add(Question{Name: reverseName(packed), Kind: ReverseName, Addr: unpackAddr(packed)}, dns.TypePTR)
	}

	named(FixedName, "", dns.TypeSOA, dns.TypeNS)
	named(FixedName, "\x0bdns-version", dns.TypeTXT)
	named(FixedName, "\x07example\x07invalid"+svcLabel, dns.TypeA)
	for _, namespace := range slices.Sorted(maps.Keys(maps.Collect(a.Zone.namespaces.All()))) {
		labels := string(wire.AppendLabel(nil, namespace))
		named(NamespaceName, labels+svcLabel, dns.TypeA)
		named(PodName, "\x09192-0-2-1"+labels+podLabel, dns.TypeA)
	}
	for _, e := range append(a.entries(false), a.entries(true)...) {
		service := e.key() + svcLabel
		if imported = isImport(e.key()); imported {
			service, domain = e.key(), a.ClustersetDomains()[0]
		}
		if e.kind == alias || e.kind == addressAlias {
			named(AliasName, service, dns.TypeCNAME, dns.TypeA, dns.TypeAAAA, dns.TypeSRV)
		} else {
			named(ServiceName, service, dns.TypeA, dns.TypeAAAA, dns.TypeSRV)
		}
		if e.kind == clusterIP {
			reverse(e.addrs().ofSize(4))
			reverse(e.addrs().ofSize(16))
		}
		ports := e.service().ports()
		var buf labelBuf
		for _, p := range e.parts() {
			if e.kind == headless {
				ports += p.ports()
			}
			for place := range p.endpoints() {
				m, qtype := endpoint{p, place}, dns.TypeA
				if p.size() == 16 {
					qtype = dns.TypeAAAA
				}
				named(EndpointName, string(wire.AppendLabel(nil, m.label(&buf)))+m.cluster()+service, qtype)
				reverse(m.addr())
			}
		}
		for _, s := range e.slices() {
			for h := range s.hosts().all() {
				if label := h.label(new([wire.MaxName]byte)); len(label) > 0 && len(label) <= wire.MaxLabel {
					named(EndpointName, string(wire.AppendLabel(nil, label))+service, dns.TypeCNAME)
				}
			}
		}
		for labels := range ports.all() {
			if labels != "" && !strings.HasPrefix(labels, anyLabel) {
				named(PortName, labels+service, dns.TypeSRV)
				named(ProtocolName, labels[1+labels[0]:]+service, dns.TypeSRV)
			}
		}
	}
	return all
}
