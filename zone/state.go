package zone

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"musterdns.io/muster/internal/wire"
)

// Selector is the name of a Service, of one of its endpoints, or of one of its ports, without the domain.
type Selector struct {
	Service Key
	// View is what those who follow the name may see.
	View  View
	below string // an endpoint's labels, or _port._protocol, in wire form
}

// Select returns the Selector for a name, and whether the name has one of those shapes.
func (a *Authority) Select(name wire.Name) (Selector, bool) {
	q := question{name: []byte(name)}
	if !q.findApex(a.Domains) || q.findApex(a.Reverse) {
		return Selector{}, false
	}
	labels, imported := q.name[:len(name)-len(q.apex)], a.isClusterset(q.apex)
	n, starts := lastLabels(labels)
	if n < 3 || string(labels[starts.tree:]) != svcLabel {
		return Selector{}, false
	}
	s := Selector{Service: Key(strings.Clone(starts.key(labels, imported))), below: string(labels[:starts.service])}
	namespace, service := splitKey(string(s.Service))
	if checkLabel("", namespace) != nil || checkLabel("", service) != nil {
		return Selector{}, false
	}
	switch first, second := wire.NextLabel(labels); {
	case n == 3:
		return s, true
	case first[0] == '_':
		return s, n == 5 && second[1] == '_'
	default:
		return s, checkLabel("", string(first)) == nil && (n == 4 || imported && second[1] != '_')
	}
}

// ServiceName returns the Service's part of the name that the Selector came from.
func (s Selector) ServiceName(name wire.Name) wire.Name { return name[len(s.below):] }

// Kind says what a name stands for at present.
type Kind uint8

// The kinds of State. From KindUndecided on, nothing is told of the name.
const (
	KindMissing   Kind = iota // the name does not exist
	KindClusterIP             // its endpoints are a Service's own addresses
	KindHeadless              // its endpoints are those of its slices
	KindAlias                 // it has a target, and no endpoints
	KindUndecided             // only a known client may be told
	KindDropped               // its namespace is [Dropped], so nothing is known of it
	KindUnread                // it would be an import, and those are not all read
)

// State is what DNS says of a name, as data. It is immutable.
type State struct {
	Kind   Kind
	TTL    uint32
	Target wire.Name
	// Endpoints are ordered by their IDs, no two of which are equal.
	Endpoints []Endpoint

	from *entry // nil if the Service is hidden
}

var undecidedState = &State{Kind: KindUndecided}

// EndpointID tells the endpoints of a name apart.
type EndpointID struct {
	Addr netip.Addr
	// Hostname is empty for a cluster IP, and for an endpoint that is named after its address.
	// An imported endpoint has its label, a dot and its cluster.
	Hostname string
}

// Compare orders by address, then hostname.
func (id EndpointID) Compare(other EndpointID) int {
	if order := id.Addr.Compare(other.Addr); order != 0 {
		return order
	}
	return strings.Compare(id.Hostname, other.Hostname)
}

// Endpoint is a cluster IP, or an address in a slice.
type Endpoint struct {
	EndpointID
	// Zone is the topology zone, if it is known.
	Zone string
	// Ports are in lower case. An unnamed port has no protocol, as in DNS.
	Ports []Port
}

// State returns the state of a name, or nil before the first sync, when nothing
// is known to be missing. It returns previous, which is nil or an earlier result
// of the same call, if the Service has not changed since.
func (a *Authority) State(name Selector, previous *State) *State {
	if !a.Zone.Synced() {
		return nil
	}
	dropped := a.dropsName(name) // it may go or come back during the lookup
	imported := isImport(string(name.Service))
	unread := imported && !a.Zone.importsRead.Load()
	e, undecided := a.selected(name)
	if dropped || a.dropsName(name) {
		return droppedState
	}
	if undecided {
		return undecidedState
	}
	if e == nil && unread {
		return unreadState
	}
	if previous != nil && previous.Kind < KindUndecided && previous.from == e {
		return previous
	}
	s, below := &State{TTL: a.TTL, from: e}, bytesOf(name.below)
	if len(below) > 0 && below[1] == '_' {
		below = portLabels(new(portBuf), below)
	}
	switch {
	case e == nil, len(below) > 0 && (e.kind == alias || e.kind == addressAlias):
	case e.kind == alias:
		s.Kind, s.Target = KindAlias, e.service().target()
	case len(below) == 0 && e.kind == headless && e.endpointCount == 0:
		s.Kind, s.Target = KindAlias, e.host(nil)
	case len(below) > 0 && below[1] != '_' && !imported && len(e.at(below)) == 0 && e.host(below[1:]) != "":
		s.Kind, s.Target = KindAlias, e.host(below[1:])
	case len(below) > 0 && below[1] != '_':
		for _, r := range e.at(below) {
			m := e.endpoint(r)
			s.Kind, s.Endpoints = KindHeadless, append(s.Endpoints, m.export(m.ports().unpack(nil)))
		}
	case len(below) > 0 && e.pairs(below) == 0:
	case e.kind == headless:
		s.Kind, s.Endpoints = KindHeadless, e.endpoints(below)
	default:
		s.Kind = KindClusterIP
		for _, size := range [...]int{4, 16} {
			if addr := e.addrs().ofSize(size); addr != "" {
				s.Endpoints = append(s.Endpoints, Endpoint{EndpointID: EndpointID{Addr: unpackAddr(addr)}, Ports: e.service().ports().unpack(below)})
			}
		}
	}
	if a.NoAAAA {
		s.Endpoints = slices.DeleteFunc(s.Endpoints, func(e Endpoint) bool { return e.Addr.Is6() })
	}
	s.Endpoints = mergeEndpoints(s.Endpoints)
	return s
}

