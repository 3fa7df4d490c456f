package zone

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"iter"
	"math"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
)

// PodSpec is what DNS needs of a Pod that has not finished.
type PodSpec struct {
	Namespace, Name string
	Addrs           []netip.Addr
	// HostNetwork means that the addresses are the node's, so the Pod does not hold them.
	HostNetwork bool
	// Node is where the Pod runs. Only a server that feeds agents keeps it.
	Node string
	// Terminating means that the Pod is being deleted, so a running Pod may have taken its addresses.
	Terminating bool
	Labels      PodLabels
}

// Pod is a Pod in compact, immutable form.
type Pod struct {
	// record is the lengths of the addresses, namespace, node and name, and then those.
	// With hasLabels, two bytes of length and the labels follow.
	record string
}

const (
	podHeader = 4
	// These are spare bits of the addresses' length.
	onHostNetwork = 0x80
	isTerminating = 0x40
	hasLabels     = 0x20
)

// NewPod packs a Pod.
func NewPod(spec PodSpec) (Pod, error) {
	if err := checkLabel("namespace", spec.Namespace); err != nil {
		return Pod{}, err
	}
	name := strings.ToLower(spec.Name)
	if len(name) > 253 {
		return Pod{}, fmt.Errorf("its name has %d characters, and may have 253", len(name))
	}
	if len(spec.Node) > 253 {
		return Pod{}, fmt.Errorf("its nodeName has %d characters, and may have 253", len(spec.Node))
	}
	addrs, err := newAddrPair(spec.Addrs)
	if err != nil {
		return Pod{}, fmt.Errorf("podIPs: %w", err)
	}
	header := [podHeader]byte{byte(len(addrs)), byte(len(spec.Namespace)), byte(len(spec.Node)), byte(len(name))}
	if spec.HostNetwork {
		header[0] |= onHostNetwork
	}
	if spec.Terminating {
		header[0] |= isTerminating
	}
	labels := ""
	if size := len(spec.Labels); size > math.MaxUint16 {
		return Pod{}, fmt.Errorf("the labels that are kept have %d bytes, and may have %d", size, math.MaxUint16)
	} else if size > 0 {
		header[0] |= hasLabels
		labels = string([]byte{byte(size >> 8), byte(size)}) + string(spec.Labels)
	}
	return Pod{string(header[:]) + string(addrs) + strings.ToLower(spec.Namespace) + spec.Node + name + labels}, nil
}

func (p Pod) hostNetwork() bool { return p.record[0]&onHostNetwork != 0 }
func (p Pod) terminating() bool { return p.record[0]&isTerminating != 0 }
func (p Pod) addrsEnd() int {
	return podHeader + int(p.record[0]&^(onHostNetwork|isTerminating|hasLabels))
}
func (p Pod) addrs() addrPair   { return addrPair(p.record[podHeader:p.addrsEnd()]) }
func (p Pod) namespace() string { return p.record[p.addrsEnd():][:p.record[1]] }
func (p Pod) node() string      { return p.record[p.addrsEnd()+int(p.record[1]):][:p.record[2]] }
func (p Pod) name() string      { return p.record[p.nameEnd()-int(p.record[3]) : p.nameEnd()] }

func (p Pod) nameEnd() int {
	return p.addrsEnd() + int(p.record[1]) + int(p.record[2]) + int(p.record[3])
}

func (p Pod) labels() PodLabels { return PodLabels(p.record[min(p.nameEnd()+2, len(p.record)):]) }

// firstPod returns the first of some records that lie back to back.
func firstPod(records string) Pod {
	end := Pod{records}.nameEnd()
	if records[0]&hasLabels != 0 {
		end += 2 + int(records[end])<<8 + int(records[end+1])
	}
	return Pod{records[:end]}
}

const (
	podShardBits = 14
	podShards    = 1 << podShardBits
)

// podStore holds Pods back to back in a few thousand strings, chosen by a hash
// of their names. There can be ten times as many Pods as Services, and a map
// entry with its pointers would be larger than the Pod.
type podStore struct {
	shards [podShards]atomic.Pointer[string]
	addrs  podIndex
}

func podShard(namespace, name string) uint32 {
	return uint32(maphash.String(hashSeed, namespace)*31+maphash.String(hashSeed, name)) % podShards
}

