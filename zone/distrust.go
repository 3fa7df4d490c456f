package zone

import (
	"hash/maphash"
	"slices"
	"strings"
	"time"
)

// The standard guard trusts a slice because the controller would remove a forgery from it. An author can
// forge again, and can imitate every field and every step of a real Pod's endpoint, except for its age.
// So a namespace has only so much time at an address in claims that end young. After that, its
// new claims to the address are distrusted until they are older than a forgery gets.
const (
	// provenAge is several times the second that the controller waits before it undoes an edit.
	provenAge = 5 * time.Second
	// shortClaimsKept is how long an address is remembered after its last short claim.
	shortClaimsKept = 2 * time.Minute
	// maxShortClaims is how many addresses are remembered. Past it, the namespace that has most is distrusted for all addresses.
	maxShortClaims = 1 << 14
)

// distrust follows the claims that the controller answers for. The zone's writer alone uses it.
// Its verdict is stored in the slices, so a query reads nothing of it, and copies of the zone share it.
type distrust struct {
	zone   *Zone
	report func(namespace string)
	young  map[sliceKey][]youngClaims
	short  map[string]*shortClaims // by namespace
	kept   int                     // addresses in short
	ageing bool                    // a call of age is due
}

type sliceKey struct{ service, name string }

// addrHash stands for an address. It is keyed, so nobody can choose two that are alike.
type addrHash uint64

func hashAddr(packed string) addrHash { return addrHash(maphash.String(hashSeed, packed)) }

// youngClaims are addresses that came into a slice together, less than provenAge ago.
type youngClaims struct {
	since      time.Time
	addrs      []addrHash // sorted
	distrusted bool
}

// shortClaims is what one namespace's claims that ended young have come to.
type shortClaims struct {
	addrs    map[addrHash]claimedTime // nil once there were too many
	last     time.Time
	reported bool
}

type claimedTime struct {
	total time.Duration
	until time.Time
}

// DistrustShortClaims has the zone distrust a namespace's claim to an address that it keeps making anew.
// It calls report, which must not use the zone, when it begins to do so for a namespace.
func (z *Zone) DistrustShortClaims(report func(namespace string)) {
	z.mu.Lock()
	defer z.mu.Unlock()
	z.distrust = &distrust{zone: z, report: report, young: map[sliceKey][]youngClaims{}, short: map[string]*shortClaims{}}
}

// review notes the claims that begin and end as a Service and its slices take the place
// of an entry. In the list, it marks the endpoints that are distrusted.
func (d *distrust) review(old *entry, svc Service, all []Slice) {
	if d == nil || !d.zone.Synced() || !old.controlled && !svc.controlled { // the age of what is in the first list is not known
		return
	}
	for _, record := range old.slices() {
		if !hasSlice(all, record.name()) {
			d.endClaims(Slice{service: old.key(), record: record}, false)
		}
	}
	for i, s := range all {
		var before sliceRecord
		if old.controlled {
			before, _ = old.findSlice(s.Name())
		}
		if before == s.record && svc.controlled {
			continue
		}
		d.endClaims(s, svc.controlled)
		if svc.controlled {
			d.beginClaims(before, s)
		}
		all[i].record = d.marked(s)
	}
}

