package zone

import (
	"cmp"
	"slices"
	"strings"

	"musterdns.io/muster/internal/wire"
)

// Readiness is how many endpoints a Service has.
type Readiness struct {
	Namespace, Name string
	Headless        bool
	// NotReady is zero in a copy of a zone, which is not told.
	Ready, NotReady int
}

// ReadinessOf returns that of the Service which a name belongs to, if it is one that can have endpoints.
func (a *Authority) ReadinessOf(name wire.Name) (Readiness, bool) {
	var l ownLabels
	if !l.read(a, []byte(name)) || l.label(0) != "svc" {
		return Readiness{}, false
	}
	// A search step such as web.shop.pay.svc is not meant for a Service shop in pay.
	e := l.service(a.Zone, 1)
	if miss, _ := a.WhyMissing([]byte(name)); e == nil || miss == SearchMiss || e.kind != clusterIP && e.kind != headless {
		return Readiness{}, false
	}
	// An endpoint of both families is in a slice of each, and counts once.
	r := Readiness{Headless: e.kind == headless, Ready: max(len(e.ofSize(4)), len(e.ofSize(16)))}
	r.Namespace, r.Name = splitKey(e.key())
	var notReady [2]int
	for i, s := range e.slices() {
		for range s.hosts().all() {
			r.Ready++
		}
		for family := range notReady {
			notReady[family] += int(e.unready(i).Load() >> (16 * family) & 0xffff)
		}
	}
	r.NotReady = max(notReady[0], notReady[1])
	return r, true
}

// countUnready returns a value for [Slice.unready].
func countUnready(spec *SliceSpec) uint32 {
	var byFamily [2]int
	count := func(is4 bool) {
		if is4 {
			byFamily[0]++
		} else {
			byFamily[1]++
		}
	}
	for _, addr := range spec.NotReady {
		count(addr.Unmap().Is4())
	}
	for _, group := range spec.Groups {
		for i := 0; group.Unready && i < len(group.Endpoints); i++ {
			count(group.Endpoints[i].Addr.Unmap().Is4())
		}
	}
	return uint32(min(byFamily[0], 0xffff) | min(byFamily[1], 0xffff)<<16)
}

const maxSuggestions = 3

// Suggest returns the Services that a client may have meant by a name that is none: those with a
// name like it in its namespace, and those with that very name in another. The likeliest comes first.
func (a *Authority) Suggest(client *Client, name wire.Name) (names []wire.Name) {
	var l ownLabels
	if !l.read(a, []byte(name)) {
		return nil
	}
	at := 0 // the namespace's label
	if l.label(0) == "svc" {
		at = 1
	}
	namespace, service := l.label(at), l.label(at+1)
	if service == "" || l.count > at+2 || at == 1 && l.service(a.Zone, at) != nil {
		return nil
	}
	type candidate struct {
		key      string
		distance int
	}
	var all []candidate
	view, mayBeElsewhere := a.ViewOf(client), at == 1 && (a.Zone.hasNamespace(namespace) || !likeTopLevel(namespace))
	for _, e := range a.entries(false) {
		otherNamespace, other := splitKey(e.key())
		distance, near := 0, false
		if otherNamespace == namespace {
			distance, near = editDistance(service, other)
		} else if other == service {
			distance, near = editDistance(namespace, otherNamespace)
			if !near && mayBeElsewhere {
				distance, near = maxEdits+1, true
			}
		}
		if ns, _ := a.Zone.namespaces.Load(otherNamespace); near && (a.Tenancy != TenancyEnforce || e.shared || view.sees(ns)) {
			all = append(all, candidate{e.key(), distance})
		}
	}
	slices.SortFunc(all, func(x, y candidate) int { return cmp.Or(x.distance-y.distance, strings.Compare(x.key, y.key)) })
	for _, c := range all[:min(len(all), maxSuggestions)] {
		names = append(names, wire.Name(c.key+svcLabel)+name[l.starts[l.count]:])
	}
	return names
}

const maxEdits = 2

// editDistance counts the letters to add, drop, change or swap, and reports whether that is few for labels of their length.
func editDistance(a, b string) (distance int, near bool) {
	var rows [3][wire.MaxLabel + 1]int
	for i := range len(a) + 1 {
		row, above, second := &rows[i%3], &rows[(i+2)%3], &rows[(i+1)%3]
		for j := range len(b) + 1 {
			switch {
			case i == 0 || j == 0:
				row[j] = i + j
			case a[i-1] == b[j-1]:
				row[j] = above[j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				row[j] = 1 + min(second[j-2], above[j], row[j-1])
			default:
				row[j] = 1 + min(above[j-1], above[j], row[j-1])
			}
		}
	}
	distance = rows[len(a)%3][len(b)]
	return distance, distance <= min(maxEdits, max(len(a), len(b))/3)
}
