package zone

import (
	"cmp"
	"slices"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
)

// Dropped is a namespace whose Services and slices the zone lacks, because they do not fit in memory.
// The absence of a name there proves nothing, and such a name gets SERVFAIL.
type Dropped struct {
	Namespace string
	// Sharing is set if it has a Service that every tenant sees, so that it is no secret.
	Sharing bool
	// Imports is set if it is the imports and their slices that the zone lacks. A namespace that lacks both is listed twice.
	Imports bool
}

// compareDropped orders by namespace, with all imports last.
func compareDropped(a, b Dropped) int {
	switch {
	case a.Imports == b.Imports:
		return cmp.Compare(a.Namespace, b.Namespace)
	case a.Imports:
		return 1
	}
	return -1
}

// droppedList is in the order of compareDropped. It is immutable, and nil when it would be empty.
type droppedList struct{ all []Dropped }

func (l *droppedList) list() []Dropped {
	if l == nil {
		return nil
	}
	return l.all
}

func (l *droppedList) find(namespace string, imports bool) (Dropped, bool) {
	at, found := slices.BinarySearchFunc(l.list(), Dropped{Namespace: namespace, Imports: imports}, compareDropped)
	if !found {
		return Dropped{}, false
	}
	return l.all[at], true
}

// orderDropped sorts a copy. Of two that name one namespace, the earlier stands.
func orderDropped(lists ...[]Dropped) []Dropped {
	all := slices.Concat(lists...)
	slices.SortStableFunc(all, compareDropped)
	return slices.CompactFunc(all, func(a, b Dropped) bool { return compareDropped(a, b) == 0 })
}

// Dropped returns the namespaces that are dropped, in order. The list must not be changed.
func (z *Zone) Dropped() []Dropped { return z.dropped.Load().list() }

// SetDropped makes these the only dropped namespaces. A namespace is to be
// dropped before its objects go, and until all of them are back.
func (z *Zone) SetDropped(all []Dropped) {
	z.mu.Lock()
	defer z.mu.Unlock()
	switch all = orderDropped(all); {
	case slices.Equal(all, z.Dropped()):
		return
	case len(all) == 0:
		z.dropped.Store(nil)
	default:
		z.dropped.Store(&droppedList{all})
	}
	z.notify(change{kind: SettingChange})
}

// DeleteServicesIn removes the Services and slices of a namespace. Its imports stay.
func (z *Zone) DeleteServicesIn(namespace string) { z.deleteIn(namespace, false) }

// DeleteImportsIn removes the imports of a namespace, and their slices.
func (z *Zone) DeleteImportsIn(namespace string) { z.deleteIn(namespace, true) }

func (z *Zone) deleteIn(namespace string, imported bool) {
	z.mu.Lock()
	defer z.mu.Unlock()
	for key, e := range z.services.All() {
		if Key(key).Namespace() == namespace && isImport(key) == imported {
			z.commit(e, onlyKey(key), nil)
		}
	}
}

// Public reports whether every tenant may see a namespace.
func (z *Zone) Public(namespace string) bool {
	ns, _ := z.namespaces.Load(namespace)
	return ns.public()
}

// SetDropped is part of [Sink].
func (r *Secondary) SetDropped(all []Dropped) {
	if r.whole != nil { // those that were dropped stay so until their Services have come
		r.whole.dropped = slices.Clone(all)
		all = orderDropped(all, r.zone.Dropped())
	}
	r.zone.SetDropped(all)
}

// advanceDropped emits the dropped namespaces, if they are not those last emitted.
func (c *Cursor) advanceDropped(sink Sink, all []Dropped) {
	if !slices.Equal(all, c.seen.dropped) {
		c.seen.dropped = all
		sink.SetDropped(all)
	}
}

var explainDropped = wire.NewExplanation(dns.ExtendedErrorCodeOther, "a namespace is too large for the server's memory")

// droppedLists returns those from before and after a lookup, since a namespace may have gone or come back during it.
func (q *question) droppedLists() [2]*droppedList {
	return [...]*droppedList{q.dropped, q.Zone.dropped.Load()}
}

func (q *question) anyDropped() bool { return q.dropped != nil || q.Zone.dropped.Load() != nil }

// mayKnow reports whether what is dropped concerns the question, and the client may learn of it. To others it is as missing as ever.
func (q *question) mayKnow(d Dropped) bool {
	return d.Imports == q.imported && q.admits(d.Namespace) && (d.Sharing || !q.withholds(d.Namespace, false))
}

// lacksName reports whether a name that was not found may be a dropped namespace's.
// The namespace is the label before suffix, which is followed by the apex.
func (q *question) lacksName(suffix string) bool {
	for rest := q.name[:len(q.name)-len(q.apex)]; len(rest) > 0; {
		var label []byte
		if label, rest = wire.NextLabel(rest); string(rest) != suffix {
			continue
		}
		for _, list := range q.droppedLists() {
			if d, found := list.find(borrow(label), q.imported); found && q.mayKnow(d) {
				return true
			}
		}
	}
	return false
}

// lacksClusterName is lacksName in a cluster domain. A pod's name needs at most that its namespace is known to exist.
func (q *question) lacksClusterName() bool {
	return q.lacksName(svcLabel) || q.Pods == PodsInsecure && q.lacksName(podLabel)
}

// lacksAddr reports whether an address that has no name may be a dropped namespace's. Their addresses are not known.
func (q *question) lacksAddr() bool {
	for _, list := range q.droppedLists() {
		if slices.ContainsFunc(list.list(), q.mayKnow) {
			return true
		}
	}
	return false
}

func (q *question) failDropped() Outcome {
	return q.fail(explainDropped, "the name may belong to a namespace that is dropped, because the zone would not fit in memory")
}

// fail answers for a name of which the zone cannot know whether it exists.
func (q *question) fail(why wire.Explanation, note string) Outcome {
	q.reply.Fail(dns.RcodeServerFailure)
	q.reply.Explain(why)
	if q.client.noting() {
		q.client.note(note)
	}
	return Answered
}

var droppedState = &State{Kind: KindDropped}

// dropsName reports whether a name lies in a dropped namespace, and its view may know that.
func (a *Authority) dropsName(name Selector) bool {
	d, found := a.Zone.dropped.Load().find(name.Service.Namespace(), isImport(string(name.Service)))
	if !found || !a.admits(d.Namespace) {
		return false
	}
	ns, _ := a.Zone.namespaces.Load(d.Namespace)
	return d.Sharing || name.View.sees(ns)
}