// selected returns a name's Service, or nil if its view has none.
func (a *Authority) selected(name Selector) (e *entry, undecided bool) {
	e = a.Zone.service(string(name.Service))
	if name.View.Limited && (e == nil || !e.shared) {
		if ns, _ := a.Zone.namespaces.Load(name.Service.Namespace()); !name.View.sees(ns) {
			return nil, name.View.Unidentified
		}
	}
	if e == nil || !a.admits(name.Service.Namespace()) || a.hides(e) {
		return nil, false
	}
	return e, false
}

// Undecided reports whether a name's state is of [KindUndecided].
func (a *Authority) Undecided(name Selector) bool {
	_, undecided := a.selected(name)
	return undecided
}

// endpoints returns the endpoints that have a selected port, or with no labels all of them.
func (e *entry) endpoints(port []byte) []Endpoint {
	all := make([]Endpoint, 0, len(e.byAddr()))
	for _, p := range e.parts() {
		if offered := p.ports().unpack(port); len(port) == 0 || len(offered) > 0 {
			for place := range p.endpoints() {
				all = append(all, endpoint{p, place}.export(offered))
			}
		}
	}
	return all
}

func (m endpoint) export(ports []Port) Endpoint {
	hostname := m.hostname()
	if m.cluster() != "" {
		hostname = string(m.label(new(labelBuf))) + "." + m.clusterName()
	}
	return Endpoint{EndpointID{unpackAddr(m.addr()), hostname}, m.topology(), ports}
}

// mergeEndpoints sorts, and keeps an endpoint once if it is in several slices.
func mergeEndpoints(all []Endpoint) []Endpoint {
	slices.SortFunc(all, func(a, b Endpoint) int { return a.Compare(b.EndpointID) })
	merged := all[:0]
	for _, e := range all {
		if n := len(merged); n > 0 && merged[n-1].EndpointID == e.EndpointID {
			last := &merged[n-1]
			last.Zone, last.Ports = max(last.Zone, e.Zone), sortPorts(slices.Concat(last.Ports, e.Ports))
		} else {
			merged = append(merged, e)
		}
	}
	return merged
}

// unpack returns the selected ports.
func (ps ports) unpack(labels []byte) (list []Port) {
	for own, number := range ps.all() {
		if selects(labels, own) {
			p := Port{Number: number}
			if own != "" && !strings.HasPrefix(own, anyLabel) {
				p.Name, p.Protocol = own[2:1+own[0]], own[3+own[0]:]
			}
			list = append(list, p)
		}
	}
	return sortPorts(list)
}

func sortPorts(list []Port) []Port {
	slices.SortFunc(list, func(a, b Port) int {
		return cmp.Or(cmp.Compare(a.Number, b.Number), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Protocol, b.Protocol))
	})
	return slices.Compact(list)
}

// Find returns the endpoint with an ID, or nil.
func (s *State) Find(id EndpointID) *Endpoint {
	if at, ok := slices.BinarySearchFunc(s.Endpoints, id, func(e Endpoint, id EndpointID) int { return e.Compare(id) }); ok {
		return &s.Endpoints[at]
	}
	return nil
}

// Diff returns, in order, the endpoints that have come, gone or changed since an
// older state, and whether anything at all differs.
func (s *State) Diff(old *State) (touched []EndpointID, differs bool) {
	for now, then := s.Endpoints, old.Endpoints; len(now)+len(then) > 0; {
		switch {
		case len(then) == 0 || len(now) > 0 && now[0].Compare(then[0].EndpointID) < 0:
			touched, now = append(touched, now[0].EndpointID), now[1:]
		case len(now) == 0 || now[0].EndpointID != then[0].EndpointID:
			touched, then = append(touched, then[0].EndpointID), then[1:]
		default:
			if now[0].Zone != then[0].Zone || !slices.Equal(now[0].Ports, then[0].Ports) {
				touched = append(touched, now[0].EndpointID)
			}
			now, then = now[1:], then[1:]
		}
	}
	for i := range touched {
		touched[i].Hostname = strings.Clone(touched[i].Hostname) // or it would keep a whole slice alive
	}
	return touched, len(touched) > 0 || s.Kind != old.Kind || s.TTL != old.TTL || s.Target != old.Target
}