func (t *podStore) shard(n uint32) iter.Seq[Pod] {
	return func(yield func(Pod) bool) {
		packed := t.shards[n].Load()
		if packed == nil {
			return
		}
		for rest := *packed; rest != ""; {
			p := firstPod(rest)
			if !yield(p) {
				return
			}
			rest = rest[len(p.record):]
		}
	}
}

// podsAt returns the Pods that own the address, in the memory of room.
func (z *Zone) podsAt(room []Pod, addr []byte) []Pod { return owners(z.podsShowing(room, addr)) }

// owners keeps those of the Pods at one address that own it. A terminating Pod gives
// way to a running one, unless both are on the host's network, and so share the address.
func owners(pods []Pod) []Pod {
	if len(pods) < 2 {
		return pods
	}
	var running, exclusive bool
	for _, p := range pods {
		if !p.terminating() {
			running, exclusive = true, exclusive || !p.hostNetwork()
		}
	}
	return slices.DeleteFunc(pods, func(p Pod) bool { return p.terminating() && (exclusive || running && !p.hostNetwork()) })
}

// podsShowing appends the Pods whose status has the address. After an address is reused
// there can be two, until the old one is known to have finished.
func (z *Zone) podsShowing(found []Pod, addr []byte) []Pod {
	t := z.pods.Load()
	if t == nil {
		return z.withOwners(found, addr)
	}
	var room [8]uint32
	seen := room[:0]
	for slot := range t.addrs.current.Load().slotsAt(keyOfPod(addr)) {
		if slices.Contains(seen, slot.shard()) {
			continue
		}
		seen = append(seen, slot.shard())
		for p := range t.shard(slot.shard()) {
			if p.addrs().ofSize(len(addr)) == string(addr) {
				found = append(found, p)
			}
		}
	}
	return z.withOwners(found, addr)
}

// SetPod adds or replaces a Pod.
func (z *Zone) SetPod(p Pod) { z.editPod(p.namespace(), p.name(), p) }

// InternPod returns the zone's own copy of a Pod, if it has an equal one, so that a relist need not hold each Pod twice.
func (z *Zone) InternPod(p Pod) Pod {
	if t := z.pods.Load(); t != nil {
		for own := range t.shard(podShard(p.namespace(), p.name())) {
			if own == p {
				return own
			}
		}
	}
	return p
}

// DeletePod removes a Pod.
func (z *Zone) DeletePod(namespace, name string) {
	z.editPod(strings.ToLower(namespace), strings.ToLower(name))
}

func (z *Zone) editPod(namespace, name string, with ...Pod) {
	z.mu.Lock()
	defer z.mu.Unlock()
	n := podShard(namespace, name)
	for p := range z.podStore().shard(n) {
		if p.namespace() != namespace || p.name() != name {
			with = append(with, p)
		}
	}
	z.publishPods(n, with)
}

// ReplacePods makes these the only Pods.
func (z *Zone) ReplacePods(all []Pod) {
	z.mu.Lock()
	defer z.mu.Unlock()
	if len(all) == 0 && z.pods.Load() == nil {
		return
	}
	shards := make([][]Pod, podShards)
	for _, p := range all {
		n := podShard(p.namespace(), p.name())
		shards[n] = append(shards[n], p)
	}
	for n, pods := range shards {
		z.publishPods(uint32(n), pods)
	}
}

func (z *Zone) podStore() *podStore {
	if z.pods.Load() == nil {
		z.pods.Store(new(podStore))
	}
	return z.pods.Load()
}

func (z *Zone) publishPods(n uint32, pods []Pod) {
	t := z.podStore()
	slices.SortFunc(pods, func(a, b Pod) int { return cmp.Compare(a.record, b.record) })
	pods = slices.Compact(pods)
	old := slices.Collect(t.shard(n))
	if slices.Equal(old, pods) {
		return
	}
	records := make([]string, len(pods))
	for i, p := range pods {
		records[i] = p.record
	}
	// Joining one record would keep alive the whole shard that it came from.
	packed := strings.Clone(strings.Join(records, ""))
	t.addrs.move(t, n, lacking(old, pods), lacking(pods, old), func() { t.shards[n].Store(&packed) })
	z.stats.Pods += len(pods) - len(old)
	z.notify(change{kind: PodChange, podShard: n})
}

// lacking returns the Pods that others lacks.
func lacking(pods, others []Pod) []Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(p Pod) bool { return slices.Contains(others, p) })
}
