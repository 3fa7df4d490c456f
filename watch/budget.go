package watch

import (
	"cmp"
	"hash/maphash"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"

	"musterdns.io/muster/internal/limit"
	"musterdns.io/muster/zone"
)

// budgetFor returns the weight that a zone may have under a memory limit. Weights are peaks, so a zone at rest takes much less.
func budgetFor(memory int64) int64 { return max(memory/2, limit.LeastSpare) }

// budget keeps a zone within its memory. It drops the heaviest namespaces until the others fit.
//
// It knows the weight of every Service and slice, also of those that the zone lacks. So which namespaces
// are too heavy depends on the cluster's state alone, and not on the order of events. A namespace that
// fits again stays dropped until its objects have been listed anew.
//
// A namespace's imports have an account of their own, and get only the room that the cluster's own objects leave.
type budget struct {
	zone  *zone.Zone
	log   *slog.Logger
	limit int64
	seed  maphash.Seed
	// wanted is ready when a kind should be listed anew.
	wanted [weighedKinds]chan struct{}

	mu       sync.Mutex // held while the zone is written, so that the two stay in step
	accounts map[accountKey]*account
	dropped  map[accountKey]*account
	// fitting is the weight of the accounts that are not too heavy. None of them is heavier than heaviest.
	fitting  [origins]int64
	heaviest [origins]rank
	lists    [weighedKinds]uint16 // how many have begun
	// discard is set when a list under way may hold objects of a namespace that has since been dropped.
	discard [weighedKinds]bool
}

type weighedKind int

const (
	weighedServices weighedKind = iota
	weighedSlices
	weighedImports
	weighedImportedSlices
	weighedKinds
)

// origin says whose objects are, in the order in which they get room.
type origin int

const (
	ofCluster origin = iota
	ofClusterset
	origins
)

type accountKey struct {
	origin    origin
	namespace string
}

func (k weighedKind) keyIn(namespace string) accountKey {
	if k == weighedImports || k == weighedImportedSlices {
		return accountKey{ofClusterset, namespace}
	}
	return accountKey{ofCluster, namespace}
}

// rank orders accounts by origin, by weight, and then by name.
type rank struct {
	accountKey
	weight int64
}

func (r rank) compare(other rank) int {
	return cmp.Or(cmp.Compare(r.origin, other.origin), cmp.Compare(r.weight, other.weight), strings.Compare(r.namespace, other.namespace))
}

// account is what one namespace has of one origin.
type account struct {
	rank
	objects  [weighedKinds]map[uint64]weighed // by a hash of their names
	shared   int                              // Services that every tenant sees
	tooHeavy bool
	// lacking is set while the zone lacks the objects of a kind, and unlisted while the latest list will not bring them.
	lacking, unlisted [weighedKinds]bool
}

// weighed is an object, or if it is zero, none.
type weighed struct {
	weight uint32
	list   uint16 // the latest that had begun when it was seen
	shared bool
}

func newBudget(z *zone.Zone, log *slog.Logger, bytes int64) *budget {
	b := &budget{zone: z, log: log, limit: bytes, seed: maphash.MakeSeed(), accounts: map[accountKey]*account{}, dropped: map[accountKey]*account{}}
	for kind := range b.wanted {
		b.wanted[kind] = make(chan struct{}, 1)
	}
	return b
}

func (b *budget) services() store[*zone.Service] {
	return budgeted(b, weighedServices, serviceStore(b.zone), (*zone.Service).Shared)
}

func (b *budget) slices() store[*zone.Slice] {
	return budgeted(b, weighedSlices, sliceStore(b.zone), neverShared)
}

func (b *budget) imports() store[*zone.Service] {
	return budgeted(b, weighedImports, importStore(b.zone), (*zone.Service).Shared)
}

func (b *budget) importedSlices() store[*zone.Slice] {
	return budgeted(b, weighedImportedSlices, importedSliceStore(b.zone), neverShared)
}

func neverShared(*zone.Slice) bool { return false }

type weighable interface {
	Namespace() string
	Name() string
	Weight() int
}

// budgeted returns a store that weighs each value, and passes on those of the namespaces that fit.
func budgeted[V weighable](b *budget, kind weighedKind, inner store[V], shared func(V) bool) store[V] {
	weigh := func(v V) *account {
		return b.update(kind, v.Namespace(), v.Name(), weighed{uint32(v.Weight()), b.lists[kind], shared(v)})
	}
	unlisted := func(v V) bool {
		a := b.accounts[kind.keyIn(v.Namespace())]
		return a == nil || a.unlisted[kind]
	}
	return store[V]{
		wanted: b.wanted[kind],
		begin:  func() { b.beginList(kind) },
		set: func(v V) {
			b.mu.Lock()
			defer b.mu.Unlock()
			if a := weigh(v); !a.lacking[kind] {
				inner.set(v)
			}
		},
		remove: func(namespace, name string) {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.update(kind, strings.ToLower(namespace), strings.ToLower(name), weighed{})
			inner.remove(namespace, name)
		},
		collect: func(all []V, v V) []V {
			b.mu.Lock()
			defer b.mu.Unlock()
			if a := weigh(v); !a.unlisted[kind] {
				all = inner.collect(all, v)
			}
			if b.discard[kind] {
				b.discard[kind], all = false, slices.DeleteFunc(all, unlisted)
			}
			return all
		},
		replace: func(all []V) {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.forgetUnseen(kind)
			inner.replace(slices.DeleteFunc(all, unlisted))
			for _, a := range b.dropped {
				a.lacking[kind] = a.unlisted[kind]
			}
			b.publish()
		},
	}
}

func (b *budget) beginList(kind weighedKind) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.lists[kind]++
	for _, a := range b.dropped {
		a.unlisted[kind] = a.tooHeavy
	}
	select {
	case <-b.wanted[kind]:
	default:
	}
}

