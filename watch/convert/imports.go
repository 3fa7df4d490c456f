package convert

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "sigs.k8s.io/json"

	"musterdns.io/muster/internal/kube"
	"musterdns.io/muster/zone"
)

// The labels of an imported EndpointSlice.
const (
	ImportLabel  = "multicluster.kubernetes.io/service-name"
	ClusterLabel = "multicluster.kubernetes.io/source-cluster"
)

// ImportVersions are the versions of ServiceImport, the preferred one first. They agree on the fields that DNS reads.
var ImportVersions = [...]schema.GroupVersion{{Group: "multicluster.x-k8s.io", Version: "v1beta1"}, {Group: "multicluster.x-k8s.io", Version: "v1alpha1"}}

type importSpec struct {
	Type  string   `json:"type"`
	IPs   []string `json:"ips"`
	Ports []struct {
		Name     string `json:"name"`
		Protocol string `json:"protocol"`
		Port     int32  `json:"port"`
	} `json:"ports"`
}

// Import converts a ServiceImport.
func Import(o *CustomObject) (*zone.Service, bool, error) {
	var given importSpec
	if err := kjson.UnmarshalCaseSensitivePreserveInts(o.Spec, &given); err != nil {
		return nil, false, fmt.Errorf("spec: %w", err)
	}
	spec := zone.ServiceSpec{Namespace: o.Namespace, Name: o.Name, Imported: true, Headless: given.Type == "Headless", Shared: isShared(o.Labels)}
	if !spec.Headless && given.Type != "ClusterSetIP" {
		return nil, false, fmt.Errorf("its type is %.100q, and not ClusterSetIP or Headless", given.Type)
	}
	var invalid error
	for _, text := range given.IPs { // the CRD takes any text
		switch addr, err := parseAddr(text); {
		case spec.Headless:
		case err != nil:
			invalid = cmp.Or(invalid, fmt.Errorf("ips: %w", err))
		case len(spec.ClusterIPs) == 0, len(spec.ClusterIPs) == 1 && spec.ClusterIPs[0].Unmap().Is4() != addr.Unmap().Is4():
			spec.ClusterIPs = append(spec.ClusterIPs, addr)
		default:
			invalid = cmp.Or(invalid, fmt.Errorf("ips: %s is a second address of its family", addr))
		}
	}
	for _, p := range given.Ports {
		spec.Ports = appendPort(spec.Ports, p.Name, p.Protocol, p.Port, &invalid)
	}
	service, err := zone.NewService(spec)
	return service, service != nil, cmp.Or(err, invalid)
}

// ImportedSlice converts an EndpointSlice for its ServiceImport. It may be a Service's too, which [Converter.Slice] sees to.
func (c *Converter) ImportedSlice(s *kube.EndpointSlice) (*zone.Slice, bool, error) {
	return c.slice(s, zone.SliceSpec{Service: s.Labels[ImportLabel], Imported: true, Cluster: s.Labels[ClusterLabel]})
}
