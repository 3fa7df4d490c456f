package forward

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/miekg/dns"
)

// resolve finds an upstream's addresses, through the group's own resolvers if it has any.
func (set *upstreamSet) resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	if len(set.spec.Resolvers) == 0 {
		return set.f.options.Resolve(ctx, host)
	}
	var failures error
	for _, resolver := range set.spec.Resolvers {
		var addrs []netip.Addr
		for _, qtype := range []uint16{dns.TypeA, dns.TypeAAAA} {
			query := new(dns.Msg).SetQuestion(dns.Fqdn(host), qtype).SetEdns0(ednsSize, false)
			reply, _, err := (&dns.Client{Timeout: set.spec.Timeout}).ExchangeContext(ctx, query, resolver.String())
			if err != nil {
				failures = errors.Join(failures, err)
				break
			}
			for _, rr := range reply.Answer {
				if rr.Header().Rrtype != qtype {
					continue
				}
				if addr, err := netip.ParseAddr(dns.Field(rr, 1)); err == nil {
					addrs = append(addrs, addr)
				}
			}
		}
		if len(addrs) > 0 {
			return addrs, nil
		}
	}
	return nil, errors.Join(fmt.Errorf("none of %v has an address for it", set.spec.Resolvers), failures)
}
