package zone

import (
	"cmp"
	"maps"
	"slices"
)

// SetService adds or replaces a Service, or an import.
func (z *Zone) SetService(s *Service) {
	z.mu.Lock()
	defer z.mu.Unlock()
	z.commit(z.serviceChange(nil, s.key, s))
}

// DeleteService removes a Service. Its slices stay, unpublished.
func (z *Zone) DeleteService(namespace, name string) { z.deleteService(namespace, name, false) }

func (z *Zone) deleteService(namespace, name string, imported bool) {
	z.mu.Lock()
	defer z.mu.Unlock()
	if key, err := serviceKey(namespace, name, imported); err == nil {
		z.commit(z.serviceChange(nil, key, nil))
	}
}

// ReplaceServices makes these the only Services, beside the imports. Those that stay never go missing.
func (z *Zone) ReplaceServices(all []*Service) { z.replaceServices(all, false) }

func (z *Zone) replaceServices(all []*Service, imported bool) {
	z.mu.Lock()
	defer z.mu.Unlock()
	next := make(map[string]*Service, len(all))
	for _, s := range all {
		next[s.key] = s
	}
	var changes []replacement
	for _, s := range all {
		if next[s.key] == s { // of two with one name, the later stands
			changes = z.serviceChange(changes, s.key, s)
			next[s.key] = nil
		}
	}
	for key := range z.services.All() {
		if _, kept := next[key]; !kept && isImport(key) == imported {
			changes = z.serviceChange(changes, key, nil)
		}
	}
	z.commit(changes)
}

// serviceChange appends the change that gives a key this Service, if it has another.
func (z *Zone) serviceChange(changes []replacement, key string, s *Service) []replacement {
	old := z.current(key)
	if old.Service == s || old.Service != nil && s != nil && *old.Service == *s {
		return changes
	}
	return append(changes, z.newReplacement(old, s, old.slices))
}

// InternService returns the zone's own copy of a Service, if it has one that is
// equal. A list that is being gathered then takes no room for what is unchanged.
func (z *Zone) InternService(s *Service) *Service {
	if e := z.service(s.key); e != nil && *e.Service == *s {
		return e.Service
	}
	return s
}

// InternSlice is [Zone.InternService] for a slice.
func (z *Zone) InternSlice(s *Slice) *Slice {
	all := z.current(s.service).slices
	if at, found := slices.BinarySearchFunc(all, s, compareSlices); found && all[at].equal(s) {
		all[at].unready.Store(s.unready.Load())
		return all[at]
	}
	return s
}

// SetSlice adds or replaces a slice.
func (z *Zone) SetSlice(s *Slice) {
	z.mu.Lock()
	defer z.mu.Unlock()
	if old := z.slices[s.id]; old != nil && old.equal(s) {
		z.distrust.endClaims(s, true) // an endpoint that was not ready may have gone
		old.unready.Store(s.unready.Load())
		return
	} else if old != nil && old.service != s.service {
		z.deleteSlice(old)
	}
	delete(z.slices, s.id) // or the map would keep the old key alive
	z.slices[s.id] = s
	z.publishSlice(s)
}

func (z *Zone) publishSlice(s *Slice) {
	e := z.current(s.service)
	all := append(without(e.slices, s.id), s)
	slices.SortFunc(all, compareSlices)
	z.commit([]replacement{z.newReplacement(e, e.Service, all)})
}

// DeleteSlice removes a slice.
func (z *Zone) DeleteSlice(namespace, name string) {
	z.deleteSliceByID(sliceID(namespace, name, false))
}

func (z *Zone) deleteSliceByID(id string) {
	z.mu.Lock()
	defer z.mu.Unlock()
	if s := z.slices[id]; s != nil {
		z.deleteSlice(s)
	}
}

func (z *Zone) deleteSlice(s *Slice) {
	delete(z.slices, s.id)
	e := z.current(s.service)
	z.commit([]replacement{z.newReplacement(e, e.Service, without(e.slices, s.id))})
}

// ReplaceSlices makes these the only slices, beside those of imports. Each Service changes
// in one step, so an endpoint that moved between its slices never goes missing.
func (z *Zone) ReplaceSlices(all []*Slice) { z.replaceSlices(all, false) }

func (z *Zone) replaceSlices(all []*Slice, imported bool) {
	z.mu.Lock()
	defer z.mu.Unlock()
	maps.DeleteFunc(z.slices, func(_ string, s *Slice) bool { return isImport(s.service) == imported })
	for _, s := range all {
		s = z.InternSlice(s)
		z.slices[s.id] = s
	}
	byService := make(map[string][]*Slice, len(all))
	for _, s := range z.slices {
		if isImport(s.service) == imported {
			byService[s.service] = append(byService[s.service], s)
		}
	}
	var changes []replacement
	for key, group := range byService {
		slices.SortFunc(group, compareSlices)
		if e := z.current(key); !slices.Equal(e.slices, group) {
			changes = append(changes, z.newReplacement(e, e.Service, group))
		}
	}
	for key, e := range z.services.All() {
		if len(e.slices) > 0 && byService[key] == nil && isImport(key) == imported {
			changes = append(changes, z.newReplacement(e, e.Service, nil))
		}
	}
	z.commit(changes)
}

func compareSlices(a, b *Slice) int { return cmp.Compare(a.id, b.id) }

func without(all []*Slice, id string) []*Slice {
	return slices.DeleteFunc(slices.Clone(all), func(s *Slice) bool { return s.id == id })
}
