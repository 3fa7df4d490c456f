package zone

import (
	"errors"
	"fmt"
	"net/netip"
	"unique"

	"musterdns.io/muster/internal/wire"
)

// ServiceSpec is what DNS needs of a Service.
type ServiceSpec struct {
	Namespace, Name string
	// Imported makes it a ServiceImport, which is served in the clusterset domains alone. It may have no address yet.
	Imported bool
	// A Service is an alias if it has an ExternalName, else headless, else it has ClusterIPs.
	ExternalName string
	Headless     bool
	ClusterIPs   []netip.Addr
	Ports        []Port
	// Selects is true when the Service has a selector and is not being deleted,
	// so that Kubernetes' controller keeps its endpoints.
	Selects bool
	// TolerateUnready publishes the groups that are marked Unready too.
	TolerateUnready bool
	// Shared shows the Service to every tenant.
	Shared bool
	// ExternalAddrs, or without them ExternalHost, is where the Service is reached from outside, for [External].
	ExternalAddrs []netip.Addr
	ExternalHost  wire.Name
}

type serviceKind uint8

const (
	clusterIP serviceKind = iota
	headless
	alias
	addressAlias // an ExternalName that is an address
)

// Service is a Service in compact, immutable form.
type Service struct {
	key        string
	addrs      addrPair
	target     wire.Name
	ports      ports
	exposed    unique.Handle[exposure]
	kind       serviceKind
	controlled bool
	tolerant   bool
	shared     bool
}

// errAddressAlias comes with a Service whose ExternalName is an address.
var errAddressAlias = errors.New("its externalName is an address, which a CNAME cannot point at: use a headless Service with an EndpointSlice")

// NewService packs a Service. If the rest of it can be served, it is returned with the error.
func NewService(spec ServiceSpec) (*Service, error) {
	key, err := serviceKey(spec.Namespace, spec.Name, spec.Imported)
	if err != nil {
		return nil, err
	}
	s := Service{key: key, tolerant: spec.TolerateUnready, shared: spec.Shared, exposed: newExposure(&spec)}
	if spec.ExternalName != "" {
		if addr, err := netip.ParseAddr(spec.ExternalName); err == nil {
			s.kind, s.addrs = addressAlias, addrPair(addr.Unmap().AsSlice())
			return s.gathered(), errAddressAlias
		}
		if s.target, err = wire.ParseName(spec.ExternalName); err != nil {
			return nil, fmt.Errorf("externalName: %w", err)
		}
		s.kind = alias
		return s.gathered(), nil
	}
	s.controlled = spec.Selects
	if spec.Headless {
		s.kind = headless
		return s.gathered(), nil
	}
	if len(spec.ClusterIPs) == 0 && spec.Imported {
		return s.gathered(), nil
	} else if len(spec.ClusterIPs) == 0 {
		return nil, errors.New("it has no clusterIP")
	}
	if s.addrs, err = newAddrPair(spec.ClusterIPs); err != nil {
		return nil, fmt.Errorf("clusterIPs: %w", err)
	}
	s.ports = packPorts(spec.Ports)
	return s.gathered(), checkPorts(spec.Ports)
}

// gathered returns a copy that lies in one piece of memory with its key, addresses
// and ports, if they are of a usual size. A query then misses the cache once for all of them.
func (s *Service) gathered() *Service {
	var next *Service
	var text arena
	switch size := len(s.key) + len(s.addrs) + len(s.ports); {
	case size <= 48:
		room := new(serviceWith[[48]byte])
		next, text = &room.Service, room.text[:]
	case size <= 80:
		room := new(serviceWith[[80]byte])
		next, text = &room.Service, room.text[:]
	case size <= 128:
		room := new(serviceWith[[128]byte])
		next, text = &room.Service, room.text[:]
	default:
		next, text = new(Service), make([]byte, size)
	}
	*next = *s
	next.key, next.addrs, next.ports = text.keep(s.key), addrPair(text.keep(string(s.addrs))), ports(text.keep(string(s.ports)))
	return next
}

type serviceWith[Text any] struct {
	Service
	text Text
}
