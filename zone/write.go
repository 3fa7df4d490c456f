package zone

import (
	"cmp"
	"slices"
)

// SetService adds or replaces a Service.
func (z *Zone) SetService(s *Service) {
	z.mu.Lock()
	defer z.mu.Unlock()
	z.setService(s.key, s)
}

// DeleteService removes a Service. Its slices stay, unpublished.
func (z *Zone) DeleteService(namespace, name string) {
	z.mu.Lock()
	defer z.mu.Unlock()
	if key, err := serviceKey(namespace, name); err == nil {
		z.setService(key, nil)
	}
}

// ReplaceServices makes these the only Services. Those that stay never go missing.
func (z *Zone) ReplaceServices(all []*Service) {
	z.mu.Lock()
	defer z.mu.Unlock()
	keep := make(map[string]bool, len(all))
	for _, s := range all {
		keep[s.key] = true
		z.setService(s.key, s)
	}
	for key := range z.services.All() {
		if !keep[key] {
			z.setService(key, nil)
		}
	}
}

func (z *Zone) setService(key string, s *Service) {
	old := z.current(key)
	if old.Service == s || old.Service != nil && s != nil && *old.Service == *s {
		return
	}
	z.publish(key, old, s, old.slices)
}

// SetSlice adds or replaces a slice.
func (z *Zone) SetSlice(s *Slice) {
	z.mu.Lock()
	defer z.mu.Unlock()
	if old := z.slices[s.id]; old != nil && old.equal(s) {
		return
	} else if old != nil && old.service != s.service {
		z.deleteSlice(old)
	}
	delete(z.slices, s.id) // or the map would keep the old key alive
	z.slices[s.id] = s
	e := z.current(s.service)
	all := append(without(e.slices, s.id), s)
	slices.SortFunc(all, compareSlices)
	z.publish(s.service, e, e.Service, all)
}

// DeleteSlice removes a slice.
func (z *Zone) DeleteSlice(namespace, name string) {
	z.mu.Lock()
	defer z.mu.Unlock()
	if s := z.slices[sliceID(namespace, name)]; s != nil {
		z.deleteSlice(s)
	}
}

func (z *Zone) deleteSlice(s *Slice) {
	delete(z.slices, s.id)
	e := z.current(s.service)
	z.publish(s.service, e, e.Service, without(e.slices, s.id))
}

// ReplaceSlices makes these the only slices. Each Service changes in one step,
// so a member that moved between its slices never goes missing.
func (z *Zone) ReplaceSlices(all []*Slice) {
	z.mu.Lock()
	defer z.mu.Unlock()
	next := make(map[string]*Slice, len(all))
	for _, s := range all {
		if old := z.slices[s.id]; old != nil && old.equal(s) {
			s = old
		}
		next[s.id] = s
	}
	z.slices = next
	byService := map[string][]*Slice{}
	for _, s := range next {
		byService[s.service] = append(byService[s.service], s)
	}
	for key, group := range byService {
		slices.SortFunc(group, compareSlices)
		if e := z.current(key); !slices.Equal(e.slices, group) {
			z.publish(key, e, e.Service, group)
		}
	}
	for key, e := range z.services.All() {
		if len(e.slices) > 0 && byService[key] == nil {
			z.publish(key, e, e.Service, nil)
		}
	}
}

func compareSlices(a, b *Slice) int { return cmp.Compare(a.id, b.id) }

func without(all []*Slice, id string) []*Slice {
	return slices.DeleteFunc(slices.Clone(all), func(s *Slice) bool { return s.id == id })
}

// absent stands for the entry of a key that has none.
var absent = new(entry)

func (z *Zone) current(key string) *entry {
	if e, ok := z.services.Load(key); ok {
		return e
	}
	return absent
}

// publish replaces an entry, and keeps every index in step with it.
func (z *Zone) publish(key string, old *entry, svc *Service, all []*Slice) {
	id := old.id
	for taken := id == 0; taken; {
		z.lastID++
		id = z.lastID
		_, taken = z.claimants.Load(id)
		taken = taken || id == 0
	}
	e := newEntry(id, svc, all)
	namespace, _ := splitKey(key)
	if svc != nil && old.Service == nil {
		z.countService(namespace, +1)
	}
	z.addrs.Move(id, old.addressKeys(), e.addressKeys(), func() {
		if svc == nil && len(all) == 0 {
			z.services.Delete(key)
			z.claimants.Delete(id)
		} else {
			z.claimants.Store(id, e)
			z.services.Store(key, e)
		}
	})
	if svc == nil && old.Service != nil {
		z.countService(namespace, -1)
	}
	z.stats.Endpoints += len(e.byAddr()) - len(old.byAddr())
	if svc != nil || old.Service != nil {
		z.changed()
		z.mark(key)
	}
}
