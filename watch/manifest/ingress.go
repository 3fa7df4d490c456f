package manifest

import (
	"encoding/json"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"musterdns.io/muster/internal/kube"
	"musterdns.io/muster/internal/policy"
	"musterdns.io/muster/watch/convert"
	"musterdns.io/muster/watch/ingress"
	"musterdns.io/muster/zone"
)

// hostObjects are those that hosts come from.
type hostObjects struct {
	ingresses []located[*kube.Ingress]
	classes   []located[*kube.IngressClass]
	gateways  []located[*convert.CustomObject]
	routes    [len(ingress.RouteKinds)][]located[*convert.CustomObject]
	// These are the first errors of each API. They count only if a policy asks for its hosts.
	ingressErr, gatewayErr error
}

// add reports whether an object is of one of the kinds.
func (h *hostObjects) add(value json.RawMessage, at place, given metav1.TypeMeta) bool {
	const namespaced, clusterWide = metav1.NamespaceDefault, ""
	subdomain, version := validation.NameIsDNSSubdomain, given.GroupVersionKind().GroupVersion()
	is := func(kind *ingress.Kind) bool {
		return given.Kind == kind.Name && version.Group == ingress.Group && slices.Contains(kind.Versions, version.Version)
	}
	var decode func(json.RawMessage, place) error
	first := &h.gatewayErr
	switch route := slices.IndexFunc(ingress.RouteKinds[:], is); {
	case version == kube.NetworkingVersion && given.Kind == "Ingress":
		decode, first = into(&h.ingresses, namespaced, subdomain), &h.ingressErr
	case version == kube.NetworkingVersion && given.Kind == "IngressClass":
		decode, first = into(&h.classes, clusterWide, subdomain), &h.ingressErr
	case is(ingress.GatewayKind):
		decode = into(&h.gateways, namespaced, subdomain)
	case route >= 0:
		decode = into(&h.routes[route], namespaced, subdomain)
	default:
		return false
	}
	if *first == nil {
		*first = decode(value, at)
	}
	return true
}

// ingressHosts returns the hosts that the cluster's policies ask for.
func (l *Loader) ingressHosts(all *objects) (hosts zone.IngressHosts, err error) {
	byName := map[string]zone.Policy{} // the later of two stands
	for _, p := range all.clusterPolicies {
		byName[p.object.Name] = zone.Policy{Name: p.object.Name, Spec: string(p.object.Spec)}
	}
	h, wanted := &all.hosts, policy.HostsWantedBy(slices.Collect(maps.Values(byName)))
	if wanted.OfIngresses() {
		if h.ingressErr != nil {
			return hosts, h.ingressErr
		}
		wanted.Collect(&hosts, ingress.Hosts(fitted(l, "ingresses", h.ingresses, ingress.FromIngress), fitted(l, "ingressclasses", h.classes, ingress.FromClass)))
	}
	if wanted.OfGateways() {
		if h.gatewayErr != nil {
			return hosts, h.gatewayErr
		}
		var routes [len(h.routes)][]ingress.Route
		for i, kind := range ingress.RouteKinds {
			routes[i] = fitted(l, kind.Resource, h.routes[i], fromRoute)
		}
		wanted.Collect(&hosts, ingress.RouteHosts(fitted(l, ingress.GatewayKind.Resource, h.gateways, ingress.FromGateway), routes, wanted.Has))
	}
	return hosts, nil
}

// fromRoute gives a route that was never in a cluster, and has no status, the verdict that a controller would add.
func fromRoute(o *convert.CustomObject) (ingress.Route, bool, error) {
	if fromCluster(o) || o.Status != nil {
		return ingress.FromRoute(o)
	}
	return ingress.FromNewRoute(o)
}

func fitted[O metav1.Object, V ingress.Object[V]](l *Loader, resource string, all []located[O], conversion func(O) (V, bool, error)) []V {
	return ingress.Fit(converted(l, resource, selected(l, all, ""), conversion), func(object string, err error) { l.skip(resource, object, err) })
}
