package zone

import (
	"slices"

	"musterdns.io/muster/ptr"
)

// absent stands for the entry of a key that has none. Its text is one empty field.
var absent = allocate(entry{serviceEnd: entryHeader + 1, textEnd: entryHeader + 1})

func (z *Zone) current(key string) *entry {
	if e, ok := z.services.Load(key); ok {
		return e
	}
	return absent
}

// serviceOr returns the entry's Service, which for [absent] is a missing one with the key.
func (e *entry) serviceOr(key string) Service {
	if e == absent {
		return onlyKey(key)
	}
	return e.service()
}

// commit gives a key a Service and slices, which are in order, in place of its entry. It may write over the list.
func (z *Zone) commit(old *entry, svc Service, all []Slice) {
	z.distrust.review(old, svc, all)
	z.replace(old, svc, all)
}

// replace is commit for slices whose claims have been reviewed.
func (z *Zone) replace(old *entry, svc Service, all []Slice) {
	if old == absent && svc.kind == noService && len(all) == 0 {
		return
	} else if old.holds(svc, all) {
		for i, s := range all {
			old.unready(i).Store(s.unready)
		}
		return
	}
	e := absent
	switch {
	case svc.kind == noService && len(all) == 0:
	case old == absent:
		e = newEntry(old, z.services.freeID(svc.key()), svc, all)
	default:
		e = newEntry(old, old.id, svc, all)
	}
	// The new claims are in before the old ones go, so that whichever state a reader finds is wholly indexed.
	eachClaimLacking(e, old, z.addrs.Add)
	z.publish(svc.key(), old, e)
	eachClaimLacking(old, e, z.addrs.Remove)
	if !z.copied.Load() { // a slice is only ever emitted with its Service
		eachSliceLacking(e, old, z.slices.Add)
		eachSliceLacking(old, e, z.slices.Remove)
	}
}

func (z *Zone) publish(key string, old, e *entry) {
	// A Service is counted for as long as a reader can find it, so its namespace is never denied.
	changed := e.service() != old.service()
	if changed {
		z.countService(e, +1)
	}
	if e == absent {
		z.services.Delete(old.id)
	} else {
		z.services.Store(e)
	}
	if changed {
		z.countService(old, -1)
	}
	z.stats.Slices += int(e.sliceCount) - int(old.sliceCount)
	z.stats.Endpoints += int(e.endpointCount) - int(old.endpointCount)
	if e.served() || old.served() {
		z.notify(change{kind: ServiceChange, service: Key(key)})
	}
}

// ownKeys appends, in order and once each, the keys of the addresses that are the Service's own.
func (e *entry) ownKeys(keys []ptr.Key) []ptr.Key {
	if e.kind == clusterIP {
		keys = e.addrs().appendKeys(keys)
	}
	for addr := range e.exposure().each() {
		keys = append(keys, addrKey(addr))
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// eachClaimLacking visits, once each, the keys of the addresses that an entry claims and another of its key does not.
func eachClaimLacking(e, other *entry, visit func(key ptr.Key, id uint32)) {
	if !e.served() || isImport(e.key()) {
		return
	}
	own, othersOwn := e.ownKeys(make([]ptr.Key, 0, 4)), other.ownKeys(make([]ptr.Key, 0, 4))
	lacks := func(key ptr.Key) bool {
		_, found := slices.BinarySearch(othersOwn, key)
		return !found && len(other.withHash(other.byAddr(), uint32(key))) == 0
	}
	// Only the parts that differ can have such an address.
	shared := make(map[part]struct{}, other.partCount)
	for _, p := range other.parts() {
		shared[p] = struct{}{}
	}
	keys := append(make([]ptr.Key, 0, 128), own...)
	for _, p := range e.parts() {
		if _, found := shared[p]; !found {
			for place := range p.endpoints() {
				keys = append(keys, addrKey(endpoint{p, place}.addr()))
			}
		}
	}
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		if lacks(key) {
			visit(key, e.id)
		}
	}
}

// eachSliceLacking visits the keys of the slices that an entry has and another of its key has not.
func eachSliceLacking(e, other *entry, visit func(key ptr.Key, id uint32)) {
	for _, record := range e.slices() {
		if found, _ := other.findSlice(record.name()); found == "" {
			visit(e.sliceID(record).key(), e.id)
		}
	}
}
