package conformance

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// create writes the Service and what stands behind it. Hand-made endpoints are written both as slices
// and as v1 Endpoints, as a cluster's controllers would, so that a server may read either.
func (f *fixture) create(ctx context.Context, a *api) error {
	if err := f.createService(ctx, a); err != nil {
		return err
	}
	if err := f.createPods(ctx, a); err != nil || len(f.endpoints) == 0 {
		return err
	}
	if err := f.createSlices(ctx, a, f.slices()); err != nil {
		return err
	}
	return unlessUnserved(create(ctx, a, endpoints.path(f.service.Namespace, ""), f.v1Endpoints()))
}

func (f *fixture) createService(ctx context.Context, a *api) error {
	return create(ctx, a, services.path(f.service.Namespace, ""), f.service)
}

func (f *fixture) createSlices(ctx context.Context, a *api, all []*discoveryv1.EndpointSlice) error {
	for _, slice := range all {
		if err := create(ctx, a, endpointSlices.path(slice.Namespace, ""), slice); err != nil {
			return err
		}
	}
	return nil
}

// storeEndpoints writes changed endpoints over the old ones, which were in the same slices.
func (f *fixture) storeEndpoints(ctx context.Context, a *api) error {
	if err := f.storeSlices(ctx, a); err != nil {
		return err
	}
	return unlessUnserved(overwrite(ctx, a, endpoints.path(f.service.Namespace, f.service.Name), "subsets", f.v1Endpoints().Subsets))
}

func (f *fixture) storeSlices(ctx context.Context, a *api) error {
	for _, slice := range f.slices() {
		if err := overwrite(ctx, a, endpointSlices.path(slice.Namespace, slice.Name), "endpoints", slice.Endpoints); err != nil {
			return err
		}
	}
	return nil
}

func overwrite[T any](ctx context.Context, a *api, path, field string, value T) error {
	change, err := json.Marshal(map[string]T{field: value})
	if err == nil {
		_, err = patch[struct{}](ctx, a, path, string(change))
	}
	return err
}

// changeSpec merges the JSON into the Service's spec.
func (f *fixture) changeSpec(spec string) func(context.Context, *api) error {
	return func(ctx context.Context, a *api) error {
		changed, err := patch[corev1.Service](ctx, a, f.path(), `{"spec": `+spec+`}`)
		if err == nil {
			f.service = changed
		}
		return err
	}
}

// unlessUnserved forgives a cluster that no longer has the deprecated v1 Endpoints.
func unlessUnserved(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (f *fixture) storedSlices(ctx context.Context, a *api) (*discoveryv1.EndpointSliceList, error) {
	return get[discoveryv1.EndpointSliceList](ctx, a, endpointSlices.path(f.service.Namespace, ""),
		discoveryv1.LabelServiceName+"="+f.service.Name)
}

func (f *fixture) slices() (all []*discoveryv1.EndpointSlice) {
	for _, m := range f.endpoints {
		name := fmt.Sprintf("%s-%s-%d%s", f.service.Name, familyOf(m.addr).label(), m.slice, m.cluster)
		at := slices.IndexFunc(all, func(s *discoveryv1.EndpointSlice) bool { return s.Name == name })
		if at < 0 {
			at, all = len(all), append(all, f.emptySlice(name, familyOf(m.addr)))
			if m.cluster != "" {
				importSlice(all[at], m.cluster)
			}
		}
		endpoint := discoveryv1.Endpoint{Addresses: []string{m.addr.String()}}
		if m.hostname != "" {
			endpoint.Hostname = &m.hostname
		}
		if m.state != unstated {
			endpoint.Conditions = discoveryv1.EndpointConditions{
				Ready:       new(m.published()),
				Serving:     new(m.state != unready),
				Terminating: new(m.state == draining || m.state == readyDraining),
			}
		}
		all[at].Endpoints = append(all[at].Endpoints, endpoint)
	}
	return all
}

func (f *fixture) emptySlice(name string, family family) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: f.service.Namespace, Labels: map[string]string{
			discoveryv1.LabelServiceName: f.service.Name,
			discoveryv1.LabelManagedBy:   suiteName,
		}},
		AddressType: discoveryv1.AddressType(family),
	}
	for _, p := range f.service.Spec.Ports {
		slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{Name: &p.Name, Protocol: &p.Protocol, Port: &p.Port})
	}
	return slice
}

//nolint:staticcheck // The specification is written in terms of v1 Endpoints, and kube-dns reads them.
func (f *fixture) v1Endpoints() *corev1.Endpoints {
	var subset corev1.EndpointSubset
	for _, p := range f.service.Spec.Ports {
		subset.Ports = append(subset.Ports, corev1.EndpointPort{Name: p.Name, Protocol: p.Protocol, Port: p.Port})
	}
	for _, m := range f.endpoints {
		list := &subset.NotReadyAddresses
		if m.published() {
			list = &subset.Addresses
		}
		if address := (corev1.EndpointAddress{IP: m.addr.String(), Hostname: m.hostname}); !slices.Contains(*list, address) {
			*list = append(*list, address)
		}
	}
	return &corev1.Endpoints{
		ObjectMeta: metav1.ObjectMeta{Name: f.service.Name, Labels: map[string]string{discoveryv1.LabelSkipMirror: "true"}},
		Subsets:    []corev1.EndpointSubset{subset},
	}
}
