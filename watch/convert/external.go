package convert

import (
	"cmp"
	"fmt"
	"slices"

	"musterdns.io/muster/internal/kube"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// addExternal adds a Service's externalIPs and load balancers. An error is about one that was left out.
func addExternal(spec *zone.ServiceSpec, s *kube.Service) (invalid error) {
	texts := slices.Clone(s.Spec.ExternalIPs)
	for _, ingress := range s.Status.LoadBalancer.Ingress {
		if ingress.IP != "" {
			texts = append(texts, ingress.IP)
		} else if ingress.Hostname != "" && spec.ExternalHost == "" {
			var err error
			if spec.ExternalHost, err = wire.ParseName(ingress.Hostname); err != nil {
				invalid = fmt.Errorf("its load balancer: %w", err)
			}
		}
	}
	for _, text := range texts {
		if addr, err := parseAddr(text); err != nil {
			invalid = cmp.Or(invalid, fmt.Errorf("its external address: %w", err))
		} else {
			spec.ExternalAddrs = append(spec.ExternalAddrs, addr.Unmap())
		}
	}
	return invalid
}
