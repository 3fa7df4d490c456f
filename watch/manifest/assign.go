package manifest

import (
	"cmp"
	"crypto/sha256"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"musterdns.io/muster/watch/convert"
)

// defaultAssignFrom is kubeadm's service range, and an IPv6 range in its style.
var defaultAssignFrom = [2]netip.Prefix{netip.MustParsePrefix("10.96.0.0/12"), netip.MustParsePrefix("fd00:10:96::/112")}

// assignment is one Service's need of an address of one family.
type assignment struct {
	service string
	family  int // an index of AssignFrom
}

// assignAddresses gives an address to each Service that was written without one.
// It comes from a hash of the name, so it is the same in every run; and a Service
// keeps what it has when an edit brings another with the same hash.
func (l *Loader) assignAddresses(services []located[*corev1.Service]) {
	taken := map[netip.Addr]bool{}
	var lacking []located[*corev1.Service]
	for _, s := range services {
		if addrs, _ := convert.ParseAddrs(convert.ClusterIPs(s.object)); len(addrs) > 0 {
			for _, addr := range addrs {
				taken[addr] = true
			}
		} else if !convert.IsExternalName(s.object) && len(convert.ClusterIPs(s.object)) == 0 {
			lacking = append(lacking, s)
		}
	}
	slices.SortFunc(lacking, func(a, b located[*corev1.Service]) int { return cmp.Compare(a.key(), b.key()) })

	next := map[assignment]netip.Addr{}
	for _, s := range lacking {
		for _, family := range families(s.object) {
			need := assignment{s.key(), family}
			if addr, ok := l.assigned[need]; ok && !taken[addr] {
				next[need], taken[addr] = addr, true
			}
		}
	}
	for _, s := range lacking {
		for _, family := range families(s.object) {
			need := assignment{s.key(), family}
			within := cmp.Or(l.source.AssignFrom[family], defaultAssignFrom[family])
			// The tries are bounded for the sake of a range that is full.
			for try := 0; !next[need].IsValid() && try < 1000; try++ {
				if addr := hashInto(within, need.service+"#"+strconv.Itoa(try)); !taken[addr] && addr != within.Addr() {
					next[need], taken[addr] = addr, true
				}
			}
			if addr, ok := next[need]; ok {
				s.object.Spec.ClusterIPs = append(s.object.Spec.ClusterIPs, addr.String())
			}
		}
	}
	l.assigned = next
}

func families(s *corev1.Service) []int {
	policy := s.Spec.IPFamilyPolicy
	switch {
	case len(s.Spec.IPFamilies) > 1, policy != nil && !strings.EqualFold(string(*policy), string(corev1.IPFamilyPolicySingleStack)):
		return []int{0, 1}
	case len(s.Spec.IPFamilies) == 1 && strings.EqualFold(string(s.Spec.IPFamilies[0]), string(corev1.IPv6Protocol)):
		return []int{1}
	}
	return []int{0}
}

func hashInto(within netip.Prefix, text string) netip.Addr {
	raw, hash := within.Addr().AsSlice(), sha256.Sum256([]byte(text))
	for bit := within.Bits(); bit < 8*len(raw); bit++ {
		raw[bit/8] |= hash[bit/8] & (0x80 >> (bit % 8))
	}
	addr, _ := netip.AddrFromSlice(raw)
	return addr
}
