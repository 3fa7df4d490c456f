package load

import (
	"fmt"
	"hash/crc32"
	"net/netip"

	"github.com/miekg/dns"
)

// NewNames returns a workload of so many different names under a domain, for a server that forwards them to the upstream.
// Saturate and Offer do the upstream's work, and fail if the server has answered from its cache.
func NewNames(u *Upstream, domain string, count int) (Workload, error) {
	queries := make([]Query, count)
	var packed [256]byte
	for i := range queries {
		name := fmt.Sprintf("new-%d.%s", i, domain)
		length, err := dns.PackDomainName(name, packed[:], 0, nil, false)
		if err != nil {
			return Workload{}, fmt.Errorf("%s: %w", name, err)
		}
		queries[i] = Query{Name: name, Type: dns.TypeA, Answers: []string{netip.AddrFrom4(addressOf(packed[:length])).String()}}
	}
	w, err := NewWorkload(queries)
	w.upstream = u
	return w, err
}

// addressOf depends on the name, which is in wire form, so that another name's answer is a wrong one.
func addressOf(name []byte) [4]byte {
	sum := crc32.ChecksumIEEE(name)
	return [4]byte{198, 18, byte(sum >> 8), byte(sum)}
}