// claims returns the sorted addresses of a slice that says it is the controller's.
func (r sliceRecord) claims() (all []addrHash) {
	if r == "" {
		return nil
	}
	for _, p := range r.parts() {
		all = slices.Grow(all, p.endpoints())
		for place := 0; p.is(managedPart) && place < p.endpoints(); place++ {
			all = append(all, hashAddr(endpoint{p, place}.addr()))
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func hasAddr(sorted []addrHash, addr addrHash) bool {
	_, found := slices.BinarySearch(sorted, addr)
	return found
}

// endClaims ends the young claims that a slice no longer lists, or unless it stands, all of them.
// An endpoint that is not ready is still listed, so a Pod's readiness may flap.
func (d *distrust) endClaims(s Slice, stands bool) {
	if d == nil {
		return
	}
	key := sliceKey{s.service, s.Name()}
	young := d.young[key]
	if len(young) == 0 {
		return
	}
	var listed []addrHash
	if stands {
		listed = append(s.record.claims(), s.notReady...)
		slices.Sort(listed)
	}
	now := time.Now()
	for i, y := range young {
		var kept []addrHash
		for _, addr := range y.addrs {
			if hasAddr(listed, addr) {
				kept = append(kept, addr)
			} else if now.Sub(y.since) < provenAge {
				d.countShort(s.Namespace(), addr, y.since, now)
			}
		}
		young[i].addrs = kept
	}
	d.setYoung(key, slices.DeleteFunc(young, func(y youngClaims) bool { return len(y.addrs) == 0 }))
}

func (d *distrust) setYoung(key sliceKey, young []youngClaims) {
	if len(young) == 0 {
		delete(d.young, key)
	} else { // the key must not keep a slice alive
		d.young[sliceKey{strings.Clone(key.service), strings.Clone(key.name)}] = young
	}
}

func (d *distrust) countShort(namespace string, addr addrHash, since, now time.Time) {
	short := d.short[namespace]
	if short == nil {
		short = &shortClaims{addrs: map[addrHash]claimedTime{}}
		d.short[strings.Clone(namespace)] = short
	}
	short.last = now
	if short.addrs == nil {
		return
	}
	claimed, known := short.addrs[addr]
	// A Pod is in the slices of all its Services, and its time counts once.
	short.addrs[addr] = claimedTime{claimed.total + min(now.Sub(since), now.Sub(claimed.until)), now}
	if !known {
		d.kept++
	}
	if d.kept > maxShortClaims {
		for _, other := range d.short {
			if len(other.addrs) > len(short.addrs) {
				short = other
			}
		}
		d.kept, short.addrs = d.kept-len(short.addrs), nil
	}
}

// beginClaims notes the addresses that a slice claims, and did not before.
func (d *distrust) beginClaims(before sliceRecord, s Slice) {
	key, short, had := sliceKey{s.service, s.Name()}, d.short[s.Namespace()], before.claims()
	young := d.young[key]
	trusted, distrusted := youngClaims{since: time.Now()}, youngClaims{since: time.Now(), distrusted: true}
	for _, addr := range s.record.claims() {
		switch {
		case hasAddr(had, addr), slices.ContainsFunc(young, func(y youngClaims) bool { return hasAddr(y.addrs, addr) }):
		case short != nil && (short.addrs == nil || short.addrs[addr].total >= provenAge):
			distrusted.addrs = append(distrusted.addrs, addr)
		default:
			trusted.addrs = append(trusted.addrs, addr)
		}
	}
	for _, y := range [...]youngClaims{trusted, distrusted} {
		if len(y.addrs) > 0 {
			young = append(young, y)
		}
	}
	d.setYoung(key, young)
	d.ageLater()
	if len(distrusted.addrs) > 0 && !short.reported {
		short.reported = true
		d.report(s.Namespace())
	}
}

// marked returns a slice's record with its distrusted endpoints, and no others, in groups that say so.
func (d *distrust) marked(s Slice) sliceRecord {
	var distrusted []addrHash
	for _, y := range d.young[sliceKey{s.service, s.Name()}] {
		if y.distrusted {
			distrusted = append(distrusted, y.addrs...)
		}
	}
	hasMarks := false
	for _, p := range s.record.parts() {
		hasMarks = hasMarks || p.is(distrustedPart)
	}
	if len(distrusted) == 0 && !hasMarks {
		return s.record
	}
	slices.Sort(distrusted)
	packed := appendField(appendField(nil, s.Name()), s.record.hosts())
	var buf [16]byte
	for _, p := range s.record.parts() {
		for _, mark := range [...]bool{false, true} {
			endpoints := slices.DeleteFunc(p.appendEndpoints(nil), func(m EndpointSpec) bool {
				return hasAddr(distrusted, hashAddr(borrow(packAddr(&buf, m.Addr)))) != mark
			})
			if len(endpoints) > 0 {
				packed = appendPart(packed, partFlags(p[0])&^distrustedPart|distrustedPart.when(mark), p.ports(), p.cluster(), endpoints)
			}
		}
	}
	return sliceRecord(packed)
}

func (d *distrust) ageLater() {
	if !d.ageing && len(d.young)+len(d.short) > 0 {
		d.ageing = true
		time.AfterFunc(time.Second, d.age)
	}
}

// age trusts the claims that have come of age, and forgets short ones of long ago.
func (d *distrust) age() {
	z := d.zone
	z.mu.Lock()
	defer z.mu.Unlock()
	now := time.Now()
	proven := func(y youngClaims) bool { return now.Sub(y.since) >= provenAge }
	due := map[string][]string{} // the names of slices, by Service
	for key, young := range d.young {
		if slices.ContainsFunc(young, func(y youngClaims) bool { return y.distrusted && proven(y) }) {
			due[key.service] = append(due[key.service], key.name)
		}
		if slices.ContainsFunc(young, proven) {
			d.setYoung(key, slices.DeleteFunc(young, proven))
		}
	}
	for service, names := range due {
		e := z.current(service)
		all := e.sliceList()
		for _, name := range names {
			_, at := e.findSlice(name)
			all[at].record = d.marked(all[at])
		}
		z.replace(e, e.service(), all)
	}
	for namespace, short := range d.short {
		for addr, claimed := range short.addrs {
			if now.Sub(claimed.until) >= shortClaimsKept {
				delete(short.addrs, addr)
				d.kept--
			}
		}
		if now.Sub(short.last) >= shortClaimsKept {
			delete(d.short, namespace)
		}
	}
	d.ageing = false
	d.ageLater()
}
