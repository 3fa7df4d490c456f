package grpcapi

import (
	"errors"

	"github.com/miekg/dns"
	"google.golang.org/grpc/codes"

	"musterdns.io/muster/internal/wire"
)

var (
	errNoName    = errors.New("is not a DNS name")
	errTooLong   = errors.New("is too long with the cluster domain")
	errNoService = errors.New("is not the name of a Service, an endpoint or a port in this cluster: try SERVICE.NAMESPACE")
)

// locate decides what a name means, and whether the client may follow it.
func (f *follower) locate(text string) (name wire.Name, key topicKey, err error) {
	s := f.server
	bad := func(why error) error {
		return s.metrics.refuse(refusedName, codes.InvalidArgument, "%.300q %v", text, why)
	}
	if name, err = wholeName(text, s.backend.Domain()); err != nil {
		return "", key, bad(err)
	}
	var ok bool
	decidable := f.notePod()
	key.cluster, ok = s.backend.Locate(name, f.client)
	if !ok && !decidable {
		return "", key, errPodUnknown
	} else if !ok {
		return "", key, s.metrics.refuse(refusedDenied, codes.PermissionDenied, "%s may not look up %s", f.client, name)
	}
	if key.cluster != nil {
		if key.name, ok = key.cluster.Select(name); ok {
			f.view(&key)
			return name, key, nil
		}
	}
	return "", key, bad(errNoService)
}

// wholeName completes service.namespace, or a name that ends in .svc, with a domain if there is one.
func wholeName(text string, domain wire.Name) (wire.Name, error) {
	name, err := wire.ParseName(text)
	if err != nil {
		return "", errNoName
	}
	if domain != "" && !dns.IsFqdn(text) {
		labels, count := name[:len(name)-len(wire.Root)], 0
		var last []byte
		for rest := []byte(labels); len(rest) > 0; count++ {
			last, rest = wire.NextLabel(rest)
		}
		if count == 2 {
			name = labels + "\x03svc" + domain
		} else if count > 2 && string(last) == "svc" {
			name = labels + domain
		}
	}
	if len(name) > wire.MaxName {
		return "", errTooLong
	}
	return name, nil
}
