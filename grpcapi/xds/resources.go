package xds

import (
	"math"
	"net/netip"

	"google.golang.org/protobuf/encoding/protowire"
)

// kind is a type of resource. A client asks for each in turn, always by the name that it dialled.
type kind int

const (
	listeners kind = iota
	routes
	clusters
	assignments
)

const envoyType = "type.googleapis.com/envoy."

var typeURLs = [...]string{
	listeners:   envoyType + "config.listener.v3.Listener",
	routes:      envoyType + "config.route.v3.RouteConfiguration",
	clusters:    envoyType + "config.cluster.v3.Cluster",
	assignments: envoyType + "config.endpoint.v3.ClusterLoadAssignment",
}

// message is an encoded protobuf message. Each method appends a field.
type message []byte

func (m message) text(number protowire.Number, value string) message {
	return protowire.AppendString(protowire.AppendTag(m, number, protowire.BytesType), value)
}

func (m message) nested(number protowire.Number, value message) message {
	return protowire.AppendBytes(protowire.AppendTag(m, number, protowire.BytesType), value)
}

func (m message) varint(number protowire.Number, value uint64) message {
	return protowire.AppendVarint(protowire.AppendTag(m, number, protowire.VarintType), value)
}

// packed returns a google.protobuf.Any.
func packed(typeURL string, value message) message {
	return message{}.text(1, typeURL).nested(2, value)
}

// uint32Value returns a google.protobuf.UInt32Value.
func uint32Value(value int) message { return message{}.varint(1, uint64(value)) }

// sameStream returns the ConfigSource that tells a client to ask on the stream that it has.
func sameStream() message {
	const v3 = 2
	return message{}.
		nested(3, nil). // ads
		varint(6, v3)   // resource_api_version
}

func listener(name string) message {
	rds := message{}.
		nested(1, sameStream()). // config_source
		text(2, name)            // route_config_name
	router := message{}.
		text(1, "router").                                                           // name
		nested(4, packed(envoyType+"extensions.filters.http.router.v3.Router", nil)) // typed_config
	manager := packed(envoyType+"extensions.filters.network.http_connection_manager.v3.HttpConnectionManager", message{}.
		text(2, "muster"). // stat_prefix
		nested(3, rds).    // rds
		nested(5, router)) // http_filters
	return message{}.
		text(1, name).                           // name
		nested(19, message{}.nested(1, manager)) // api_listener.api_listener
}

func routeConfiguration(name string) message {
	route := message{}.
		nested(1, message{}.text(1, "")).  // match.prefix
		nested(2, message{}.text(1, name)) // route.cluster
	host := message{}.
		text(1, name).   // name
		text(2, "*").    // domains: a client may set an authority of its own
		nested(3, route) // routes
	return message{}.
		text(1, name).  // name
		nested(2, host) // virtual_hosts
}

func cluster(name string) message {
	const eds = 3
	source := message{}.
		nested(1, sameStream()). // eds_config
		text(2, name)            // service_name
	// Unless told otherwise, a client fails calls past 1,024 at once, which it would not under dns:///.
	unlimited := message{}.nested(4, uint32Value(math.MaxInt32)) // max_requests
	return message{}.
		text(1, name).                             // name
		varint(2, eds).                            // type
		nested(3, source).                         // eds_cluster_config
		nested(10, message{}.nested(1, unlimited)) // circuit_breakers.thresholds
}

// assignment returns a ClusterLoadAssignment. A client picks a locality by weight and then takes
// turns within it, so each weighs as much as it has endpoints.
func assignment(name string, localities []locality) message {
	m := message{}.text(1, name) // cluster_name
	for _, l := range localities {
		group := message{}.
			nested(1, message{}.text(2, l.zone)).    // locality.zone
			nested(3, uint32Value(len(l.endpoints))) // load_balancing_weight
		for _, e := range l.endpoints {
			addresses := addressField(e.first) // address
			if e.second.IsValid() {
				addresses = addresses.nested(4, addressField(e.second)) // additional_addresses.address
			}
			group = group.nested(2, message{}.nested(1, addresses)) // lb_endpoints.endpoint
		}
		m = m.nested(2, group) // endpoints
	}
	return m
}

// addressField returns a message whose first field is an Address.
func addressField(addr netip.AddrPort) message {
	socket := message{}.
		text(2, addr.Addr().String()). // address
		varint(3, uint64(addr.Port())) // port_value
	return message{}.nested(1, message{}.nested(1, socket)) // socket_address
}

// response returns a DiscoveryResponse, whose serial number is both its version and its nonce.
func response(k kind, serial string, resources []message) message {
	m := message{}.
		text(1, serial).      // version_info
		text(4, typeURLs[k]). // type_url
		text(5, serial)       // nonce
	for _, resource := range resources {
		m = m.nested(2, packed(typeURLs[k], resource)) // resources
	}
	return m
}
