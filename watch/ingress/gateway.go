package ingress

import (
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strings"
	"unique"

	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "sigs.k8s.io/json"

	"musterdns.io/muster/internal/policy"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/watch/convert"
	"musterdns.io/muster/zone"
)

// Group is that of the Gateway API.
const Group = policy.GatewayGroup

// Kind is one of the Gateway API.
type Kind struct {
	Name, Resource string
	// Versions agree on the fields that DNS reads. The preferred one is first.
	Versions []string
	// protocols are those of the listeners that take a route of the kind.
	protocols []string
}

// GroupVersion returns one of the kind's.
func (*Kind) GroupVersion(version string) schema.GroupVersion {
	return schema.GroupVersion{Group: Group, Version: version}
}

// The kinds that are read.
var (
	GatewayKind = &Kind{Name: "Gateway", Resource: "gateways", Versions: []string{"v1", "v1beta1"}}
	RouteKinds  = [...]*Kind{
		{"HTTPRoute", "httproutes", []string{"v1", "v1beta1"}, []string{"HTTP", "HTTPS"}},
		{"GRPCRoute", "grpcroutes", []string{"v1"}, []string{"HTTP", "HTTPS"}},
		{"TLSRoute", "tlsroutes", []string{"v1", "v1alpha3", "v1alpha2"}, []string{"TLS"}},
	}
)

// Gateway is what DNS needs of one.
type Gateway struct {
	object
	listeners []listener
}

type listener struct {
	name string
	port int32
	// hostname is empty if it takes any.
	hostname wire.Name
	// kinds says which of RouteKinds it takes.
	kinds [len(RouteKinds)]bool
	// foreign is set if it may take routes of other namespaces. Which of them a selector picks, only their status tells.
	foreign bool
}

// Weight is part of [Object].
func (g Gateway) Weight() int {
	weight := g.weight()
	for _, l := range g.listeners {
		weight += refWeight + len(l.name) + len(l.hostname)
	}
	return weight
}

// Equal is part of [Object].
func (g Gateway) Equal(other Gateway) bool {
	return g.object == other.object && slices.Equal(g.listeners, other.listeners)
}

func (g Gateway) withText(text string) Gateway {
	g.text = text
	return g
}

type groupKind struct {
	Group *string `json:"group"`
	Kind  string  `json:"kind"`
}

func (k groupKind) inGroup() bool { return k.Group == nil || *k.Group == Group }

type gatewaySpec struct {
	Listeners []struct {
		Name          string `json:"name"`
		Hostname      string `json:"hostname"`
		Port          int32  `json:"port"`
		Protocol      string `json:"protocol"`
		AllowedRoutes struct {
			Kinds      []groupKind `json:"kinds"`
			Namespaces struct {
				From string `json:"from"`
			} `json:"namespaces"`
		} `json:"allowedRoutes"`
	} `json:"listeners"`
}

// decode reads a part of an object, which may be missing.
func decode[T gatewaySpec | routeSpec | routeStatus](field string, raw json.RawMessage) (part T, err error) {
	if len(raw) > 0 {
		if err := kjson.UnmarshalCaseSensitivePreserveInts(raw, &part); err != nil {
			return part, fmt.Errorf("%s: %w", field, err)
		}
	}
	return part, nil
}

// FromGateway converts a Gateway.
func FromGateway(o *convert.CustomObject) (_ Gateway, held bool, invalid error) {
	g := Gateway{object: newObject(o, "")}
	spec, err := decode[gatewaySpec]("spec", o.Spec)
	if err != nil {
		return g, false, err
	}
	for _, given := range spec.Listeners {
		allowed := given.AllowedRoutes
		l := listener{name: given.Name, port: given.Port, foreign: allowed.Namespaces.From == "All" || allowed.Namespaces.From == "Selector"}
		for i, kind := range RouteKinds {
			l.kinds[i] = len(allowed.Kinds) == 0 && slices.Contains(kind.protocols, given.Protocol) ||
				slices.ContainsFunc(allowed.Kinds, func(k groupKind) bool { return k.inGroup() && k.Kind == kind.Name })
		}
		if given.Hostname != "" {
			if l.hostname, err = parseHost(given.Hostname); err != nil {
				invalid = cmp.Or(invalid, err)
				continue
			}
		}
		g.listeners = append(g.listeners, l)
	}
	return g, true, invalid
}

// Route is what DNS needs of an HTTPRoute, a GRPCRoute or a TLSRoute. Without hosts it has those of its listeners.
type Route struct {
	object
	// parents are those that have accepted it.
	parents []unique.Handle[attachment]
}

// attachment is a Gateway, and what narrows down its listeners.
type attachment struct {
	gateway zone.Parent
	section string
	port    int32
}

// Weight is part of [Object].
func (r Route) Weight() int {
	weight := r.weight()
	for _, p := range r.parents {
		weight += refWeight + len(p.Value().gateway) + len(p.Value().section)
	}
	return weight
}