// forgetUnseen forgets the objects that the latest list did not have.
func (b *budget) forgetUnseen(kind weighedKind) {
	for _, a := range b.accounts {
		for name, object := range a.objects[kind] {
			if object.list != b.lists[kind] {
				b.enter(a, kind, name, weighed{})
			}
		}
	}
	b.choose()
	b.publish()
}

// stopAwaiting lets dropped namespaces come back without their objects of a kind that can no longer be listed.
func (b *budget) stopAwaiting(kind weighedKind) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.dropped) == 0 {
		return
	}
	for _, a := range b.dropped {
		for name := range a.objects[kind] {
			b.enter(a, kind, name, weighed{})
		}
	}
	b.choose()
	b.publish()
}

// update weighs or forgets an object, and drops the namespaces that then have to be.
func (b *budget) update(kind weighedKind, namespace, name string, object weighed) *account {
	a := b.accounts[kind.keyIn(namespace)]
	if a == nil {
		a = &account{rank: rank{accountKey: kind.keyIn(strings.Clone(namespace))}}
		b.accounts[a.accountKey] = a
	}
	b.enter(a, kind, maphash.String(b.seed, name), object)
	if !b.chosen() {
		b.choose()
		b.publish()
	} else if b.dropped[a.accountKey] != nil {
		b.publish()
	}
	return a
}

func (b *budget) enter(a *account, kind weighedKind, name uint64, object weighed) {
	old := a.objects[kind][name]
	switch {
	case object.weight == 0:
		delete(a.objects[kind], name)
	case a.objects[kind] == nil:
		a.objects[kind] = map[uint64]weighed{name: object}
	default:
		a.objects[kind][name] = object
	}
	if old.shared {
		a.shared--
	}
	if object.shared {
		a.shared++
	}
	growth := int64(object.weight) - int64(old.weight)
	a.weight += growth
	if !a.tooHeavy {
		b.fitting[a.origin] += growth
		if a.compare(b.heaviest[a.origin]) > 0 {
			b.heaviest[a.origin] = a.rank
		}
	}
	if a.weight == 0 && b.dropped[a.accountKey] == nil {
		delete(b.accounts, a.accountKey)
	}
}

// taken returns the room that an account of an origin cannot have.
func (b *budget) taken(o origin) (weight int64) {
	for _, fitting := range b.fitting[:o+1] {
		weight += fitting
	}
	return weight
}

// chosen reports whether choose would surely change nothing.
func (b *budget) chosen() bool {
	for _, a := range b.dropped {
		if a.tooHeavy && (b.taken(a.origin)+a.weight <= b.limit || a.compare(b.heaviest[a.origin]) < 0) {
			return false
		}
	}
	return b.taken(ofClusterset) <= b.limit
}

// choose admits namespaces from the lightest up, while they fit, and takes the others out of the zone.
func (b *budget) choose() {
	b.fitting, b.heaviest = [origins]int64{}, [origins]rank{}
	var newly []*account
	for _, a := range slices.SortedFunc(maps.Values(b.accounts), func(x, y *account) int { return x.compare(y.rank) }) {
		if a.tooHeavy = b.taken(a.origin)+a.weight > b.limit; !a.tooHeavy {
			b.fitting[a.origin], b.heaviest[a.origin] = b.fitting[a.origin]+a.weight, a.rank
			continue
		}
		all := [weighedKinds]bool{true, true, true, true}
		if a.lacking != all || a.unlisted != all {
			a.lacking, a.unlisted, b.discard = all, all, all
			newly = append(newly, a)
		}
	}
	for _, a := range newly {
		if b.dropped[a.accountKey] == nil {
			b.logDropped(a)
		}
		b.dropped[a.accountKey] = a
		b.publish()
		if a.origin == ofClusterset {
			b.zone.DeleteImportsIn(a.namespace)
		} else {
			b.zone.DeleteServicesIn(a.namespace)
		}
	}
}

func (b *budget) logDropped(a *account) {
	names, services, endpoints, fix := "names", weighedServices, weighedSlices, "delete some of its Services or EndpointSlices"
	if a.origin == ofClusterset {
		names, services, endpoints, fix = "clusterset names", weighedImports, weighedImportedSlices, "import fewer Services into it"
	}
	b.log.Error("the zone would not fit in memory, so the "+names+" of its heaviest namespace get SERVFAIL",
		"namespace", a.namespace, "services", len(a.objects[services]), "slices", len(a.objects[endpoints]),
		"namespace_kib", a.weight>>10, "others_kib", b.taken(a.origin)>>10, "budget_kib", b.limit>>10, "fix", fix+", or raise the memory limit")
}

// publish tells the zone which namespaces are dropped, and asks for the lists that would bring one back.
func (b *budget) publish() {
	var all []zone.Dropped
	for _, a := range b.dropped {
		for kind := range weighedKinds {
			switch {
			case a.tooHeavy:
			case len(a.objects[kind]) == 0:
				a.lacking[kind], a.unlisted[kind] = false, false
			case a.unlisted[kind]:
				select {
				case b.wanted[kind] <- struct{}{}:
				default:
				}
			}
		}
		if slices.Contains(a.lacking[:], true) {
			all = append(all, zone.Dropped{Namespace: a.namespace, Sharing: a.shared > 0, Imports: a.origin == ofClusterset})
			continue
		}
		b.log.Info("a namespace fits in memory again, and is served", "namespace", a.namespace, "imports", a.origin == ofClusterset)
		delete(b.dropped, a.accountKey)
		if a.weight == 0 {
			delete(b.accounts, a.accountKey)
		}
	}
	b.zone.SetDropped(all)
}
