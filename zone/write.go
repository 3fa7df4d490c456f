package zone

import (
	"slices"
	"strings"
)

// SetService adds or replaces a Service, or an import.
func (z *Zone) SetService(s *Service) {
	z.mu.Lock()
	defer z.mu.Unlock()
	z.setService(*s)
}

func (z *Zone) setService(s Service) {
	if old := z.current(s.key()); old.serviceOr(s.key()) != s {
		z.commit(old, s, old.sliceList())
	}
}

// DeleteService removes a Service. Its slices stay, unpublished.
func (z *Zone) DeleteService(namespace, name string) { z.deleteService(namespace, name, false) }

func (z *Zone) deleteService(namespace, name string, imported bool) {
	z.mu.Lock()
	defer z.mu.Unlock()
	if key, err := serviceKey(namespace, name, imported); err == nil {
		z.setService(onlyKey(key))
	}
}

// ReplaceServices makes these the only Services, beside the imports. Those that stay never go missing.
func (z *Zone) ReplaceServices(all []*Service) { z.replaceServices(all, false) }

func (z *Zone) replaceServices(all []*Service, imported bool) {
	z.mu.Lock()
	defer z.mu.Unlock()
	all = lastOfEach(all, func(a, b *Service) int { return strings.Compare(a.key(), b.key()) })
	for _, s := range all {
		z.setService(*s)
	}
	for key := range z.services.All() {
		_, kept := slices.BinarySearchFunc(all, key, func(s *Service, key string) int { return strings.Compare(s.key(), key) })
		if !kept && isImport(key) == imported {
			z.setService(onlyKey(key))
		}
	}
}

// lastOfEach returns a sorted copy of a list. Of two that compare as equal, the later stands.
func lastOfEach[T any](all []T, compare func(a, b T) int) []T {
	all = slices.Clone(all)
	slices.Reverse(all)
	slices.SortStableFunc(all, compare)
	return slices.CompactFunc(all, func(a, b T) bool { return compare(a, b) == 0 })
}

// InternService returns a Service that shares the zone's memory, if the zone has one that is
// equal. A list that is being gathered then takes little room for what is unchanged.
func (z *Zone) InternService(s *Service) *Service {
	if own := z.current(s.key()).service(); own == *s {
		return new(own)
	}
	return s
}

// InternSlice is [Zone.InternService] for a slice.
func (z *Zone) InternSlice(s *Slice) *Slice {
	e := z.current(s.service)
	if own, _ := e.findSlice(s.Name()); own == s.record {
		return &Slice{e.key(), own, s.notReady, s.unready}
	}
	return s
}

// SetSlice adds or replaces a slice.
func (z *Zone) SetSlice(s *Slice) {
	z.mu.Lock()
	defer z.mu.Unlock()
	if owner := z.ownerOf(s.id()); owner != nil && owner.key() != s.service {
		z.dropSlice(owner, s.Name())
	}
	e := z.current(s.service)
	all := e.sliceList()
	own, at := e.findSlice(s.Name())
	if own == "" {
		all = slices.Insert(all, at, *s)
	} else if all[at] = *s; own == s.record {
		z.distrust.endClaims(*s, true) // an endpoint that was not ready may have gone
	}
	z.commit(e, e.serviceOr(s.service), all)
}

// ownerOf returns the entry that has a slice, or nil.
func (z *Zone) ownerOf(id sliceID) *entry {
	for candidate := range z.slices.Candidates(id.key()) {
		e := z.services.withID(candidate)
		if record, _ := e.findSlice(id.name); record != "" && e.sliceID(record) == id {
			return e
		}
	}
	return nil
}

// DeleteSlice removes a slice.
func (z *Zone) DeleteSlice(namespace, name string) { z.deleteSlice(namespace, name, false) }

func (z *Zone) deleteSlice(namespace, name string, imported bool) {
	z.mu.Lock()
	defer z.mu.Unlock()
	id := sliceID{strings.ToLower(namespace), strings.ToLower(name), imported}
	if owner := z.ownerOf(id); owner != nil {
		z.dropSlice(owner, id.name)
	}
}

func (z *Zone) dropSlice(e *entry, name string) {
	_, at := e.findSlice(name)
	z.commit(e, e.service(), slices.Delete(e.sliceList(), at, at+1))
}

// ReplaceSlices makes these the only slices, beside those of imports. Each Service changes
// in one step, so an endpoint that moved between its slices never goes missing.
func (z *Zone) ReplaceSlices(all []*Slice) { z.replaceSlices(all, false) }

func (z *Zone) replaceSlices(all []*Slice, imported bool) {
	z.mu.Lock()
	defer z.mu.Unlock()
	all = lastOfEach(all, func(a, b *Slice) int {
		if order := strings.Compare(a.Namespace(), b.Namespace()); order != 0 {
			return order
		}
		return strings.Compare(a.Name(), b.Name())
	})
	slices.SortFunc(all, func(a, b *Slice) int {
		if a.service != b.service {
			return strings.Compare(a.service, b.service)
		}
		return compareSlices(*a, *b)
	})
	var group []Slice
	for i, s := range all {
		if group = append(group, *s); i+1 == len(all) || all[i+1].service != s.service {
			e := z.current(s.service)
			z.commit(e, e.serviceOr(s.service), group)
			group = group[:0]
		}
	}
	for key, e := range z.services.All() {
		_, kept := slices.BinarySearchFunc(all, key, func(s *Slice, key string) int { return strings.Compare(s.service, key) })
		if !kept && isImport(key) == imported {
			z.commit(e, e.service(), nil)
		}
	}
}