// Equal is part of [Object].
func (r Route) Equal(other Route) bool {
	return r.object == other.object && slices.Equal(r.parents, other.parents)
}

func (r Route) withText(text string) Route {
	r.text = text
	return r
}

type parentRef struct {
	groupKind   `json:",inline"`
	Namespace   string `json:"namespace"`
	Name        string `json:"name"`
	SectionName string `json:"sectionName"`
	Port        int32  `json:"port"`
}

// attachment returns the zero value for a parent that is no Gateway, such as a mesh's Service.
func (p parentRef) attachment(routeNamespace string) attachment {
	if !p.inGroup() || p.Kind != "" && p.Kind != GatewayKind.Name {
		return attachment{}
	}
	return attachment{zone.GatewayParent(cmp.Or(p.Namespace, routeNamespace), p.Name), p.SectionName, p.Port}
}

type routeSpec struct {
	Hostnames  []string    `json:"hostnames"`
	ParentRefs []parentRef `json:"parentRefs"`
}

type condition struct {
	Type   string `json:"type"`
	Status string `json:"status"`
}

type routeStatus struct {
	Parents []struct {
		ParentRef  parentRef   `json:"parentRef"`
		Conditions []condition `json:"conditions"`
	} `json:"parents"`
}

// FromRoute converts a route. It is held while its status says that a Gateway in its spec has accepted it.
// The verdict on an earlier generation stands, so that the names of a route do not go away during an edit.
func FromRoute(o *convert.CustomObject) (Route, bool, error) {
	status, err := decode[routeStatus]("status", o.Status)
	if err != nil {
		return Route{}, false, err
	}
	accepted := map[attachment]bool{}
	for _, p := range status.Parents {
		if slices.Contains(p.Conditions, condition{"Accepted", "True"}) {
			accepted[p.ParentRef.attachment(o.Namespace)] = true
		}
	}
	return fromRoute(o, func(a attachment) bool { return accepted[a] })
}

// FromNewRoute is [FromRoute] for a route that no controller has seen. It takes every Gateway to accept it.
func FromNewRoute(o *convert.CustomObject) (Route, bool, error) {
	return fromRoute(o, func(attachment) bool { return true })
}

func fromRoute(o *convert.CustomObject, accepted func(attachment) bool) (Route, bool, error) {
	var r Route
	spec, err := decode[routeSpec]("spec", o.Spec)
	if err != nil {
		return r, false, err
	}
	for _, ref := range spec.ParentRefs {
		if a := ref.attachment(o.Namespace); a.gateway != "" && accepted(a) {
			r.parents = append(r.parents, unique.Make(a))
		}
	}
	hosts, err := packHosts(spec.Hostnames)
	r.object = newObject(o, hosts)
	return r, len(r.parents) > 0 && (hosts != "" || err == nil), err
}

// RouteHosts yields, for the Gateways that are wanted, the names that a route and one of its listeners both match.
func RouteHosts(gateways []Gateway, routes [len(RouteKinds)][]Route, wanted func(zone.Parent) bool) iter.Seq2[zone.Parent, wire.Name] {
	byParent := map[zone.Parent]Gateway{}
	for _, g := range gateways {
		if parent := zone.GatewayParent(g.namespace(), g.name()); wanted(parent) {
			byParent[parent] = g
		}
	}
	return func(yield func(zone.Parent, wire.Name) bool) {
		for kind := range routes {
			for _, r := range routes[kind] {
				for _, parent := range r.parents {
					if a := parent.Value(); !byParent[a.gateway].yieldHosts(r, kind, a, yield) {
						return
					}
				}
			}
		}
	}
}

func (g Gateway) yieldHosts(r Route, kind int, a attachment, yield func(zone.Parent, wire.Name) bool) (more bool) {
	for _, l := range g.listeners {
		if !l.kinds[kind] || a.section != "" && a.section != l.name || a.port != 0 && a.port != l.port || !l.foreign && r.namespace() != g.namespace() {
			continue
		}
		if r.hosts() == "" && l.hostname != "" && !yield(a.gateway, l.hostname) {
			return false
		}
		for host := range r.hosts().all {
			if common := intersect(l.hostname, host); common != "" && !yield(a.gateway, common) {
				return false
			}
		}
	}
	return true
}

// intersect returns the narrower of a listener's and a route's hostnames, if one matches the other.
func intersect(listener, route wire.Name) wire.Name {
	switch {
	case listener == "" || listener == route || matchesBelow(listener, route):
		return route
	case matchesBelow(route, listener):
		return listener
	}
	return ""
}

func matchesBelow(wildcard, host wire.Name) bool {
	domain, ok := strings.CutPrefix(string(wildcard), string(zone.WildcardLabel))
	return ok && len(host) > len(domain) && wire.Name(domain).Covers([]byte(host))
}
