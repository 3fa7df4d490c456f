package zone

import "musterdns.io/muster/internal/wire"

// Prefetcher brings the Services that a batch of names ask about into the CPU's
// cache. It changes no answer. The zero value is ready for use.
//
// Finding a Service takes three loads, each of which waits for the one before, and
// in a large cluster each misses the cache. Made for all names at once, step by
// step, the loads of a step overlap.
type Prefetcher struct {
	wanted [32]struct {
		services *entryMap
		hash     uint32
	}
	n    int
	seen uint32 // what was loaded, so that the compiler keeps the loads
}

// Add notes a name, which is in lower case. One that is not at or below a Service's is ignored.
func (p *Prefetcher) Add(a *Authority, name []byte) {
	if !p.addIn(a, a.Domains[0], false, name) && a.Clustersets > 0 {
		p.addIn(a, a.ClustersetDomains()[0], true, name)
	}
}

// addIn reports whether the name lies under svc in the domain.
func (p *Prefetcher) addIn(a *Authority, domain wire.Name, imported bool, name []byte) bool {
	tree := len(name) - len(domain) - len(svcLabel)
	if tree < 0 || string(name[tree:][:len(svcLabel)]) != svcLabel || string(name[tree+len(svcLabel):]) != string(domain) {
		return false
	}
	labels := name[:tree+len(svcLabel)]
	if n, starts := lastLabels(labels); n >= 3 && p.n < len(p.wanted) {
		w := &p.wanted[p.n]
		w.services, w.hash = &a.Zone.services, keyHash(starts.key(labels, imported))
		p.n++
	}
	return true
}

// Fetch loads what was added, and forgets it.
func (p *Prefetcher) Fetch() {
	wanted := p.wanted[:p.n]
	for _, w := range wanted {
		if slots := w.services.all(); len(slots) > 0 {
			p.seen += slots[home(w.hash, len(slots))].hash.Load()
		}
	}
	var room [len(p.wanted)]*entry
	entries := room[:0]
	for _, w := range wanted {
		if _, e := w.services.find(w.hash, 0, ""); e != nil {
			entries = append(entries, e)
		}
	}
	for _, e := range entries {
		p.seen += e.id
	}
	for _, e := range entries {
		p.seen += uint32(e.text()[entryHeader+uint32(e.keyLen+e.addrsLen)]) // past what most queries read
	}
	clear(wanted)
	p.n = 0
}
