package xds_test

import (
	"fmt"
	"net"
	"os/exec"
	"slices"
	"strings"
	"testing"

	_ "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	lds = "type.googleapis.com/envoy.config.listener.v3.Listener"
	rds = "type.googleapis.com/envoy.config.route.v3.RouteConfiguration"
	cds = "type.googleapis.com/envoy.config.cluster.v3.Cluster"
	eds = "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// validate holds a response, and all that is packed in it, to Envoy's schema and rules.
func validate(t *testing.T, response *discoveryv3.DiscoveryResponse) {
	t.Helper()
	must(t, protorange.Range(response.ProtoReflect(), func(path protopath.Values) error {
		m, ok := path.Index(-1).Value.Interface().(protoreflect.Message)
		if !ok {
			return nil
		}
		if len(m.GetUnknown()) > 0 {
			return fmt.Errorf("%s has unknown fields", path.Path)
		}
		if m, ok := m.Interface().(interface{ ValidateAll() error }); ok {
			return m.ValidateAll()
		}
		return nil
	}))
}

// describe gives each resource's name and, for an assignment, each locality as zone*weight[endpoints].
func describe(t *testing.T, response *discoveryv3.DiscoveryResponse) string {
	t.Helper()
	validate(t, response)
	var lines []string
	for _, packed := range response.GetResources() {
		resource, err := packed.UnmarshalNew()
		must(t, err)
		if packed.GetTypeUrl() != response.GetTypeUrl() {
			t.Errorf("a %s is among %s", packed.GetTypeUrl(), response.GetTypeUrl())
		}
		lines = append(lines, describeResource(resource))
	}
	slices.Sort(lines)
	return strings.Join(lines, "; ")
}

func describeResource(resource proto.Message) string {
	assignment, ok := resource.(*endpointv3.ClusterLoadAssignment)
	if !ok {
		return resource.(interface{ GetName() string }).GetName()
	}
	text := func(a *corev3.Address) string {
		return net.JoinHostPort(a.GetSocketAddress().GetAddress(), fmt.Sprint(a.GetSocketAddress().GetPortValue()))
	}
	line := assignment.GetClusterName()
	for _, locality := range assignment.GetEndpoints() {
		var endpoints []string
		for _, e := range locality.GetLbEndpoints() {
			addresses := text(e.GetEndpoint().GetAddress())
			for _, more := range e.GetEndpoint().GetAdditionalAddresses() {
				addresses += "+" + text(more.GetAddress())
			}
			endpoints = append(endpoints, addresses)
		}
		line += fmt.Sprintf(" %s*%d%s", locality.GetLocality().GetZone(), locality.GetLoadBalancingWeight().GetValue(), endpoints)
	}
	return line
}

func TestTheServerLinksNoEnvoyTypes(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "musterdns.io/muster/cmd/muster").Output()
	must(t, err)
	if strings.Contains(string(out), "envoyproxy") {
		t.Error("muster imports go-control-plane, which adds over 5 MB to every server's RSS")
	}
}
