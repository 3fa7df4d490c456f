package zone

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Secondary is the [Sink] that keeps a zone equal to another. It must be the zone's only writer.
//
// Between Begin and End it receives the whole of the other zone. Each Service is
// replaced in place, so none that stays ever goes missing, and no second copy is held.
type Secondary struct {
	zone   *Zone
	staged []Slice
	whole  *resyncState // nil unless between Begin and End
	pods   []Pod        // ordered by namespace and name
	// sourceUnread is what the other zone lacks. deferred holds its policies of such a kind, until it has read them all.
	sourceUnread Unread
	deferred     []Policy
	err          error
}

// resyncState is what has been received since Begin.
type resyncState struct {
	services   map[uint32]struct{} // by entry.id
	dropped    []Dropped
	namespaces []Namespace
	policies   []Policy
	unread     Unread
	addrOwners *ownersByAddr

	importsRead  bool
	ingressHosts IngressHosts
}

// NewSecondary returns the writer of a zone that is empty.
func NewSecondary(z *Zone) *Secondary {
	z.copied.Store(true)
	return &Secondary{zone: z}
}

// Err returns the first thing since Reset that could not be stored. No zone emits such a thing.
func (r *Secondary) Err() error { return r.err }

// Reset forgets what was begun. The zone keeps what it has.
func (r *Secondary) Reset() { r.staged, r.whole, r.err = nil, nil, nil }

// Begin says that the whole zone follows.
func (r *Secondary) Begin() {
	r.staged, r.whole = nil, &resyncState{services: map[uint32]struct{}{}}
}

// End removes whatever has not been received since Begin.
func (r *Secondary) End() {
	z, received := r.zone, r.whole
	if r.whole = nil; received == nil {
		r.fail(errors.New("an end without a beginning"))
		return
	}
	z.addrOwners.Store(received.addrOwners)
	z.SetIngressHosts(received.ingressHosts)
	r.sourceUnread, r.deferred = UnreadPolicies, received.policies
	r.SetUnread(received.unread)
	z.SetImportsRead(received.importsRead)
	z.mu.Lock()
	for key, e := range z.services.All() {
		if _, kept := received.services[e.id]; !kept {
			z.commit(e, onlyKey(key), nil)
		}
	}
	z.notify(change{kind: PodChange}) // the addresses of other nodes' Pods have no key
	z.mu.Unlock()
	z.ReplaceNamespaces(received.namespaces)
	z.SetDropped(received.dropped)
}

func (r *Secondary) fail(err error) { r.err = cmp.Or(r.err, err) }

// SetNamespace is part of [Sink].
func (r *Secondary) SetNamespace(ns Namespace) {
	if r.zone.SetNamespace(ns); r.whole != nil {
		r.whole.namespaces = append(r.whole.namespaces, ns)
	}
}

// DeleteNamespace is part of [Sink].
func (r *Secondary) DeleteNamespace(name string) { r.zone.DeleteNamespace(name) }

// StageSlice is part of [Sink].
func (r *Secondary) StageSlice(spec SliceSpec) {
	if s, err := NewSlice(spec); err != nil {
		r.fail(fmt.Errorf("a slice: %w", err))
	} else {
		r.staged = append(r.staged, *s)
	}
}

// SetService is part of [Sink].
func (r *Secondary) SetService(spec ServiceSpec, whole bool, dropSlices []string) {
	z, all := r.zone, r.staged
	r.staged = nil
	svc, err := NewService(spec)
	if svc == nil {
		r.fail(fmt.Errorf("a Service: %w", err))
		return
	}
	if slices.ContainsFunc(all, func(s Slice) bool { return s.service != svc.key() }) {
		r.fail(errors.New("a slice comes with another's Service"))
		return
	}
	z.mu.Lock()
	defer z.mu.Unlock()
	old := z.current(svc.key())
	if !whole {
		all = append(old.slicesBut(dropSlices), all...)
	}
	z.commit(old, *svc, latestSlices(all))
	if r.whole != nil {
		r.whole.services[z.current(svc.key()).id] = struct{}{}
	}
}

// latestSlices puts a Service's slices in order. Of two with one name, the later stands.
func latestSlices(all []Slice) []Slice {
	slices.Reverse(all)
	slices.SortStableFunc(all, compareSlices)
	return slices.CompactFunc(all, func(a, b Slice) bool { return compareSlices(a, b) == 0 })
}

// slicesBut returns the entry's slices without those of some names.
func (e *entry) slicesBut(names []string) []Slice {
	names = slices.Sorted(slices.Values(names))
	return slices.DeleteFunc(e.sliceList(), func(s Slice) bool {
		_, drop := slices.BinarySearch(names, s.Name())
		return drop
	})
}

// DeleteService is part of [Sink].
func (r *Secondary) DeleteService(namespace, name string) { r.delete(namespace, name, false) }

func (r *Secondary) delete(namespace, name string, imported bool) {
	r.zone.mu.Lock()
	defer r.zone.mu.Unlock()
	if key, err := serviceKey(namespace, name, imported); err == nil {
		r.zone.commit(r.zone.current(key), onlyKey(key), nil)
	}
}

// SetServiceRanges is part of [Sink].
func (r *Secondary) SetServiceRanges(all []netip.Prefix) {
	r.zone.SetServiceRange(ServiceRange{Prefixes: slices.Clone(all)})
}

// SetAddrOwners is part of [Sink].
func (r *Secondary) SetAddrOwners(addr netip.Addr, addrOwners []AddrOwner) {
	if r.whole != nil {
		if r.whole.addrOwners == nil {
			r.whole.addrOwners = new(ownersByAddr)
		}
		r.fail(r.whole.addrOwners.set(addr, addrOwners))
		return
	}
	z := r.zone
	z.mu.Lock()
	defer z.mu.Unlock()
	if z.addrOwners.Load() == nil {
		z.addrOwners.Store(new(ownersByAddr))
	}
	r.fail(z.addrOwners.Load().set(addr, addrOwners))
	z.notify(change{kind: PodChange})
}

// SetPods makes these the only Pods that have names.
func (r *Secondary) SetPods(specs []PodSpec) {
	order := func(a, b Pod) int {
		return cmp.Or(strings.Compare(a.namespace(), b.namespace()), strings.Compare(a.name(), b.name()))
	}
	pods := make([]Pod, len(specs))
	for i, spec := range specs {
		var err error
		if pods[i], err = NewPod(spec); err != nil {
			r.fail(fmt.Errorf("a Pod: %w", err))
			return
		}
	}
	slices.SortFunc(pods, order)
	// Those that go are removed first, or one that hands over its address would take away the next one's identity.
	for _, p := range r.pods {
		if _, kept := slices.BinarySearchFunc(pods, p, order); !kept {
			r.zone.DeletePod(p.namespace(), p.name())
		}
	}
	for _, p := range pods {
		r.zone.SetPod(p)
	}
	r.pods = pods
}
