package zone

import (
	"errors"
	"fmt"
	"net/netip"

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
	noService serviceKind = iota // only slices name it
	clusterIP
	headless
	alias
	addressAlias // an ExternalName that is an address
)

// Service is a Service in compact, immutable form.
type Service struct {
	serviceHead
	// text is the key and the addresses; a field with the ports or an alias's target; and any exposure.
	text string
}

// serviceHead is the part of a Service that has a fixed size.
type serviceHead struct {
	kind             serviceKind
	controlled       bool
	tolerant         bool
	shared           bool
	keyLen, addrsLen uint8
}

// errAddressAlias comes with a Service whose ExternalName is an address.
var errAddressAlias = errors.New("its externalName is an address, which a CNAME cannot point at: use a headless Service with an EndpointSlice")

// NewService packs a Service. If the rest of it can be served, it is returned with the error.
func NewService(spec ServiceSpec) (*Service, error) {
	key, err := serviceKey(spec.Namespace, spec.Name, spec.Imported)
	if err != nil {
		return nil, err
	}
	head := serviceHead{tolerant: spec.TolerateUnready, shared: spec.Shared, controlled: spec.Selects && spec.ExternalName == ""}
	pack := func(kind serviceKind, addrs addrPair, detail string) *Service {
		head.kind, head.keyLen, head.addrsLen = kind, uint8(len(key)), uint8(len(addrs))
		text := appendField(append(append(make([]byte, 0, 512), key...), addrs...), detail)
		return &Service{head, string(appendExposure(text, &spec))}
	}
	switch {
	case spec.ExternalName != "":
		if addr, err := netip.ParseAddr(spec.ExternalName); err == nil {
			return pack(addressAlias, addrPair(addr.Unmap().AsSlice()), ""), errAddressAlias
		}
		target, err := wire.ParseName(spec.ExternalName)
		if err != nil {
			return nil, fmt.Errorf("externalName: %w", err)
		}
		return pack(alias, "", string(target)), nil
	case spec.Headless:
		return pack(headless, "", ""), nil
	case len(spec.ClusterIPs) == 0 && spec.Imported:
		return pack(clusterIP, "", ""), nil
	case len(spec.ClusterIPs) == 0:
		return nil, errors.New("it has no clusterIP")
	}
	addrs, err := newAddrPair(spec.ClusterIPs)
	if err != nil {
		return nil, fmt.Errorf("clusterIPs: %w", err)
	}
	return pack(clusterIP, addrs, string(packPorts(spec.Ports))), checkPorts(spec.Ports)
}

// onlyKey stands for a Service that does not exist.
func onlyKey(key string) Service { return Service{serviceHead{keyLen: uint8(len(key))}, key + "\x00"} }

func (s Service) key() string { return s.text[:s.keyLen] }

// detail returns the field after the addresses, and what follows that.
func (s Service) detail() (detail, exposed string) { return cutField(s.text[s.keyLen:][s.addrsLen:]) }

// ports are those of a Service with a cluster IP.
func (s Service) ports() ports {
	if detail, _ := s.detail(); s.kind == clusterIP {
		return ports(detail)
	}
	return ""
}

// target is that of an alias.
func (s Service) target() wire.Name {
	detail, _ := s.detail()
	return wire.Name(detail)
}
