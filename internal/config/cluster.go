package config

import (
	"net/netip"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// Cluster serves the names of a Kubernetes cluster.
type Cluster struct {
	Source Source
	// Authority lacks only its Zone, which comes from the Source.
	Authority zone.Authority
}

// Source says where objects come from, and which of them. With no Manifests,
// Kubeconfig or Server, it is the cluster that the process runs in.
// Equal Sources share one set of watches, also across a reload.
type Source struct {
	// Manifests is a file, a folder, a pipe or StandardInput that stands in for an API server.
	Manifests string
	// AssignFrom holds an IPv4 and an IPv6 range for the Services in Manifests that have no clusterIP.
	// AssignPodsFrom is the same for its Pods.
	AssignFrom, AssignPodsFrom [2]netip.Prefix

	Kubeconfig, Context       string
	Server                    string
	CertFile, KeyFile, CAFile string
	QPS                       float32
	Burst                     int

	// Labels selects Services, slices and Pods, and NamespaceLabels selects Namespaces.
	Labels, NamespaceLabels string
	// Pods are the costliest feed, and are read only on request.
	Pods        bool
	NoEndpoints bool
	// PodHostnames names an endpoint that has no hostname after its Pod.
	PodHostnames bool
	// ExternalAddrs keeps the outside addresses of Services, for k8s_external.
	ExternalAddrs bool
	// Topology keeps the topology zones of endpoints, for gRPC clients and zonal names.
	Topology bool
	// Imports has ServiceImports and their slices read, for a clusterset domain.
	Imports bool
	// Tenants makes Namespaces indispensable, for their labels.
	Tenants bool
	// Identities has Pods read if they may be, and does not wait for them.
	Identities bool
	// PodLabels are the keys of the labels that are kept of each Pod, with commas between them.
	PodLabels string
	// Nodes keeps the node of each Pod, for the mirror.
	Nodes bool
}

// StandardInput names it where a flag takes a path.
const StandardInput = "-"

// ReverseZones are the zones of all reverse names.
var ReverseZones = []wire.Name{wire.MustName("in-addr.arpa"), wire.MustName("ip6.arpa")}
