package manifest

import (
	"cmp"
	"crypto/sha256"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"musterdns.io/muster/internal/kube"
	"musterdns.io/muster/watch/convert"
)

// The default ranges are kubeadm's for Services and Flannel's for Pods, and IPv6 ranges in their style.
var (
	defaultServiceRanges = [2]netip.Prefix{netip.MustParsePrefix("10.96.0.0/12"), netip.MustParsePrefix("fd00:10:96::/112")}
	defaultPodRanges     = [2]netip.Prefix{netip.MustParsePrefix("10.244.0.0/16"), netip.MustParsePrefix("fd00:10:244::/112")}
)

// assignment is one object's need of an address of one family.
type assignment struct {
	object string
	family int // 0 for IPv4, and 1 for IPv6
}

func familyOf(addr netip.Addr) int { return addr.BitLen() / 128 }

// addressPool makes up addresses. Each comes from a hash of a name, so it is the same in every run;
// and an object keeps what it has when an edit brings another with the same hash.
type addressPool struct {
	ranges   [2]netip.Prefix
	assigned map[assignment]netip.Addr
}

func newAddressPool(given, defaults [2]netip.Prefix) addressPool {
	return addressPool{ranges: [2]netip.Prefix{cmp.Or(given[0], defaults[0]), cmp.Or(given[1], defaults[1])}}
}

// assign replaces what is assigned. It adds to taken, and leaves needs unmet once their range is full.
func (p *addressPool) assign(needs []assignment, taken map[netip.Addr]bool) {
	slices.SortStableFunc(needs, func(a, b assignment) int { return cmp.Compare(a.object, b.object) })
	next := map[assignment]netip.Addr{}
	for _, need := range needs {
		if addr, ok := p.assigned[need]; ok && !taken[addr] {
			next[need], taken[addr] = addr, true
		}
	}
	const mostTries = 1000
	var full [2]bool
	for _, need := range needs {
		within := p.ranges[need.family]
		for try := 0; !next[need].IsValid() && !full[need.family]; try++ {
			if addr := hashInto(within, need.object+"#"+strconv.Itoa(try)); !taken[addr] && addr != within.Addr() {
				next[need], taken[addr] = addr, true
			}
			full[need.family] = try == mostTries
		}
	}
	p.assigned = next
}

// assignClusterIPs gives an address to each Service that was written without one.
func (l *Loader) assignClusterIPs(services []located[*kube.Service]) {
	taken := map[netip.Addr]bool{}
	var needs []assignment
	lacking := map[string]*kube.Service{}
	for _, s := range services {
		if addrs, _ := convert.ParseAddrs(convert.ClusterIPs(s.object)); len(addrs) > 0 {
			for _, addr := range addrs {
				taken[addr] = true
			}
		} else if !convert.IsExternalName(s.object) && len(convert.ClusterIPs(s.object)) == 0 {
			lacking[s.key()] = s.object
			for _, family := range families(s.object) {
				needs = append(needs, assignment{s.key(), family})
			}
		}
	}
	l.serviceAddrs.assign(needs, taken)
	for _, need := range needs {
		if addr, ok := l.serviceAddrs.assigned[need]; ok {
			spec := &lacking[need.object].Spec
			spec.ClusterIPs = append(spec.ClusterIPs, addr.String())
		}
	}
}

// addAPIService adds the Service that every API server makes for itself, at the first address of the service range.
func (l *Loader) addAPIService(all *objects) {
	api := located[*kube.Service]{where: place{document: &document{file: "kubernetes.default", line: 1}}, object: &kube.Service{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: metav1.NamespaceDefault, Name: "kubernetes", Labels: map[string]string{"component": "apiserver", "provider": "kubernetes"},
		},
		Spec: kube.ServiceSpec{Ports: []kube.ServicePort{{Name: "https", Port: 443}}},
	}}
	within := cmp.Or(l.source.AssignFrom[0], l.source.AssignFrom[1], defaultServiceRanges[0])
	api.object.Spec.ClusterIP = within.Masked().Addr().Next().String()
	for _, s := range all.services {
		if fromCluster(s.object) || s.key() == api.key() {
			return
		}
		if slices.Contains(convert.ClusterIPs(s.object), api.object.Spec.ClusterIP) {
			api.object.Spec.ClusterIP = "" // it gets another, as any Service does
		}
	}
	all.services = append(all.services, api)
}

// families returns those of a Service's addresses and endpoints.
func families(s *kube.Service) []int {
	policy := s.Spec.IPFamilyPolicy
	addrs, _ := convert.ParseAddrs(convert.ClusterIPs(s))
	switch {
	case len(addrs) > 1, len(s.Spec.IPFamilies) > 1, policy != "" && !strings.EqualFold(policy, kube.IPFamilyPolicySingleStack):
		return []int{0, 1}
	case len(addrs) == 1:
		return []int{familyOf(addrs[0])}
	case len(s.Spec.IPFamilies) == 1 && strings.EqualFold(s.Spec.IPFamilies[0], kube.IPv6Protocol):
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
